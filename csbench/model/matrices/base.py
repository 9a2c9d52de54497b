"""A source of matrices. Built-in ones have rows of unit norm on average."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from csbench.errors import InputError
from csbench.kernels.arrays import Array
from csbench.linear.checks import for_sharing
from csbench.linear.maps import first_rows, scrambled, size_of
from csbench.machine import require_memory
from csbench.model.cell import Cell
from csbench.model.function_part import FunctionPart
from csbench.model.moments import rounded
from csbench.model.part import Part
from csbench.model.priors.base import Prior
from csbench.model.signals.base import Signal

PROBED_CELL = Cell(16, 2, 0.0)
_MEASURED_ENTRIES = 2**22  # of all the draws from which the power of A x is found
_FEWEST_DRAWS, _MOST_DRAWS = 4, 16
_MOST_KEPT_MEASUREMENTS = 1024

Measure = Callable[[Any, Sequence[Cell]], list[Array]]
"""From a matrix and some cells, to what is observed in each."""


class Drawn:
    """A trial's matrix. Its cells share it, and all solves share their measurements."""

    def __init__(self, A: Any) -> None:
        self._matrix = A
        self._observed: dict[tuple[int, Cell], Array] = {}

    @property
    def A(self) -> Any:
        return self._matrix

    @property
    def products(self) -> int | None:
        """How many the last solve took, where that is its cost."""
        return None

    @property
    def needed(self) -> dict[str, float] | None:
        """The least `Matrix.limits` under which the last solve would have ended as it did."""
        return None

    def measured(
        self, trial: int, cells: Sequence[Cell], measure: Measure
    ) -> list[tuple[Any, Array]]:
        """For one solve of each cell: its matrix, and its own copy of what was observed."""
        if len(self._observed) > _MOST_KEPT_MEASUREMENTS:
            self._observed.clear()
        if new := [cell for cell in cells if (trial, cell) not in self._observed]:
            for cell, observed in zip(new, measure(self.A, new), strict=True):
                self._observed[trial, cell] = observed
        return [(first_rows(self.A, c.m), self._observed[trial, c].copy()) for c in cells]


