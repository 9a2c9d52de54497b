"""The loop that `gamp` and `em-gamp` share. The update rules are in `kernels.gamp`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from csbench.algorithms.products import products_of
from csbench.algorithms.products.base import BACKWARD, FORWARD, Products, back_project
from csbench.algorithms.products.stored import residual_and_gradient
from csbench.algorithms.registry import Estimate
from csbench.errors import positive, whole_number
from csbench.kernels import gamp as rules
from csbench.kernels.arrays import Array, read_only
from csbench.kernels.bins import output_step
from csbench.machine import require_memory
from csbench.model.problem import Problem

_RESOLUTION = 1e-26  # of the measurements' power
_RESTART_DAMPING = 0.3
_HEAVY_DAMPING = 0.3
_MOST_RESTARTS = 3
_MAX_ITER = 1000
_MAX_ITER_PER_STRIP = 80


@dataclass(frozen=True)
class Beliefs:
    """An entry's mean and variance, and a `Prior.denoiser`, which each restart calls again."""

    mean: float
    variance: float
    denoiser: Callable[[Array, Array, Array, Array], Callable[[], None]]
    noise_vars: Sequence[float] | None
    """None has the noise learned."""


BeliefsOf = Callable[[Sequence[Problem], Products], Beliefs]


def solve(
    problems: Sequence[Problem], beliefs: BeliefsOf, tol: float, max_iter: int | None
) -> list[Estimate]:
    tol = positive("tol", tol)
    max_iter = None if max_iter is None else whole_number("max_iter", max_iter)
    products = products_of(problems)
    if not any(products.has_mean):
        return _Iteration(problems, products, beliefs).run(tol, max_iter)
    del products
    return [_solve_centred(problem, beliefs, tol, max_iter) for problem in problems]


def _solve_centred(
    problem: Problem, beliefs: BeliefsOf, tol: float, max_iter: int | None
) -> Estimate:
    """A mean makes GAMP diverge. So the mean row is taken from every row, and heard at the end.

    Bins cannot be centred, so they give way to their linear model.
    """
    A, mean_y, evenly = problem.A, problem.y.mean(), np.full(problem.m, 1 / problem.m)
    if isinstance(A, np.ndarray):
        require_memory(A.nbytes, "A centred copy of the matrix")
        _, mean_row = residual_and_gradient(A, np.zeros(problem.n), evenly)
        centred: Any = read_only(A - mean_row.astype(A.dtype))
    else:
        from csbench.model.operators import Operator

        mean_row = back_project(A, evenly)
        centred = Operator(
            A.shape, lambda x: A @ x - (mean_row * x).sum(), lambda z: A.T @ (z - z.mean())
        )
    own = [Problem.trusted(A=centred, y=problem.y - mean_y, noise_var=problem.noise_var)]
    iteration = _Iteration(own, products_of(own), beliefs)
    (estimate,) = iteration.run(tol, max_iter)
    if not estimate.converged:
        return estimate
    noise_var = max(iteration.states[0, [rules.NOISE_VAR, rules.FLOOR]]) / problem.m
    pull, missed = iteration.work_space[-1, 0] * mean_row, mean_y - (mean_row * estimate.x).sum()
    return replace(estimate, x=estimate.x + pull * missed / ((pull * mean_row).sum() + noise_var))


