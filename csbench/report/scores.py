"""The rules of scoring: gaps in dB, their intervals, and ranks."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from csbench.errors import InputError, unknown
from csbench.kernels.arrays import Array
from csbench.model.matrices import LazyGaussianMatrix
from csbench.runner.rows import FAILURES

CELL = ["setting", "n", "rate", "noise_var"]
CONFIDENCE = 0.95
EXACT = 1e-14  # of the MSE of guessing: errors and bounds below it count as equal
_NEAR_DB = 3
_LEAST_LEAD_DB = 0.01  # less is a matter of where a solver stopped
_RESAMPLES = 2000
_SIGN_TEST_TRIALS = 6  # the fewest for which losing them all is under a 5% chance
_VALUES_AT_ONCE = 2**20
_FEW_TRIALS = 8  # up to here, many resamples are alike
_MOST_RESAMPLED = 20_000  # more trials than this are resampled in groups
_NEEDED = [
    "algorithm",
    *CELL[1:],
    "trial",
    "status",
    "mse",
    "seconds",
    "mmse",
    "guess_mse",
    "gamma_db",
    "region",
    "told",
    "is_genie",
]
_OPTIONAL = {"setting": "", "instances": "", "matrix": "", "products": np.nan, "bp_mse": np.nan}


def leaderboard(results: pd.DataFrame, by: str | list[str] | None = None) -> pd.DataFrame:
    """A row per algorithm, best first; with `by` (such as "region"), one for each value of it.

    `gap_db` is `10 log10(mean MSE / reference)`, averaged over cells, and `reference` says what
    that is. Oracles, and algorithms that left cells out, have no `rank`.
    """
    if by is None:
        return Scores(results).board()
    results = checked_results(bare(results))
    by = [by] if isinstance(by, str) else list(by)
    for name in set(by) - set(results):
        raise unknown("column", name, results)
    boards = [
        Scores(group).board().assign(**dict(zip(by, values, strict=True)))
        for values, group in results.groupby(by, dropna=False)
    ]
    board = pd.concat(boards, ignore_index=True)
    return board[[*by, *board.columns.drop(by)]]


def boards_by(results: pd.DataFrame, by: str, sort: bool) -> dict[Any, pd.DataFrame]:
    """A board for each value of a column. Only what is scored is copied, one part at a time."""
    rows = bare(results)
    needed = [*_NEEDED, *_OPTIONAL]
    values = rows[by].dropna().drop_duplicates()
    return {
        value: Scores(rows.loc[rows[by] == value, needed]).board()
        for value in (values.sort_values() if sort else values)
    }


def bare(results: pd.DataFrame) -> pd.DataFrame:
    """Without its `attrs`, which pandas would copy at every step."""
    return pd.DataFrame(results, copy=False) if isinstance(results, pd.DataFrame) else results


def checked_results(results: pd.DataFrame) -> pd.DataFrame:
    """The results, with defaults for the columns that a table made by hand may leave out."""
    if not isinstance(results, pd.DataFrame):
        raise InputError("leaderboard takes the table that run or load returns.")
    if missing := [name for name in _NEEDED if name not in results]:
        raise InputError(f"The results lack columns that run and load give: {', '.join(missing)}.")
    if results.empty:
        raise InputError("There are no results to score yet.")
    if absent := {name: value for name, value in _OPTIONAL.items() if name not in results}:
        results = results.assign(**absent)
    if results["setting"].hasnans:  # as after a trip through CSV
        results = results.assign(setting=results["setting"].astype(object).fillna(""))
    if results.groupby("setting")["instances"].nunique().max() > 1:
        raise InputError("These results come from different instances, so they cannot be compared.")
    return results


@dataclass(frozen=True)
class _Solves:
    """Results as arrays indexed by algorithm, cell and trial."""

    algorithms: pd.DataFrame
    cells: pd.DataFrame
    error: Array  # the MSE, or that of guessing where there is no estimate
    estimated: Array
    skipped: Array
    # Both are infinite for a failure, so that failing on slow problems gains nothing.
    seconds: Array
    products: Array
    paired: Array  # by cell and trial: whether every algorithm in the cell has got there
    counted: Array  # by algorithm and cell
    bound: Array  # by cell and trial, like `guess`
    guess: Array

    @classmethod
    def of(cls, results: pd.DataFrame) -> "_Solves":
        algorithm = pd.factorize(results["algorithm"])[0]
        in_order = pd.factorize(results["setting"])[0]
        cell = results.groupby([in_order, *CELL[1:]], dropna=False).ngroup().to_numpy()
        cells = results.iloc[np.unique(cell, return_index=True)[1]]
        index = algorithm, cell, pd.factorize(results["trial"], sort=True)[0]

        def spread(values: pd.Series, fill: float | bool) -> Array:
            array = np.full([positions.max() + 1 for positions in index], fill)
            array[index] = values.to_numpy(array.dtype, na_value=fill)
            return array

        status = results["status"]
        present = spread(status.notna(), False)
        if present.sum() < len(results):
            raise InputError(
                "The results have two rows for one solve. Rename one of the algorithms."
            )
        mse, guess = (
            spread(results["mse"], np.nan),
            np.fmax.reduce(spread(results["guess_mse"], np.nan)),
        )
        estimated = spread(status.isin(["ok", "not-converged"]), False) & np.isfinite(mse)
        skipped = spread(status == "skipped", False)
        entered: Any = (present & ~skipped).any(axis=2)
        paired: Any = (present | ~entered[:, :, None]).all(axis=0) & present.any(axis=0)
        seconds = spread(results["seconds"].where(~status.isin(FAILURES), np.inf), np.nan)
        # Time on a lazy matrix is spent on drawing it, so products are counted instead.
        is_lazy = cells["matrix"].str.startswith(LazyGaussianMatrix.name).to_numpy(bool)[:, None]
        products = spread(results["products"].astype(float), np.nan)
        return cls(
            algorithms=results.drop_duplicates("algorithm")[["algorithm", "told", "is_genie"]],
            cells=cells[[*CELL, "gamma_db", "region", "bp_mse"]],
            error=np.where(estimated, mse, guess),
            estimated=estimated,
            skipped=skipped,
            seconds=np.where(is_lazy, np.nan, seconds),
            products=np.where(is_lazy & present & ~skipped & ~estimated, np.inf, products),
            paired=paired,
            counted=entered & paired.any(axis=1),
            bound=np.fmax.reduce(spread(results["mmse"], np.nan)),
            guess=guess,
        )

    @cached_property
    def scored(self) -> Array:
        return self.counted[:, :, None] & self.paired

    def reference(self) -> tuple[str, Array]:
        """What gaps are measured from: the bound, or else the genie, or else guessing."""
        if np.isfinite(self.bound[self.paired]).all():
            return "mmse", self.bound
        for genie in np.flatnonzero(self.algorithms["is_genie"]):
            if self.estimated[genie][self.paired].all():
                return "genie", self.error[genie]
        return "guess", self.guess

    def median(self, cost: Array) -> Array:
        """Over the solves for which every algorithm has a time, if there are any."""
        has_times = np.isfinite(cost).any(axis=(1, 2))
        shared = self.paired & ~(self.estimated & np.isnan(cost))[has_times].any(axis=0)
        if not shared.any():
            shared = self.paired
        timed = [times[shared & ~np.isnan(times)] for times in cost]
        medians = np.array([np.median(times) if times.size else np.nan for times in timed])
        return np.where(has_times & np.isfinite(medians), medians, np.nan)


class Scores:
    """One set of results, scored: overall, pair by pair and cell by cell."""

    def __init__(self, results: pd.DataFrame) -> None:
        results = checked_results(bare(results))
        self._results, solves = results, _Solves.of(results)
        self._solves, paired = solves, solves.paired
        self.reference, reference_mse = solves.reference()
        self._names = solves.algorithms["algorithm"].to_numpy()
        # The reference goes last, as if it were one more algorithm.
        self._errors = np.where(paired, [*solves.error, reference_mse], 0.0)
        trials = np.maximum(paired.sum(axis=1), 1)
        guessing = np.where(paired, solves.guess, 0).sum(axis=1) / trials
        means = self._errors.sum(axis=2) / trials
        self._floor = np.maximum(EXACT * np.maximum(guessing, means[-1]), 1e-300)
        self._levels = self._decibels(means)
        hidden = np.broadcast_to(~paired, self._errors.shape)
        self._medians = self._decibels(
            np.ma.median(np.ma.array(self._errors, mask=hidden), axis=2).filled(0)
        )
        self._gaps = self._gap(self._levels)

        gaps, moments = [], np.zeros((2, *means.shape))
        for resampled_means, repeats in _resampled_means(self._errors, paired, means):
            resampled = self._decibels(resampled_means)
            gaps.append(np.repeat(self._gap(resampled), repeats, axis=0))
            shifts = resampled - self._levels
            moments += [np.tensordot(repeats / _RESAMPLES, shifts**power, 1) for power in (1, 2)]
        self._resampled = np.vstack(gaps)
        self._trials = paired.any(axis=0).sum()
        self._margin = _margin_per_deviation(self._trials)
        deviations = np.sqrt(np.maximum(moments[1] - moments[0] ** 2, 0))
        self._level_margins = deviations * _margin_per_deviation(paired.sum(axis=1))

    def _decibels(self, mse: Array) -> Array:
        return 10 * np.log10(np.maximum(mse, self._floor))

    def _gap(self, levels: Array) -> Array:
        """From levels in dB by algorithm and cell, to each algorithm's mean gap over its cells."""
        counted = self._solves.counted
        total = np.where(counted, levels[..., :-1, :] - levels[..., -1:, :], 0).sum(axis=-1)
        return total / np.where(counted.any(axis=1), counted.sum(axis=1), np.nan)

    @cached_property
    def _differences(self) -> tuple[Array, Array, Array]:
        """Each algorithm's lead over each other in dB, its margin, and whether it is clear."""
        leads = self._gaps - self._gaps[:, None]
        margins = self._margin * _deviations_of_differences(self._resampled)
        is_wide = np.abs(leads) > margins
        # One disastrous trial widens the margin, and must not buy a tie for what lost every trial.
        solves = self._solves
        failures = (solves.scored & ~solves.estimated).sum(axis=(1, 2))
        enough = self._trials >= np.where(failures > failures[:, None], 2, _SIGN_TEST_TRIALS)
        unbeaten = _always_ahead(self._resampled, among=enough & ~is_wide)
        is_real = is_wide | unbeaten | unbeaten.T
        return leads, margins, is_real & (np.abs(leads) >= _LEAST_LEAD_DB)

    @cached_property
    def _ranked(self) -> Array:
        solves, counted = self._solves, self._solves.counted
        contenders = (solves.algorithms["told"] != "support").to_numpy()
        everywhere = (counted == counted[contenders].any(axis=0)).all(axis=1) & counted.any(axis=1)
        gave_up = (solves.skipped & solves.scored).any(axis=(1, 2))
        return everywhere & ~gave_up & contenders

    def board(self) -> pd.DataFrame:
        solves, (leads, _, clear) = self._solves, self._differences
        ranks = 1 + (clear & (leads < 0) & self._ranked).sum(axis=1)
        margins = self._margin * self._resampled.std(axis=0)
        limit = 10 ** ((self._levels[-1] + _NEAR_DB) / 10)
        near = solves.scored & solves.estimated & (self._errors[:-1] <= limit[:, None])
        scored = solves.scored.sum(axis=(1, 2))
        statuses = (
            self._results.groupby(["algorithm", "status"])
            .size()
            .unstack(fill_value=0)
            .reindex(self._names)
        )
        board = pd.DataFrame(
            {
                "rank": pd.Series(ranks, dtype="Int64").where(self._ranked),
                "algorithm": self._names,
                "told": solves.algorithms["told"].to_numpy(),
                "gap_db": self._gaps,
                "gap_low_db": self._gaps - margins,
                "gap_high_db": self._gaps + margins,
                "median_gap_db": self._gap(self._medians),
                "within_3db": near.sum(axis=(1, 2)) / np.where(scored > 0, scored, np.nan),
                "seconds": solves.median(solves.seconds),
                "failures": statuses.filter(FAILURES).sum(axis=1).to_numpy(int),
                "not_converged": statuses.filter(["not-converged"]).sum(axis=1).to_numpy(int),
                "skipped": statuses.filter(["skipped"]).sum(axis=1).to_numpy(int),
                "cells": solves.counted.sum(axis=1),
                "trials": self._trials,
                "solves": scored,
                "estimates": (solves.scored & solves.estimated).sum(axis=(1, 2)),
                "reference": self.reference,
                "products": solves.median(solves.products),
            }
        )
        return board.sort_values(["rank", "gap_db"], kind="stable", ignore_index=True)

    def pairs(self, among: Collection[str] | None = None) -> pd.DataFrame:
        """By how many dB each ranked algorithm leads each other, and whether that is clear."""
        chosen = self._ranked
        if among is not None:
            chosen = chosen & pd.Index(self._names).isin(among)
        first, second = np.nonzero(np.outer(chosen, chosen) & ~np.eye(chosen.size, dtype=bool))
        leads, margins, clear = (matrix[first, second] for matrix in self._differences)
        names = {"algorithm": self._names[first], "rival": self._names[second]}
        return pd.DataFrame(names | {"lead_db": leads, "margin_db": margins, "clear": clear})

    def cells(self) -> pd.DataFrame:
        """Each algorithm's MSE in each of its cells, in dB."""
        algorithm, cell = np.nonzero(self._solves.counted)
        level, margin = self._levels[algorithm, cell], self._level_margins[algorithm, cell]
        table = self._solves.cells.iloc[cell].reset_index(drop=True)
        table.insert(0, "algorithm", self._names[algorithm])
        setting, predicted = table.pop("setting"), table.pop("bp_mse").to_numpy()
        return table.assign(
            trials=self._solves.paired.sum(axis=1)[cell],
            mse_db=level,
            mse_low_db=level - margin,
            mse_high_db=level + margin,
            median_mse_db=self._medians[algorithm, cell],
            reference_db=self._levels[-1, cell],
            gap_db=level - self._levels[-1, cell],
            bp_mse_db=10 * np.log10(np.maximum(predicted, self._floor[cell])),
            setting=setting,
            reference=self.reference,
        )


