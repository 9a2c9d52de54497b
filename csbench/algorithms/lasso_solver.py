"""Minimising `0.5 |y - A x|^2 + penalty sum |x_g|`, for single entries or blocks g.

AMP gets close in a few dozen sweeps if the matrix is like an i.i.d. one, but promises nothing.
Accelerated proximal gradient steps on a working set of columns then converge for any matrix. They
use the packed matrix for curvature only: each round starts from an exact gradient, which also
gives the duality gap. Once those steps have cost as much as an active-set method would, that takes
over, since conditioning does not slow it.
"""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from csbench.algorithms import active_set
from csbench.algorithms.lasso_optimality import (
    Assessment,
    block_norms,
    loose_excess,
    strict_excess,
    vanishing_penalty,
)
from csbench.algorithms.spectrum import Likeness
from csbench.errors import OverBudget
from csbench.kernels import lasso as steps
from csbench.kernels.arrays import Array
from csbench.linear.products import Products
from csbench.model.estimate import Estimate
from csbench.theory.lasso import noise_threshold

# How much of the measurements' worth noise alone may take up. It is close to the minimax choice.
_NOISE_SHARE = 0.75
_MOST_AMP_STEPS = 1000
_USUAL_SWEEPS = 40  # of a solve on an easy matrix
_CANDIDATE = 0.8  # of the penalty: a gradient that may well pass it before the end
_MOST_REDUCTION = 0.01  # asked of one round, well within what the packed matrix can deliver
_MOST_SETBACKS = 10
_SWEEPS_PER_CONDITION = 8
_ONLY, _ANY_ROUNDING = np.zeros(1, np.intp), np.full((1, 1), np.inf)


def minimise(
    likeness: Likeness, penalties: Array, length: int, tol: float | None, max_iter: int
) -> list[Estimate]:
    """Solve every problem of a batch, with blocks of `length` entries."""
    products, count = likeness.products, len(penalties)
    weights = products.energy.reshape(products.heights.size, -1, length).mean(axis=2)
    weights = weights[products.height]
    # An operator that is known to be benign may be lazy, and must not be asked for columns.
    may_be_hard = not likeness.is_standard
    shape = products.y.shape[1], products.n
    is_small = active_set.fits(*shape) and active_set.cost_in_sweeps(*shape) < _USUAL_SWEEPS
    pivots_at_once = may_be_hard and length == 1 and is_small
    if pivots_at_once:
        x, iterations = np.zeros((count, products.n)), np.zeros(count, int)
        for k in np.flatnonzero(penalties == 0).tolist():
            _, gradient = products.residual_and_gradient(k, x[k])
            penalties[k] = vanishing_penalty(np.abs(gradient), weights[k])
    else:
        x, iterations = _amp(products, weights, penalties, min(max_iter, _MOST_AMP_STEPS))

    finishers = []
    for k in range(count):
        is_benign = tol is None and likeness.is_benign(k)
        goal = _Goal(penalties[k], tol, max_iter)
        finisher = _Finisher(products, k, weights[k], goal, x[k], is_benign, may_be_hard)
        finisher.iterations = int(iterations[k])
        if pivots_at_once:
            finisher.start_pivoting(np.arange(products.n))
            finisher.finish()
        finishers.append(finisher)
    _advance_together(products, finishers)
    return [finisher.finish() for finisher in finishers]


def _advance_together(products: Products, live: list["_Finisher"]) -> None:
    """While enough are left, their exact gradients share one pass over the matrix."""
    while products.shares_a_pass(len(live := [each for each in live if each.estimate is None])):
        problems, x = [each.k for each in live], np.array([each.x for each in live])
        for finisher, exact in zip(live, products.in_one_pass(problems, x), strict=True):
            finisher.take_turn(*exact)
            if finisher.pivoting:  # its factors are too large to keep one for each problem
                finisher.finish()


def refined(products: Products, x: Array, penalty: float, max_iter: int) -> Estimate:
    """The minimiser for a single problem on any matrix, from an x that is thought to be close."""
    goal, weight = _Goal(penalty, None, max_iter), products.energy[0]
    return _Finisher(products, 0, weight, goal, x, is_benign=False, may_be_hard=True).finish()


