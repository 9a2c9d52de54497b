"""The sparse prior: a choice of amplitudes, active by probability or in an exact number."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from csbench.errors import InputError, NotApplicable, positive, unknown, whole_number
from csbench.kernels.arrays import Array
from csbench.model.priors.base import Prior, checked_sparsity
from csbench.model.priors.mixture import Mixture
from csbench.model.priors.piecewise import NO_END, Piece, Piecewise
from csbench.model.priors.scalar_channel import ScalarChannel
from csbench.model.registry import register_part
from csbench.model.truth import Truth
from csbench.text import plain_name

_ROOT_2, _ROOT_3 = math.sqrt(2), math.sqrt(3)
_WAYS = ("k_over_m", "k", "sparsity")  # `at` derives each from those before it
_SNRS = np.geomspace(1e-3, 1e9, 121)
_TIE = 10 ** (-0.01 / 10)


class Amplitudes(NamedTuple):
    """A distribution with a mean square of 1."""

    draw: Callable[[np.random.Generator, int], Array]
    channel: Callable[[float], ScalarChannel]
    """Of an entry that has such an amplitude with the given probability, and is otherwise 0."""
    mean: float = 0.0


def _or_zero(p: float, *pieces: Piece) -> Piecewise:
    return Piecewise((Piece(1 - p, 0, 0), *pieces) if p < 1 else pieces)


AMPLITUDES = {
    "gaussian": Amplitudes(
        lambda rng, count: rng.standard_normal(count),
        lambda p: Mixture((1 - p, p), (0, 0), (0, 1)),
    ),
    "sign": Amplitudes(
        lambda rng, count: rng.choice([-1.0, 1.0], count),
        lambda p: Mixture((p / 2, 1 - p, p / 2), (-1, 0, 1), (0, 0, 0)),
    ),
    "laplace": Amplitudes(
        lambda rng, count: rng.laplace(0, 1 / _ROOT_2, count),
        lambda p: _or_zero(p, Piece(p / 2, -NO_END, 0, _ROOT_2), Piece(p / 2, 0, NO_END, -_ROOT_2)),
    ),
    "uniform": Amplitudes(
        lambda rng, count: rng.uniform(-_ROOT_3, _ROOT_3, count),
        lambda p: _or_zero(p, Piece(p, -_ROOT_3, _ROOT_3)),
    ),
    "ones": Amplitudes(
        lambda rng, count: np.ones(count),
        lambda p: Mixture((1 - p, p), (0, 1), (0, 0)),
        mean=1.0,
    ),
}


@register_part("sparse")
@dataclass(frozen=True)
class Sparse(Prior):
    """Non-zeros with probability `sparsity`, or exactly `k` of them, or `round(k_over_m M)`.

    In a problem, an exact count has both `k` and `sparsity = k / N`. Its denoiser and its theory
    are those of independent entries at that sparsity.
    """

    sparsity: float | None = None
    k: int | None = None
    k_over_m: float | None = None
    amplitudes: str = "gaussian"

    def __post_init__(self) -> None:
        if sum(getattr(self, way) is not None for way in _WAYS) != 1:
            raise InputError("The sparse prior takes exactly one of sparsity, k and k_over_m.")
        if plain_name(self.amplitudes) not in AMPLITUDES:
            raise unknown("amplitudes", self.amplitudes, AMPLITUDES)
        self._set(amplitudes=plain_name(self.amplitudes))
        if self.sparsity is not None:
            self._set_sparsity(checked_sparsity(self.sparsity))
        elif self.k is not None:
            self._set(k=whole_number("k", self.k))
        else:
            self._set(k_over_m=positive("k_over_m", self.k_over_m))

    def _set_sparsity(self, sparsity: float) -> None:
        if sparsity == 1 and self.amplitudes == "ones":
            raise InputError("Every entry of this sparse prior is 1, so there is nothing to find.")
        self._set(sparsity=sparsity)

    @property
    def parameters(self) -> dict[str, Any]:
        """As they were stated, without what `at` derived."""
        stated = next(way for way in _WAYS if getattr(self, way) is not None)
        return super().parameters | {way: None for way in _WAYS if way != stated}

    def changed(self, **parameters: Any) -> "Sparse":
        dropped: dict[str, Any] = dict.fromkeys(_WAYS) if parameters.keys() & _WAYS else {}
        return type(self)(**(self.parameters | dropped | parameters))

    def at(self, n: int, m: int) -> "Sparse":
        if self.k_over_m is None:
            return self._at_length(n)
        if (k := round(self.k_over_m * m)) == 0:
            raise InputError(f"k_over_m = {self.k_over_m:g} gives no non-zeros at m = {m}.")
        return self._with_count(k, n)

    def _at_length(self, n: int) -> "Sparse":
        return self if self.k is None else self._with_count(self.k, n)

    def _with_count(self, k: int, n: int) -> "Sparse":
        if k > n:
            raise InputError(f"The sparse prior has k = {k} non-zeros, which is more than n = {n}.")
        prior = copy.copy(self)
        prior._set(k=k)
        prior._set_sparsity(k / n)
        return prior

    @property
    def _share(self) -> float:
        if self.sparsity is None:
            raise NotApplicable(
                "With k or k_over_m, the sparse prior's sparsity depends on the problem's shape. "
                "Give sparsity instead, or use prior.at(n, m)."
            )
        return self.sparsity

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        share = self._at_length(n)._share
        if self.k is None:
            active = np.flatnonzero(rng.random(n) < share)
        else:
            active = rng.choice(n, self.k, replace=False)
        x = np.zeros(n)
        x[active] = AMPLITUDES[self.amplitudes].draw(rng, active.size)
        return x

    def probe(self, rng: np.random.Generator) -> bytes:
        """In float32's digits, since some amplitudes take a logarithm."""
        small = Sparse(0.5, amplitudes=self.amplitudes), Sparse(k=8, amplitudes=self.amplitudes)
        return np.array([prior.sample(16, rng) for prior in small], np.float32).tobytes()

    def scalar_channel(self) -> ScalarChannel:
        return AMPLITUDES[self.amplitudes].channel(self._share)

    def _for_signals_like(self, r: Any) -> "Sparse":
        return self._at_length(np.shape(r)[-1]) if self.sparsity is None and np.ndim(r) else self

    def denoiser(self, r: Array, snr: Array, mean: Array, variance: Array) -> Callable[[], None]:
        return Prior.denoiser(self._for_signals_like(r), r, snr, mean, variance)

    def support_probability(self, r: Any, snr: Any) -> Array | None:
        return Prior.support_probability(self._for_signals_like(r), r, snr)

    def log_pattern_priors(self, n: int) -> Array | None:
        if self.amplitudes != "gaussian":
            return None
        if self.k is None:
            return self.components.log_pattern_priors(n)
        return np.append(np.full(self.k, -np.inf), -math.log(math.comb(n, self.k)))

    @property
    def has_even_moments(self) -> bool:
        return True

    def squared_sum(self, n: int) -> float:
        if self.k is None:
            return super().squared_sum(n)
        return self.k + self.k * (self.k - 1) * AMPLITUDES[self.amplitudes].mean ** 2

    @property
    def exported(self) -> dict[str, Any]:
        count = {} if self.k is None else {"k": self.k}
        return super().exported | {"sparsity": self._share} | count

    @property
    def why_no_bound(self) -> None:
        return None

    @property
    def notes(self) -> Sequence[str]:
        if self.k is None and self.k_over_m is None:
            return ()
        return [
            "Signals have exactly k non-zeros. Their bound is the large-N limit at sparsity k / N, "
            "which an algorithm can beat where k is small."
        ]

    @property
    def components(self) -> Mixture:
        """Zero, and a Gaussian with the amplitudes' mean and variance."""
        p, mean = self._share, AMPLITUDES[self.amplitudes].mean
        return Mixture((1 - p, p), (0, mean), (0, 1 - mean**2))

    @property
    def genie_cases(self) -> Sequence[tuple[float, Mixture]]:
        return [(1.0, self.components.given_component)]

    def oracle_fields(self, truth: Truth) -> dict[str, Any]:
        return {"support": truth.support}

    @property
    def oracles_are_told(self) -> str:
        return "the support"

    def why_no_genie(self, least_noise: Callable[[], float]) -> str | None:
        """It is linear, so it must not lose to the prior's denoiser at any SNR within reach."""
        if self.amplitudes == "gaussian":
            return None
        if self.amplitudes == "ones":
            return "With amplitudes of 1, the support is the signal itself"
        beaten = _SNRS[self.mmse(_SNRS) < _TIE * self.components.given_component.mmse(_SNRS)]
        if beaten.size and least_noise() * beaten[0] < 1:
            return f"Knowing that amplitudes are {self.amplitudes} can tell more than the support"
        return None
