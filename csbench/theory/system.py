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
from csbench.model.priors.scalar_channel import ScalarChannel
from csbench.theory.channel_curve import ChannelCurve
from csbench.theory.curve import Curve, curve_of


def why_no_bound(prior: Prior, matrix: Matrix, channel: Channel) -> str | None:
    if reason := prior.why_no_bound or matrix.why_no_bound or channel.why_no_bound:
        return reason
    if not channel.adds_gaussian_noise and not matrix.is_iid:
        return f"No theory here covers the {channel.name} channel with the {matrix.name} matrix"
    if not channel.adds_gaussian_noise and prior.has_long_blocks:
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
    def bound_status(self) -> str:
        """Of its bound. The proofs are for signals of independent entries."""
        has_blocks = self.prior.least_length > 1
        return (
            "conjectured"
            if has_blocks and self.matrix.bound_status == "proven"
            else self.matrix.bound_status
        )

    @property
    def is_iid_with_gaussian_noise(self) -> bool:
        """Whether its bound is that of a Gaussian matrix and Gaussian noise."""
        return self.channel.adds_gaussian_noise and self.matrix.eigenvalues(np.ones(1)) is None

    @property
    def predicts_lasso(self) -> bool:
        return self.is_iid_with_gaussian_noise and self.matrix.is_iid

    @property
    def robust_rate(self) -> float:
        """The rate above which the MMSE vanishes with the noise."""
        mixtures = [mixture for _, mixture in self.prior.cases]
        if self.channel.adds_gaussian_noise:
            return max(self.curve(mixture).exact_rate for mixture in mixtures)
        return max(self.channel.robust_rate(mixture.continuous_weight) for mixture in mixtures)

    def why_no_bound_at(self, noise_var: float) -> str | None:
        """A channel may vouch for its theory at some noise levels and not at others."""
        if self.channel.adds_gaussian_noise:
            return None
        try:
            self.curve().rate(np.zeros(1), np.array([noise_var]))
        except NotApplicable as refusal:
            return str(refusal).removesuffix(".")
        return None

    def curve(self, mixture: ScalarChannel | None = None) -> Curve:
        """That of the prior itself, or of a mixture that stands for it."""
        mixture = mixture or self.prior.cases[0][1]
        if self.channel.adds_gaussian_noise:
            return _linear_curve(self, mixture)
        # The channel keeps its own tables, and need not be hashable.
        return ChannelCurve(mixture, self.channel, self.prior.power)


@lru_cache(maxsize=256)
def _linear_curve(system: System, mixture: ScalarChannel) -> Curve:
    if system.is_iid_with_gaussian_noise:
        return curve_of(mixture)
    from csbench.theory.spectral import SpectralCurve

    return SpectralCurve(mixture, system.matrix)
