"""A prior: it samples, and may also denoise and claim a bound."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import is_dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from csbench.errors import InputError, NotApplicable, real_number
from csbench.finite import finite_array
from csbench.kernels.arrays import Array
from csbench.model.checks import non_negative_array, vector
from csbench.model.histogram import HISTOGRAM_WINS
from csbench.model.part import Part
from csbench.model.priors import claims
from csbench.model.priors.mixture import Mixture
from csbench.model.priors.sampled import Sampled, examples
from csbench.model.priors.scalar_channel import ScalarChannel
from csbench.model.registry import is_built_in
from csbench.model.surroundings import hashable, surroundings
from csbench.model.truth import Truth

_USUAL_LENGTH = 4096


class Prior(Part, ABC):
    """The distribution of the signal. Subclasses are frozen dataclasses of their parameters.

    One needs only `sample`. With `denoise`, GAMP and VAMP can use it. With `scalar_channel` it has
    a bound, and needs no `denoise`.
    """

    kind = "prior"
    _sampled_length = 0  # of the signals that its moments are taken from, once `at` has set it

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if not is_built_in(cls):
            # Theory is cached by prior, and the methods that a dataclass writes fail on arrays.
            cls.__eq__, cls.__hash__ = _is_same, _hash  # type: ignore[method-assign, assignment]

    @abstractmethod
    def sample(self, n: int, rng: np.random.Generator) -> Array:
        """A signal of length `n`, with all its randomness from `rng`."""

    def denoise(self, r: Any, snr: Any) -> tuple[Array, Array]:
        """The posterior mean and variance of x from `r = x + N(0, 1 / snr)`.

        The last axis of `r` is one signal. `snr` broadcasts against it. A subclass's own is given
        one signal, and an SNR for each entry.
        """
        shape, r, snr = in_rows(r, snr)
        mean, variance = np.empty_like(r), np.empty_like(r)
        source = self.channel if self._has_own_denoise else self
        source.denoiser(r, snr, mean, variance)()
        return mean.reshape(shape), variance.reshape(shape)

    def scalar_channel(self) -> ScalarChannel | None:
        """A `Mixture` or a `Density`, to claim that entries are independent draws from it."""
        return None

    def check_claims(self, n: int) -> None:
        """Refuse a scalar channel that disagrees with `sample` or `denoise` at length `n`."""
        if (channel := _claimed(self)) is None:
            return
        signals = examples(self.draw, n)
        fault = claims.in_histogram(channel, signals) or claims.in_independence(signals)
        if fault is None and self._has_own_denoise:
            fault = claims.in_denoising(channel, signals, self.denoiser)
        if fault:
            raise InputError(
                f"The {self.name} prior's scalar_channel would give a wrong bound: at n = {n:,}, "
                f"{fault}. Correct it, or leave it out to run without a bound."
            )

    # Drawing, and the shape of a signal

    def draw(self, n: int, rng: np.random.Generator) -> Truth:
        name = f"The {self.name} prior's sample"
        x = vector(name, finite_array(name, self.sample(n, rng)), n, f"n is {n}")
        return Truth(x.copy(), x != 0)

    def probe(self, rng: np.random.Generator) -> bytes:
        return self.sample(self.least_length * 16, rng).tobytes()

    def at(self, n: int, m: int) -> "Prior":
        """The prior for a problem of this shape. Sampled moments can depend on the length."""
        if _claimed(self) is not None or self._sampled_length == n:
            return self
        prior = copy.copy(self)
        prior._set(_sampled_length=n)
        return prior

    def changed(self, **parameters: Any) -> "Prior":
        """The same with other parameters, as an algorithm may be told it."""
        prior: Any = self
        return replace(prior, **parameters)

    def with_sparsity(self, sparsity: float) -> "Prior | None":
        """The same with another share of non-zeros, if it has a way to state one."""
        return self.changed(sparsity=sparsity) if "sparsity" in self.parameters else None

    @property
    def least_length(self) -> int:
        """The length of the shortest signal. Every length is a multiple of it."""
        return 1

    def entries_per_block(self, n: int) -> int:
        """How many consecutive entries of a signal of length `n` share a component."""
        if n % self.least_length:
            raise InputError(f"n must be a multiple of {self.least_length} for {self}, not {n}.")
        return self.least_length

    # What algorithms are told

    @property
    def mean(self) -> float:
        return (_claimed(self) or _sampled(self)).mean

    @property
    def variance(self) -> float:
        return (_claimed(self) or _sampled(self)).variance

    @property
    def power(self) -> float:
        return self.variance + self.mean**2

    @property
    def has_even_moments(self) -> bool:
        """Whether all its entries, and all pairs of them, are known to have the same moments."""
        return _claimed(self) is not None

    def squared_sum(self, n: int) -> float:
        """The mean square of the sum of the entries, where they are so alike."""
        return n * self.variance + (n * self.mean) ** 2

    @property
    def marginal(self) -> Mixture:
        """One entry's distribution: for a density a quadrature, and without a claim a histogram."""
        channel = _claimed(self)
        return _sampled(self).histogram if channel is None else channel.as_mixture

    @property
    def exported(self) -> dict[str, Any]:
        """The numbers that describe it to a solver in another language."""
        channel, moments = _claimed(self), {"mean": self.mean, "variance": self.variance}
        return moments if channel is None else moments | channel.exported

    @property
    def _has_own_denoise(self) -> bool:
        return type(self).denoise is not Prior.denoise

    def require_denoiser(self) -> None:
        if not self._has_own_denoise and self.why_no_bound:
            raise NotApplicable(
                f"The {self.name} prior has no denoiser. Give it denoise(r, snr) or "
                "scalar_channel()."
            )

    def denoiser(self, r: Array, snr: Array, mean: Array, variance: Array) -> Callable[[], None]:
        """`denoise` for inner loops: each call fills `mean` and `variance` from `r` and `snr`.

        They are contiguous float64 arrays with a signal per row, and are not checked.
        """
        self.require_denoiser()
        if self._has_own_denoise:
            return partial(self._denoise_rows, r, snr, mean, variance)
        return self.channel.denoiser(r, snr, mean, variance)

    def _denoise_rows(self, r: Array, snr: Array, mean: Array, variance: Array) -> None:
        for row in range(len(r)):
            found = self.denoise(r[row].copy(), snr[row].copy())
            if np.ndim(found[0]) != 1 or len(found) != 2:
                raise InputError(f"The {self.name} prior's denoise must return (mean, variance).")
            mean[row], variance[row] = found

    def support_probability(self, r: Any, snr: Any) -> Array | None:
        """Each entry's posterior probability of being active, from what `denoise` takes."""
        if (channel := _claimed(self)) is None:
            return None
        shape, r, snr = in_rows(r, snr)
        return channel.nonzero_probability(r.ravel(), snr.ravel()).reshape(shape)

    def log_pattern_priors(self, n: int) -> Array | None:
        """The log probability of one pattern of 0, 1, 2, ... active blocks.

        None unless, given its pattern, the signal is Gaussian with `marginal`'s two variances.
        """
        return None

    # Theory

    @property
    def why_no_bound(self) -> str | None:
        if _claimed(self) is None:
            return f"The {self.name} prior has no scalar_channel, which theory needs"
        return None

    @property
    def channel(self) -> ScalarChannel:
        """`scalar_channel`, for callers that cannot do without one."""
        if (channel := _claimed(self)) is None:
            raise NotApplicable(f"{self.why_no_bound}.")
        return channel

    @property
    def cases(self) -> Sequence[tuple[float, ScalarChannel]]:
        """What a very long signal looks like, with the probability of each possibility."""
        return [(1.0, self.channel)]

    def cases_at(self, n: int) -> Sequence[tuple[float, ScalarChannel]]:
        """The same for a signal of length `n`. It differs only if blocks grow with the signal."""
        return self.cases

    @property
    def genie_cases(self) -> Sequence[tuple[float, Mixture]]:
        """`cases`, for an estimator that is told each entry's component."""
        return [(weight, case.given_component) for weight, case in self.cases]

    @property
    def has_long_blocks(self) -> bool:
        """A few long blocks have one fixed point, and no thresholds or regions."""
        return False

    def mmse(self, snr: Any) -> Any:
        """The least MSE per entry in estimating x from `sqrt(snr) x + N(0, 1)`."""
        snr = non_negative_array("snr", snr)
        return sum(weight * case.mmse(snr) for weight, case in self.cases)

    def mutual_information(self, snr: Any) -> Any:
        """The information per entry, in nats, that `sqrt(snr) x + N(0, 1)` holds about x."""
        snr = non_negative_array("snr", snr)
        return sum(weight * case.mutual_information(snr) for weight, case in self.cases)

    # Oracles

    @property
    def components(self) -> Mixture | None:
        """The weights, means and variances of the components that an oracle can be told."""
        return None

    def likeliest_components(self, x: Array) -> Array | None:
        return None if self.components is None else self.components.likeliest(x)

    def oracle_fields(self, truth: Truth) -> dict[str, Any]:
        """The fields of a `Problem` that only an oracle is shown."""
        return {"support": truth.support, "magnitudes": np.abs(truth.x)}

    @property
    def oracles_are_told(self) -> str:
        return "each entry's magnitude"

    def why_no_genie(self, least_noise: Callable[[], float]) -> str | None:
        """`least_noise` gives the variance of the noise on an entry if all others are known."""
        most_noise = _sampled(self).most_noise_for_a_histogram_to_win
        return HISTOGRAM_WINS if most_noise and least_noise() < most_noise else None