class Matrix(Part):
    """A subclass needs only `sample`. It has no bound until it claims one, with `bound_status`."""

    kind = "matrix"
    leading_arguments = 3
    bound_status: ClassVar[str] = "absent"
    """Of its bound, such as "proven" or "conjectured"."""
    borrows_bound: ClassVar[bool] = False
    """Whether it lets BP reach the i.i.d. matrix's MMSE, which it can beat in some cells."""
    is_iid: ClassVar[bool] = False
    """Whether its entries are independent, alike and of mean zero."""
    is_rotation_invariant: ClassVar[bool] = False
    """Whether `A Q` has the law of A, for any orthogonal Q."""
    is_timed: ClassVar[bool] = True
    """Whether the time of a solve on it is the algorithm's own."""
    depends_on: ClassVar[tuple[str, ...]] = ("n", "m")
    """Cells that agree in these share a matrix, of which a lower rate takes the first rows."""
    most_rate: ClassVar[float] = math.inf

    def sample(self, m: int, n: int, rng: np.random.Generator) -> Any:
        """An array, a sparse matrix or a `LinearOperator`, with all its randomness from `rng`."""
        raise InputError(f"The {self.name} matrix needs a method sample(m, n, rng).")

    @classmethod
    def of_function(cls, function: Callable[..., Any], parameters: Mapping[str, Any]) -> "Matrix":
        return FunctionMatrix(function, parameters)

    def draw(self, cell: Cell, prior: Prior | None, rng: np.random.Generator) -> Any:
        """A matrix that is checked, and that no solver can alter."""
        name = f"The {self.name} matrix"
        A = for_sharing(name, self.sample(cell.m, cell.n, rng))
        if A.shape != (cell.m, cell.n):
            raise InputError(
                "{} is {} x {}, where m x n is {} x {}.".format(name, *A.shape, cell.m, cell.n)
            )
        return A

    def open(self, cell: Cell, prior: Prior | None, seed: int) -> Drawn:
        return Drawn(self.draw(cell, prior, np.random.default_rng(seed)))

    @property
    def rows(self) -> int | None:
        """The most that it has, if that is fixed."""
        return None

    @property
    def limits(self) -> dict[str, float]:
        """Its parameters that bound a solve's work, and change no draw."""
        return {}

    @property
    def why_no_bound(self) -> str | None:
        return (
            f"No theory here covers the {self.name} matrix"
            if self.bound_status == "absent"
            else None
        )

    def check_rate(self, rate: float) -> None:
        if rate > self.most_rate:
            raise InputError(
                f"With the {self.name} matrix, rate is at most {self.most_rate:g}, not {rate:g}."
            )

    def check(self, cell: Cell, prior: Prior | None) -> None:
        """Refuse a cell that cannot be drawn."""

    def repeats(self, cell: Cell, prior: Prior | None) -> bool:
        """Whether it is the same in every draw, as a blur is."""
        rng = np.random.default_rng(0)
        vector = rng.standard_normal(cell.n)
        first, second = (self.draw(cell, prior, stream) @ vector for stream in rng.spawn(2))
        return np.array_equal(first, second)

    def check_fixed(self) -> None:
        """Refuse, if one draw cannot serve all trials."""

    def choices(self, cell: Cell, prior: Prior | None) -> str:
        """In words, what it chose for a cell."""
        return ""

    def memory(self, cell: Cell, prior: Prior | None) -> float:
        """The memory that drawing and holding it takes. Without a formula, one is drawn."""
        return size_of(self.draw(cell, prior, np.random.default_rng(0)))

    def measured_power(self, cell: Cell, prior: Prior | None, signal: Signal) -> float:
        """The mean square of an entry of `A x`. Without a formula, it is found from draws."""
        count = int(np.clip(_MEASURED_ENTRIES // (cell.m * cell.n), _FEWEST_DRAWS, _MOST_DRAWS))
        matrices = (self.draw(cell, prior, rng) for rng in np.random.default_rng(0).spawn(count))
        return rounded(float(np.mean([signal.row_powers(A, cell).mean() for A in matrices])))

    @property
    def keeps_power(self) -> bool:
        """Whether `A x` has the power of a prior's x, whatever N is."""
        return True

    def eigenvalues(self, rate: Array) -> tuple[Array, Array] | None:
        """Quadrature nodes and weights, along a last axis, for the non-zero eigenvalues of `A^T A`.

        None means that the bound is the Gaussian matrix's.
        """
        return None


class Ensemble(Matrix):
    """A random matrix whose rows have unit norm, in no particular direction."""

    def measured_power(self, cell: Cell, prior: Prior | None, signal: Signal) -> float:
        return signal.moments(cell).power

    def memory(self, cell: Cell, prior: Prior | None) -> float:
        return 10 * cell.m * cell.n  # with the built-ins' packed copy

    def open(self, cell: Cell, prior: Prior | None, seed: int) -> Drawn:
        require_memory(self.memory(cell, prior), f"A {cell.m:,} x {cell.n:,} matrix")
        return super().open(cell, prior, seed)

    def repeats(self, cell: Cell, prior: Prior | None) -> bool:
        return False

    def probe(self, rng: np.random.Generator) -> bytes:
        image = self.draw(PROBED_CELL, None, rng) @ np.arange(PROBED_CELL.n)
        return (np.round(image, 3) + 0.0).tobytes()


class FunctionMatrix(FunctionPart, Matrix):
    def sample(self, m: int, n: int, rng: np.random.Generator) -> Any:
        return self.function(m, n, rng, **self.given)


@dataclass(frozen=True, eq=False)
class StandIn(Matrix):
    """For warming up where the matrix itself recurs, and so must not be shown."""

    original: Matrix

    def draw(self, cell: Cell, prior: Prior | None, rng: np.random.Generator) -> Any:
        return for_sharing("The stand-in", scrambled(self.original.draw(cell, prior, rng), rng))
