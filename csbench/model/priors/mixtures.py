"""Priors of independent entries from a mixture of Gaussians."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from csbench.errors import InputError
from csbench.finite import finite_array
from csbench.model.checks import non_negative_array, probabilities
from csbench.model.priors.base import Prior, checked_sparsity
from csbench.model.priors.mixture import Mixture
from csbench.model.registry import register_part

MAX_COMPONENTS = 64


@register_part("gaussian-mixture")
@dataclass(frozen=True)
class GaussianMixture(Prior):
    """Independent entries from a mixture of Gaussians. A variance of 0 is a point mass."""

    weights: Sequence[float]
    means: Sequence[float]
    variances: Sequence[float]

    def __post_init__(self) -> None:
        weights = probabilities("weights", self.weights)
        means = finite_array("means", self.means)
        variances = non_negative_array("variances", self.variances)
        if not means.shape == variances.shape == (len(weights),):
            raise InputError(
                "weights, means and variances must be lists of one length, not "
                f"{len(weights)}, {means.size} and {variances.size}."
            )
        if len(weights) > MAX_COMPONENTS:
            raise InputError(f"A mixture may have {MAX_COMPONENTS} components, not {len(weights)}.")
        self._set(weights=weights, means=tuple(means.tolist()), variances=tuple(variances.tolist()))
        if not self.marginal.variance > 1e-30 * self.marginal.power:
            raise InputError("The mixture is a single point mass, so there is nothing to estimate.")

    @cached_property
    def marginal(self) -> Mixture:
        return Mixture(tuple(self.weights), tuple(self.means), tuple(self.variances))


@register_part("bernoulli-gaussian")
@dataclass(frozen=True)
class BernoulliGaussian(Prior):
    """Independent entries: standard normal with probability `sparsity`, and zero otherwise."""

    sparsity: float

    def __post_init__(self) -> None:
        self._set(sparsity=checked_sparsity(self.sparsity))

    @cached_property
    def marginal(self) -> Mixture:
        return Mixture((1 - self.sparsity, self.sparsity), (0.0, 0.0), (0.0, 1.0))
