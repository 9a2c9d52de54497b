"""A prior, a matrix and a channel, and the fixed-point equation that they lead to."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from csbench.errors import NotApplicable
from csbench.model import catalog
from csbench.model.channels.base import Channel
from csbench.model.matrices.base import Matrix
from csbench.model.priors.base import Prior, checked_prior
from csbench.model.priors.mixture import Mixture
from csbench.theory.curve import Curve, curve_of


def why_no_bound(prior: Prior, matrix: Matrix, channel: Channel) -> str | None:
    if reason := prior.why_no_bound or matrix.why_no_bound:
        return reason
    if channel.edges is not None and not matrix.is_iid:
        return f"No theory here covers the {channel.name} channel with the {matrix.name} matrix"
    if channel.edges is not None and prior.has_long_blocks:
        return f"No theory here covers the {channel.name} channel with the {prior.name} prior"
    if matrix.borrows_bound and prior.has_long_blocks:
        return f"No theory here covers the {matrix.name} matrix with the {prior.name} prior"
    return None


@dataclass(frozen=True)
class System:
    prior: Prior
    matrix: Matrix
    channel: Channel

    @classmethod
    def of(cls, prior: Any, matrix: Any = "gaussian", channel: Any = "gaussian") -> "System":
        """The matrix and the channel are named as in an experiment."""
        parts = checked_prior(prior), catalog.build("matrix", matrix)
        system = cls(*parts, catalog.build("channel", channel))
        if reason := why_no_bound(system.prior, system.matrix, system.channel):
            raise NotApplicable(f"{reason}.")
        return system

    @property
    def standing(self) -> str:
        """Of its bound. The proofs are for signals of independent entries."""
        has_blocks = self.prior.least_length > 1
        return (
            "conjectured"
            if has_blocks and self.matrix.standing == "proven"
            else self.matrix.standing
        )

    @property
    def is_iid_with_gaussian_noise(self) -> bool:
        """Whether its bound is that of a Gaussian matrix and Gaussian noise."""
        return self.channel.edges is None and self.matrix.eigenvalues(np.ones(1)) is None

    @property
    def predicts_lasso(self) -> bool:
        return self.is_iid_with_gaussian_noise and self.matrix.is_iid

    @property
    def robust_rate(self) -> float:
        """The rate above which the MMSE vanishes with the noise."""
        return max(self.curve(mixture).exact_rate for _, mixture in self.prior.phases)

    def curve(self, mixture: Mixture | None = None) -> Curve:
        """That of the prior itself, or of a mixture that stands for it."""
        return _curve(self, mixture or self.prior.phases[0][1])


@lru_cache(maxsize=256)
def _curve(system: System, mixture: Mixture) -> Curve:
    if system.is_iid_with_gaussian_noise:
        return curve_of(mixture)
    if system.channel.edges is None:
        from csbench.theory.spectral import SpectralCurve

        return SpectralCurve(mixture, system.matrix)
    from csbench.theory.quantized import QuantizedCurve  # its splines are slow to import

    return QuantizedCurve(mixture, system.channel, system.prior.power)