@lru_cache(maxsize=1024)
def _claimed(prior: Prior) -> ScalarChannel | None:
    channel = prior.scalar_channel()
    if not isinstance(channel, ScalarChannel | None):
        raise InputError(
            f"The {prior.name} prior's scalar_channel must return a cs.Mixture, a cs.Density or "
            f"None, not {channel!r}."
        )
    if channel is not None:
        channel.check_as_claim()
    return channel


@lru_cache(maxsize=256)
def _sampled(prior: Prior) -> Sampled:
    n = prior._sampled_length or prior.least_length * -(-_USUAL_LENGTH // prior.least_length)
    return Sampled.of(prior.name, examples(prior.draw, n))


def _identity(prior: Prior) -> Hashable:
    state = prior.parameters if is_dataclass(prior) else vars(prior)
    return type(prior), prior._sampled_length, hashable(state), surroundings(prior)


def _is_same(prior: Prior, other: object) -> bool:
    return isinstance(other, Prior) and _identity(prior) == _identity(other)


def _hash(prior: Prior) -> int:
    return hash(_identity(prior))


def in_rows(r: Any, snr: Any) -> tuple[tuple[int, ...], Array, Array]:
    """Their common shape, and checked copies of both with a signal per row."""
    r, snr = np.broadcast_arrays(finite_array("r", r), non_negative_array("snr", snr))
    rows = (-1, r.shape[-1] if r.ndim else 1)
    return r.shape, np.array(r, order="C").reshape(rows), np.array(snr, order="C").reshape(rows)


def checked_prior(prior: Any) -> Prior:
    if not isinstance(prior, Prior):
        raise InputError(f"prior must be a prior such as BernoulliGaussian(0.1), not {prior!r}.")
    return prior


def checked_sparsity(sparsity: Any) -> float:
    wanted = "in (0, 1], the share of entries that are not zero"
    return real_number("sparsity", sparsity, wanted, lambda p: 0 < p <= 1)
