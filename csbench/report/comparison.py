"""What changed between two runs, solve by solve on their identical instances."""

import math
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from csbench.errors import InputError, non_negative, real_number
from csbench.kernels.arrays import Array
from csbench.report.comparison_text import as_text
from csbench.report.findings import COSTS, COUNTS, Change, Findings
from csbench.report.same_instances import INSTANCE, require_same_instances
from csbench.report.words import region_name
from csbench.runner.provenance import hardware
from csbench.runner.results import load
from csbench.runner.rows import FAILURES
from csbench.scores.board import Scores
from csbench.scores.changes import Outcomes, Shift, cost_shifts, is_surplus, mean_shifts
from csbench.scores.intervals import CONFIDENCE
from csbench.scores.metrics import ScoredMetric, extra_metrics, metric_named
from csbench.scores.table import CELL, bare, checked_results

MSE_TOLERANCE_DB = 0.1
TIME_TOLERANCE = 1.5
_TIMER_JITTER = 1e-4  # seconds
_SHARE_TOLERANCE = 0.01
_RELATIVE_TOLERANCE = 0.02  # of a metric's old mean. It is about 0.1 dB
_SOLVE = ["algorithm", *INSTANCE]
_OUTCOME = ["status", "mse", "machine", *COSTS.values()]
_NEW = "_new_"  # before a column of the new run
_LARGEST_LOG = 700  # of a ratio that a float can hold
_EVERYWHERE = "all cells"
_NEAR, _FAR = "cells near a transition", "cells far from a transition"


@dataclass(frozen=True)
class Comparison(Findings):
    def __str__(self) -> str:
        return as_text(self)


def compare(
    old: "pd.DataFrame | str | os.PathLike[str]",
    new: "pd.DataFrame | str | os.PathLike[str]",
    *,
    metric: str | None = None,
    tolerance: float | None = None,
    higher_is_better: bool | None = None,
    mse_tolerance_db: float = MSE_TOLERANCE_DB,
    time_tolerance: float = TIME_TOLERANCE,
) -> Comparison:
    """Compare two runs, given as folders or as results. Algorithms are matched by their labels.

    The MSE is judged, and every extra metric that both runs have. `metric` names one to judge in
    their place, and `tolerance` is the loss in it that still passes, in its own units.
    """
    if metric is None and (tolerance is not None or higher_is_better is not None):
        raise InputError("tolerance and higher_is_better are for one metric. Name it with metric.")
    if tolerance is not None:
        tolerance = non_negative("tolerance", tolerance)
    judges_mse = metric in (None, "mse")
    if judges_mse and tolerance is not None:
        mse_tolerance_db = tolerance
    mse_tolerance_db = non_negative("mse_tolerance_db", mse_tolerance_db)
    time_tolerance = real_number(
        "time_tolerance", time_tolerance, "a ratio of 1 or more", lambda r: r >= 1
    )
    before, after = (run if isinstance(run, pd.DataFrame) else load(run) for run in (old, new))
    before = checked_results(before)
    after = checked_results(after) if len(after) else after.reindex(columns=before.columns)
    if len(after):
        require_same_instances(before, after)
    metrics, notes = _judged_metrics(before, after, metric, higher_is_better)
    outcome = list(dict.fromkeys([*_OUTCOME, *(each.name for each in metrics)]))
    if not _agree_on_success(before, after):
        before = before.drop(columns="success", errors="ignore")
    elif "success" not in outcome:
        outcome.append("success")

    before, after = (bare(_with_machines(run)) for run in (before, after))
    before = before[before["status"] != "skipped"]
    attempted = after.loc[after["status"] != "skipped", [*_SOLVE, *outcome]]
    attempted = attempted.rename(columns={name: _NEW + name for name in outcome})
    pairs = before.merge(attempted, "left", on=_SOLVE)
    is_paired = pairs[_NEW + "status"].notna()
    is_unlike = is_paired & (pairs["machine"] != pairs[_NEW + "machine"])
    time_gates = not is_unlike.any() or bool((is_paired & ~is_unlike).any())
    if time_gates:
        pairs["seconds"] = pairs["seconds"].mask(is_unlike)

    changes = []
    measures = 1 + len(metrics)  # with a cost
    if judges_mse:
        measures += 2  # the gap, and collapses
    risk = (1 - CONFIDENCE) / (measures * max(pairs["algorithm"].nunique(), 1))
    genie = pairs[pairs["is_genie"]]
    for name, own in pairs.groupby("algorithm", sort=False):
        if len(missing := own[own[_NEW + "status"].isna()]):
            changes.append(Change(name, "missing", _cells_of(missing), "worse", len(missing)))
        if len(own := own[own[_NEW + "status"].notna()]):
            runs = _Runs(name, own, genie, outcome)
            changes += runs.failures(risk)
            if judges_mse:
                changes += runs.accuracy(mse_tolerance_db, risk)
            for each in metrics:
                changes += runs.metric(each, tolerance, risk)
            changes += runs.costs(time_tolerance, risk)

    paired = int(is_paired.sum())
    if is_unlike.any():
        first = pairs[is_unlike].iloc[0]
        notes.append(
            f"Time does not count for {is_unlike.sum():,} solves, whose machines differ: "
            f"{first['machine']} against {first[_NEW + 'machine']}."
        )
    if len(attempted) > paired:
        notes.append(f"{len(attempted) - paired:,} solves are in the new run only.")
    return Comparison(changes, paired, time_gates, notes)


