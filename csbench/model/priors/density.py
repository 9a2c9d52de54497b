"""A user's density, as exponential pieces that follow it to about 1e-4 of its height."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from csbench.errors import InputError, positive, real_number
from csbench.finite import finite_array, real_array
from csbench.kernels.arrays import Array
from csbench.model.priors.piecewise import Piece, Piecewise, panels

_FIRST_PIECES, _MOST_PIECES = 32, 1000
_TOLERANCE = 1e-8  # a piece's share of the mass, times the mean square error of its logarithm
_STEEPEST = 16.0  # nats across a piece, beyond which its nodes would miss some of its mass
_FLOOR = 600.0  # nats under the peak, where the density counts as 0
_BESIDE_ENDS = np.array([1e-6, 1 - 1e-6])


class Density(Piecewise):
    """Entries that are one of the `atoms`, or else are drawn from a density.

    `atoms` maps values to their probabilities, as in `{0: 0.9}`. The density has the rest, and lies
    `between` two finite limits. `log_density` takes an array, and need not be normalised.
    """

    def __init__(
        self,
        log_density: Callable[[Array], Array],
        between: tuple[float, float],
        atoms: Mapping[float, float] | None = None,
    ) -> None:
        limits = finite_array("between", between)
        if limits.shape != (2,) or not limits[0] < limits[1]:
            raise InputError(f"between must be a lower and a higher limit, not {between!r}.")
        if not isinstance(atoms, Mapping | None):
            raise InputError("atoms must map values to probabilities, as in {0: 0.9}.")
        points = []
        for value, chance in (atoms or {}).items():
            place = real_number("An atom", value, "a number", np.isfinite)
            if chance != 0:
                points.append(Piece(positive("An atom's probability", chance), place, place))
        rest = 1 - sum(point.weight for point in points)
        if rest < 1e-12:
            raise InputError("The atoms leave the density no probability. Use a Mixture for atoms.")
        super().__init__((*points, *_fitted(log_density, limits, rest)))


def _fitted(log_density: Callable[[Array], Array], limits: Array, weight: float) -> list[Piece]:
    """Pieces are halved until a line fits the logarithm on each that matters."""
    low, high = limits
    edges = np.union1d(np.linspace(low, high, _FIRST_PIECES + 1), np.clip(0, low, high))
    while edges.size <= _MOST_PIECES:
        widths, middles = np.diff(edges), (edges[:-1] + edges[1:]) / 2
        nodes, weights = panels(edges, 16)
        # Points beside the ends have no weight, but they show a jump that the nodes would miss.
        x = np.hstack([nodes, edges[:-1, None] + widths[:, None] * _BESIDE_ENDS])
        weights = np.pad(weights, [(0, 0), (0, 2)])
        logs, offsets = _relative_logs(log_density, x), x - middles[:, None]
        masses = (weights * np.exp(logs)).sum(axis=1)
        levels = (weights * logs).sum(axis=1) / widths
        slopes = 12 * (weights * offsets * logs).sum(axis=1) / widths**3
        errors = np.square(logs - levels[:, None] - slopes[:, None] * offsets).mean(axis=1)
        errors = np.where(np.abs(slopes) * widths > _STEEPEST, 1, np.minimum(errors, 1))
        is_rough = errors * widths * np.exp(logs.max(axis=1)) > _TOLERANCE * masses.sum()
        if not is_rough.any():
            table = np.column_stack([weight * masses / masses.sum(), edges[:-1], edges[1:], slopes])
            return [Piece(*row) for row in table[logs.max(axis=1) > -_FLOOR].tolist()]
        if not ((edges[:-1] < middles) & (middles < edges[1:]))[is_rough].all():
            break
        edges = np.union1d(edges, middles[is_rough])
    raise InputError(
        f"The density is too rough to follow with {_MOST_PIECES:,} pieces, or has no finite mass. "
        "Give point masses as atoms."
    )


def _relative_logs(log_density: Callable[[Array], Any], x: Array) -> Array:
    with np.errstate(divide="ignore"):
        logs = real_array("log_density's result", log_density(x.flatten()))
    if logs.shape not in ((), (x.size,)) or not np.isfinite(logs.max()):
        raise InputError(
            "log_density must give a number for each x between the limits: -inf where the density "
            "is 0, though not everywhere, and never NaN or +inf."
        )
    return np.broadcast_to(np.maximum(logs - logs.max(), -_FLOOR), x.size).reshape(x.shape)
