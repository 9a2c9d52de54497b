"""Other libraries' solvers, each with the right scale for its penalty and a tolerance that holds.

The LASSOs minimise what `lasso` does, at the same default penalty.
"""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from csbench.algorithms.lasso import penalties_for
from csbench.algorithms.lasso_solver import VANISHING_PENALTY
from csbench.algorithms.products import products_of
from csbench.algorithms.products.base import back_project
from csbench.algorithms.registry import Estimate, register, required
from csbench.errors import NotApplicable, positive, whole_number
from csbench.kernels.arrays import Array
from csbench.model.problem import Problem

_MOST_BUDGETS = 30


def _penalty(problem: Problem, penalty: float | None) -> float:
    (chosen,) = penalties_for([problem], products_of([problem]), penalty, 1)
    return chosen or VANISHING_PENALTY * np.abs(back_project(problem.A, problem.y)).max() or 1.0


def _columns(problem: Problem) -> Array:
    if not isinstance(problem.A, np.ndarray):
        raise NotApplicable("It needs the matrix's entries, and A is an operator.")
    return np.array(problem.A, float, order="F")


def _judged(problem: Problem, x: Array, iterations: int, penalty: float) -> Estimate:
    """It has converged if no optimality condition is missed by 5% of the penalty."""
    gradient = back_project(problem.A, problem.y - problem.A @ x) / penalty
    missed = np.where(x == 0, np.abs(gradient) - 1, np.abs(gradient - np.sign(x)))
    return Estimate(x, iterations, missed.max() < 0.05, {"penalty": float(penalty)})


def _fit_lasso(
    kind: Any,
    problem: Problem,
    penalty: float | None,
    tol: Callable[[float], float],
    **options: Any,
) -> Estimate:
    """These libraries divide the squared residual by M. `tol` gives theirs from the penalty."""
    A, penalty = _columns(problem), _penalty(problem, penalty)
    model = kind(alpha=penalty / problem.m, fit_intercept=False, tol=tol(penalty), **options)
    with warnings.catch_warnings(action="ignore"):  # one verdict serves them all
        x = model.fit(A, problem.y.copy()).coef_
    return _judged(problem, x, model.n_iter_, penalty)


def _gap_tolerance(problem: Problem, tol: float) -> Callable[[float], float]:
    """A duality gap relative to the objective, for libraries that take it relative to |y|^2."""
    tol = positive("tol", tol)
    largest = np.abs(back_project(problem.A, problem.y)).max() or 1.0
    return lambda penalty: tol * min(penalty / largest, 1)


@register("sklearn-lasso", requires="scikit-learn")
def sklearn_lasso(
    problem: Problem, *, penalty: float | None = None, tol: float = 1e-4, max_iter: int = 100_000
) -> Estimate:
    """The LASSO by scikit-learn's coordinate descent."""
    from sklearn.linear_model import Lasso

    options = {"max_iter": whole_number("max_iter", max_iter), "copy_X": False}
    return _fit_lasso(Lasso, problem, penalty, _gap_tolerance(problem, tol), **options)


@register("celer", requires="celer")
def celer(
    problem: Problem, *, penalty: float | None = None, tol: float = 1e-4, max_iter: int = 200
) -> Estimate:
    """The LASSO by celer's working sets and dual extrapolation."""
    from celer import Lasso

    tolerance = _gap_tolerance(problem, tol)
    return _fit_lasso(
        Lasso, problem, penalty, tolerance, max_iter=whole_number("max_iter", max_iter)
    )


@register("skglm", requires="skglm")
def skglm(
    problem: Problem, *, penalty: float | None = None, tol: float = 1e-4, max_iter: int = 200
) -> Estimate:
    """The LASSO by skglm's working sets and Anderson acceleration."""
    from skglm import Lasso

    share = positive("tol", tol) / problem.m  # its own is an absolute miss of the conditions
    most = whole_number("max_iter", max_iter)
    return _fit_lasso(Lasso, problem, penalty, lambda penalty: share * penalty, max_iter=most)


@register("spgl1", requires="spgl1")
def spgl1(
    problem: Problem, *, penalty: float | None = None, tol: float = 1e-3, max_iter: int = 100_000
) -> Estimate:
    """The LASSO by SPGL1's projected gradient. It needs only products.

    SPGL1 takes a budget for |x|_1. Secant steps find the one whose multiplier is the penalty.
    """
    from scipy.sparse.linalg import aslinearoperator
    from spgl1 import spgl1 as solve_for_budget

    tol, max_iter = positive("tol", tol), whole_number("max_iter", max_iter)
    penalty, gradient = _penalty(problem, penalty), back_project(problem.A, problem.y)
    if (pull := np.abs(gradient).max() / penalty) <= 1:
        return Estimate(np.zeros(problem.n), 0, True, {"penalty": penalty})
    # Its step limits and its gap are absolute, so A gets a gain near 1, and the penalty becomes 1.
    gain = np.linalg.norm(gradient) / np.linalg.norm(problem.y)
    A, y = aslinearoperator(problem.A) * (1 / gain), problem.y * gain / penalty
    # It also stops once the residual is under `opt_tol` of y, which must not happen early.
    options = {"opt_tol": min(tol, 0.1 / pull), "bp_tol": 0, "ls_tol": 0}
    u, budget, iterations, slope = np.zeros(problem.n), 0.0, 0, -2 * pull**2 / (y @ y)
    for _ in range(_MOST_BUDGETS):
        step = max((1 - pull) / slope, -budget / 2)
        budget += step
        u, _, gradient, found = solve_for_budget(
            A, y, tau=budget, x0=u, iter_lim=max_iter - iterations, **options
        )
        before, pull, iterations = pull, np.abs(gradient).max(), iterations + found["niters"]
        if abs(pull - 1) < 0.003 or iterations >= max_iter or not found["niters"]:
            break
        slope = min((pull - before) / step, 0.1 * slope)
    return _judged(problem, u * penalty / gain**2, iterations, penalty)


@register("sklearn-omp", requires="scikit-learn")
def sklearn_omp(problem: Problem) -> Estimate:
    """Orthogonal matching pursuit by scikit-learn, until the residual is down to the noise."""
    from sklearn.linear_model import orthogonal_mp

    A, (noise_var,) = _columns(problem), required([problem], "noise_var", "tells it when to stop")
    norms = np.linalg.norm(A, axis=0)
    A /= np.where(norms > 0, norms, 1)  # it takes columns to have unit norm
    enough = max(problem.m * noise_var, 1e-20 * np.square(problem.y).sum())
    with warnings.catch_warnings(action="ignore"):  # it warns when it has used every row
        weights, iterations = orthogonal_mp(
            A, problem.y.copy(), tol=enough, copy_X=False, return_n_iter=True
        )
    return Estimate(weights / np.where(norms > 0, norms, 1), iterations)