class _Iteration:
    def __init__(self, problems: Sequence[Problem], products: Products, beliefs: BeliefsOf) -> None:
        self.problems, self.products, self.beliefs = problems, products, beliefs(problems, products)
        self.strips, self.energy, self.sweeper = products.strips()
        count, strips = len(problems), len(self.strips)
        self.states, self.levels = np.empty((count, rules.STATE_SIZE)), np.empty((count, strips, 3))
        self.allowance = np.empty((count, strips))
        self.x, self.vectors = np.empty((count, products.n)), np.zeros((count, 4, products.n))
        self.z, self.s = np.zeros((2, *products.y.shape))
        self.work_space = np.empty((4, count, products.n))
        self.outcomes, self.restarts = np.zeros(count, np.int64), [0] * count
        for k in range(count):
            self._start(k, least_misfit=math.inf, iterations=0)

    def _start(self, k: int, least_misfit: float, iterations: float) -> None:
        beliefs, products, problem = self.beliefs, self.products, self.problems[k]
        noise_var = 0.0 if beliefs.noise_vars is None else beliefs.noise_vars[k]
        y_power, v = float(np.square(problem.y).sum()) / problem.m, beliefs.variance
        expected = (v + beliefs.mean**2) * products.row_energy[k] + noise_var
        v *= products.row_energy[k]
        self.states[k] = rules.first_state(
            rows=problem.m,
            energy_row=products.height[k],
            noise_var=None if beliefs.noise_vars is None else noise_var,
            floor=max(_RESOLUTION * (v + y_power), 1e-200),
            level=max(expected, y_power),
            damping=_RESTART_DAMPING ** self.restarts[k],
            iterations=iterations,
            least_misfit=least_misfit,
        )
        self.levels[k], self.x[k] = (v, 1, 0), beliefs.mean
        self.allowance[k] = 0 if self.restarts[k] else math.inf

    def run(self, tol: float, max_iter: int | None) -> list[Estimate]:
        states, outcomes, live = self.states, self.outcomes, self.products.tallest_first
        max_iter = max_iter or max(_MAX_ITER, _MAX_ITER_PER_STRIP * len(self.strips))
        back = np.empty((len(states), self.energy.shape[1]))
        while live.size and (left := max_iter - int(states[live[0], rules.ITERATIONS])):
            self._until_one_ends(live, back, tol, left)
            for k in live.tolist():
                if outcomes[k] == rules.DIVERGED and self.restarts[k] < _MOST_RESTARTS:
                    self._restart(k)
            live = live[outcomes[live] == rules.RUNNING]
        return [self._estimate(k) for k in range(len(states))]

    def _until_one_ends(self, live: Array, back: Array, tol: float, most: int) -> None:
        x, z, allowance, outcomes = self.x, self.z, self.allowance, self.outcomes
        r, snr, mean, variance = self.work_space[:, : live.size]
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
        work, before_any_ends = 0.002 * x.shape[1] * (live.size - 1), outcomes.tobytes()
        before, after = rules.before_denoising.sized(work), rules.after_denoising.sized(work)
        denoise = self.beliefs.denoiser(r, snr, mean, variance)
        sweep = self.sweeper.sweep if self.problems[0].bins is None else self._sweep_through_bins
        for _ in range(most):
            sweep(x, z, live, back, allowance)
            before(*shared, back, r, snr)
            denoise()
            after(*shared, mean, variance, tol, allowance, outcomes)
            if outcomes.tobytes() != before_any_ends:
                return

    def _sweep_through_bins(
        self, x: Array, z: Array, live: Array, back: Array, allowance: Array
    ) -> None:
        """The output step: each measurement is replaced by its posterior mean within its bin."""
        self.sweeper.sweep(x, z, live, back, allowance, FORWARD)
        for k in live.tolist():
            bins, y, state = self.problems[k].bins, self.problems[k].y, self.states[k].tolist()
            assert bins is not None
            for strip, level in zip(self.strips.tolist(), self.levels[k], strict=True):
                rows = slice(strip[rules.TOP], min(strip[rules.BOTTOM], y.size))
                variance = max(level[rules.V] + state[rules.NOISE_VAR], state[rules.FLOOR])
                level[rules.KEPT] = output_step(bins[rows], y[rows], variance**0.5, z[k, rows])
        self.sweeper.sweep(x, z, live, back, allowance, BACKWARD)

    def _restart(self, k: int) -> None:
        """Again from the start, with more damping."""
        self.restarts[k] += 1
        self._start(k, *self.states[k, [rules.LEAST_MISFIT, rules.ITERATIONS]])
        self.z[k] = self.s[k] = self.vectors[k, : rules.BEST_X] = 0
        self.outcomes[k] = rules.RUNNING

    def _estimate(self, k: int) -> Estimate:
        """Short of convergence, the last iterate is kept only if it fits about as well as any."""
        state, converged = self.states[k].tolist(), self.outcomes[k] == rules.CONVERGED
        if state[rules.DAMPING] <= _HEAVY_DAMPING:
            # That much brings it to rest anywhere, even far from explaining the measurements.
            level = self.levels[k, :, rules.V].max() + state[rules.NOISE_VAR] + state[rules.FLOOR]
            converged &= state[rules.MISFIT] < 3 * level
        fits = not self.restarts[k] and state[rules.MISFIT] <= 2 * state[rules.LEAST_MISFIT]
        x = self.x[k] if converged or fits else self.vectors[k, rules.BEST_X]
        learned = {"noise_var": state[rules.NOISE_VAR]} if state[rules.LEARNS_NOISE] else {}
        return Estimate(x, int(state[rules.ITERATIONS]), converged, learned)