def _with_machines(results: pd.DataFrame) -> pd.DataFrame:
    """A table made by hand may name one machine for all of its rows."""
    if "machine" in results:
        return results
    return results.assign(machine=hardware(results.attrs.get("machine", {})))


def _agree_on_success(before: pd.DataFrame, after: pd.DataFrame) -> bool:
    limits = [run.attrs["success_db"] for run in (before, after) if "success_db" in run.attrs]
    return "success" in before and "success" in after and len(set(limits)) < 2


def _is_same_metric(name: str, before: pd.DataFrame, after: pd.DataFrame) -> bool:
    keys = {run.attrs.get("metrics", {}).get(name, {}).get("key") for run in (before, after)}
    return len(keys - {None}) < 2


def _judged_metrics(
    before: pd.DataFrame, after: pd.DataFrame, name: str | None, higher_is_better: bool | None
) -> tuple[list[ScoredMetric], list[str]]:
    """Those beside the MSE, and a note of each that cannot be judged."""
    if name == "mse":
        return [], []
    if name is None:
        old, new = ({each.name: each for each in extra_metrics(run)} for run in (before, after))
        notes = [
            f"The metric {own} is not in both runs, so it is not compared."
            for own in sorted(old.keys() ^ new.keys())
        ]
        notes += [
            f"The metric {own} has other code or parameters in the new run, so it is not compared."
            for own in sorted(old.keys() & new.keys())
            if not _is_same_metric(own, before, after)
        ]
        shared = (own for own in old if own in new and _is_same_metric(own, before, after))
        return [old[own] for own in shared], notes
    metric = metric_named(before, name, higher_is_better)
    if name not in after:
        raise InputError(f"The new run has no metric {name}.")
    if not _is_same_metric(name, before, after):
        raise InputError(f"The metric {name} has other code or parameters in the new run.")
    if name == "success" and not _agree_on_success(before, after):
        raise InputError("The two runs have different success_db, so success cannot be compared.")
    return [metric], []


