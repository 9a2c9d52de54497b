"""What becomes of `A x + noise` before an algorithm sees it."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar

import numpy as np

from csbench.errors import whole_number
from csbench.kernels.arrays import Array

MAX_BITS = 16


class Channel:
    """Subclasses are frozen dataclasses of their parameters."""

    name: ClassVar[str]

    @property
    def edges(self) -> Array | None:
        """The bins' edges, from -inf to inf, in deviations of the input. None if it has no bins.

        Theory takes them to be symmetric about zero and evenly spaced.
        """
        return None

    def bins(self, values: Array, deviation: float) -> Array:
        """The lower and upper edge of each value's bin, as two columns."""
        assert self.edges is not None
        edges = self.edges * deviation
        above = edges[1:-1].searchsorted(values, side="right")
        return np.column_stack([edges[above], edges[above + 1]])


@dataclass(frozen=True)
class GaussianChannel(Channel):
    """Gaussian noise, and nothing else."""

    name: ClassVar[str] = "gaussian"


@dataclass(frozen=True)
class SignChannel(Channel):
    """One bit: the sign of each noisy measurement."""

    name: ClassVar[str] = "sign"

    @property
    def edges(self) -> Array:
        return _uniform_edges(1)


@dataclass(frozen=True)
class QuantizedChannel(Channel):
    """Each noisy measurement in `bits` bits, by the uniform quantiser of least distortion."""

    name: ClassVar[str] = "quantized"
    bits: int

    def __post_init__(self) -> None:
        self.__dict__["bits"] = whole_number("bits", self.bits, most=MAX_BITS)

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
