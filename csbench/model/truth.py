"""The signal that an algorithm is to find."""

from typing import NamedTuple

import numpy as np

from csbench.kernels.arrays import Array


class Truth(NamedTuple):
    x: Array
    support: Array
    components: Array | None = None
    """Each entry's index in the mixture that it was drawn from."""

    def mse(self, estimate: Array | float) -> float:
        with np.errstate(over="ignore"):
            return float(np.square(estimate - self.x).sum()) / self.x.size
