"""Leaderboards: each algorithm's gap or other metric, stalls, cost and rank."""

from collections.abc import Collection
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from csbench.errors import unknown
from csbench.kernels.arrays import Array
from csbench.scores import stalls
from csbench.scores.intervals import Gaps, Interval, decibels, share_interval
from csbench.scores.losses import Losses, solve_losses
from csbench.scores.metrics import ScoredMetric, chosen_metric
from csbench.scores.ranks import Leads, leads_in_db, leads_in_share
from csbench.scores.solves import GENIE_ERROR, Solves, masked_mean, masked_quantile
from csbench.scores.table import CELL, SCORED_COLUMNS, bare, checked_results

_NEAR = 10**0.3  # 3 dB
_NEAR_TRANSITION = "_is_near_transition"  # a column by which a part keeps what the whole showed


def leaderboard(
    results: pd.DataFrame,
    by: str | list[str] | None = None,
    *,
    metric: str | None = None,
    higher_is_better: bool | None = None,
) -> pd.DataFrame:
    """A row per algorithm, best first; with `by` (such as "region"), one for each value of it.

    `gap_db` is `10 log10(mean MSE / reference)`, averaged over cells, and `reference` says what
    that is. Oracles have no `rank`, and algorithms that left cells out have no gap either.

    With `metric`, ranks follow the mean of that column, which is added with `_low` and `_high`.
    `higher_is_better` gives its direction, if the experiment did not.
    """
    results = checked_results(results)
    ranked_by = chosen_metric(results, metric, higher_is_better)
    if not by:
        return Scores(results).board(ranked_by)
    results = bare(results)
    by = [by] if isinstance(by, str) else list(by)
    for name in set(by) - set(results):
        raise unknown("column", name, results)
    if results.groupby(by, dropna=False).ngroups > 1 and not _repeats_a_solve(results):
        results = Scores(results).marked
    boards = [
        Scores(group).board(ranked_by).assign(**dict(zip(by, values, strict=True)))
        for values, group in results.groupby(by, dropna=False)
    ]
    board = pd.concat(boards, ignore_index=True)
    if "assume" in board:  # which a part lacks if none of its algorithms has one
        board["assume"] = board["assume"].fillna("")
    return board[[*by, *board.columns.drop(by)]]


def _repeats_a_solve(results: pd.DataFrame) -> bool:
    """As when several runs are joined, with a column of the user's to tell them apart."""
    return bool(results.duplicated(["algorithm", *CELL, "trial"]).any())


