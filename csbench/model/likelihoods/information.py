"""What the replica equations need of a channel.

With an MSE of m, a measurement's prediction is `p ~ N(0, power - m)`, and `z ~ N(p, m)`.
"""

from typing import Protocol

from csbench.kernels.arrays import Array


class Information(Protocol):
    """`least_mse` stands in for any smaller variance, so that no level is zero."""

    def level(self, mse: Array, noise_var: Array, least_mse: float) -> Array:
        """`1 / E[g^2]` for the score g of y about p. Gaussian noise gives `mse + noise_var`."""

    def entropy(self, mse: Array, noise_var: Array, least_mse: float) -> Array:
        """That of y given p, less any constant. Its derivative in the MSE is `1 / (2 level)`."""
