"""The loop that `gamp` and `em-gamp` share. The update rules are in `kernels.gamp`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from csbench.algorithms import gamp_checks, row_strips
from csbench.errors import positive, whole_number
from csbench.kernels import gamp as rules
from csbench.kernels.arrays import Array, read_only
from csbench.linear.maps import products_of
from csbench.linear.products import BACKWARD, FORWARD, Products, back_project
from csbench.linear.stored import StoredProducts, residual_and_gradient
from csbench.machine import require_memory
from csbench.model.estimate import Estimate
from csbench.model.likelihoods.base import Likelihood
from csbench.model.problem import Problem

_RESOLUTION = 1e-26  # of the measurements' power
_RESTART_DAMPING = 0.3
_HEAVY_DAMPING = 0.3
_MOST_MISJUDGED = 3  # the ratio of two levels that should agree
_UNEXPLAINED_SHARE = 0.01  # of the median of y^2
_MOST_SPREAD = 0.3  # a condition number of 10 at rate 0.5 gives 0.8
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
    support_probability: Callable[[Array, Array], Array | None]


BeliefsOf = Callable[[Sequence[Problem], Products], Beliefs]


def solve(
    problems: Sequence[Problem], beliefs: BeliefsOf, tol: float, max_iter: int | None
) -> list[Estimate]:
    tol = positive("tol", tol)
    max_iter = None if max_iter is None else whole_number("max_iter", max_iter)
    products = products_of(problems)
    if isinstance(products, StoredProducts) and products.has_outliers():
        sizes = row_strips.row_sizes(products.A, products.energy[-1])
        if row_strips.are_uneven(sizes):
            del products
            return [_solve_in_strips(each, sizes, beliefs, tol, max_iter) for each in problems]
    if not any(products.has_mean):
        return _Iteration(problems, products, beliefs).run(tol, max_iter)
    del products
    return [_solve_centred(problem, beliefs, tol, max_iter) for problem in problems]


def _solve_in_strips(
    problem: Problem, sizes: Array, beliefs: BeliefsOf, tol: float, max_iter: int | None
) -> Estimate:
    """The first beliefs come from the strip with the most rows: a few large rows would mislead."""
    whole = row_strips.in_strips(problem, sizes[: problem.m])
    bulk = [row_strips.last_strip(whole)]
    believed = beliefs(bulk, products_of(bulk))
    (estimate,) = _Iteration([whole], products_of([whole]), lambda *_: believed).run(tol, max_iter)
    return estimate


def _solve_centred(
    problem: Problem, beliefs: BeliefsOf, tol: float, max_iter: int | None
) -> Estimate:
    """A mean makes GAMP diverge. So it solves for the matrix less its mean row. The measurement
    that is left, `mean(y) = mean_row . x + noise`, then updates the Gaussian posterior of x.

    A likelihood cannot be centred, so it gives way to its linear model.
    """
    problem = problem.linear()
    A, mean_y, evenly = problem.A, problem.y.mean(), np.full(problem.m, 1 / problem.m)
    if isinstance(A, np.ndarray):
        require_memory(A.nbytes, "A centred copy of the matrix")
        _, mean_row = residual_and_gradient(A, np.zeros(problem.n), evenly)
        centred: Any = read_only(A - mean_row.astype(A.dtype))
    else:
        from csbench.linear.operator import Operator

        mean_row = back_project(A, evenly)
        centred = Operator(
            A.shape, lambda x: A @ x - (mean_row * x).sum(), lambda z: A.T @ (z - z.mean())
        )
    own = [Problem.trusted(A=centred, y=problem.y - mean_y, noise_var=problem.noise_var)]
    iteration = _Iteration(own, products_of(own), beliefs)
    (estimate,) = iteration.run(tol, max_iter)
    if not estimate.converged:
        return estimate
    noise_var = max(iteration.states["noise_var"][0], iteration.states["floor"][0]) / problem.m
    covariance, missed = (
        iteration.work_space[-1, 0] * mean_row,
        mean_y - (mean_row * estimate.x).sum(),
    )
    return replace(
        estimate, x=estimate.x + covariance * missed / ((covariance * mean_row).sum() + noise_var)
    )


class _Iteration:
    def __init__(self, problems: Sequence[Problem], products: Products, beliefs: BeliefsOf) -> None:
        self.problems, self.products, self.beliefs = problems, products, beliefs(problems, products)
        self.strips, self.energy, self.sweeper = products.strips()
        count, strips = len(problems), len(self.strips)
        self.states, self.levels = np.empty(count, rules.STATE), np.empty((count, strips, 3))
        self.allowance = np.empty((count, strips))
        self.x, self.vectors = np.empty((count, products.n)), np.zeros((count, 4, products.n))
        self.z, self.s = np.zeros((2, *products.y.shape))
        self.work_space = np.empty((4, count, products.n))
        self.outcomes, self.restarts = np.zeros(count, np.int64), [0] * count
        self.last_inputs = np.zeros((count, 2, products.n))
        """Each problem's r and snr, when it last went through the denoiser."""
        self.likelihoods = [self._by_strip(problem) for problem in problems]
        for k in range(count):
            self._start(k, least_misfit=math.inf, iterations=0)

    def _by_strip(self, problem: Problem) -> list[tuple[slice, Likelihood]]:
        if problem.likelihood is None:
            return []
        ends = self.strips[:, [rules.TOP, rules.BOTTOM]].tolist()
        strips = [slice(top, min(bottom, problem.m)) for top, bottom in ends]
        return [(rows, problem.likelihood.of_rows(rows)) for rows in strips]

    def _start(self, k: int, least_misfit: float, iterations: int) -> None:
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
        while live.size and (left := max_iter - int(states["iterations"][live[0]])):
            self._until_one_ends(live, back, tol, left)
            is_last = states["iterations"][live[0]] >= max_iter
            for place, k in enumerate(live.tolist()):
                if is_last or outcomes[k] != rules.RUNNING:
                    self.last_inputs[k] = self.work_space[:2, place]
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
        sweep = self._sweep_with_output_step if self.likelihoods[0] else self.sweeper.sweep
        for _ in range(most):
            sweep(x, z, live, back, allowance)
            before(*shared, back, r, snr)
            denoise()
            after(*shared, mean, variance, tol, allowance, outcomes)
            if outcomes.tobytes() != before_any_ends:
                return

    def _sweep_with_output_step(
        self, x: Array, z: Array, live: Array, back: Array, allowance: Array
    ) -> None:
        """Between the two products, each residual gives way to its likelihood's score."""
        self.sweeper.sweep(x, z, live, back, allowance, FORWARD)
        for k in live.tolist():
            y, state = self.problems[k].y, self.states[k]
            for (rows, likelihood), own in zip(self.likelihoods[k], self.levels[k], strict=True):
                level = max(own[rules.V] + state["noise_var"], state["floor"])
                own[rules.KEPT] = likelihood.output_step(y[rows], own[rules.V], level, z[k, rows])
        self.sweeper.sweep(x, z, live, back, allowance, BACKWARD)

    def _restart(self, k: int) -> None:
        """Again from the start, with more damping."""
        self.restarts[k] += 1
        self._start(k, self.states["least_misfit"][k], self.states["iterations"][k])
        self.z[k] = self.s[k] = self.vectors[k, : rules.BEST_X] = 0
        self.outcomes[k] = rules.RUNNING

    def _estimate(self, k: int) -> Estimate:
        """Short of convergence, the last iterate is kept only if it fits about as well as any."""
        state = self.states[k]
        converged = self.outcomes[k] == rules.CONVERGED and self._is_true_rest(k, state)
        fits = not self.restarts[k] and state["misfit"] <= 2 * state["least_misfit"]
        x, inputs = self.x[k], self.last_inputs[k]
        if not (converged or fits):  # it is no posterior's, so the prior's probabilities stand
            x, inputs = self.vectors[k, rules.BEST_X], np.zeros_like(inputs)
        support = self.beliefs.support_probability(*inputs)
        learned = {"noise_var": float(state["noise_var"])} if state["learns_noise"] else {}
        return Estimate(x, int(state["iterations"]), converged, learned, support)

    def _is_true_rest(self, k: int, state: np.void) -> bool:
        """Whether steps have ceased because x is BP's answer, and not for some other reason."""
        problem, products, x = self.problems[k], self.products, self.x[k]
        noise_var, floor = state["noise_var"], state["floor"]
        if floor > noise_var:
            energy = products.energy[products.height[k]]
            if not gamp_checks.is_resolved(floor, problem, energy, x):
                return False
        v, _, precision = self.levels[k, -1].tolist()
        if state["learns_noise"] and not noise_var and v > floor:
            # A residual far under its predicted level means that the learned prior is too wide.
            shown = np.mean(np.square(self.s[k, self.strips[-1, rules.TOP] :] / precision))
            if v > _MOST_MISJUDGED * shown:
                return False
        if state["damping"] <= _HEAVY_DAMPING and not self._holds_despite_damping(k, state):
            return False
        if isinstance(products, StoredProducts) and products.is_packed:
            return gamp_checks.fits_first_rows(problem, x, self.s[k], 1 / precision)
        return True

    def _holds_despite_damping(self, k: int, state: np.void) -> bool:
        """Heavy damping brings GAMP to rest anywhere, even far from explaining the measurements."""
        variances, noise = self.levels[k, :, rules.V], state["noise_var"] + state["floor"]
        if not state["misfit"] < _MOST_MISJUDGED * (variances.max() + noise):
            return False
        if self._excess_spread < _MOST_SPREAD:
            return True  # GAMP is derived for such matrices, so even a high error is BP's own
        # On any other, error hides in the weak directions, and V no longer measures it.
        v, y = variances[-1], self.problems[k].y[self.strips[-1, rules.TOP] :]
        if state["learns_noise"] and v + noise > _UNEXPLAINED_SHARE * np.median(y**2):
            return False  # what it failed to explain, it may have taken for noise
        return bool(self._excess_spread * v / (v + noise) < _MOST_SPREAD)

    @cached_property
    def _excess_spread(self) -> float:
        return gamp_checks.excess_spread(*self.products.largest_part())
