"""The rules of scoring: gaps in dB, their intervals, and ranks."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from csbench.errors import InputError, unknown
from csbench.kernels.arrays import Array
from csbench.runner.rows import FAILURES

CELL = ["n", "rate", "noise_var"]
CONFIDENCE = 0.95
EXACT = 1e-14  # of the MSE of guessing: errors and bounds below it count as equal
_NEAR_DB = 3
_RESAMPLES = 2000
_VALUES_AT_ONCE = 2**22
_NEEDED = [
    "algorithm",
    *CELL,
    "trial",
    "status",
    "mse",
    "seconds",
    "mmse",
    "guess_mse",
    "told",
    "is_genie",
]


def leaderboard(results: pd.DataFrame, by: str | list[str] | None = None) -> pd.DataFrame:
    """A row per algorithm, best first; with `by` (such as "region"), one for each value of it.

    `gap_db` is `10 log10(mean MSE / reference)`, averaged over cells, and `reference` says what
    that is. Oracles, and algorithms that left cells out, have no `rank`.
    """
    if not isinstance(results, pd.DataFrame):
        raise InputError("leaderboard takes the table that run or load returns.")
    if missing := [name for name in _NEEDED if name not in results]:
        raise InputError(f"The results lack columns that run and load give: {', '.join(missing)}.")
    if results.empty:
        raise InputError("There are no results to score yet.")
    if "instances" in results and results["instances"].nunique() > 1 and by != "instances":
        raise InputError("These results come from different instances, so they cannot be compared.")
    if by is None:
        return _board(results)
    by = [by] if isinstance(by, str) else list(by)
    for name in set(by) - set(results):
        raise unknown("column", name, results)
    boards = [
        _board(group).assign(**dict(zip(by, values, strict=True)))
        for values, group in results.groupby(by, dropna=False)
    ]
    board = pd.concat(boards, ignore_index=True)
    return board[[*by, *board.columns.drop(by)]]


@dataclass(frozen=True)
class _Solves:
    """Results as arrays indexed by algorithm, cell and trial."""

    algorithms: pd.DataFrame
    error: Array  # the MSE, or that of guessing where there is no estimate
    estimated: Array
    skipped: Array
    seconds: Array
    paired: Array  # by cell and trial: whether every algorithm in the cell has got there
    counted: Array  # by algorithm and cell
    bound: Array  # by cell and trial, like `guess`
    guess: Array

    @classmethod
    def of(cls, results: pd.DataFrame) -> "_Solves":
        algorithm = pd.factorize(results["algorithm"])[0]
        cell = results.groupby(CELL, dropna=False).ngroup().to_numpy()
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
        entered = (present & ~skipped).any(axis=2)
        paired = (present | ~entered[:, :, None]).all(axis=0) & present.any(axis=0)
        seconds = spread(
            results["seconds"].where(~status.isin(["error", "crash", "invalid"])), np.nan
        )
        return cls(
            algorithms=results.drop_duplicates("algorithm")[["algorithm", "told", "is_genie"]],
            error=np.where(estimated, mse, guess),
            estimated=estimated,
            skipped=skipped,
            seconds=seconds,
            paired=paired,
            counted=entered & paired.any(axis=1),
            bound=np.fmax.reduce(spread(results["mmse"], np.nan)),
            guess=guess,
        )

    def reference(self) -> tuple[str, Array]:
        """What gaps are measured from: the bound, or else the genie, or else guessing."""
        if np.isfinite(self.bound[self.paired]).all():
            return "mmse", self.bound
        for genie in np.flatnonzero(self.algorithms["is_genie"]):
            if (self.counted[genie] == self.counted.any(axis=0)).all():
                return "genie", self.error[genie]
        return "guess", self.guess

    def median_seconds(self) -> Array:
        """Over the solves that no algorithm did in a batch, so that all are timed on the same."""
        has_times = np.isfinite(self.seconds).any(axis=(1, 2))
        batched = (self.estimated & np.isnan(self.seconds))[has_times].any(axis=0)
        timed = [times[self.paired & ~batched & np.isfinite(times)] for times in self.seconds]
        return np.array([np.median(times) if times.size else np.nan for times in timed])


def _board(results: pd.DataFrame) -> pd.DataFrame:
    solves = _Solves.of(results)
    name, reference = solves.reference()
    paired, counted = solves.paired, solves.counted
    errors = np.where(paired, [*solves.error, reference], 0.0)
    trials = paired.sum(axis=1)
    floor = np.maximum(
        EXACT * np.where(paired, solves.guess, 0).sum(axis=1) / np.maximum(trials, 1), 1e-300
    )

    def gap(levels: Array) -> Array:
        """From an MSE per algorithm (then the reference) and cell, to dB averaged over cells."""
        decibels = 10 * np.log10(np.maximum(levels, floor))
        total = np.where(counted, decibels[..., :-1, :] - decibels[..., -1:, :], 0).sum(axis=-1)
        return total / np.where(counted.any(axis=1), counted.sum(axis=1), np.nan)

    means = errors.sum(axis=2) / np.maximum(trials, 1)
    medians = np.ma.median(np.ma.array(errors, mask=np.broadcast_to(~paired, errors.shape)), axis=2)
    gaps = gap(means)
    resampled = np.vstack([gap(levels) for levels in _resampled_means(errors, paired, means)])
    margin = _margin_per_deviation(int(paired.any(axis=0).sum()))

    scored = counted[:, :, None] & paired
    near = solves.estimated & (
        errors[:-1] <= 10 ** (_NEAR_DB / 10) * np.maximum(means[-1], floor)[:, None]
    )
    complete = (counted == counted.any(axis=0)).all(axis=1) & ~(solves.skipped & scored).any(
        axis=(1, 2)
    )
    ranked = complete & counted.any(axis=1) & (solves.algorithms["told"] != "support").to_numpy()
    ranks = [
        1
        + (
            ranked & (gaps[a] - gaps > margin * (resampled[:, [a]] - resampled).std(axis=0) + 1e-9)
        ).sum()
        for a in range(gaps.size)
    ]
    statuses = pd.crosstab(results["algorithm"].to_numpy(), results["status"].to_numpy())
    statuses = statuses.reindex(solves.algorithms["algorithm"])
    board = pd.DataFrame(
        {
            "rank": pd.Series(ranks, dtype="Int64").where(ranked),
            "algorithm": solves.algorithms["algorithm"].to_numpy(),
            "told": solves.algorithms["told"].to_numpy(),
            "gap_db": gaps,
            "gap_low_db": gaps - margin * resampled.std(axis=0),
            "gap_high_db": gaps + margin * resampled.std(axis=0),
            "median_gap_db": gap(medians.filled(0)),
            "within_3db": (near & scored).sum(axis=(1, 2))
            / np.where(counted.any(axis=1), scored.sum(axis=(1, 2)), np.nan),
            "seconds": solves.median_seconds(),
            "failures": statuses.filter(FAILURES).sum(axis=1).to_numpy(int),
            "not_converged": statuses.filter(["not-converged"]).sum(axis=1).to_numpy(int),
            "skipped": statuses.filter(["skipped"]).sum(axis=1).to_numpy(int),
            "cells": counted.sum(axis=1),
            "solves": scored.sum(axis=(1, 2)),
            "reference": name,
        }
    )
    return board.sort_values(["rank", "gap_db"], kind="stable", ignore_index=True)


def _resampled_means(errors: Array, paired: Array, means: Array) -> Iterator[Array]:
    """Cell means under a bootstrap of whole trials, the same for every algorithm and cell."""
    rng, used = np.random.default_rng(0), paired.any(axis=0)
    count = int(used.sum())
    errors, paired = errors[:, :, used].reshape(means.size, count), paired[:, used].astype(float)
    at_once = max(1, _VALUES_AT_ONCE // max(count, means.size))
    for start in range(0, _RESAMPLES, at_once):
        size = min(at_once, _RESAMPLES - start)
        picks = rng.integers(max(count, 1), size=(size, count)) + count * np.arange(size)[:, None]
        weights = (
            np.bincount(picks.ravel(), minlength=size * count).reshape(size, count).astype(float)
        )
        drawn = (weights @ paired.T)[:, None, :]
        totals = (weights @ errors.T).reshape(size, *means.shape)
        yield np.where(drawn > 0, totals / np.maximum(drawn, 1), means)


def _margin_per_deviation(trials: int) -> float:
    """Half an interval, in bootstrap deviations. Percentiles would cover too little with few trials."""
    if trials < 2:
        return np.nan
    return stdtrit(trials - 1, (1 + CONFIDENCE) / 2) * np.sqrt(trials / (trials - 1))
