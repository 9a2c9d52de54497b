"""The loop that `gamp` and `em-gamp` share. The update rules are in `kernels.gamp`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from csbench.algorithms.products import products_of
from csbench.algorithms.products.base import BACKWARD, FORWARD, Products
from csbench.algorithms.registry import Estimate
from csbench.errors import positive, whole_number
from csbench.kernels import gamp as rules
from csbench.kernels.arrays import Array, read_only
from csbench.machine import require_memory
from csbench.model.problem import Problem

_RESOLUTION = 1e-26  # of the measurements' power
_RESTART_DAMPING = 0.3
_HEAVY_DAMPING = 0.3
_MOST_RESTARTS = 3
_MAX_ITER = 1000
_MAX_ITER_PER_STRIP = 80
_UNSEEN = [rules.LEAST_MISFIT, rules.STEP, rules.REFERENCE_STEP, rules.REFERENCE_LOG_V]

Denoiser = Callable[[Array, Array, Array, Array], None]


@dataclass(frozen=True)
class Beliefs:
    """An entry's mean and variance, and a source of denoisers: each restart takes a new one."""

    mean: float
    variance: float
    denoiser: Callable[[], Denoiser]
    noise_vars: Sequence[float] | None
    """None has the noise learned."""


def without_mean(problem: Problem) -> Problem:
    """The problem with its mean row taken from every row, which gives up one measurement."""
    A, y = problem.A, problem.y - problem.y.mean()
    if isinstance(A, np.ndarray):
        require_memory(A.nbytes, "A centred copy of the matrix")
        centred: Any = read_only(A - A.mean(axis=0, dtype=float).astype(A.dtype))
    else:
        from csbench.model.operators import Operator

        def centre(z: Array) -> Array:
            return z - z.mean()

        centred = Operator(A.shape, lambda x: centre(A @ x), lambda z: A.T @ centre(z))
    return Problem.trusted(**vars(problem) | {"A": centred, "y": y})


def solve(
    problems: Sequence[Problem],
    beliefs: Callable[[Sequence[Problem], Products], Beliefs],
    tol: float,
    max_iter: int | None,
) -> list[Estimate]:
    tol = positive("tol", tol)
    max_iter = None if max_iter is None else whole_number("max_iter", max_iter)
    products = products_of(problems)
    if problems[0].bins is not None or not products.has_mean().any():
        return _Iteration(problems, products, beliefs(problems, products)).run(tol, max_iter)
    del products
    estimates = []
    for centred in ([without_mean(problem)] for problem in problems):
        products = products_of(centred)
        estimates += _Iteration(centred, products, beliefs(centred, products)).run(tol, max_iter)
    return estimates


