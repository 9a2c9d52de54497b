"""Priors that are Gaussian given each entry's component, from which all else follows."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from csbench.errors import InputError
from csbench.kernels.arrays import Array
from csbench.model.priors.base import Prior, in_rows
from csbench.model.priors.mixture import Mixture
from csbench.model.truth import Truth


class MixturePrior(Prior):
    @property
    @abstractmethod
    def marginal(self) -> Mixture:
        """The distribution of one entry. Component labels index it."""

    def scalar_channel(self) -> Mixture:
        return self.marginal

    def check_claims(self, n: int) -> None:
        """It samples from its own claim, so a subclass's `sample` would never be used."""
        if type(self).sample is not MixturePrior.sample:
            raise InputError(f"To give the {self.name} prior its own sample, subclass cs.Prior.")

    @property
    def channel(self) -> Mixture:
        return self.marginal

    @property
    def components(self) -> Mixture:
        return self.marginal

    @property
    def why_no_bound(self) -> None:
        return None

    def at(self, n: int, m: int) -> Prior:
        return self

    @property
    def least_length(self) -> int:
        return self.marginal.block_length

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        return self.sample_with_components(n, rng)[0]

    def sample_with_components(self, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """A signal, and the component that each entry came from."""
        length = self.entries_per_block(n)
        components = np.repeat(self._sample_components(n // length, rng), length)
        means, variances = np.array(self.marginal.means), np.array(self.marginal.variances)
        x = means[components] + np.sqrt(variances)[components] * rng.standard_normal(n)
        return x, components

    def _sample_components(self, blocks: int, rng: np.random.Generator) -> Array:
        return self.marginal.cumulative_weights.searchsorted(rng.random(blocks), side="right")

    def draw(self, n: int, rng: np.random.Generator) -> Truth:
        x, components = self.sample_with_components(n, rng)
        return Truth(x, self.marginal.support(components), components)

    @property
    def mean(self) -> float:
        return self.marginal.mean

    @property
    def variance(self) -> float:
        return self.marginal.variance

    @property
    def has_even_moments(self) -> bool:
        return True  # entries that share a block have zero means

    @property
    def exported(self) -> dict[str, Any]:
        return self.marginal.exported

    def support_probability(self, r: Any, snr: Any) -> Array:
        shape, r, snr = in_rows(r, snr)
        return self.marginal.support_probability(r.ravel(), snr.ravel()).reshape(shape)

    def log_pattern_priors(self, n: int) -> Array | None:
        return self.marginal.log_pattern_priors(n // self.entries_per_block(n))

    def oracle_fields(self, truth: Truth) -> dict[str, Any]:
        return {"support": truth.support, "components": truth.components}

    @property
    def oracles_are_told(self) -> str:
        is_active = self.marginal.support(np.arange(len(self.marginal.weights)))
        if is_active.sum() > 1 or (~is_active).sum() > 1:
            return "each entry's mixture component"
        return "the support"

    def why_no_genie(self, least_noise: Callable[[], float]) -> str | None:
        if self.marginal.continuous_weight == 0:
            return "With a prior of point masses, each entry's component is the signal itself"
        return None
