"""The LASSO's rows of the table that `peers` prints."""

import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

import csbench as cs
from benchmarks.racing import INSTANCES, SPARSE, Line, draw, duration, race
from csbench.kernels.arrays import Array

_GAP = 1e-6
_IN_THE_RUNNING = 1.5  # times the quickest peer's time


def _duality_gap(problem: cs.Problem, x: Array, penalty: float) -> float:
    residual = problem.y - problem.A @ x
    dual = residual * min(1, penalty / np.abs(residual @ problem.A).max())
    primal = 0.5 * residual @ residual + penalty * np.abs(x).sum()
    return (primal - dual @ (problem.y - 0.5 * dual)) / primal


def fit_with(peer: str, columns: Array, y: Array, penalty: float, tol: float) -> Array:
    """A library's LASSO, from zero: a warm-started path makes the quickest of them no quicker."""
    import celer
    import skglm
    from sklearn import linear_model

    options = {"alpha": penalty / y.size, "fit_intercept": False, "tol": tol}
    if peer == "scikit-learn":
        model = linear_model.Lasso(max_iter=100_000, copy_X=False, **options)
        return model.fit(columns, y.copy(), check_input=False).coef_
    model = {"skglm": skglm, "celer": celer}[peer].Lasso(max_iter=1000, **options)
    return model.fit(columns, y.copy()).coef_


def _tuned(
    fit: Callable[[float], Array], gap: Callable[[Array], float], tol: float
) -> tuple[Callable[[], Array], float]:
    """The fit at the loosest tolerance that reaches the gap, and the seconds that it took."""
    while True:
        start = time.perf_counter()
        x = fit(tol)
        seconds = time.perf_counter() - start
        if (excess := gap(x) / _GAP) <= 1:
            return partial(fit, tol), seconds
        # The gap is about proportional to the tolerance, so half the way cannot overshoot.
        tol /= max(excess, 10) ** 0.5


def lasso() -> Iterator[Line]:
    """Each peer gets the loosest tolerance that reaches the gap, and its favourite memory order.

    Those that the search shows to be far the slower are left out of the race.
    """
    peers = {"skglm": 1e-9, "celer": 1e-6, "scikit-learn": 1e-6}
    warnings.simplefilter("ignore")
    small, _ = draw(200, *INSTANCES["B"])
    for peer, tol in peers.items():  # skglm compiles at its first fit
        fit_with(peer, np.asfortranarray(small.A), small.y, 0.01, tol)
    for name, point in INSTANCES.items():
        problem, _ = draw(10_000, *point)
        penalty = cs.lasso_prediction(SPARSE, point[0], problem.noise_var).penalty
        given = np.asfortranarray(problem.A), problem.y, penalty
        gap = partial(_duality_gap, problem, penalty=penalty)
        fits, once = {}, {}
        for peer, tol in peers.items():
            fits[peer], once[peer] = _tuned(partial(fit_with, peer, *given), gap, tol)
        close = [peer for peer in peers if once[peer] < _IN_THE_RUNNING * min(once.values())]
        contenders = {
            "csbench": lambda p=problem, a=penalty: cs.solve("lasso", p, penalty=a, tol=_GAP).x
        }
        seconds, answers = race(contenders | {peer: fits[peer] for peer in close}, rounds=3)
        best, seconds = min(close, key=seconds.get), once | seconds
        others = ", ".join(f"{peer} {duration(seconds[peer])}" for peer in peers if peer != best)
        accuracy = f"gaps {gap(answers['csbench']):.0e} and {gap(answers[best]):.0e}; {others}"
        job = f"LASSO to a gap of 1e-6, instance {name}"
        yield Line(job, seconds["csbench"], best, seconds[best], 10, accuracy)


def rough() -> Iterator[Line]:
    """Each side gets the loosest tolerance that will do. The peer runs in another environment."""
    python = Path(sys.prefix, "adelie", "bin", "python")  # made by `make bench`
    for name, point in INSTANCES.items():
        problem, x = draw(10_000, *point)
        penalty = cs.lasso_prediction(SPARSE, point[0], problem.noise_var).penalty
        solve = partial(cs.solve, "lasso", problem, penalty=penalty)
        final = np.mean((solve(tol=1e-9).x - x) ** 2)
        tol = 1.0
        while (off := abs(np.mean((solve(tol=tol).x - x) ** 2) / final - 1)) > 0.01:
            tol /= 10**0.5
        seconds, _ = race({"csbench": partial(solve, tol=tol)}, rounds=5)
        with tempfile.NamedTemporaryFile(suffix=".npz") as file:
            np.savez(file.name, A=problem.A, y=problem.y, x=x, penalty=penalty, mse=final)
            command = python, Path(__file__).with_name("adelie_peer.py"), file.name
            theirs, their_off = map(float, subprocess.check_output(command).split())
        job, accuracy = f"LASSO to 1% of its MSE, instance {name}", f"{off:.2%} and {their_off:.2%}"
        yield Line(job, seconds["csbench"], "adelie", theirs, 2, f"off by {accuracy}")
