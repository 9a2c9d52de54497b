"""The Gaussian matrix that is never stored."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from csbench.errors import InputError, positive, whole_number
from csbench.kernels.arrays import Array
from csbench.model.cell import Cell
from csbench.model.matrices.base import Drawn, Ensemble, Measure
from csbench.model.priors.base import Prior
from csbench.model.registry import register_part


@register_part("gaussian-lazy")
@dataclass(frozen=True)
class LazyGaussianMatrix(Ensemble):
    """The Gaussian matrix, never stored: it is drawn along the vectors that it multiplies."""

    bound_status = "proven"
    is_iid = is_rotation_invariant = True
    is_timed = False
    depends_on = Cell._fields
    max_products: int = 2000
    memory_gb: float = 4.0

    def __post_init__(self) -> None:
        self._set(
            max_products=whole_number("max_products", self.max_products, most=20_000),
            memory_gb=positive("memory_gb", self.memory_gb),
        )

    @property
    def limits(self) -> dict[str, float]:
        return self.parameters

    @property
    def notes(self) -> Sequence[str]:
        return [
            "Time on the lazy matrix is not an algorithm's real time, so its cost is the median "
            "number of products with A or its transpose."
        ]

    def start(self, cell: Cell, rng: np.random.Generator) -> Any:
        """A `LazyMatrix`, of which nothing is drawn yet."""
        from csbench.linear.lazy import LazyMatrix

        return LazyMatrix(cell.m, cell.n, rng, self.max_products, self.memory_gb)

    def draw(self, cell: Cell, prior: Prior | None, rng: np.random.Generator) -> Any:
        return self.start(cell, rng).operator

    def open(self, cell: Cell, prior: Prior | None, seed: int) -> Drawn:
        return _DrawnBySolves(self, seed)

    def check_fixed(self) -> None:
        raise InputError("Each solve draws the gaussian-lazy matrix anew, so it cannot be fixed.")

    def memory(self, cell: Cell, prior: Prior | None) -> float:
        directions = min(self.max_products, 2 * min(cell.m, cell.n))
        return min(1e9 * self.memory_gb, 6 * directions * (cell.m + cell.n))


class _DrawnBySolves(Drawn):
    """Each solve continues the matrix by itself, from the one product that all share."""

    def __init__(self, matrix: LazyGaussianMatrix, seed: int) -> None:
        self._matrix, self._seed = matrix, seed
        self._last: Any = None

    @property
    def A(self) -> Any:
        raise InputError("The gaussian-lazy matrix has no entries to export. Use gaussian.")

    @property
    def products(self) -> int | None:
        return None if self._last is None else self._last.products

    @property
    def needed(self) -> dict[str, float] | None:
        return None if self._last is None else self._last.needed

    def measured(
        self, trial: int, cells: Sequence[Cell], measure: Measure
    ) -> list[tuple[Any, Array]]:
        found = []
        for cell in cells:
            self._last = None  # its gigabytes go first
            self._last = self._matrix.start(cell, np.random.default_rng(self._seed))
            (observed,) = measure(self._last.operator, [cell])
            found.append((self._last.operator, observed))
            self._last.products = 0
        return found
