"""A problem with its answer."""

from dataclasses import dataclass

from csbench.kernels.arrays import Array
from csbench.model.problem import Problem


@dataclass(frozen=True, eq=False)
class Instance:
    problem: Problem
    """With everything that any algorithm may be told."""
    x: Array
    support: Array
    peak: float | None = None
    """The range of the signal's values, where it has one, as a picture does."""