class _Runs:
    """One algorithm's old and new solves, scored as the leaderboard scores two algorithms.

    The old genie comes too, as the reference where there is no bound.
    """

    def __init__(
        self, name: str, pairs: pd.DataFrame, genie: pd.DataFrame, outcome: list[str]
    ) -> None:
        self.name, ordinary = name, {"is_genie": False}
        new = {column: pairs[_NEW + column] for column in outcome}
        reference = genie.merge(pairs[_SOLVE[1:]]).drop_duplicates(_SOLVE[1:])
        runs = [
            pairs.assign(algorithm="old", **ordinary),
            pairs.assign(algorithm="new", **ordinary, **new),
        ]
        if len(reference) == len(pairs):
            runs.append(reference.assign(algorithm="genie"))
        self.rows = pd.concat(runs, ignore_index=True)
        self.scores = scores = Scores(self.rows)
        self.solves = solves = scores.solves
        self.outcomes = Outcomes(
            errors=solves.error[:2],
            stalled=solves.stalled[:2],
            both=solves.paired,
            may_stall=scores.may_stall[0],
            is_split=scores.is_split[:2].sum(axis=0) > 0,
            in_db=~solves.is_all_or_nothing,
        )
        cells = solves.cells
        self.scopes = {
            "whole": np.full(len(cells), _EVERYWHERE),
            "stalls": np.where(self.outcomes.may_stall, _NEAR, _FAR),
            "setting": cells["setting"].to_numpy(str),
            "region": cells["region"].map(region_name).to_numpy(str),
            "cell": np.array([_cell_name(cell) for cell in cells.itertuples()]),
        }

    def _counted(self, measure: str, verdict: str, solves: Array) -> Iterator[Change]:
        if solves.any():
            cells = self.solves.cells[solves.any(axis=1)]
            yield Change(self.name, measure, _cells_of(cells), verdict, int(solves.sum()))

    def failures(self, risk: float) -> Iterator[Change]:
        """A new failure is a regression. If others of its kind have gone, it takes a surplus."""
        old, new = self.solves.failed[:2]
        lost, won = new & ~old, old & ~new
        is_clear = is_surplus(int(lost.sum()), int(won.sum()), risk)
        for kind in FAILURES:
            was, is_now = self.solves.spread(self.rows["status"] == kind, False)[:2]
            is_clear |= (lost & is_now).any() and not (won & was).any()
        yield from self._counted("failures", "worse" if is_clear else "unclear", lost)
        yield from self._counted("failures", "better", won)

    def accuracy(self, tolerance_db: float, risk: float) -> Iterator[Change]:
        collapsed, is_clear = self.outcomes.collapses(risk)
        collapsed &= self.solves.estimated[1]  # a failure is listed as one
        yield from self._counted("collapses", "worse" if is_clear else "unclear", collapsed)
        for shift in self.outcomes.score_shifts(self.scopes, risk):
            if abs(shift.size) > tolerance_db:
                yield self._change("mse", shift, float)

    def metric(
        self, metric: ScoredMetric, tolerance: float | None, risk: float
    ) -> Iterator[Change]:
        losses = self.scores.losses(metric)
        both, (old, new) = np.all(losses.mask[:2], axis=0), losses.finite[:2]
        if not both.any():
            return
        is_taken = metric.name in (*COUNTS, *COSTS)
        measure = f"metric_{metric.name}" if is_taken else metric.name
        if tolerance is None:
            tolerance = _usual_tolerance(metric, old[both])
        if metric.is_error:
            outcomes = replace(
                self.outcomes, errors=losses.finite[:2], both=both, in_db=np.any(both, axis=1)
            )
            shifts = outcomes.score_shifts(self.scopes, risk)
        else:
            # An infinity has no size to average, so new ones are counted as new failures are.
            was, is_now = both & (losses.values[:2] == np.inf)
            lost, won = is_now & ~was, was & ~is_now
            if lost.any():
                is_clear = not was.any() or is_surplus(int(lost.sum()), int(won.sum()), risk / 2)
                scope = _cells_of(self.solves.cells[lost.any(axis=1)])
                verdict = "worse" if is_clear else "unclear"
                yield Change(self.name, measure, scope, verdict, metric.sign * math.inf)
                risk /= 2
            shifts = mean_shifts(new - old, both, losses.is_discrete, self.scopes, risk)
        for shift in shifts:
            if abs(shift.size) > tolerance:
                yield self._change(measure, shift, lambda loss: metric.sign * loss)

    def costs(self, tolerance: float, risk: float) -> Iterator[Change]:
        solves = self.solves
        costs = {k: solves.spread(self.rows[v].astype(float))[:2] for k, v in COSTS.items()}
        # On a lazy matrix, products are the cost, and time means nothing.
        costs["time"][np.isfinite(costs["products"])] = np.nan
        for measure, cost in costs.items():
            known: Any = ((cost > 0) & solves.estimated[:2]).all(axis=0)
            for shift in cost_shifts(cost + _TIMER_JITTER, known, self.scopes, risk):
                # Single times are too noisy to list where they may be chance.
                is_listed = shift.is_clear or shift.scope == _EVERYWHERE
                if is_listed and abs(shift.size) > math.log(tolerance):
                    yield self._change(measure, shift, _ratio)

    def _change(self, measure: str, shift: Shift, shown: Callable[[float], float]) -> Change:
        verdict = "worse" if shift.size > 0 else "better"
        low, high = sorted([shown(shift.size - shift.margin), shown(shift.size + shift.margin)])
        verdict = verdict if shift.is_clear else "unclear"
        return Change(self.name, measure, shift.scope, verdict, shown(shift.size), low, high)


def _ratio(logarithm: float) -> float:
    return math.exp(min(logarithm, _LARGEST_LOG))


def _usual_tolerance(metric: ScoredMetric, old: Array) -> float:
    if metric.is_in_db:
        return MSE_TOLERANCE_DB
    return _SHARE_TOLERANCE if metric.is_share else _RELATIVE_TOLERANCE * float(np.abs(old).mean())


def _cells_of(rows: pd.DataFrame) -> str:
    cells = rows.drop_duplicates(CELL)
    names = [_cell_name(cell) for cell in cells.head(2).itertuples()]
    if len(cells) > len(names):
        names.append(f"{len(cells) - len(names)} more cells")
    return "; ".join(names)


def _cell_name(cell: Any) -> str:
    noise = "" if np.isnan(cell.gamma_db) else f", {cell.gamma_db:.4g} dB"
    setting = f"{cell.setting}, " if cell.setting else ""
    return f"{setting}N = {cell.n:,.0f}, rate {cell.rate:.4g}{noise}"
