"""Priors: each samples, denoises, and gives its scalar MMSE and mutual information."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np

from csbench.errors import InputError, real_number
from csbench.kernels.arrays import Array
from csbench.kernels.denoise import denoise_entries
from csbench.model.checks import finite_array, non_negative_array, probabilities
from csbench.model.mixture import Mixture

MAX_COMPONENTS = 64


class Prior(ABC):
    """The distribution of the signal. Subclasses are frozen dataclasses of their parameters."""

    name: ClassVar[str]

    @property
    @abstractmethod
    def marginal(self) -> Mixture:
        """The distribution of one entry. Component labels index it."""

    @property
    def phases(self) -> Sequence[tuple[float, Mixture]]:
        """What a very long signal looks like, with the probability of each possibility."""
        return [(1.0, self.marginal)]

    def phases_at(self, n: int) -> Sequence[tuple[float, Mixture]]:
        """The same for a signal of length `n`. It differs only if blocks grow with the signal."""
        return self.phases

    @property
    def has_long_blocks(self) -> bool:
        """A few long blocks have one fixed point, and no thresholds or regions."""
        return self.phases[0][1].labelled

    @property
    def least_length(self) -> int:
        """The length of the shortest signal. Every length is a multiple of it."""
        return self.marginal.block_length

    def entries_per_block(self, n: int) -> int:
        """How many consecutive entries of a signal of length `n` share a component."""
        if n % self.least_length:
            raise InputError(f"n must be a multiple of {self.least_length} for {self}, not {n}.")
        return self.marginal.block_length

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        """A signal of length `n`."""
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

    def denoise(self, r: Any, snr: Any) -> tuple[Array, Array]:
        """The posterior mean and variance of x from `r = x + N(0, 1 / snr)`.

        The last axis of `r` is one signal. `snr` broadcasts against it.
        """
        r, snr = np.broadcast_arrays(finite_array("r", r), non_negative_array("snr", snr))
        shape = (-1, r.shape[-1] if r.ndim else 1)
        observed, snr = (np.array(array, order="C").reshape(shape) for array in (r, snr))
        mean, variance = np.empty_like(observed), np.empty_like(observed)
        self.denoiser(observed, snr, mean, variance)()
        return mean.reshape(r.shape), variance.reshape(r.shape)

    def denoiser(self, r: Array, snr: Array, mean: Array, variance: Array) -> Callable[[], None]:
        """`denoise` for inner loops: each call fills `mean` and `variance` from `r` and `snr`.

        They are contiguous float64 arrays with a signal per row, and are not checked.
        """
        table = self.marginal.table
        arrays = r.ravel(), snr.ravel(), mean.ravel(), variance.ravel()
        return partial(denoise_entries.sized(0.003 * r.size * table.shape[1]), table, *arrays)

    def mmse(self, snr: Any) -> Any:
        """The least MSE per entry in estimating x from `sqrt(snr) x + N(0, 1)`."""
        snr = non_negative_array("snr", snr)
        return sum(weight * phase.mmse(snr) for weight, phase in self.phases)

    def mutual_information(self, snr: Any) -> Any:
        """The information per entry, in nats, that `sqrt(snr) x + N(0, 1)` holds about x."""
        snr = non_negative_array("snr", snr)
        return sum(weight * phase.mutual_information(snr) for weight, phase in self.phases)

    def _set(self, **checked: Any) -> None:
        for field, value in checked.items():
            object.__setattr__(self, field, value)


def checked_prior(prior: Any) -> Prior:
    if not isinstance(prior, Prior):
        raise InputError(f"prior must be a prior such as BernoulliGaussian(0.1), not {prior!r}.")
    return prior


def checked_sparsity(sparsity: Any) -> float:
    wanted = "in (0, 1], the share of entries that are not zero"
    return real_number("sparsity", sparsity, wanted, lambda p: 0 < p <= 1)


@dataclass(frozen=True)
class GaussianMixture(Prior):
    """Independent entries from a mixture of Gaussians. A variance of 0 is a point mass."""

    name: ClassVar[str] = "gaussian-mixture"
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


@dataclass(frozen=True)
class BernoulliGaussian(Prior):
    """Independent entries: standard normal with probability `sparsity`, and zero otherwise."""

    name: ClassVar[str] = "bernoulli-gaussian"
    sparsity: float

    def __post_init__(self) -> None:
        self._set(sparsity=checked_sparsity(self.sparsity))

    @cached_property
    def marginal(self) -> Mixture:
        return Mixture((1 - self.sparsity, self.sparsity), (0.0, 0.0), (0.0, 1.0))
