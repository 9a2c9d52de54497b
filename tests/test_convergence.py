"""Message passing never claims to have converged to a wrong answer."""

from dataclasses import replace

import hostile
import naive
import numpy as np
import pytest
from scipy.sparse.linalg import aslinearoperator
from support import SPARSE, db, draw, error_db

import csbench as cs
from csbench.algorithms.registry import find
from csbench.kernels import sweep

NAMES = "gamp", "em-gamp", "vamp"
FAR_WORSE_DB = 12


def errors_and_claims(problem, x, names=NAMES):
    estimates = [cs.solve(name, problem) for name in names]
    return [error_db(each, x) for each in estimates], [each.converged for each in estimates]


@pytest.mark.parametrize("kind", hostile.KINDS, ids=lambda kind: kind.__name__)
def test_a_converged_answer_is_not_far_worse_than_the_best_one_known(kind):
    """The best is of all three, a float64 twin, and GAMP on the matrix as an operator."""
    claimed = 0
    for seed in range(21):
        problem, x = hostile.draw(kind, seed)
        errors, claims = errors_and_claims(problem, x)
        if seed % 4 == 0:
            operator = replace(problem, A=aslinearoperator(problem.A))
            more_errors, more_claims = errors_and_claims(operator, x, NAMES[:2])
            errors, claims = errors + more_errors, claims + more_claims
        with np.errstate(all="ignore"):
            twin = db(np.mean((naive.gamp(problem, 20) - x) ** 2))
        best = np.nanmin([*errors, twin, db(np.mean(x**2))])
        assert max(np.compress(claims, errors), default=best) < best + FAR_WORSE_DB, seed
        claimed += sum(claims[:3])
    assert claimed >= 21, "Never claiming would be no answer either."


def enlarged(where, factor, seed=0, **keys):
    problem, x = draw(trial=seed, **keys)
    A = problem.A.copy()
    A[where] *= factor
    return replace(problem, A=A, y=problem.y + (A - problem.A) @ x), x


PLACES = {"entry": (3, 5), "row": 3, "column": (slice(None), 5)}


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("factor", [2e3, 2e6, 1e9])
def test_one_large_part_does_not_hide_the_signal(name, place, factor):
    problem, x = enlarged(PLACES[place], factor)
    estimate = cs.solve(name, problem)
    assert estimate.converged
    assert error_db(estimate, x) < error_db(cs.solve(name, draw()[0]), x) + 2


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("factor", [1e14, 1e18, 1e30])
def test_a_part_beyond_float64_gives_no_false_claim(name, place, factor):
    for seed in range(3):
        problem, x = enlarged(PLACES[place], factor, seed)
        estimate = cs.solve(name, problem, max_iter=200)
        assert not estimate.converged or error_db(estimate, x) < -30


def test_a_large_row_in_a_batch():
    problem, x = enlarged(3, 1e4)
    batch = [replace(problem, A=problem.A[:m], y=problem.y[:m]) for m in (170, 200)]
    for estimate in find("gamp").solve(batch, {}):
        assert estimate.converged and error_db(estimate, x) < -40


def test_a_large_row_among_bins():
    problem, x = enlarged(3, 1e6)
    lower = 0.01 * np.floor(problem.y / 0.01)
    binned = cs.Problem.quantized(problem.A, lower, lower + 0.01, noise_var=1e-4, prior=SPARSE)
    estimate = cs.solve("gamp", binned)
    assert estimate.converged and error_db(estimate, x) < -40


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("rate", "gamma_db"), [(0.13, 30), (0.17, 70)])
def test_a_high_error_that_theory_predicts_is_converged(name, rate, gamma_db):
    for trial in range(3):
        problem, x = draw(1500, rate, gamma_db, trial=trial)
        estimate = cs.solve(name, problem)
        predicted = db(cs.replica(SPARSE, rate, problem.noise_var).bp_mse)
        assert estimate.converged
        assert error_db(estimate, x) == pytest.approx(predicted, abs=3)


@pytest.mark.parametrize("name", NAMES[:2])
@pytest.mark.parametrize("condition", [10, 100, 1000])
def test_gamp_knows_which_conditioning_it_can_take(name, condition):
    problem, x = draw(600, 0.5, 50, matrix={"name": "ill-conditioned", "condition": condition})
    estimate = cs.solve(name, problem)
    assert estimate.converged or condition > 10
    assert error_db(estimate, x) < -40 or not estimate.converged


def test_a_packed_copy_that_is_wrong_is_noticed(monkeypatch):
    """The copy has two columns swapped, and is never corrected by an exact residual."""
    problem, x = draw()
    first, second = np.argmax(np.abs(x)), np.argmin(np.abs(x))
    pack, round_steps = sweep.pack, sweep.round_steps.sized(0)

    def swapped(A, per_unit, packed, **options):
        pack(A, per_unit, packed, **options)
        packed[:, [first, second]] = packed[:, [second, first]]

    class WithoutDrift:
        @staticmethod
        def sized(_):
            return lambda *arrays: (round_steps(*arrays), arrays[-1].fill(0))

    monkeypatch.setattr(sweep, "pack", swapped)
    monkeypatch.setattr(sweep, "round_steps", WithoutDrift)
    estimate = cs.solve("gamp", problem)
    assert estimate.iterations < 100 and error_db(estimate, x) > -25
    assert not estimate.converged
