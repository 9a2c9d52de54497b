"""Minimising `0.5 |y - A x|^2 + penalty sum |x_g|`, for single entries or blocks g.

AMP gets close in a few dozen sweeps if the matrix is like an i.i.d. one, but promises nothing.
Accelerated proximal gradient steps on a working set of columns then converge for any matrix. They
use the packed matrix for curvature only: each round starts from an exact gradient, which also
gives the duality gap.
"""

import math
from dataclasses import dataclass

import numpy as np

from csbench.algorithms.products.base import Products, Sweeper
from csbench.algorithms.registry import Estimate
from csbench.kernels import lasso as steps
from csbench.kernels.arrays import Array
from csbench.theory.lasso import noise_threshold

# Without `tol`: how far the optimality conditions may be missed, as a share of the penalty or
# of the noise in the gradient. Those cause the minimiser's own error, which grows by that share.
_DEFAULT_VIOLATION = 3e-4
VANISHING_PENALTY = 1e-9  # stands in for 0, as a share of the penalty that gives x = 0
# How much of the measurements' worth noise alone may take up. It is close to the minimax choice.
_NOISE_SHARE = 0.75
_MOST_AMP_STEPS = 1000
_CANDIDATE = 0.8  # of the penalty: a gradient that may well pass it before the end
_MOST_REDUCTION = 0.01  # asked of one round, well within what the packed matrix can deliver
_ONLY, _ANY_ROUNDING = np.zeros(1, np.intp), np.full((1, 1), np.inf)


def _norms(vector: Array, length: int) -> Array:
    if length == 1:
        return np.abs(vector)
    return np.sqrt(np.square(vector).reshape(*vector.shape[:-1], -1, length).sum(axis=-1))


def minimise(
    products: Products, penalties: Array, length: int, tol: float | None, max_iter: int
) -> list[Estimate]:
    """Solve every problem of a batch, with blocks of `length` entries."""
    weights = products.energy.reshape(products.heights.size, -1, length).mean(axis=2)[
        products.height
    ]
    x, penalties, iterations = _amp(products, weights, penalties, min(max_iter, _MOST_AMP_STEPS))
    return [
        _Finisher(products, k, weights[k], penalties[k], tol).run(x[k], iterations[k], max_iter)
        for k in range(len(x))
    ]


def _amp(
    products: Products, weights: Array, penalties: Array, max_iter: int
) -> tuple[Array, Array, Array]:
    """A start for each problem, its positive penalty, and the sweeps used."""
    sweeper, live, count = products.sweeper(), products.tallest_first, len(weights)
    (x, back), z = np.zeros((2, count, products.n)), np.zeros(products.y.shape)
    allowance, length = np.full((count, 1), np.inf), products.n // weights.shape[1]
    sweeper.sweep(x, z, live, back, allowance)
    penalties = np.where(penalties > 0, penalties, VANISHING_PENALTY * _norms(back, length).max(1))
    states, ended = np.zeros((count, steps.STATE_SIZE)), np.zeros(count, bool)
    for k, rows in enumerate(products.rows.tolist()):
        alpha = noise_threshold(_NOISE_SHARE * min(rows / products.n, 1), length)
        alpha *= math.sqrt(products.row_energy[k] * rows / products.n)
        states[k] = steps.first_state(rows, penalties[k], alpha, np.square(z[k]).sum() / rows)
    step, seen = steps.amp_step.sized(0.002 * products.n * (count - 1)), ended.tobytes()
    for iteration in range(1, max_iter + 1):
        step(live, states, weights, back, x, z, allowance, ended)
        if ended.tobytes() != seen:
            live, seen = live[~ended[live]], ended.tobytes()
        if not live.size or iteration == max_iter:
            break
        sweeper.sweep(x, z, live, back, allowance)
    return x, penalties, states[:, steps.ITERATIONS].astype(int)


@dataclass(frozen=True)
class _Assessment:
    """An exact look at one iterate. `sizes` and `pulls` are the block norms of x and `A^T r`."""

    x: Array
    gradient: Array
    sizes: Array
    pulls: Array
    squared_residual: float

    def objective(self, penalty: float) -> float:
        return 0.5 * self.squared_residual + penalty * self.sizes.sum()


