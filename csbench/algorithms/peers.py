"""Other libraries' solvers, each with the right scale for its penalty and a tolerance that holds.

The LASSOs minimise what `lasso` does, at the same default penalty.
"""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from csbench.algorithms.lasso_optimality import Assessment, vanishing_penalty
from csbench.algorithms.lasso_penalty import penalties_for
from csbench.algorithms.lasso_solver import refined
from csbench.algorithms.registry import register, required
from csbench.algorithms.spectrum import Likeness
from csbench.errors import positive, whole_number
from csbench.kernels.arrays import Array
from csbench.linear.maps import entries_of, products_of
from csbench.linear.products import Products, back_project
from csbench.model.estimate import Estimate
from csbench.model.problem import Problem

_MOST_BUDGETS = 30
_MOST_SPGL1_STEPS = 9999  # in one call: it overruns its own history at a limit of 10,000 or more
_PATH_RATIO = 0.3  # of one penalty on a path to the one before
_COLD_SHARE = 0.03  # of the penalty that gives x = 0: above it, a path saves nothing
_LEAST_GAP = 1e-14  # of |y|^2: rounding hides a smaller one
_NEGLIGIBLE_MISS = 100  # times the penalty that stands in for 0
_MOST_MISSED = 0.05  # of the penalty
_MOST_GAP = 3e-3
_MOST_DISTANCE = 0.01  # from the minimiser, as a share of its norm
_MOST_CHECKING_STEPS = 20_000


def _penalty(problem: Problem, likeness: Likeness, penalty: float | None) -> float:
    (chosen,) = penalties_for([problem], likeness, penalty, 1)
    if chosen > 0:
        return chosen
    return _vanishing(likeness.products) or 1.0


def _vanishing(products: Products) -> float:
    correlations = np.abs(back_project(products.A, products.y[0]))
    return vanishing_penalty(correlations, products.energy[0])


def _columns(problem: Problem) -> Array:
    return np.array(entries_of(problem.A), float, order="F")


def _judged(likeness: Likeness, x: Array, iterations: int, penalty: float) -> Estimate:
    """It has converged if the optimality conditions nearly hold, and the minimiser is near."""
    found = Assessment.of(x, *likeness.products.residual_and_gradient(0, x), 1)
    gap, missed = found.gap(penalty), found.missed(penalty).max()
    converged = gap < _MOST_GAP and bool(
        missed < _MOST_MISSED * penalty or missed < _NEGLIGIBLE_MISS * _vanishing(likeness.products)
    )
    # With correlated columns, the conditions can nearly hold far from the minimiser.
    if converged and not likeness.is_benign(0):
        exact = refined(likeness.products, x, penalty, _MOST_CHECKING_STEPS)
        is_near = np.linalg.norm(x - exact.x) <= _MOST_DISTANCE * np.linalg.norm(exact.x)
        converged = exact.converged and bool(is_near)
    return Estimate(x, iterations, converged, {"penalty": float(penalty), "duality_gap": gap})


def _path(share: float, max_iter: int) -> list[tuple[float, int]]:
    """Falling penalties that end at the one wanted, and the iterations that each may use.

    From cold, a small penalty takes far longer. The last keeps at least half of the iterations.
    """
    steps = math.ceil(math.log(share / _COLD_SHARE) / math.log(_PATH_RATIO))
    if steps <= 0 or max_iter < 2 * steps:
        return [(share, max_iter)]
    each = max_iter // (2 * steps)
    earlier = np.geomspace(_COLD_SHARE, share, steps, endpoint=False).tolist()
    return [*((larger, each) for larger in earlier), (share, max_iter - steps * each)]


def _fit_lasso(
    kind: Any,
    problem: Problem,
    penalty: float | None,
    tol: Callable[[float], float],
    max_iter: int,
    **options: Any,
) -> Estimate:
    """These libraries divide the squared residual by M.

    `tol` gives their tolerance from the penalty, as a share of the one that gives x = 0.
    """
    max_iter = whole_number("max_iter", max_iter)
    A, likeness = _columns(problem), Likeness(products_of([problem]))
    penalty = _penalty(problem, likeness, penalty)
    largest = np.abs(problem.y @ A).max()
    if penalty >= largest:
        return _judged(likeness, np.zeros(problem.n), 0, penalty)
    # Some of their limits are absolute, so y and the largest gradient both get a size of 1.
    y_unit = np.linalg.norm(problem.y)
    A *= y_unit / largest
    model, iterations = kind(fit_intercept=False, warm_start=True, **options), 0
    for share, most in _path(penalty / largest, max_iter):
        model.set_params(alpha=share / problem.m, tol=tol(share), max_iter=most)
        with warnings.catch_warnings(action="ignore"):  # one verdict serves them all
            model.fit(A, problem.y / y_unit)
        iterations += model.n_iter_
    return _judged(likeness, model.coef_ * y_unit**2 / largest, iterations, penalty)


