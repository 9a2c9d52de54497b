"""What the power of `A x` depends on, of a signal that is independent of a random matrix."""

from dataclasses import dataclass

import numpy as np

from csbench.kernels.arrays import Array
from csbench.model.mixture import Mixture


def rounded(power: float) -> float:
    """To digits that do not depend on the order in which a CPU adds."""
    return float(f"{power:.6g}")


@dataclass(frozen=True, eq=False)
class Moments:
    power: float
    """The mean square of an entry."""
    squared_sum: float
    """The mean square of the sum of all entries."""
    entry_powers: Array | None = None
    """The mean square of each entry, unless they are all alike."""

    @classmethod
    def of_prior(cls, marginal: Mixture, n: int) -> "Moments":
        """Entries are uncorrelated: those that share a block have zero means."""
        return cls(marginal.power, n * marginal.variance + (n * marginal.mean) ** 2)

    @classmethod
    def of_signals(cls, signals: Array, power: float) -> "Moments":
        squared_sum = rounded(np.square(signals.sum(axis=1)).mean())
        return cls(power, squared_sum, np.square(signals).mean(axis=0))
