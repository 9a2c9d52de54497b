"""Measurements that are given with their matrices and signals."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from csbench.errors import InputError
from csbench.files import Data
from csbench.kernels.arrays import Array
from csbench.model.cell import Cell
from csbench.model.channels.base import GaussianChannel, Power
from csbench.model.histogram import MARGIN
from csbench.model.matrices.base import Matrix
from csbench.model.signals.base import Signal
from csbench.model.stack import FromStack, Stack

_ROUNDING = 1e-10  # of the measurements' power
_DEVIATIONS = 8  # of a statistic, so that Gaussian noise does not reach it by chance


@dataclass(frozen=True)
class GivenMeasurements(FromStack, GaussianChannel):
    name = ""
    nouns = "measurement vector", "measurement vectors"
    noise_var: float = 0.0
    is_gaussian: bool = True

    @classmethod
    def of(cls, source: Data, matrix: Matrix, signal: Signal) -> "GivenMeasurements":
        if not (matrix.count and matrix.rows and matrix.length and signal.count):
            raise InputError("With given measurements, the matrix and signals must be given too.")
        y = source.vectors(matrix.rows)
        if signal.count != len(y) or matrix.count not in (1, len(y)):
            raise InputError(
                f"There are {matrix.count} matrices, {signal.count} signals and {len(y)} "
                "measurement vectors, which do not pair up."
            )
        cell, rng = Cell(matrix.length, matrix.rows, None), np.random.default_rng(0)
        clean = [
            matrix.in_trial(trial).draw(cell, None, rng) @ signal.in_trial(trial).draw(cell, rng).x
            for trial in range(len(y))
        ]
        return cls(Stack.of(source, y), 0, *_noise_in(y, np.array(clean)))

    def observe(self, z: Array, noise_var: float, power: Power, rng: np.random.Generator) -> Array:
        return self.member[: z.size]

    def oracle_fields(self, A: Any, x: Array, observed: Array) -> dict[str, Any]:
        return {"true_noise_var": float(np.square(observed - A @ x).mean())}

    @property
    def also_tells_oracles(self) -> str:
        return "the true noise level"

    @property
    def true_noise_var(self) -> float:
        return self.noise_var

    @property
    def why_no_genie(self) -> str | None:
        if self.is_gaussian:
            return None
        return "The given measurements have outliers, or errors that follow A x"


def _noise_in(y: Array, clean: Array) -> tuple[float, bool]:
    """The mean square of `y - A x`, and whether it could be Gaussian and independent of `A x`."""
    noise = y - clean
    powers = np.square(noise).mean(axis=1)
    is_noisy = powers > _ROUNDING * np.square(y).mean()
    if not is_noisy.any():
        return 0.0, True
    # The genie is told each trial's own level.
    deviations = np.sqrt(powers[is_noisy, None])
    noise, clean = noise[is_noisy] / deviations, clean[is_noisy] / deviations
    chance = _DEVIATIONS / math.sqrt(noise.size)
    has_outliers = np.mean(noise**4) - 3 > max(1, chance * math.sqrt(24))
    explained = np.mean(noise * clean) ** 2 / (np.mean(clean**2) or 1)
    follows_signal = explained > max(1 - MARGIN, chance**2)
    return float(powers.mean()), not (has_outliers or follows_signal)
