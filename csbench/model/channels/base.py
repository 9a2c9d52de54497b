"""What becomes of `A x` before an algorithm sees it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from csbench.kernels.arrays import Array, read_only
from csbench.model.part import Part
from csbench.model.registry import register_part

Power = Callable[[], float]
"""Gives the mean square of an entry of `A x`, which can be slow to find."""


class Channel(Part):
    kind = "channel"

    def sample(self, z: Array, noise_var: float, rng: np.random.Generator) -> Array:
        """The measurements of `z = A x`, with all their randomness from `rng`."""
        return z + math.sqrt(noise_var) * rng.standard_normal(z.size)

    def observe(self, z: Array, noise_var: float, power: Power, rng: np.random.Generator) -> Array:
        """All that an algorithm learns of z."""
        return self.sample(z, noise_var, rng)

    def fields(self, observed: Array, noise_var: float | None, power: Power) -> dict[str, Any]:
        """Those of a `Problem`, for an algorithm that is told this `noise_var`."""
        return {"y": read_only(observed), "noise_var": noise_var}

    def oracle_fields(self, A: Any, x: Array, observed: Array) -> dict[str, Any]:
        return {}

    @property
    def also_tells_oracles(self) -> str:
        return ""

    @property
    def true_noise_var(self) -> float | None:
        """If it is not the cell's, which is then only what algorithms are told."""
        return None

    @property
    def why_no_genie(self) -> str | None:
        return None

    @property
    def edges(self) -> Array | None:
        """The bins' edges, from -inf to inf, in deviations of the input. None if it has no bins.

        Theory takes them to be symmetric about zero and evenly spaced.
        """
        return None


@register_part("gaussian")
@dataclass(frozen=True)
class GaussianChannel(Channel):
    """Gaussian noise, and nothing else."""
