"""A distribution of point masses and exponential pieces, whose posterior has a closed form."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from csbench.kernels.arrays import Array
from csbench.kernels.piecewise import denoise_pieces
from csbench.model.priors.mixture import Mixture
from csbench.model.priors.tabulated import TabulatedMmse

NO_END = 1e100
_FALLS = np.arange(0, 41, 4)  # nats under a piece's denser end, at which panels end
_HALVINGS = 0.5 ** np.arange(26)
# Deviations of the noise. Beside a point mass the posterior switches within a fraction of one.
_AROUND_POINTS, _AROUND_KNOTS = np.arange(-12, 13), np.arange(-9, 10, 3)

_legendre = lru_cache(np.polynomial.legendre.leggauss)


def panels(edges: Array, points: int) -> tuple[Array, Array]:
    """Gauss-Legendre nodes and weights, with a row for each interval between the edges."""
    nodes, weights = _legendre(points)
    half = np.diff(edges)[:, None] / 2
    return edges[:-1, None] + half * (1 + nodes), half * weights


class Piece(NamedTuple):
    """A density proportional to `exp(slope x)` between two ends, or a point mass if they meet."""

    weight: float
    low: float
    high: float
    slope: float = 0.0

    @property
    def is_point(self) -> bool:
        return self.low == self.high

    @property
    def denser_end(self) -> float:
        return self.high if self.slope > 0 else self.low

    def _integral(self, length: Any) -> Any:
        """Over this length from the denser end, with a height of 1 there."""
        from scipy.special import exprel  # slow to import

        return length * exprel(-abs(self.slope) * length)

    @property
    def height(self) -> float:
        return self.weight if self.is_point else self.weight / self._integral(self.high - self.low)

    @property
    def knots(self) -> Array:
        """The ends of intervals that cover its mass, in each of which it is nearly a polynomial."""
        if not self.slope:
            return np.array([self.low, self.high])
        return np.unique(np.clip(self.denser_end - _FALLS / self.slope, self.low, self.high))

    def mass_up_to(self, x: Array) -> Array:
        if self.is_point:
            return self.weight * (x >= self.low)
        length = np.abs(np.clip(x, self.low, self.high) - self.denser_end)
        mass = self.height * self._integral(length)
        return self.weight - mass if self.slope > 0 else mass

    def quadrature(self, cuts: Array) -> tuple[Array, Array]:
        """Points and their masses, from panels that also end at the `cuts`."""
        if self.is_point:
            return np.array([self.low]), np.array([self.weight])
        knots = self.knots
        x, masses = panels(np.union1d(knots, np.clip(cuts, knots[0], knots[-1])), 8)
        masses = masses * np.exp(self.slope * (x - self.denser_end))
        return x.ravel(), masses.ravel() * (self.weight / masses.sum())


@dataclass(frozen=True)
class Piecewise:
    """A `ScalarChannel`. The weights are positive and sum to 1, and not all pieces are points."""

    pieces: tuple[Piece, ...]

    @cached_property
    def _table(self) -> Array:
        columns = [(p.low, p.high, p.slope, math.log(p.height)) for p in self.pieces]
        return np.array(np.transpose(columns), float, order="C")

    @cached_property
    def _points(self) -> Array:
        return np.array([piece.low for piece in self.pieces if piece.is_point], float)

    @cached_property
    def _spread(self) -> list[Piece]:
        return [piece for piece in self.pieces if not piece.is_point]

    @cached_property
    def _knots(self) -> Array:
        return np.unique(np.concatenate([piece.knots for piece in self._spread]))

    @cached_property
    def continuous_weight(self) -> float:
        return round(math.fsum(piece.weight for piece in self._spread), 15)

    @cached_property
    def _continuous_variance(self) -> float:
        x, masses = np.hstack([piece.quadrature(np.empty(0)) for piece in self._spread])
        return float(np.cov(x, aweights=masses, ddof=0))

    @cached_property
    def as_mixture(self) -> Mixture:
        """Point masses, which crowd towards 0 since a soft threshold can be of any size."""
        cuts = 4 * math.sqrt(self._continuous_variance) * np.append(_HALVINGS, -_HALVINGS)
        x, masses = np.hstack([piece.quadrature(cuts) for piece in self.pieces])
        return Mixture(masses, x, np.zeros_like(x))

    @cached_property
    def mean(self) -> float:
        """Rounded, as the variance is, so that every CPU derives the same noise from an SNR."""
        return round(self.as_mixture.mean, 11 - round(math.log10(self.variance) / 2)) + 0.0

    @cached_property
    def variance(self) -> float:
        return float(f"{self.as_mixture.variance:.11g}")

    @property
    def power(self) -> float:
        return self.variance + self.mean**2

    @cached_property
    def squared_scales(self) -> tuple[float, float]:
        gaps = np.diff(np.unique(self._points)) ** 2
        extent = np.ptp(np.append(self._knots, self._points))
        return float(gaps.min(initial=self._continuous_variance)), float(extent**2)

    @property
    def given_component(self) -> Mixture:
        """The density is one component, and each point another."""
        share = min(self.continuous_weight, 1.0)
        return Mixture((1 - share, share), (0, 0), (0, self._continuous_variance), labelled=True)

    @property
    def exported(self) -> dict[str, Any]:
        return {"pieces": np.array(self.pieces, float)}

    def check_as_claim(self) -> None:
        """Any can be claimed."""

    def cdf(self, x: Array) -> Array:
        return np.sum([piece.mass_up_to(x) for piece in self.pieces], axis=0)

    def denoiser(self, r: Array, snr: Array, mean: Array, variance: Array) -> Callable[[], None]:
        arrays = r.ravel(), snr.ravel(), mean.ravel(), variance.ravel(), np.empty((2, r.size))
        return partial(denoise_pieces.sized(0.04 * r.size * len(self.pieces)), self._table, *arrays)

    def _posterior(self, r: Array, snr: Array) -> Array:
        """Rows of means, variances, chances of not being 0, and evidences."""
        found = np.empty((4, r.size))
        denoise_pieces.serial(self._table, r, snr, found[0], found[1], found[2:])
        return found

    def nonzero_probability(self, r: Array, snr: Array) -> Array:
        return self._posterior(r, snr)[2]

    def integrated_mmse(self, snr: float) -> float:
        """The mean posterior variance. Panels end at whole deviations, so that near ones merge."""
        amplitude = math.sqrt(snr)
        near_points = np.round(amplitude * self._points)[:, None] + _AROUND_POINTS
        near_knots = 3 * np.round(amplitude * self._knots / 3)[:, None] + _AROUND_KNOTS
        y, weights = panels(np.union1d(near_points, near_knots), 16)
        _, variance, _, evidence = self._posterior(y.ravel() / amplitude, np.full(y.size, snr))
        return float(np.sum(weights.ravel() * evidence * variance)) / math.sqrt(2 * math.pi)

    def mmse(self, snr: Array) -> Array:
        return _tabulated(self).mmse(snr)

    def mutual_information(self, snr: Array) -> Array:
        return _tabulated(self).mutual_information(snr)


@lru_cache(maxsize=256)
def _tabulated(channel: Piecewise) -> TabulatedMmse:
    return TabulatedMmse(channel, channel.integrated_mmse)