class Scores:
    """One set of results, scored: overall, in parts, pair by pair and cell by cell."""

    def __init__(self, results: pd.DataFrame) -> None:
        self._results = results = checked_results(bare(results))
        self.solves = solves = Solves.of(results)
        self._names = solves.algorithms["algorithm"].to_numpy()
        self._is_near: Any
        if _NEAR_TRANSITION in results:
            self._is_near = solves.spread(results[_NEAR_TRANSITION], False).any(axis=2)
        else:
            self._is_near = stalls.is_near_transition(solves, results)
        self.is_split = stalls.is_split(solves)
        self.may_stall = self.is_split | self._is_near
        """By algorithm and cell, as `is_split` is."""

        self._is_oracle = (solves.algorithms["told"] == "support").to_numpy()
        entered = solves.counted[~self._is_oracle].any(axis=0)
        # Every figure on the board is over these cells, or is missing.
        self._cells: Any = entered if entered.any() else solves.counted.any(axis=0)
        self._is_complete: Any = (solves.counted | ~self._cells).all(axis=1) & self._cells.any()
        self._in_db = self._cells & ~solves.is_all_or_nothing
        is_judged: Any = self._in_db if self._in_db.any() else self._cells
        is_judged = is_judged if is_judged.any() else solves.paired.any(axis=1)
        self.reference = next(
            name
            for name, errors in solves.references.items()
            if name == "guess" or not (np.isnan(errors) & solves.paired)[is_judged].any()
        )

    @property
    def marked(self) -> pd.DataFrame:
        """The results, such that a part still knows of the genie and of stalls elsewhere."""
        algorithm, cell, trial = self.solves.places
        marks = {
            _NEAR_TRANSITION: self._is_near[algorithm, cell],
            GENIE_ERROR: self.solves.references["genie"][cell, trial],
        }
        return self._results.assign(**marks)

    def parts(
        self, by: str, sort: bool, metric: ScoredMetric | None = None
    ) -> dict[Any, pd.DataFrame]:
        """For each value of a column. Only what is scored is copied, one part at a time."""
        rows, wanted = self.marked, [*SCORED_COLUMNS, "success", _NEAR_TRANSITION, GENIE_ERROR]
        if metric:
            wanted += [metric.name, f"guess_{metric.name}"]
        needed = [name for name in rows if name in wanted]
        values = rows[by].dropna().drop_duplicates()
        return {
            value: Scores(rows.loc[rows[by] == value, needed]).summary(metric)
            for value in (values.sort_values() if sort else values)
        }

    def summary(self, metric: ScoredMetric | None = None) -> pd.DataFrame:
        """The board, with the gap that each algorithm has in its solves that did not stall."""
        solves = self.solves
        kept = solves.scored & ~solves.stalled
        enough = self._chosen(self._in_db) & (kept.sum(axis=2) > 1)
        none = np.zeros_like(enough)
        reference = solves.references[self.reference]
        gaps = Gaps(solves.error, kept, reference, solves.guess, none, none).averaged(enough)
        columns = _named(gaps, "unstalled_db", "unstalled_low_db", "unstalled_high_db")
        columns["may_stall"] = np.sum(self.may_stall & self._in_db, axis=1) > 0
        return self.board(metric).join(pd.DataFrame(columns, self._names), on="algorithm")

    def losses(self, metric: ScoredMetric, as_measured: bool = False) -> Losses:
        arrays = solve_losses(metric, self.solves, self._results, as_measured)
        return Losses(metric, *arrays, self.is_split, self.may_stall)

    def means(self, metric: ScoredMetric) -> pd.DataFrame:
        """A metric's mean and interval, indexed by algorithm."""
        means = self.losses(metric).averaged(self._chosen(self._cells))
        return pd.DataFrame(_named(means, *metric.columns), self._names)

    def cell_means(self, metric: ScoredMetric, as_measured: bool = False) -> pd.DataFrame:
        """The same for each row of `cells`."""
        means = Interval(
            *(each[self.solves.counted] for each in self.losses(metric, as_measured).by_cell())
        )
        return pd.DataFrame(_named(means, *metric.columns))

    def _chosen(self, cells: Array) -> Array:
        return self._is_complete[:, None] & cells

    def _gaps_to(self, reference: Array) -> Gaps:
        solves = self.solves
        guess = solves.references["guess"]
        return Gaps(solves.error, solves.scored, reference, guess, self.is_split, self.may_stall)

    @cached_property
    def _gaps(self) -> Interval:
        reference = self.solves.references[self.reference]
        return self._gaps_to(reference).averaged(self._chosen(self._in_db))

    def _count(self, solves: Array, cells: Array) -> Array:
        return (solves & self.solves.scored & self._chosen(cells)[:, :, None]).sum(axis=(1, 2))

    @cached_property
    def _ranked(self) -> Array:
        solves = self.solves
        gave_up = self._count(solves.skipped, self._cells) > 0
        has_estimates = self._count(solves.estimated, self._cells) > 0
        return self._is_complete & ~self._is_oracle & ~gave_up & has_estimates

    @cached_property
    def _leads(self) -> Leads:
        """Among the ranked."""
        solves, ranked = self.solves, self._ranked
        if not self._in_db.any():
            compared = solves.paired & self._cells[:, None]
            return leads_in_share(~solves.stalled[ranked][:, compared])
        own = np.ix_(ranked, self._in_db)
        return leads_in_db(
            errors=solves.error[own],
            paired=solves.paired[self._in_db],
            gaps=Interval(*(each[ranked] for each in self._gaps)),
            is_split=self.is_split[own],
            failures=self._count(~solves.estimated, self._in_db)[ranked],
        )

    def _median_cost(self, column: str) -> Array:
        """Over the solves for which every algorithm has one, if there are any.

        A failure costs without end, so that failing on slow problems gains nothing.
        """
        solves = self.solves
        # Where products are counted, time goes on drawing the lazy matrix.
        is_lazy = np.isfinite(solves.spread(self._results["products"].astype(float))).any((0, 2))
        cells = self._cells & (is_lazy if column == "products" else ~is_lazy)
        cost = np.where(solves.failed, np.inf, solves.spread(self._results[column].astype(float)))
        cost = np.where(solves.scored & self._chosen(cells)[:, :, None], cost, np.nan)
        has_costs = np.isfinite(cost).any(axis=(1, 2))
        shared = ~(solves.estimated & np.isnan(cost))[has_costs].any(axis=0) & cells[:, None]
        if not (shared & solves.paired).any():
            shared = solves.paired
        known = [own[shared & ~np.isnan(own)] for own in cost]
        medians = np.array([np.median(own) if own.size else np.nan for own in known])
        return np.where(np.isfinite(medians), medians, np.nan)

    def _ranks(self, metric: ScoredMetric | None) -> pd.Series:
        rank, ranked = pd.Series(pd.NA, range(self._names.size), "Int64"), self._ranked
        if not ranked.any():
            return rank
        if metric is None:
            rank[ranked] = self._leads.ranks()
        elif (losses := self.losses(metric)).mask[np.ix_(ranked, self._cells)].any():
            failures = self._count(~self.solves.estimated, self._cells)[ranked]
            rank[ranked] = losses.leads(ranked, self._cells, failures).ranks()
        return rank

    def board(self, metric: ScoredMetric | None = None) -> pd.DataFrame:
        solves, in_db = self.solves, self._in_db
        reference = masked_mean(solves.references[self.reference], solves.paired)
        medians = decibels(masked_quantile(solves.error, solves.scored, 0.5) / reference)
        scored, stalled = self._count(solves.scored, in_db), self._count(solves.stalled, in_db)
        near = self._count(solves.mse <= _NEAR * reference[:, None], in_db)
        exact = self._cells & solves.is_all_or_nothing
        recovery = self._count(~solves.stalled, exact), self._count(solves.scored, exact)
        not_converged = solves.spread(self._results["status"] == "not-converged", False)
        columns: dict[str, Any] = {
            "rank": self._ranks(metric),
            "algorithm": self._names,
            "told": solves.algorithms["told"].to_numpy(),
        }
        if (solves.algorithms["assume"] != "").any():
            columns["assume"] = solves.algorithms["assume"].to_numpy()
        order = {"rank": True}
        if metric:
            means = self.means(metric)
            columns |= {name: means[name].to_numpy() for name in metric.columns}
            order[metric.columns[0]] = not metric.higher_is_better
        columns |= {
            **_named(self._gaps, "gap_db", "gap_low_db", "gap_high_db"),
            "median_gap_db": masked_mean(medians, self._chosen(in_db)),
            "within_3db": share_interval(near, scored).value,
            "seconds": self._median_cost("seconds"),
            "failures": solves.failed.sum(axis=(1, 2)),
            "not_converged": not_converged.sum(axis=(1, 2)),
            "skipped": solves.skipped.sum(axis=(1, 2)),
            "cells": (solves.counted & self._cells).sum(axis=1),
            "trials": solves.paired.any(axis=0).sum(),
            "solves": (solves.scored & self._cells[:, None]).sum(axis=(1, 2)),
            "estimates": (solves.scored & solves.estimated & self._cells[:, None]).sum(axis=(1, 2)),
            "reference": self.reference,
            "products": self._median_cost("products"),
            "stalls": stalled,
            **_named(share_interval(stalled, scored), "stalled", "stalled_low", "stalled_high"),
            **_named(share_interval(*recovery), "recovered", "recovered_low", "recovered_high"),
        }
        order |= {"gap_db": True, "recovered": False, "failures": True}
        return pd.DataFrame(columns).sort_values(
            list(order), ascending=list(order.values()), kind="stable", ignore_index=True
        )

    def pairs(self, among: Collection[str] | None = None) -> pd.DataFrame:
        """By how many dB each ranked algorithm leads each other, and whether that is clear."""
        names = self._names[self._ranked]
        chosen = np.full(names.size, self._in_db.any())
        if among is not None:
            chosen &= pd.Index(names).isin(among)
        first, second = np.nonzero(np.outer(chosen, chosen) & ~np.eye(names.size, dtype=bool))
        table = pd.DataFrame({"algorithm": names[first], "rival": names[second]})
        if table.empty:
            return table.assign(lead_db=0.0, margin_db=0.0, clear=False)
        leads = self._leads
        return table.assign(
            lead_db=leads.lead[first, second],
            margin_db=leads.margin[first, second],
            clear=leads.is_clear[first, second],
        )

    def cells(self) -> pd.DataFrame:
        """Each algorithm in each of its cells, against that cell's best reference.

        Its MSE is as measured: not capped, and without failures. Its gap is as scored.
        """
        solves = self.solves
        measured, floor = solves.scored & solves.estimated, solves.floor[:, None]
        mse, one = np.maximum(solves.mse, floor), np.ones_like(solves.guess)
        guess = solves.references["guess"]
        levels = Gaps(mse, measured, one, guess, self.is_split, self.may_stall).by_cell()
        gaps = self._gaps_to(solves.best_reference_errors).by_cell()
        gaps = Interval(*(np.where(solves.is_all_or_nothing, np.nan, each) for each in gaps))
        trials, stalled = solves.scored.sum(axis=2), solves.stalled.sum(axis=2)
        recovery = trials - stalled, trials * solves.is_all_or_nothing
        by_algorithm = {
            "trials": trials,
            **_named(levels, "mse_db", "mse_low_db", "mse_high_db"),
            "median_mse_db": decibels(masked_quantile(mse, measured, 0.5)),
            **_named(gaps, "gap_db", "gap_low_db", "gap_high_db"),
            "estimates": measured.sum(axis=2),
            **_named(share_interval(stalled, trials), "stalled", "stalled_low", "stalled_high"),
            "recovered": share_interval(*recovery).value,
        }
        by_cell = {
            "reference_db": decibels(solves.reference_level),
            "bp_mse_db": decibels(np.maximum(solves.cells["bp_mse"].to_numpy(), solves.floor)),
            "snr_db": solves.cells["snr_db"].to_numpy(),
            "setting": solves.cells["setting"].to_numpy(),
            "reference": solves.best_reference.astype(object),
        }
        algorithm, cell = np.nonzero(solves.counted)
        place = solves.cells[["n", "rate", "noise_var", "gamma_db", "region"]]
        table = place.iloc[cell].reset_index(drop=True)
        table.insert(0, "algorithm", self._names[algorithm])
        table.insert(2, "m", (table["n"] * table["rate"]).round().astype(int))
        return table.assign(
            **{name: values[algorithm, cell] for name, values in by_algorithm.items()},
            **{name: values[cell] for name, values in by_cell.items()},
        )


def _named(interval: Interval, *names: str) -> dict[str, Array]:
    return dict(zip(names, interval, strict=True))
