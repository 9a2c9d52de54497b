"""What changed between two runs, solve by solve on their identical instances."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from csbench.errors import InputError, non_negative, real_number
from csbench.kernels.arrays import Array
from csbench.report.scores import CELL, CONFIDENCE, EXACT, checked_results
from csbench.report.words import region_name
from csbench.runner.provenance import hardware
from csbench.runner.results import instances_differ, load
from csbench.runner.rows import FAILURES

MSE_TOLERANCE_DB = 0.1
TIME_TOLERANCE = 1.5
_UNANIMOUS_DB = 1.0  # a loss this large in every trial counts, however few the trials
_COLLAPSE_DB = 10.0
_TIMER_JITTER = 1e-4  # seconds
_COSTS = {"time": "seconds", "products": "products"}
_SOLVE = ["algorithm", "instances", *CELL[1:], "trial"]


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

    before, after = _with_machines(before), _with_machines(after)
    before = before[before["status"] != "skipped"]
    attempted = after.loc[
        after["status"] != "skipped", [*_SOLVE, "status", "mse", "machine", *_COSTS.values()]
    ]
    pairs = before.merge(attempted, "left", on=_SOLVE, suffixes=("", "_new"))
    is_paired = pairs["status_new"].notna()
    is_unlike = is_paired & (pairs["machine"] != pairs["machine_new"])
    time_gates = not is_unlike.any() or bool((is_paired & ~is_unlike).any())
    if time_gates:
        pairs["seconds"] = pairs["seconds"].mask(is_unlike)
    algorithms = pairs.groupby("algorithm", sort=False)
    changes = [
        change
        for name, own in algorithms
        for change in _changes(name, own, len(algorithms), mse_tolerance_db, time_tolerance)
    ]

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


def _changes(
    name: str, pairs: pd.DataFrame, algorithms: int, mse_tolerance_db: float, time_tolerance: float
) -> Iterator[Change]:
    def counted(measure: str, verdict: str, solves: pd.DataFrame) -> Iterator[Change]:
        if len(solves):
            cells = [
                _cell_name(cell) for _, cell in solves.drop_duplicates(CELL).head(2).iterrows()
            ]
            more = solves.groupby(CELL, dropna=False).ngroups - len(cells)
            yield Change(
                name,
                measure,
                "; ".join(cells + [f"{more} more cells"] * bool(more)),
                verdict,
                len(solves),
            )

    yield from counted("missing", "worse", pairs[pairs["status_new"].isna()])
    pairs = pairs[pairs["status_new"].notna()]
    failed, failed_now = (pairs[status].isin(FAILURES) for status in ("status", "status_new"))
    yield from counted("failures", "worse", pairs[failed_now & ~failed])
    yield from counted("failures", "better", pairs[failed & ~failed_now])

    pairs = pairs[~failed & ~failed_now]
    floor = np.maximum(EXACT * pairs["guess_mse"].mean(), 1e-300)
    loss = 10 * np.log10(pairs["mse_new"].clip(lower=floor) / pairs["mse"].clip(lower=floor))
    # Near a threshold, a harmless change tips single trials either way. Only a surplus is telling.
    collapsed, recovered = pairs[loss > _COLLAPSE_DB], pairs[loss < -_COLLAPSE_DB]
    yield from counted(
        "collapses", "worse" if len(collapsed) > len(recovered) else "unclear", collapsed
    )
    for scope, verdict, *interval in _shifts(
        pairs, loss, algorithms, mse_tolerance_db, max(_UNANIMOUS_DB, mse_tolerance_db)
    ):
        yield Change(name, "mse", scope, verdict, *interval)

    # On a lazy matrix, products are the cost, and time means nothing.
    pairs = pairs.assign(seconds=pairs["seconds"].where(pairs["products"].isna()))
    for measure, column in _COSTS.items():
        old, new = (pairs[each].astype(float) + _TIMER_JITTER for each in (column, f"{column}_new"))
        known = (old > _TIMER_JITTER) & (new > _TIMER_JITTER)
        for scope, verdict, *interval in _shifts(
            pairs[known], np.log(new / old)[known], algorithms, np.log(time_tolerance), np.inf
        ):
            if verdict != "unclear" or scope == _EVERYWHERE:  # single times are too noisy to list
                yield Change(name, measure, scope, verdict, *np.exp(interval).tolist())


_EVERYWHERE = "all cells"


def _cell_name(cell: pd.Series) -> str:
    noise = "" if np.isnan(cell["gamma_db"]) else f", {cell['gamma_db']:.4g} dB"
    setting = f"{cell['setting']}, " if cell["setting"] else ""
    return f"{setting}N = {cell['n']:,.0f}, rate {cell['rate']:.4g}{noise}"


def _shifts(
    pairs: pd.DataFrame, differences: pd.Series, algorithms: int, tolerance: float, unanimous: float
) -> Iterator[tuple[str, str, float, float, float]]:
    """Where the mean difference passes the tolerance: overall, or in a setting, region or cell.

    Cells of a trial share an instance, so a trial is one observation. The chance of any false alarm
    is divided among the algorithms, the kinds of scope, and the scopes of each kind.
    """
    cell = pairs.groupby(CELL, dropna=False).ngroup()
    kinds = [
        (0 * cell, lambda _: _EVERYWHERE),
        (pairs["region"], lambda row: region_name(row["region"])),
        (cell, _cell_name),
    ]
    if pairs["setting"].nunique() > 1:
        kinds.insert(1, (pairs["setting"], lambda row: row["setting"]))
    for index, (scope, describe) in enumerate(kinds):
        if index and scope.nunique() < 2:
            continue
        by_trial = differences.groupby([scope, pairs["trial"]]).mean()
        found = by_trial.groupby(level=0).agg(["mean", "sem", "count", "min", "max"])
        risk = (1 - CONFIDENCE) / (algorithms * len(kinds) * max(len(found), 1))
        margin: Array = found["sem"] * stdtrit(found["count"] - 1, 1 - risk / 2)
        found = found.assign(margin=margin)[found["mean"].abs() > tolerance]
        for key, row in found.iterrows():
            clear = (
                abs(row["mean"]) > row["margin"]
                or row["min"] > unanimous
                or row["max"] < -unanimous
            )
            verdict = ("worse" if row["mean"] > 0 else "better") if clear else "unclear"
            mean, half = float(row["mean"]), float(row["margin"])
            yield describe(pairs[scope == key].iloc[0]), verdict, mean, mean - half, mean + half
