"""Priors: each samples, denoises, and gives its scalar MMSE and mutual information."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from csbench.errors import InputError, real_number
from csbench.finite import finite_array
from csbench.kernels.arrays import Array
from csbench.kernels.denoise import denoise_entries
from csbench.model.checks import non_negative_array
from csbench.model.part import Part
from csbench.model.priors.mixture import Mixture
from csbench.model.truth import Truth


class Prior(Part, ABC):
    """The distribution of the signal. Subclasses are frozen dataclasses of their parameters."""

    kind = "prior"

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

    @property
    def mean(self) -> float:
        return self.marginal.mean

    @property
    def variance(self) -> float:
        return self.marginal.variance

    @property
    def power(self) -> float:
        return self.marginal.power

    @property
    def is_uncorrelated(self) -> bool:
        """Whether its entries are known to be alike and uncorrelated."""
        return True  # those that share a block have zero means

    def at(self, n: int, m: int) -> "Prior":
        """The prior for a problem of this shape. Most are the same for all."""
        return self

    def changed(self, **parameters: Any) -> "Prior":
        """The same with other parameters, as an algorithm may be told it."""
        prior: Any = self
        return replace(prior, **parameters)

    def draw(self, n: int, rng: np.random.Generator) -> Truth:
        x, components = self.sample_with_components(n, rng)
        return Truth(x, self.marginal.support(components), components)

    def oracle_fields(self, truth: Truth) -> dict[str, Any]:
        """The fields of a `Problem` that only an oracle is shown."""
        return {"support": truth.support, "components": truth.components}

    def likeliest_components(self, x: Array) -> Array | None:
        return self.marginal.likeliest(x)

    @property
    def oracles_are_told(self) -> str:
        is_active = self.marginal.support(np.arange(len(self.marginal.weights)))
        if is_active.sum() > 1 or (~is_active).sum() > 1:
            return "each entry's mixture component"
        return "the support"

    @property
    def why_no_bound(self) -> str | None:
        return None

    def why_no_genie(self, least_noise: Callable[[], float]) -> str | None:
        """`least_noise` gives the variance through which an entry is seen if all others are known."""
        if self.marginal.continuous_weight == 0:
            return "With a prior of point masses, each entry's component is the signal itself"
        return None

    @property
    def exported(self) -> dict[str, Any]:
        """The numbers that describe it to a solver in another language."""
        return {name: getattr(self.marginal, name) for name in ("weights", "means", "variances")}

    def probe(self, rng: np.random.Generator) -> bytes:
        return self.sample(self.least_length * 16, rng).tobytes()


def checked_prior(prior: Any) -> Prior:
    if not isinstance(prior, Prior):
        raise InputError(f"prior must be a prior such as BernoulliGaussian(0.1), not {prior!r}.")
    return prior


def checked_sparsity(sparsity: Any) -> float:
    wanted = "in (0, 1], the share of entries that are not zero"
    return real_number("sparsity", sparsity, wanted, lambda p: 0 < p <= 1)
