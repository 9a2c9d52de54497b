"""Random matrix ensembles."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from csbench.kernels.arrays import Array

_ENTRIES_AT_ONCE = 2**16


class Ensemble(ABC):
    """A distribution of matrices. Subclasses are frozen dataclasses of their parameters."""

    name: ClassVar[str]

    @abstractmethod
    def fill(self, A: Array, rng: np.random.Generator) -> None:
        """Draw into A. A row must not depend on how many follow it."""


@dataclass(frozen=True)
class GaussianMatrix(Ensemble):
    """Independent normal entries of variance 1/N."""

    name: ClassVar[str] = "gaussian"

    def fill(self, A: Array, rng: np.random.Generator) -> None:
        # Drawn in float32, so that an algorithm's float32 copy is the same matrix.
        scale, rows = np.float32(1 / np.sqrt(A.shape[1])), 1 + _ENTRIES_AT_ONCE // A.shape[1]
        for start in range(0, len(A), rows):
            part = A[start : start + rows]
            part[:] = scale * rng.standard_normal(part.shape, np.float32)