class _Iteration:
    def __init__(self, problems: Sequence[Problem], products: Products, beliefs: Beliefs) -> None:
        self.problems, self.products, self.beliefs = problems, products, beliefs
        self.strips, self.energy, self.sweeper = products.strips()
        count, n = len(problems), products.n
        row_energy, y_power = products.row_energy(), np.square(products.y).sum(axis=1)
        y_power /= products.rows

        start = self.start = np.zeros((count, rules.STATE_SIZE))
        start[:, rules.ROWS], start[:, rules.ENERGY_ROW] = products.rows, products.height
        start[:, rules.LEARNS_NOISE] = beliefs.noise_vars is None
        start[:, rules.NOISE_VAR] = beliefs.noise_vars or 0
        expected = (beliefs.variance + beliefs.mean**2) * row_energy + start[:, rules.NOISE_VAR]
        start[:, rules.START_LEVEL] = np.maximum(expected, y_power)
        self.first_v = beliefs.variance * row_energy
        start[:, rules.FLOOR] = np.maximum(_RESOLUTION * (self.first_v + y_power), 1e-200)
        start[:, rules.DAMPING], start[:, _UNSEEN] = 1, np.inf

        self.states, self.levels = start.copy(), np.ones((count, len(self.strips), 3))
        self.levels[..., rules.V], self.levels[..., rules.PRECISION] = self.first_v[:, None], 0
        self.allowance = np.full((count, len(self.strips)), np.inf)
        self.x, self.vectors = np.full((count, n), beliefs.mean), np.zeros((count, 4, n))
        self.z, self.s = np.zeros((2, *products.y.shape))
        self.outcomes, self.restarts = np.zeros((2, count), np.int64)

    def run(self, tol: float, max_iter: int | None) -> list[Estimate]:
        states, outcomes, live = self.states, self.outcomes, self.products.tallest_first
        max_iter = max_iter or max(_MAX_ITER, _MAX_ITER_PER_STRIP * len(self.strips))
        back = np.empty((len(states), self.energy.shape[1]))
        work_space = np.empty((4, *self.x.shape))
        while live.size and (left := max_iter - int(states[live[0], rules.ITERATIONS])):
            self._until_one_ends(live, back, work_space[:, : live.size], tol, left)
            for k in live[outcomes[live] == rules.DIVERGED]:
                self._restart(k)
            live = live[outcomes[live] == rules.RUNNING]
        return [self._estimate(k) for k in range(len(states))]

    def _until_one_ends(
        self, live: Array, back: Array, work_space: Array, tol: float, most: int
    ) -> None:
        x, z, allowance, outcomes = self.x, self.z, self.allowance, self.outcomes
        r, snr, mean, variance = work_space
        shared = (
            live,
            self.states,
            self.levels,
            self.strips,
            self.energy,
            self.vectors,
            x,
            z,
            self.s,
        )
        work, ended = 0.002 * x.shape[1] * (live.size - 1), len(x) - live.size
        before, after = rules.before_denoising.sized(work), rules.after_denoising.sized(work)
        denoise = self.beliefs.denoiser()
        sweep = self.sweeper.sweep if self.problems[0].bins is None else self._sweep_through_bins
        for _ in range(most):
            sweep(x, z, live, back, allowance)
            before(*shared, back, r, snr)
            denoise(r, snr, mean, variance)
            after(*shared, mean, variance, tol, allowance, outcomes)
            if np.count_nonzero(outcomes) > ended:
                return

    def _sweep_through_bins(
        self, x: Array, z: Array, live: Array, back: Array, allowance: Array
    ) -> None:
        """The output step: each measurement is replaced by its posterior mean within its bin."""
        from csbench.model.bins import in_bins

        self.sweeper.sweep(x, z, live, back, allowance, FORWARD)
        for k in live:
            problem, state = self.problems[k], self.states[k]
            assert problem.bins is not None
            for strip, level in zip(self.strips, self.levels[k], strict=True):
                rows = slice(strip[rules.TOP], min(strip[rules.BOTTOM], problem.m))
                deviation = np.sqrt(
                    max(level[rules.V] + state[rules.NOISE_VAR], state[rules.FLOOR])
                )
                predicted = problem.y[rows] - z[k, rows]
                with np.errstate(invalid="ignore", over="ignore"):  # divergence is noticed later
                    shift, kept, _ = in_bins(*((problem.bins[rows].T - predicted) / deviation))
                z[k, rows], level[rules.KEPT] = deviation * shift, max(kept.mean(), 1e-30)
        self.sweeper.sweep(x, z, live, back, allowance, BACKWARD)

    def _restart(self, k: int) -> None:
        """Again from the start, with more damping, unless that has been tried enough."""
        if self.restarts[k] == _MOST_RESTARTS:
            return
        self.restarts[k] += 1
        kept = [rules.LEAST_MISFIT, rules.ITERATIONS]
        self.start[k, kept] = self.states[k, kept]
        self.start[k, rules.DAMPING] = _RESTART_DAMPING ** self.restarts[k]
        self.states[k], self.levels[k] = self.start[k], (self.first_v[k], 1, 0)
        self.x[k], self.outcomes[k] = self.beliefs.mean, rules.RUNNING
        self.z[k] = self.s[k] = self.vectors[k, : rules.BEST_X] = self.allowance[k] = 0

    def _estimate(self, k: int) -> Estimate:
        """Short of convergence, the last iterate is kept only if it fits about as well as any."""
        state, converged = self.states[k], self.outcomes[k] == rules.CONVERGED
        fits = not self.restarts[k] and state[rules.MISFIT] <= 2 * state[rules.LEAST_MISFIT]
        x = self.x[k] if converged or fits else self.vectors[k, rules.BEST_X]
        # Enough damping brings it to rest anywhere, even far from explaining the measurements.
        level = max(self.levels[k, :, rules.V].max() + state[rules.NOISE_VAR], state[rules.FLOOR])
        converged &= state[rules.DAMPING] > _HEAVY_DAMPING or state[rules.MISFIT] < 3 * level
        estimate = Estimate(x, int(state[rules.ITERATIONS]), converged)
        if state[rules.LEARNS_NOISE]:
            return replace(estimate, details={"noise_var": float(state[rules.NOISE_VAR])})
        return estimate
