"""For each kind of row in `wide`, the baselines that csbench races on a problem."""

from collections.abc import Callable
from functools import partial
from itertools import count

import numpy as np

import csbench as cs
from benchmarks.baselines import ridge
from benchmarks.baselines.gamp import numpy_coupled_gamp, numpy_gamp, numpy_general_gamp
from benchmarks.baselines.vamp import by_eigenvectors, by_tridiagonal_form, numpy_vamp
from benchmarks.racing import quickest, sweep_blocks
from csbench.kernels.arrays import Array

Rivals = dict[str, Callable[[], Array]]

_LARGE = 20_000  # unknowns
_CLOSE_ENOUGH = 0.002  # of the squared error: under 0.01 dB


def _in_best_blocks(solve: Callable[..., tuple[Array, int]], sizes: list[int | None]) -> Rivals:
    variants = [partial(solve, block_bytes=size) for size in sizes]
    best = quickest(variants, rounds=2) if len(variants) > 1 else variants[0]
    return {"NumPy": lambda: best()[0]}


def plain_gamp(problem: cs.Problem) -> Rivals:
    A = problem.A
    centre = isinstance(A, np.ndarray) and A[0].mean() > 0.05
    solve = partial(numpy_gamp, A, problem.y, problem.noise_var, problem.prior.sparsity)
    return _in_best_blocks(partial(solve, centre=centre), [None] if centre else sweep_blocks(A))


def general_gamp(problem: cs.Problem, learn: Array | None = None) -> Rivals:
    sizes = sweep_blocks(problem.A) if problem.bins is None else [None]
    solve = partial(numpy_general_gamp, problem, learn)
    iterations = cs.solve("gamp" if learn is None else "em-gamp", problem).iterations
    if solve(max_iter=3 * iterations)[1] == 3 * iterations:
        # Undamped, it may never settle on a small problem. It then stops where csbench did.
        solve = partial(solve, max_iter=iterations)
    return _in_best_blocks(solve, sizes)


def coupled_gamp(problem: cs.Problem) -> Rivals:
    return {"NumPy": lambda: numpy_coupled_gamp(problem)[0]}


def blind_gamp(problem: cs.Problem) -> Rivals:
    first = cs.solve("em-gamp", problem, max_iter=1).details
    start = np.array([first[name] for name in ("weights", "means", "variances")])
    return general_gamp(problem, start)


def vamps(problem: cs.Problem) -> Rivals:
    if not isinstance(problem.A, np.ndarray):
        return {"NumPy": lambda: numpy_vamp(problem)[0]}
    return {
        "tridiagonal": lambda: numpy_vamp(problem, by_tridiagonal_form)[0],
        "`eigh`": lambda: numpy_vamp(problem, by_eigenvectors)[0],
    }


def lassos(problem: cs.Problem) -> Rivals:
    penalty = cs.solve("lasso", problem, max_iter=1).details["penalty"]
    # At the largest size the other two take minutes, and `peers` shows them to be the slower.
    names = ["skglm", *["sklearn-lasso", "celer"] * (problem.n < _LARGE)]
    names = names if isinstance(problem.A, np.ndarray) else ["spgl1"]
    return {name: lambda n=name: cs.solve(n, problem, penalty=penalty).x for name in names}


def group_lassos(problem: cs.Problem) -> Rivals:
    import celer

    penalty = cs.solve("group-lasso", problem, max_iter=1).details["penalty"]
    tol = 1e-4 * penalty / np.abs(problem.y @ problem.A).max()
    model = celer.GroupLasso(
        problem.prior.block_length, penalty / problem.m, tol=tol, fit_intercept=False
    )
    return {"celer": lambda: model.fit(np.asfortranarray(problem.A), problem.y.copy()).coef_}


def ridges(problem: cs.Problem, is_genie: bool) -> Rivals:
    """Conjugate gradients get the fewest steps that come within 0.01 dB of the exact MSE."""
    (m, n), sparsity = problem.A.shape, problem.prior.sparsity

    def solve(method: Callable[..., Array], *options: object) -> Array:
        if not is_genie:
            return method(problem.A, problem.y, problem.noise_var / sparsity, *options)
        x, columns = np.zeros(n), np.flatnonzero(problem.support)
        x[columns] = method(problem.A.take(columns, axis=1), problem.y, problem.noise_var, *options)
        return x

    exact = cs.solve("genie" if is_genie else "lmmse", problem).x
    k = np.count_nonzero(exact)
    squared_error = problem.noise_var * n * k / (m - k) if is_genie else sparsity * (n - m)
    iterate = partial(solve, ridge.by_conjugate_gradients)
    for steps in count(1):
        if np.square(iterate(steps, float) - exact).sum() < _CLOSE_ENOUGH * squared_error:
            break
    return {
        "Cholesky": partial(solve, ridge.by_cholesky),
        "CG": partial(iterate, steps, float),
        "float32 CG": partial(iterate, steps, np.float32),
    }
