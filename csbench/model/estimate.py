"""What an algorithm returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from csbench.errors import InputError
from csbench.kernels.arrays import Array


@dataclass(frozen=True, eq=False)
class Estimate:
    """An algorithm's answer. `details` holds whatever else it found, such as a duality gap."""

    x: Array
    iterations: int | None = None
    converged: bool = True
    details: Mapping[str, Any] = field(default_factory=dict)
    support: Array | None = None
    """Each entry's probability of being active, or a mask."""

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.x, dtype, copy=copy)


class InvalidEstimate(InputError):
    """An algorithm returned something other than N finite real numbers, or a bad count."""
