"""Results as arrays indexed by algorithm, cell and trial, with each cell's reference."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from csbench.errors import InputError
from csbench.kernels.arrays import Array
from csbench.runner.rows import FAILURES
from csbench.scores.table import CELL

EXACT = 1e-14  # of the MSE of guessing: below it, errors are rounding
RECOVERED = 1e-4  # of the MSE of guessing, where the bound is negligible and `success` is absent
# A discrete signal's MMSE falls this far under the noise. It then comes from wrong symbols too rare
# for any run to meet.
_FAR_UNDER_THE_NOISE = 1e-3
GENIE_ERROR = "_genie_error"  # a column by which a part of the results keeps its reference
_LEAST_STALL = 10  # times the level of a good solve


def masked_mean(values: Array, mask: Array) -> Array:
    """Along the last axis. It is NaN where the mask has nothing."""
    counts = np.broadcast_to(mask, np.broadcast_shapes(values.shape, mask.shape)).sum(axis=-1)
    return np.where(mask, values, 0).sum(axis=-1) / np.where(counts > 0, counts, np.nan)


def masked_quantile(values: Array, mask: Array, share: float) -> Array:
    """Along the last axis, by linear interpolation. It is NaN where the mask has nothing."""
    ordered = np.sort(np.where(mask, values, np.nan), axis=-1)
    position = share * np.maximum((~np.isnan(ordered)).sum(axis=-1, keepdims=True) - 1, 0)
    below, above = (
        np.take_along_axis(ordered, rounding(position).astype(int), axis=-1)
        for rounding in (np.floor, np.ceil)
    )
    return (below + (above - below) * (position % 1))[..., 0]


def stall_limit(good: Array, guess: Array) -> Array:
    """A solve stalls if it is nearer in dB to guessing than to a `good` error, and 10 dB off."""
    good = np.maximum(good, RECOVERED**2 * guess)
    return np.maximum(np.sqrt(good) * np.sqrt(guess), _LEAST_STALL * good)


@dataclass(frozen=True)
class Solves:
    algorithms: pd.DataFrame
    cells: pd.DataFrame
    places: tuple[Array, Array, Array]
    """Each row's algorithm, cell and trial."""
    mse: Array
    """NaN where there is no estimate."""
    skipped: Array
    failed: Array
    paired: Array
    """By cell and trial: whether every algorithm in the cell has got there."""
    counted: Array
    """By algorithm and cell."""
    guess: Array
    """By cell and trial."""
    known_genie: Array
    """By cell and trial: the genie's error, if these are a part of results that had it."""
    success: Array
    """1 or 0, by the experiment's own limit. NaN if the results do not say."""

    @classmethod
    def of(cls, results: pd.DataFrame) -> "Solves":
        algorithm = pd.factorize(results["algorithm"])[0]
        in_order = pd.factorize(results["setting"])[0]
        cell = results.groupby([in_order, *CELL[1:]], dropna=False).ngroup().to_numpy()
        places = algorithm, cell, pd.factorize(results["trial"], sort=True)[0]
        status = results["status"]
        present = _spread(places, status.notna(), False)
        if present.sum() < len(results):
            raise InputError(
                "The results have two rows for one solve. Rename one of the algorithms."
            )
        has_estimate = status.isin(["ok", "not-converged"]) & np.isfinite(results["mse"])
        skipped = _spread(places, status == "skipped", False)
        entered: Any = (present & ~skipped).any(axis=2)
        paired: Any = (present | ~entered[:, :, None]).all(axis=0) & present.any(axis=0)
        described = [*CELL, "gamma_db", "snr_db", "region", "mmse", "bp_mse", "genie_is_sound"]
        described.append("channel")
        absent = pd.Series(np.nan, results.index)
        known_genie = results.get(GENIE_ERROR, absent)
        of_algorithm = ["algorithm", "told", "assume", "is_genie"]
        return cls(
            algorithms=results.drop_duplicates("algorithm")[of_algorithm],
            cells=results.iloc[np.unique(cell, return_index=True)[1]][described],
            places=places,
            mse=_spread(places, results["mse"].where(has_estimate), np.nan),
            skipped=skipped,
            failed=_spread(places, status.isin(FAILURES), False),
            paired=paired,
            counted=entered & paired.any(axis=1),
            guess=np.fmax.reduce(_spread(places, results["guess_mse"], np.nan)),
            known_genie=np.fmax.reduce(_spread(places, known_genie, np.nan)),
            success=_spread(places, results.get("success", absent).astype(float), np.nan),
        )

    def spread(self, values: pd.Series, fill: float | bool = np.nan) -> Array:
        """Another column of the results, as an array like `mse`."""
        return _spread(self.places, values, fill)

    @cached_property
    def estimated(self) -> Array:
        return ~np.isnan(self.mse)

    @cached_property
    def scored(self) -> Array:
        return self.counted[:, :, None] & self.paired

    @cached_property
    def guess_level(self) -> Array:
        return masked_mean(self.guess, self.paired)

    @cached_property
    def floor(self) -> Array:
        """By cell, the least error that has a meaning in dB."""
        return np.maximum(EXACT * np.nan_to_num(self.guess_level), 1e-300)

    @cached_property
    def error(self) -> Array:
        """What a solve scores: its MSE, but no worse than guessing, which a failure scores too."""
        return np.fmax(np.fmin(self.mse, self.guess), self.floor[:, None])

    @cached_property
    def references(self) -> dict[str, Array]:
        """By cell and trial, from the best to the last resort. Each is NaN where it is unsound."""
        bound = np.broadcast_to(self.cells["mmse"].to_numpy(float)[:, None], self.guess.shape)
        genie = self.known_genie.copy()
        for index in np.flatnonzero(self.algorithms["is_genie"]):
            is_whole = (self.estimated[index] | ~self.paired).all(axis=1)
            is_sound = is_whole & self.cells["genie_is_sound"].to_numpy(bool)
            genie[is_sound] = self.error[index, is_sound]
        found = {"mmse": bound, "genie": genie, "guess": self.guess}
        return {name: np.maximum(each, self.floor[:, None]) for name, each in found.items()}

    @cached_property
    def best_reference(self) -> Array:
        """By cell, the name of the first that is sound there."""
        is_sound = [
            ~(np.isnan(each) & self.paired).any(axis=1) for each in self.references.values()
        ]
        return np.select(is_sound, list(self.references), "guess")

    @cached_property
    def best_reference_errors(self) -> Array:
        chosen = [(self.best_reference == name)[:, None] for name in self.references]
        return np.select(chosen, list(self.references.values()))

    @cached_property
    def reference_level(self) -> Array:
        return masked_mean(self.best_reference_errors, self.paired)

    @cached_property
    def is_all_or_nothing(self) -> Array:
        """By cell: whether its bound is negligible, so that it is scored by the share recovered."""
        level, noise_var = self.reference_level, self.cells["noise_var"].to_numpy(float)
        is_discrete = (self.best_reference == "mmse") & (level < _FAR_UNDER_THE_NOISE * noise_var)
        is_discrete &= level < RECOVERED * self.guess_level
        is_noiseless = (self.best_reference == "guess") & (noise_var == 0)
        is_noiseless &= (self.cells["channel"] == "gaussian").to_numpy(bool)  # a quantiser is noise
        return (level < 2 * self.floor) | is_discrete | is_noiseless

    @cached_property
    def stalled(self) -> Array:
        """Against the cell's reference. A failure is a stall wherever there can be one."""
        good = np.where(self.is_all_or_nothing, 0, self.reference_level)
        limit = stall_limit(good, self.guess_level)[:, None]
        is_lost = ~self.estimated & (self.is_all_or_nothing[:, None] | (limit < self.guess))
        has_signal = self.guess_level[:, None] > 0
        is_far = np.where(has_signal, self.error, self.mse) > limit
        is_judged = self.is_all_or_nothing[:, None] & ~np.isnan(self.success)
        return self.scored & (is_lost | np.where(is_judged, self.success == 0, is_far))


def _spread(places: tuple[Array, ...], values: pd.Series, fill: float | bool) -> Array:
    array = np.full([positions.max() + 1 for positions in places], fill)
    array[places] = values.to_numpy(array.dtype, na_value=fill)
    return array
