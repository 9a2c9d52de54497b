"""How far an iterate is from minimising `0.5 |y - A x|^2 + penalty sum |x_g|`."""

import math
from dataclasses import dataclass

import numpy as np

from csbench.kernels.arrays import Array

_VANISHING_PENALTY = 1e-9

# On a matrix like an i.i.d. one, the optimality conditions may be missed by this share of the
# penalty or of the noise in the gradient. Those cause the minimiser's own error, which grows by it.
_LOOSE_VIOLATION = 3e-4
# Any other matrix may magnify a miss by its condition number.
_STRICT_VIOLATION = 1e-6
_ROUNDING = 16 * np.finfo(float).eps
_MOST_EXCUSED = 1e-3  # of the penalty: beyond it, float64 cannot tell a right answer from a wrong


def block_norms(vector: Array, length: int) -> Array:
    if length == 1:
        return np.abs(vector)
    return np.sqrt(np.square(vector).reshape(*vector.shape[:-1], -1, length).sum(axis=-1))


def vanishing_penalty(correlations: Array, weight: Array) -> float:
    """What stands in for 0: too small to bias the weakest block. `correlations` are at x = 0."""
    seen = weight > 0
    if not seen.any():
        return 0.0
    norms = np.sqrt(weight[seen])
    return float(_VANISHING_PENALTY * (correlations[seen] / norms).max() * norms.min())


@dataclass(frozen=True)
class Assessment:
    """An exact look at one iterate. `sizes` and `correlations` are block norms, of x and A^T r."""

    x: Array
    gradient: Array
    sizes: Array
    correlations: Array
    squared_residual: float

    @classmethod
    def of(cls, x: Array, residual: Array, gradient: Array, length: int) -> "Assessment":
        sizes, correlations = block_norms(x, length), block_norms(gradient, length)
        return cls(x, gradient, sizes, correlations, np.square(residual).sum())

    def objective(self, penalty: float) -> float:
        return 0.5 * self.squared_residual + penalty * self.sizes.sum()

    def gap(self, penalty: float) -> float:
        """The duality gap over the objective, with the residual scaled to be dual feasible."""
        scale = penalty / self.correlations.max() if self.correlations.max() > penalty else 1.0
        gap = 0.5 * self.squared_residual * (1 - scale) ** 2
        gap += penalty * self.sizes.sum() - scale * (self.x * self.gradient).sum()
        return float(max(gap, 0) / self.objective(penalty)) if gap else 0.0

    def missed(self, penalty: float) -> Array:
        """By how much each block misses its optimality condition."""
        active, length = self.sizes > 0, self.x.size // self.sizes.size
        direction = self.x / np.repeat(np.where(active, self.sizes, 1), length)
        missed = block_norms(self.gradient - penalty * direction, length)
        return np.maximum(missed - penalty * ~active, 0)


def loose_excess(
    now: Assessment, penalty: float, weight: Array, typical_weight: float, rows: int
) -> float:
    """How many times too far from optimal it is, if the matrix is as benign as an i.i.d. one."""
    missed, active = now.missed(penalty), now.sizes > 0
    if not missed.any():
        return 0.0
    # Weak columns magnify both the violation and the penalty's own bias.
    involved = active | (missed > 0)
    leverage = (weight[involved] / typical_weight) ** -2
    spread = math.sqrt((missed[involved] ** 2 * leverage).sum() / leverage.sum())
    # As the support fills the measurements, slow modes magnify what is left.
    room = min(max(5 * (1 - np.count_nonzero(active) / rows), 0.01), 1)
    noise = math.sqrt(typical_weight * now.squared_residual / rows)
    return spread / (_LOOSE_VIOLATION * room * max(penalty, noise))


def strict_excess(now: Assessment, penalty: float, weight: Array) -> float:
    """The same for any matrix: every condition must hold closely, or to the gradient's rounding."""
    missed = now.missed(penalty)
    if not missed.any():
        return 0.0
    norms = np.sqrt(weight)
    rounding = _ROUNDING * norms * (math.sqrt(now.squared_residual) + (norms * now.sizes).sum())
    # A column in larger units has a larger gradient, and as much more rounding is harmless there.
    seen = norms[norms > 0]
    small_norm = np.partition(seen, seen.size // 10)[seen.size // 10]
    excused = _MOST_EXCUSED * penalty * np.maximum(norms / small_norm, 1)
    return float((missed / (_STRICT_VIOLATION * penalty + np.minimum(rounding, excused))).max())
