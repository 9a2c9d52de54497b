"""Channels that keep only the bin of each noisy measurement."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from csbench.errors import whole_number
from csbench.kernels.arrays import Array
from csbench.model.channels.base import Channel, Power
from csbench.model.likelihoods.bins import quantized_fields
from csbench.model.likelihoods.information import Information
from csbench.model.registry import register_part

MAX_BITS = 16


class Quantiser(Channel):
    bound_is_quick = True

    @property
    def edges(self) -> Array:
        """From -inf to inf, in deviations of the input: evenly spaced, and symmetric about zero."""
        raise NotImplementedError

    def observe(self, z: Array, noise_var: float, power: Power, rng: np.random.Generator) -> Array:
        return self.bins(self.sample(z, noise_var, rng), math.sqrt(power() + noise_var))

    def fields(self, observed: Array, noise_var: float | None, power: Power) -> dict[str, Any]:
        return quantized_fields(observed, power(), noise_var or 0)

    def information(self, power: float) -> Information:
        # Its splines are slow to import.
        from csbench.model.likelihoods.bins_information import BinsInformation, table_of

        return BinsInformation(table_of(self.edges.tobytes()), power)

    def robust_rate(self, continuous_weight: float) -> float:
        """Bins never pin a continuous entry down, and pin discrete ones only by their entropy."""
        return math.inf if continuous_weight else 0.0

    @property
    def why_no_bound(self) -> None:
        return None

    @property
    def why_no_genie(self) -> str:
        return "With quantised measurements, an algorithm that uses the bins can beat a linear one"

    @property
    def notes(self) -> Sequence[str]:
        return [
            "Of the built-in algorithms, gamp uses the quantiser's bins. The others, the genie "
            "too, take the dequantised values as linear measurements."
        ]

    def probe(self, rng: np.random.Generator) -> bytes:
        return self.edges.tobytes()

    def bins(self, values: Array, deviation: float) -> Array:
        """The lower and upper edge of each value's bin, as two columns."""
        edges = self.edges * deviation
        above = edges[1:-1].searchsorted(values, side="right")
        return np.column_stack([edges[above], edges[above + 1]])


@register_part("sign")
@dataclass(frozen=True)
class SignChannel(Quantiser):
    """One bit: the sign of each noisy measurement."""

    @property
    def edges(self) -> Array:
        return _uniform_edges(1)


@register_part("quantized")
@dataclass(frozen=True)
class QuantizedChannel(Quantiser):
    """Each noisy measurement in `bits` bits, by the uniform quantiser of least distortion."""

    bits: int

    def __post_init__(self) -> None:
        self._set(bits=whole_number("bits", self.bits, most=MAX_BITS))

    @property
    def edges(self) -> Array:
        return _uniform_edges(self.bits)


@cache
def _uniform_edges(bits: int) -> Array:
    """The step is the best for a standard normal input, to digits that every CPU agrees on."""
    from scipy.optimize import brentq
    from scipy.special import ndtr

    counts = np.array([*range(2 ** (bits - 1)), np.inf])

    def slope(step: float) -> Any:
        """Of the distortion, with each bin read as its middle."""
        edges, middles = step * counts, counts[:-1] + 0.5
        first_moments = -np.diff(np.exp(-0.5 * edges**2)) / math.sqrt(2 * math.pi)
        return (middles * (-step * middles * np.diff(ndtr(-edges)) - first_moments)).sum()

    step = float(f"{brentq(slope, 2.0**-bits, 16 * 2.0**-bits):.4g}")
    return step * np.concatenate([-counts[:0:-1], counts])
