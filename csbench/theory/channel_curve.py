"""The replica equations for any channel and an i.i.d. matrix, which are also GAMP's fixed points.

    rate = s level(mse),    F = I(s) - s mse / 2 + rate H(mse)

The channel gives the level and the entropy H, as its `Information`.
"""

import numpy as np

from csbench.kernels.arrays import Array
from csbench.model.channels.base import Channel
from csbench.model.priors.scalar_channel import ScalarChannel
from csbench.theory.scanned import ScannedCurve


class ChannelCurve(ScannedCurve):
    def __init__(self, mixture: ScalarChannel, channel: Channel, power: float) -> None:
        super().__init__(mixture)
        self.information = channel.information(power)
        # Where the channel cannot say, no root is taken to be exact without being looked for.
        robust_rate = channel.robust_rate(mixture.continuous_weight)
        self.exact_rate = np.inf if np.isnan(robust_rate) else robust_rate
        self.exact_recovery_wins = False

    def rate_of(self, s: Array, mse: Array, noise_var: Array) -> Array:
        return s * self.information.level(mse, noise_var, self.least_mse)

    def _measurement_energy(self, s: Array, rate: Array, noise_var: Array) -> Array:
        mse = self.mixture.mmse(s)
        return rate * self.information.entropy(mse, noise_var, self.least_mse) - s * mse / 2

    def free_energy(self, s: Array, rate: Array, noise_var: Array) -> Array:
        return super().free_energy(np.minimum(s, self._s[-1]), rate, noise_var)
