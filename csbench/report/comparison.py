"""What changed between two runs, solve by solve on their identical instances."""

import math
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from csbench.errors import InputError, non_negative, real_number
from csbench.kernels.arrays import Array
from csbench.report.words import region_name
from csbench.runner.provenance import hardware
from csbench.runner.results import instances_differ, load
from csbench.runner.rows import FAILURES
from csbench.scores.board import Scores
from csbench.scores.changes import Outcomes, Shift, cost_shifts, is_surplus
from csbench.scores.intervals import CONFIDENCE
from csbench.scores.table import CELL, bare, checked_results

MSE_TOLERANCE_DB = 0.1
TIME_TOLERANCE = 1.5
_TIMER_JITTER = 1e-4  # seconds
_COSTS = {"time": "seconds", "products": "products"}
_TESTED_MEASURES = 3  # the score, collapses and a cost
_SOLVE = ["algorithm", "instances", *CELL[1:], "trial"]
_OUTCOME = ["status", "mse", "machine", *_COSTS.values()]
_LARGEST_LOG = 700  # of a ratio that a float can hold
_EVERYWHERE = "all cells"
_NEAR, _FAR = "cells near a transition", "cells far from a transition"


@dataclass(frozen=True)
class Change:
    """One finding. `size` is in dB for "mse", a ratio for a cost, and otherwise counts solves.

    `verdict` is "worse", "better", or "unclear" for a change past the tolerance that may be chance.
    """

    algorithm: str
    measure: str
    scope: str
    verdict: str
    size: float
    low: float = np.nan
    high: float = np.nan


@dataclass(frozen=True)
class Comparison:
    changes: list[Change]
    paired_solves: int
    time_gates: bool
    notes: list[str]

    @property
    def regressions(self) -> list[Change]:
        return [
            change
            for change in self.changes
            if change.verdict == "worse" and (self.time_gates or change.measure != "time")
        ]

    def __str__(self) -> str:
        from csbench.report.comparison_text import as_text

        return as_text(self)


def compare(
    old: "pd.DataFrame | str | os.PathLike[str]",
    new: "pd.DataFrame | str | os.PathLike[str]",
    *,
    mse_tolerance_db: float = MSE_TOLERANCE_DB,
    time_tolerance: float = TIME_TOLERANCE,
) -> Comparison:
    """Compare two runs, given as folders or as results. Algorithms are matched by their labels."""
    mse_tolerance_db = non_negative("mse_tolerance_db", mse_tolerance_db)
    time_tolerance = real_number(
        "time_tolerance", time_tolerance, "a ratio of 1 or more", lambda r: r >= 1
    )
    before, after = (run if isinstance(run, pd.DataFrame) else load(run) for run in (old, new))
    before = checked_results(before)
    after = checked_results(after) if len(after) else after.reindex(columns=before.columns)
    if len(after) and set(before["instances"].unique()).isdisjoint(after["instances"].unique()):
        cause = instances_differ(*([s["model"] for s in _settings(r)] for r in (before, after)))
        raise InputError(f"The two runs are on different instances: {cause}.")

    before, after = (bare(_with_machines(run)) for run in (before, after))
    before = before[before["status"] != "skipped"]
    attempted = after.loc[after["status"] != "skipped", [*_SOLVE, *_OUTCOME]]
    pairs = before.merge(attempted, "left", on=_SOLVE, suffixes=("", "_new"))
    is_paired = pairs["status_new"].notna()
    is_unlike = is_paired & (pairs["machine"] != pairs["machine_new"])
    time_gates = not is_unlike.any() or bool((is_paired & ~is_unlike).any())
    if time_gates:
        pairs["seconds"] = pairs["seconds"].mask(is_unlike)

    changes = []
    risk = (1 - CONFIDENCE) / (_TESTED_MEASURES * max(pairs["algorithm"].nunique(), 1))
    genie = pairs[pairs["is_genie"]]
    for name, own in pairs.groupby("algorithm", sort=False):
        if len(missing := own[own["status_new"].isna()]):
            changes.append(Change(name, "missing", _cells_of(missing), "worse", len(missing)))
        if len(own := own[own["status_new"].notna()]):
            runs = _Runs(name, own, genie)
            changes += runs.failures(risk)
            changes += runs.accuracy(mse_tolerance_db, risk)
            changes += runs.costs(time_tolerance, risk)

    paired, notes = int(is_paired.sum()), []
    if is_unlike.any():
        first = pairs[is_unlike].iloc[0]
        notes.append(
            f"Time does not count for {is_unlike.sum():,} solves, whose machines differ: "
            f"{first['machine']} against {first['machine_new']}."
        )
    if len(attempted) > paired:
        notes.append(f"{len(attempted) - paired:,} solves are in the new run only.")
    return Comparison(changes, paired, time_gates, notes)


def _with_machines(results: pd.DataFrame) -> pd.DataFrame:
    """A table made by hand may name one machine for all of its rows."""
    if "machine" in results:
        return results
    return results.assign(machine=hardware(results.attrs.get("machine", {})))


def _settings(results: pd.DataFrame) -> list[dict]:
    return list(results.attrs.get("settings", {}).values()) or [{"model": {}}]


class _Runs:
    """One algorithm's old and new solves, scored as the leaderboard scores two algorithms.

    The old genie comes too, as the reference where there is no bound.
    """

    def __init__(self, name: str, pairs: pd.DataFrame, genie: pd.DataFrame) -> None:
        self.name, ordinary = name, {"is_genie": False}
        new = {column: pairs[f"{column}_new"] for column in _OUTCOME}
        reference = genie.merge(pairs[_SOLVE[1:]]).drop_duplicates(_SOLVE[1:])
        runs = [
            pairs.assign(algorithm="old", **ordinary),
            pairs.assign(algorithm="new", **ordinary, **new),
        ]
        if len(reference) == len(pairs):
            runs.append(reference.assign(algorithm="genie"))
        self.rows = pd.concat(runs, ignore_index=True)
        scores = Scores(self.rows)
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

    def costs(self, tolerance: float, risk: float) -> Iterator[Change]:
        solves = self.solves
        costs = {k: solves.spread(self.rows[v].astype(float))[:2] for k, v in _COSTS.items()}
        # On a lazy matrix, products are the cost, and time means nothing.
        costs["time"][np.isfinite(costs["products"])] = np.nan
        for measure, cost in costs.items():
            known: Any = ((cost > 0) & solves.estimated[:2]).all(axis=0)
            for shift in cost_shifts(cost + _TIMER_JITTER, known, self.scopes, risk):
                # Single times are too noisy to list where they may be chance.
                is_listed = shift.is_clear or shift.scope == _EVERYWHERE
                if is_listed and abs(shift.size) > math.log(tolerance):
                    yield self._change(measure, shift, math.exp)

    def _change(self, measure: str, shift: Shift, shown: Callable[[float], float]) -> Change:
        verdict = "worse" if shift.size > 0 else "better"
        ends = shift.size - shift.margin, shift.size + shift.margin
        interval = (shown(min(each, _LARGEST_LOG)) for each in (shift.size, *ends))
        return Change(
            self.name, measure, shift.scope, verdict if shift.is_clear else "unclear", *interval
        )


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