def _amp(
    products: Products, weights: Array, penalties: Array, max_iter: int
) -> tuple[Array, Array]:
    """A start for each problem, and the sweeps used. It makes `penalties` positive, in place."""
    sweeper, live, count = products.sweeper(), products.tallest_first, len(weights)
    (x, back), z = np.zeros((2, count, products.n)), np.zeros(products.y.shape)
    allowance, length = np.full((count, 1), np.inf), products.n // weights.shape[1]
    sweeper.sweep(x, z, live, back, allowance)
    for k in np.flatnonzero(penalties == 0).tolist():
        penalties[k] = vanishing_penalty(block_norms(back[k], length), weights[k])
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
        try:
            sweeper.sweep(x, z, live, back, allowance)
        except OverBudget:  # the finisher meets it too, and returns this iterate
            break
    return x, states[:, steps.ITERATIONS].astype(int)


class _Goal(NamedTuple):
    penalty: float
    tol: float | None
    max_iter: int


@dataclass
class _Finisher:
    products: Products
    k: int
    weight: Array
    goal: _Goal
    x: Array
    is_benign: bool
    may_be_hard: bool

    def __post_init__(self) -> None:
        self.penalty, self.tol, self.max_iter = self.goal
        self.length = self.products.n // self.weight.size
        self.rows = int(self.products.rows[self.k])
        seen = self.weight[self.weight > 0] if self.weight.any() else np.ones(1)
        self.typical_weight = np.partition(seen, seen.size // 2)[seen.size // 2]
        self.curvature, self.sweeps, self.setbacks = 0.0, 0, 0
        self.iterations, self.least_excess, self.round_penalty = 0, math.inf, self.penalty
        self.pivoting: active_set.ActiveSet | None = None
        self.before: Assessment | None = None
        self.estimate: Estimate | None = None

    def start_pivoting(self, columns: Array) -> None:
        self.pivoting = active_set.ActiveSet(self.products, self.k)
        self.pivoting.include(columns)

    def finish(self) -> Estimate:
        try:
            while self.estimate is None:
                self.take_turn(*self.products.residual_and_gradient(self.k, self.x))
        except OverBudget:  # a lazy matrix allows no more products, not even to judge x
            return self._ended(converged=False, gap=math.nan)
        return self.estimate

    def take_turn(self, residual: Array, gradient: Array) -> None:
        """Judge x by its exact gradient, and then end or do one more round."""
        now = Assessment.of(self.x, residual, gradient, self.length)
        if self.before is None and self.x.any():
            at_zero = 0.5 * np.square(self.products.y[self.k]).sum()
            if not now.objective(self.penalty) <= at_zero:
                self.x = np.zeros_like(self.x)
                return
        excess = self._excess(now)
        if self.before is not None:
            # The objective stops showing progress long before the gradient does.
            was, reached = (each.objective(self.round_penalty) for each in (self.before, now))
            if not (reached < was * (1 - 1e-13) or excess < 0.9 * self.least_excess):
                self.setbacks += 1
        self.before, self.least_excess = now, min(self.least_excess, excess)
        left = self.max_iter - self.iterations
        if excess > 1 and left > 0 and self.setbacks < _MOST_SETBACKS:
            self.round_penalty = self._next_penalty(now)
            self.x, used = self._round(now, self.round_penalty, excess, left)
            self.iterations += used
        else:
            self.estimate = self._ended(bool(excess <= 1), now.gap(self.penalty))
            self.pivoting = self.before = None

    def _ended(self, converged: bool, gap: float) -> Estimate:
        details = {"penalty": float(self.penalty), "duality_gap": gap}
        return Estimate(self.x, self.iterations, converged, details)

    def _excess(self, now: Assessment) -> float:
        """How many times too far from optimal the iterate is."""
        if self.tol is not None:
            return now.gap(self.penalty) / self.tol
        if self.is_benign:
            return loose_excess(now, self.penalty, self.weight, self.typical_weight, self.rows)
        return strict_excess(now, self.penalty, self.weight)

    def _next_penalty(self, now: Assessment) -> float:
        """Far from the solution, a larger penalty is a quicker way towards it."""
        if self.pivoting and self.pivoting.columns.size == self.products.n:
            return self.penalty
        return max(self.penalty, 0.2 * now.correlations.max())

    def _round(
        self, now: Assessment, penalty: float, excess: float, max_iter: int
    ) -> tuple[Array, int]:
        """A better x from one working set, by whichever method is due, and the steps used."""
        blocks = self._working_set(now, penalty)
        if self.may_be_hard and self.length == 1 and active_set.fits(self.rows, blocks.size):
            sweeps_left = int(active_set.cost_in_sweeps(self.rows, blocks.size)) - self.sweeps
            if self.pivoting is None and (sweeps_left <= 0 or self.setbacks > 1):
                self.start_pivoting(blocks)
            if self.pivoting:
                self.pivoting.include(blocks)
                return self.pivoting.minimise(now.x, now.gradient, penalty, max_iter)
            max_iter = min(max_iter, sweeps_left)
        reduction = 0.1 if penalty > self.penalty else min(max(0.5 / excess, _MOST_REDUCTION), 0.3)
        x, used = self._descend(now, blocks, penalty, reduction, max_iter)
        self.sweeps += used
        if self.may_be_hard and used > self._most_benign_sweeps(now.x, x):
            self.is_benign = False
        return x, used

    def _most_benign_sweeps(self, before: Array, after: Array) -> float:
        """A round that takes more has met correlated columns, whatever the spectrum showed."""
        root = math.sqrt(max(np.count_nonzero(before), np.count_nonzero(after)) / self.rows)
        # The condition number of that many i.i.d. columns is (1 + root) / (1 - root).
        return _SWEEPS_PER_CONDITION * (1 + root) / (1 - root) if root < 1 else math.inf

    def _working_set(self, now: Assessment, penalty: float) -> Array:
        active = now.sizes > 0
        candidates = np.flatnonzero(~active & (now.correlations > _CANDIDATE * penalty))
        room = max(active.sum(), 50)
        if candidates.size > room:
            gain = (now.correlations[candidates] - penalty) / np.sqrt(self.weight[candidates])
            candidates = candidates[np.argpartition(-gain, room)[:room]]
        active[candidates] = True
        return np.flatnonzero(active)

    def _descend(
        self, now: Assessment, blocks: Array, penalty: float, reduction: float, max_iter: int
    ) -> tuple[Array, int]:
        """Step on the working set until the steps have shrunk by `reduction`."""
        columns = (blocks[:, None] * self.length + np.arange(self.length)).ravel()
        sweeper = self.products.restricted(self.k, columns, penalty, exact=self.setbacks > 0)
        weight, vectors = self.weight[blocks], np.zeros((steps.VECTORS, columns.size))
        vectors[[steps.START, steps.X, steps.POINT, steps.LAST_POINT]] = now.x[columns]
        vectors[[steps.START_GRADIENT, steps.LAST_GRADIENT]] = now.gradient[columns]
        vectors[steps.WEIGHT] = np.repeat(weight, self.length)
        # The top of the spectrum for i.i.d. columns is a first guess, which the steps correct.
        guess = (1 + np.sqrt(min(np.count_nonzero(now.x) / self.rows, 1))) ** 2
        scalars = np.array([max(0.8 * self.curvature, guess), 0.0])
        offset, back = np.zeros((2, 1, columns.size))
        z, wanted = np.zeros((1, self.rows)), 0.0
        with suppress(OverBudget):  # `finish` meets it too, and returns this iterate
            for used in range(1, max_iter + 1):
                size = steps.accelerated_step(weight, penalty, back[0], vectors, scalars, offset[0])
                wanted = wanted or reduction * size
                if not size > wanted or used == max_iter:
                    break
                z.fill(0)
                sweeper.sweep(offset, z, _ONLY, back, _ANY_ROUNDING)
        self.curvature = scalars[steps.CURVATURE]
        x = np.zeros_like(now.x)
        x[columns] = vectors[steps.X]
        return x, used
