"""What becomes of `A x` before an algorithm sees it."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from csbench.errors import NotApplicable
from csbench.kernels.arrays import Array, read_only
from csbench.model.likelihoods.base import Likelihood
from csbench.model.likelihoods.claims import require_agreement
from csbench.model.likelihoods.information import Information
from csbench.model.likelihoods.law import Law, checked_sample
from csbench.model.likelihoods.linear_model import LinearModel, fitted
from csbench.model.likelihoods.tabulated import Tabulated
from csbench.model.part import Part
from csbench.model.registry import register_part

Power = Callable[[], float]
"""Gives the mean square of an entry of `A x`, which can be slow to find."""


class Channel(Part):
    """Subclass it as a frozen dataclass with `sample`, and with `log_likelihood` for a bound.

    It must treat every measurement alike, and independently of the others.
    """

    kind = "channel"
    bound_is_quick = False
    """Whether figures can afford its theory at many noise levels."""

    def sample(self, z: Array, noise_var: float, rng: np.random.Generator) -> Array:
        """The measurements of `z = A x`, with all their randomness from `rng`."""
        return z + math.sqrt(noise_var) * rng.standard_normal(z.size)

    def log_likelihood(self, y: Array, z: Array, noise_var: float) -> Array:
        """Entry by entry, the log of y's density given z, or of its probability at a point mass."""
        raise NotApplicable(f"The {self.name} channel has no log_likelihood.")

    def check_claims(self, noise_var: float, power: float) -> None:
        """Raise `InputError` if `sample` is faulty, or if `log_likelihood` disagrees with it.

        `power` is the mean square of an entry of `A x`.
        """
        law = Law.of(self, noise_var, power)
        _linear_model(law)
        with suppress(NotApplicable):  # without a density, nothing is claimed
            require_agreement(law)

    def observe(self, z: Array, noise_var: float, power: Power, rng: np.random.Generator) -> Array:
        """All that an algorithm learns of z."""
        return checked_sample(self, z, noise_var, rng)

    def fields(self, observed: Array, noise_var: float | None, power: Power) -> dict[str, Any]:
        """Those of a `Problem`, for an algorithm that is told this `noise_var`."""
        likelihood = self.likelihood(read_only(observed), noise_var or 0, power)
        return {
            "y": likelihood.y,
            "noise_var": likelihood.linear.raw_noise_var,
            "analog_noise_var": likelihood.noise_var,
            "likelihood": likelihood,
        }

    def likelihood(self, y: Array, noise_var: float, power: Power) -> Likelihood:
        law = Law.of(self, noise_var, power())
        if not self._has_log_likelihood:
            return Likelihood(y, _linear_model(law), noise_var)
        return Tabulated(y, _linear_model(law), noise_var, self, law.power)

    def information(self, power: float) -> Information:
        """For the bound. It raises `NotApplicable` at a noise level that it cannot vouch for."""
        # Its splines are slow to import.
        from csbench.model.likelihoods.tabulated_information import TabulatedInformation

        return TabulatedInformation(self, power)

    def robust_rate(self, continuous_weight: float) -> float:
        """The rate above which the MMSE vanishes with the noise, or NaN if that is not known."""
        return math.nan

    def oracle_fields(self, A: Any, x: Array, observed: Array) -> dict[str, Any]:
        return {}

    @property
    def _has_log_likelihood(self) -> bool:
        return type(self).log_likelihood is not Channel.log_likelihood

    @property
    def adds_gaussian_noise(self) -> bool:
        """Whether it does that and nothing else, so that the theory of linear problems holds."""
        return False

    @property
    def also_tells_oracles(self) -> str:
        return ""

    @property
    def true_noise_var(self) -> float | None:
        """If it is not the cell's, which is then only what algorithms are told."""
        return None

    @property
    def why_no_bound(self) -> str | None:
        if self._has_log_likelihood:
            return None
        return f"The {self.name} channel has no log_likelihood"

    @property
    def why_no_genie(self) -> str | None:
        return f"With the {self.name} channel, an algorithm that knows it can beat a linear one"

    @property
    def notes(self) -> Sequence[str]:
        if not self._has_log_likelihood:
            return [f"The built-in algorithms take the {self.name} channel's best linear model."]
        return [
            f"Of the built-in algorithms, gamp uses the {self.name} channel's likelihood. The "
            "others, the genie too, take its best linear model."
        ]


@lru_cache(maxsize=1024)
def _linear_model(law: Law) -> LinearModel:
    return fitted(law.sample, law.power)


@register_part("gaussian")
@dataclass(frozen=True)
class GaussianChannel(Channel):
    """Gaussian noise, and nothing else."""

    bound_is_quick = True

    def observe(self, z: Array, noise_var: float, power: Power, rng: np.random.Generator) -> Array:
        return self.sample(z, noise_var, rng)

    def fields(self, observed: Array, noise_var: float | None, power: Power) -> dict[str, Any]:
        return {"y": read_only(observed), "noise_var": noise_var}

    @property
    def adds_gaussian_noise(self) -> bool:
        return True

    @property
    def why_no_bound(self) -> str | None:
        return None

    @property
    def why_no_genie(self) -> str | None:
        return None

    @property
    def notes(self) -> Sequence[str]:
        return ()
