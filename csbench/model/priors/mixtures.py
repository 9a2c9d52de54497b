"""Priors of independent entries from a mixture of Gaussians."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from csbench.model.priors.base import checked_sparsity
from csbench.model.priors.mixture import Mixture
from csbench.model.priors.mixture_prior import MixturePrior
from csbench.model.registry import register_part


@register_part("gaussian-mixture")
@dataclass(frozen=True)
class GaussianMixture(MixturePrior):
    """Independent entries from a mixture of Gaussians. A variance of 0 is a point mass."""

    weights: Sequence[float]
    means: Sequence[float]
    variances: Sequence[float]

    def __post_init__(self) -> None:
        self.marginal.check_as_claim()
        self._set(**self.marginal.exported)

    @cached_property
    def marginal(self) -> Mixture:
        return Mixture(self.weights, self.means, self.variances)

    def with_sparsity(self, sparsity: float) -> "GaussianMixture | None":
        weights, is_zero = np.array(self.weights), (np.abs(self.means) + self.variances) == 0
        if not weights[is_zero].any():
            return None
        scale = np.where(
            is_zero, (1 - sparsity) / weights[is_zero].sum(), sparsity / weights[~is_zero].sum()
        )
        return replace(self, weights=(weights * scale).tolist())


@register_part("bernoulli-gaussian")
@dataclass(frozen=True)
class BernoulliGaussian(MixturePrior):
    """Independent entries: standard normal with probability `sparsity`, and zero otherwise."""

    sparsity: float

    def __post_init__(self) -> None:
        self._set(sparsity=checked_sparsity(self.sparsity))

    @cached_property
    def marginal(self) -> Mixture:
        return Mixture((1 - self.sparsity, self.sparsity), (0.0, 0.0), (0.0, 1.0))