def _deviations_of_differences(gaps: Array) -> Array:
    """The deviation of a - b for each pair of columns, from var(a) + var(b) - 2 cov(a, b)."""
    centred = gaps - gaps.mean(axis=0)
    covariance = centred.T @ centred / len(gaps)
    variance = np.diag(covariance)
    return np.sqrt(np.maximum(variance + variance[:, None] - 2 * covariance, 0))


def _always_ahead(gaps: Array, among: Array) -> Array:
    """The pairs whose first has the smaller gap in every resample. Most drop out after a few."""
    first, second = np.nonzero(among)
    for resample in gaps:
        if not first.size:
            break
        is_ahead = resample[second] - resample[first] > 1e-9
        first, second = first[is_ahead], second[is_ahead]
    always = np.zeros_like(among)
    always[first, second] = True
    return always


def _resampled_means(errors: Array, paired: Array, means: Array) -> Iterator[tuple[Array, Array]]:
    """Cell means under a bootstrap of whole trials, the same for every algorithm and cell.

    Each resample comes with the number of times that it was drawn.
    """
    used = paired.any(axis=0)
    count = int(used.sum())
    errors, paired = errors[:, :, used].reshape(means.size, count), paired[:, used].astype(float)
    if count > _MOST_RESAMPLED:
        # Trials are independent, so sums over groups of them give the mean the same variance.
        starts = np.arange(_MOST_RESAMPLED) * count // _MOST_RESAMPLED
        errors, paired = (np.add.reduceat(each, starts, axis=1) for each in (errors, paired))
        count = _MOST_RESAMPLED
    at_once = max(1, _VALUES_AT_ONCE // means.size)
    for batch, repeats in _resamples(count):
        for start in range(0, len(batch), at_once):
            part = slice(start, start + at_once)
            drawn = (batch[part] @ paired.T)[:, None, :]
            totals = (batch[part] @ errors.T).reshape(-1, *means.shape)
            yield np.where(drawn > 0, totals / np.maximum(drawn, 1), means), repeats[part]


def _resamples(trials: int) -> Iterator[tuple[Array, Array]]:
    """Batches of resamples, as a weight for each trial, and how often each resample was drawn."""
    rng = np.random.default_rng(0)
    at_once = max(1, _VALUES_AT_ONCE // max(trials, 1))
    for start in range(0, _RESAMPLES, at_once):
        size = min(at_once, _RESAMPLES - start)
        picks = rng.integers(max(trials, 1), size=(size, trials))
        picks += trials * np.arange(size)[:, None]
        weights = np.bincount(picks.ravel(), minlength=size * trials).reshape(size, trials)
        repeats = np.ones(size, int)
        if 0 < trials <= _FEW_TRIALS:
            weights, repeats = np.unique(weights, axis=0, return_counts=True)
        yield weights.astype(float), repeats


def _margin_per_deviation(trials: Array) -> Array:
    """Half an interval, in bootstrap deviations. With few trials, percentiles cover too little."""
    freedom = np.where(trials > 1, trials - 1, np.nan)
    return stdtrit(freedom, (1 + CONFIDENCE) / 2) * np.sqrt(trials / freedom)