@dataclass
class _Finisher:
    products: Products
    k: int
    weight: Array
    penalty: float
    tol: float | None

    def __post_init__(self) -> None:
        self.length = self.products.n // self.weight.size
        self.rows = self.products.rows[self.k]
        self.curvature = 0.0
        self.typical_weight = np.partition(self.weight, middle := self.weight.size // 2)[middle]

    def run(self, x: Array, iterations: int, max_iter: int) -> Estimate:
        now, exact, setbacks = self._assess(x), False, 0
        if now.objective(self.penalty) > 0.5 * np.square(self.products.y[self.k]).sum():
            now = self._assess(np.zeros_like(x))
        least_excess = np.inf
        while (excess := self._excess(now)) > 1 and iterations < max_iter and setbacks < 10:
            # Far from the solution, a larger penalty is a quicker way towards it.
            penalty = max(self.penalty, 0.2 * now.pulls.max())
            blocks = self._working_set(now, penalty)
            columns = (blocks[:, None] * self.length + np.arange(self.length)).ravel()
            sweeper = self.products.restricted(self.k, columns, penalty, exact)
            reduction = (
                0.1 if penalty > self.penalty else min(max(0.5 / excess, _MOST_REDUCTION), 0.3)
            )
            x = np.zeros_like(x)
            x[columns], used = self._descend(
                now, sweeper, blocks, columns, penalty, reduction, max_iter - iterations
            )
            before, now, iterations = now, self._assess(x), iterations + used
            # The objective stops showing progress long before the gradient does.
            lower = now.objective(penalty) < before.objective(penalty) * (1 - 1e-13)
            if not (lower or self._excess(now) < 0.9 * min(least_excess, excess)):
                setbacks, exact = setbacks + 1, True
            least_excess = min(least_excess, excess)
        details = {"penalty": float(self.penalty), "duality_gap": self._gap(now)}
        return Estimate(now.x, iterations, excess <= 1, details)

    def _assess(self, x: Array) -> _Assessment:
        residual, gradient = self.products.residual_and_gradient(self.k, x)
        sizes, pulls = _norms(x, self.length), _norms(gradient, self.length)
        return _Assessment(x, gradient, sizes, pulls, np.square(residual).sum())

    def _gap(self, now: _Assessment) -> float:
        """The duality gap over the objective, with the residual scaled to be dual feasible."""
        scale = self.penalty / now.pulls.max() if now.pulls.max() > self.penalty else 1.0
        gap = 0.5 * now.squared_residual * (1 - scale) ** 2
        gap += self.penalty * now.sizes.sum() - scale * (now.x * now.gradient).sum()
        return float(max(gap, 0) / now.objective(self.penalty)) if gap else 0.0

    def _excess(self, now: _Assessment) -> float:
        """How many times too far from optimal the iterate is."""
        if self.tol is not None:
            return self._gap(now) / self.tol
        active = now.sizes > 0
        direction = now.x / np.repeat(np.where(active, now.sizes, 1), self.length)
        missed = _norms(now.gradient - self.penalty * direction, self.length)
        missed = np.maximum(missed - self.penalty * ~active, 0)
        if not missed.any():
            return 0.0
        # Weak columns magnify both the violation and the penalty's own bias.
        involved = active | (missed > 0)
        leverage = self.weight[involved] ** -2
        spread = math.sqrt((missed[involved] ** 2 * leverage).sum() / leverage.sum())
        # As the support fills the measurements, slow modes magnify what is left.
        room = min(max(5 * (1 - np.count_nonzero(active) / self.rows), 0.01), 1)
        noise = np.sqrt(self.typical_weight * now.squared_residual / self.rows)
        return spread / (_DEFAULT_VIOLATION * room * max(self.penalty, noise))

    def _working_set(self, now: _Assessment, penalty: float) -> Array:
        active = now.sizes > 0
        candidates = np.flatnonzero(~active & (now.pulls > _CANDIDATE * penalty))
        room = max(active.sum(), 50)
        if candidates.size > room:
            gain = (now.pulls[candidates] - penalty) / np.sqrt(self.weight[candidates])
            candidates = candidates[np.argpartition(-gain, room)[:room]]
        active[candidates] = True
        return np.flatnonzero(active)

    def _descend(
        self,
        now: _Assessment,
        sweeper: Sweeper,
        blocks: Array,
        columns: Array,
        penalty: float,
        reduction: float,
        max_iter: int,
    ) -> tuple[Array, int]:
        """Step on the working set until the steps have shrunk by `reduction`."""
        weight, vectors = self.weight[blocks], np.zeros((steps.VECTORS, columns.size))
        vectors[[steps.START, steps.X, steps.POINT, steps.LAST_POINT]] = now.x[columns]
        vectors[[steps.START_GRADIENT, steps.LAST_GRADIENT]] = now.gradient[columns]
        vectors[steps.WEIGHT] = np.repeat(weight, self.length)
        # The top of the spectrum for i.i.d. columns is a first guess, which the steps correct.
        guess = (1 + np.sqrt(min(np.count_nonzero(now.x) / self.rows, 1))) ** 2
        scalars = np.array([max(0.8 * self.curvature, guess), 0.0])
        offset, back = np.zeros((2, 1, columns.size))
        z, wanted = np.zeros((1, self.rows)), 0.0
        for used in range(1, max_iter + 1):
            size = steps.accelerated_step(weight, penalty, back[0], vectors, scalars, offset[0])
            wanted = wanted or reduction * size
            if not size > wanted or used == max_iter:
                break
            z.fill(0)
            sweeper.sweep(offset, z, _ONLY, back, _ANY_ROUNDING)
        self.curvature = scalars[steps.CURVATURE]
        return vectors[steps.X], used
