"""A matrix of a few ones in each column, as in expander codes and sketches."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from csbench.errors import InputError, whole_number
from csbench.linear.checks import for_sharing
from csbench.model.cell import Cell
from csbench.model.matrices.base import Ensemble
from csbench.model.priors.base import Prior
from csbench.model.registry import register_part
from csbench.model.signals.base import Signal

_MOST_ONES = 1000


@register_part("sparse-binary")
@dataclass(frozen=True)
class SparseBinaryMatrix(Ensemble):
    """`ones` equal entries in random rows of each column, and zeros elsewhere, kept sparse."""

    ones: int = 8

    def __post_init__(self) -> None:
        self._set(ones=whole_number("ones", self.ones, most=_MOST_ONES))

    def check(self, cell: Cell, prior: Prior | None) -> None:
        if cell.m < self.ones:
            raise InputError(f"A column of {cell.m} rows has no room for {self.ones} ones.")

    def draw(self, cell: Cell, prior: Prior | None, rng: np.random.Generator) -> Any:
        from scipy.sparse import csc_array

        # Floyd's method draws distinct rows, here for all the columns at once.
        rows = np.empty((cell.n, self.ones), np.int64)
        for place, last in enumerate(range(cell.m - self.ones, cell.m)):
            drawn = rng.integers(last + 1, size=cell.n)
            is_taken = (rows[:, :place] == drawn[:, None]).any(axis=1)
            rows[:, place] = np.where(is_taken, last, drawn)
        values = np.full(rows.size, math.sqrt(cell.m / (cell.n * self.ones)))
        starts = self.ones * np.arange(cell.n + 1)
        return for_sharing(self.name, csc_array((values, rows.ravel(), starts), (cell.m, cell.n)))

    def memory(self, cell: Cell, prior: Prior | None) -> float:
        return 80 * cell.n * self.ones

    def measured_power(self, cell: Cell, prior: Prior | None, signal: Signal) -> float:
        """Each entry is in a row with probability `ones / M`, by itself."""
        moments, chance = signal.moments(cell), self.ones / cell.m
        return (1 - chance) * moments.power + chance * moments.squared_sum / cell.n

    @property
    def keeps_power(self) -> bool:
        return False

    def probe(self, rng: np.random.Generator) -> bytes:
        return self.draw(Cell(16, 2 * self.ones, 0.0), None, rng).indices.astype(np.int64).tobytes()
