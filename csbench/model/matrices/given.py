"""Matrices that are given: from a file, or as an array, a sparse matrix or an operator."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from csbench.files import Data, digest
from csbench.kernels.arrays import Array
from csbench.linear.checks import for_sharing
from csbench.linear.maps import first_rows, is_sparse, size_of
from csbench.model.cell import Cell
from csbench.model.matrices.base import Matrix
from csbench.model.moments import rounded
from csbench.model.priors.base import Prior
from csbench.model.signals.base import Signal
from csbench.model.stack import FromStack, Stack


class _Given(Matrix):
    depends_on = ("n",)

    @property
    def why_no_bound(self) -> str:
        return "No theory covers given data"

    def repeats(self, cell: Cell, prior: Prior | None) -> bool:
        return True


@dataclass(frozen=True)
class GivenMatrices(FromStack, _Given):
    name = ""
    nouns = "matrix", "matrices"

    @classmethod
    def of(cls, source: Data) -> "GivenMatrices":
        return cls(Stack.of(source, source.matrices()))

    @property
    def rows(self) -> int:
        return self.stack.shape[1]

    @property
    def length(self) -> int:
        return self.stack.shape[2]

    def draw(self, cell: Cell, prior: Prior | None, rng: np.random.Generator) -> Array:
        return self.member[: cell.m]

    def memory(self, cell: Cell, prior: Prior | None) -> float:
        return 10 * cell.m * cell.n

    def measured_power(self, cell: Cell, prior: Prior | None, signal: Signal) -> float:
        """Over the pairs that trials bring together."""
        # Both go round in turn, so a matrix meets only every `step`-th signal.
        step = math.gcd(self.count, signal.count or 1)
        powers = [
            signal.row_powers(A[: cell.m], cell, slice(index % step, None, step)).mean()
            for index, A in enumerate(self.stack.members)
        ]
        return rounded(float(np.mean(powers)))


@dataclass(frozen=True, eq=False)
class GivenOperator(_Given):
    """Or a sparse matrix. Neither is made dense."""

    name = ""
    operator: Any

    @classmethod
    def of(cls, operator: Any) -> "GivenOperator":
        for_sharing("The given matrix", operator)
        return cls(operator)

    @property
    def parameters(self) -> dict[str, Any]:
        if not is_sparse(self.operator):
            return {"shape": self.operator.shape}
        A = for_sharing("The given matrix", self.operator)
        return {"data": digest(np.concatenate([A.shape, A.indptr, A.indices, A.data]))}

    @property
    def count(self) -> int:
        return 1

    @property
    def rows(self) -> int:
        return self.operator.shape[0]

    @property
    def length(self) -> int:
        return self.operator.shape[1]

    def draw(self, cell: Cell, prior: Prior | None, rng: np.random.Generator) -> Any:
        return first_rows(for_sharing("The given matrix", self.operator), cell.m)

    def memory(self, cell: Cell, prior: Prior | None) -> float:
        return size_of(self.operator)
