"""What the power of `A x` depends on, of a signal that is independent of a random matrix."""

from dataclasses import dataclass

import numpy as np

from csbench.kernels.arrays import Array


def rounded(power: float) -> float:
    """To digits that do not depend on the order in which a CPU adds."""
    return float(f"{power:.6g}")


@dataclass(frozen=True, eq=False)
class Moments:
    power: float
    """The mean square of an entry."""
    squared_sum: float
    """The mean square of the sum of all entries."""
    lagged: Array | None = None
    """The mean sum of `x[i] x[i + lag]` for each lag from 1, unless all pairs are alike."""
    entry_powers: Array | None = None
    """The mean square of each entry, unless they are all alike."""

    def of_one_pair(self, n: int) -> float:
        """The mean product of two different entries."""
        return (self.squared_sum - n * self.power) / max(n * (n - 1), 1)

    @classmethod
    def of_signals(cls, signals: Array) -> "Moments":
        power = float(np.mean([np.square(each).mean() for each in signals]))
        squared_sum = rounded(np.square(signals.sum(axis=1)).mean())
        n = signals.shape[1]
        spectrum = sum(np.abs(np.fft.rfft(each, 2 * n)) ** 2 for each in signals) / len(signals)
        return cls(power, squared_sum, np.fft.irfft(spectrum)[1:n], np.square(signals).mean(axis=0))