def _gap_tolerance(tol: float) -> Callable[[float], float]:
    """A duality gap relative to the objective, for libraries that take it relative to |y|^2.

    The answer for one penalty has a gap of about `share^2` at the next. So at a small share the
    tolerance falls as fast, or the rest of the path would be skipped.
    """
    tol = positive("tol", tol)
    return lambda share: min(tol * share, max(1000 * tol * share**2, _LEAST_GAP))


@register("sklearn-lasso", requires="scikit-learn")
def sklearn_lasso(
    problem: Problem, *, penalty: float | None = None, tol: float = 1e-4, max_iter: int = 100_000
) -> Estimate:
    """The LASSO by scikit-learn's coordinate descent."""
    from sklearn.linear_model import Lasso

    return _fit_lasso(Lasso, problem, penalty, _gap_tolerance(tol), max_iter, copy_X=False)


@register("celer", requires="celer")
def celer(
    problem: Problem, *, penalty: float | None = None, tol: float = 1e-4, max_iter: int = 200
) -> Estimate:
    """The LASSO by celer's working sets and dual extrapolation."""
    from celer import Lasso

    return _fit_lasso(Lasso, problem, penalty, _gap_tolerance(tol), max_iter)


@register("skglm", requires="skglm")
def skglm(
    problem: Problem, *, penalty: float | None = None, tol: float = 1e-4, max_iter: int = 200
) -> Estimate:
    """The LASSO by skglm's working sets and Anderson acceleration."""
    from skglm import Lasso

    missed = positive("tol", tol) / problem.m  # its own is an absolute miss of the conditions
    return _fit_lasso(Lasso, problem, penalty, lambda share: missed * share, max_iter)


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
    likeness = Likeness(products_of([problem]))
    penalty, gradient = _penalty(problem, likeness, penalty), back_project(problem.A, problem.y)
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
        while True:
            most = min(max_iter - iterations, _MOST_SPGL1_STEPS)
            u, _, gradient, found = solve_for_budget(
                A, y, tau=budget, x0=u, iter_lim=most, **options
            )
            iterations += found["niters"]
            if found["niters"] < most or iterations >= max_iter:
                break
        before, pull = pull, np.abs(gradient).max()
        if abs(pull - 1) < 0.002 or iterations >= max_iter or not found["niters"]:
            break
        slope = min((pull - before) / step, 0.1 * slope)
    return _judged(likeness, u * penalty / gain**2, iterations, penalty)


@register("sklearn-omp", requires="scikit-learn")
def sklearn_omp(problem: Problem) -> Estimate:
    """Orthogonal matching pursuit by scikit-learn, until the residual is down to the noise."""
    from sklearn.linear_model import orthogonal_mp

    A, (noise_var,) = _columns(problem), required([problem], "noise_var", "tells it when to stop")
    norms = np.linalg.norm(A, axis=0)
    A /= np.where(norms > 0, norms, 1)  # it takes columns to have unit norm
    enough = math.sqrt(max(problem.m * noise_var, 1e-20 * np.square(problem.y).sum()))
    if np.linalg.norm(problem.y) <= enough:
        return Estimate(np.zeros(problem.n), 0)
    # It gives up on correlations under an absolute limit, so the residual wanted becomes 1.
    y = problem.y / enough
    with warnings.catch_warnings(action="ignore"):  # it warns when it has used every row
        weights, iterations = orthogonal_mp(A, y, tol=1.0, copy_X=False, return_n_iter=True)
    x = weights * enough / np.where(norms > 0, norms, 1)
    # It also stops at a column that depends on those it has, however much is left to explain.
    residual = problem.y - problem.A @ x
    left = np.linalg.norm(residual)
    is_least_squares = (np.abs(residual @ problem.A) <= 1e-9 * left * norms).all()
    return Estimate(x, iterations, bool(left <= 1.001 * enough or is_least_squares))
