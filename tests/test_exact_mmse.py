import signal
import subprocess
import sys
import time
import tracemalloc

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import TERNARY, draw, error_db, interruptible

import csbench as cs
from csbench.algorithms import pattern_search

CASES = [
    (cs.BernoulliGaussian(0.3), 9, 0.6),
    (cs.BernoulliGaussian(1), 4, 0.5),
    (cs.GaussianMixture([0.3, 0.7], [0, 0], [4, 0.1]), 7, 1.5),
    (cs.BlockBernoulliGaussian(0.4, 13), 52, 0.7),
    (cs.KBlockSparse(6, 3, 1e-2), 30, 0.5),
    (cs.KBlockSparse(5, 2), 85, 0.5),
    (cs.KBlockSparse(4, 1, 1e-6), 48, 0.9),
    (cs.KBlockSparse(7, 4, weights=[0.1, 0, 0.9, 0]), 14, 0.5),
]


def assert_matches_the_paper(problem):
    estimate = cs.solve("exact-mmse", problem)
    found = (
        estimate.x,
        estimate.details["block_probabilities"],
        estimate.details["posterior_variance"],
    )
    for ours, literal in zip(found, naive.exact_mmse(problem), strict=True):
        assert_allclose(ours, literal, rtol=0, atol=1e-9)


@pytest.mark.parametrize(("prior", "n", "rate"), CASES, ids=str)
@pytest.mark.parametrize("gamma_db", [-5, 10, 40])
def test_it_equals_the_papers_equations(prior, n, rate, gamma_db):
    assert_matches_the_paper(draw(n, rate, gamma_db, prior)[0])


@pytest.mark.parametrize(("prior", "n", "rate"), CASES, ids=str)
def test_dividing_the_tree_into_many_tasks_changes_nothing(prior, n, rate, monkeypatch):
    monkeypatch.setattr(pattern_search, "_LEAST_PARALLEL", 0)
    monkeypatch.setattr(pattern_search, "_LEAST_TASKS", 40)
    assert_matches_the_paper(draw(n, rate, 5, prior)[0])


@pytest.mark.parametrize("inactive_var", [0, 1e-6])
def test_at_very_low_noise_it_is_the_genie(inactive_var):
    for trial in range(5):
        problem, _ = draw(120, 0.5, 100, cs.KBlockSparse(8, 3, inactive_var), trial)
        estimate = cs.solve("exact-mmse", problem)
        assert_allclose(estimate.x, cs.solve("genie", problem).x, atol=1e-7)
        assert_allclose(estimate.details["block_probabilities"], problem.support[::15], atol=1e-9)
        assert (estimate.details["posterior_variance"][problem.support] > 0).all()


def test_low_noise_with_fewer_measurements_than_the_support():
    problem, _ = draw(8, 0.25, 100, cs.BernoulliGaussian(0.6), trial=0)
    assert problem.support.sum() > problem.m
    assert_allclose(cs.solve("exact-mmse", problem).x, naive.exact_mmse(problem)[0], atol=1e-5)


def test_without_noise_it_recovers_the_signal():
    problem, x = draw(14, 0.6, np.inf, cs.BernoulliGaussian(0.2))
    assert error_db(cs.solve("exact-mmse", problem), x) < -100


def test_it_lies_between_the_genie_and_everything_else():
    names = ["genie", "exact-mmse", "gamp", "lasso", "lmmse"]
    errors, variances = [], []
    for trial in range(400):
        problem, x = draw(10, 0.5, 20, cs.BernoulliGaussian(0.2), trial)
        estimates = [cs.solve(name, problem) for name in names]
        errors.append([np.mean((estimate.x - x) ** 2) for estimate in estimates])
        variances.append(estimates[1].details["posterior_variance"].mean())
    genie, exact, *others = np.mean(errors, axis=0)
    assert genie < exact < min(others)
    assert np.mean(variances) == pytest.approx(exact, rel=0.2)


def test_memory_does_not_follow_the_number_of_patterns():
    problem, _ = draw(20, 0.5, 10)
    cs.solve("exact-mmse", problem)
    tracemalloc.start()
    cs.solve("exact-mmse", problem)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 2**20 / 2  # half of what one float per pattern would take


@pytest.mark.parametrize(
    ("prior", "n"),
    [(cs.BernoulliGaussian(0.1), 2000), (cs.KBlockSparse(24, 12), 2400), (TERNARY, 8)],
)
def test_what_is_beyond_it_is_refused_in_favour_of_gamp(prior, n):
    with pytest.raises(cs.NotApplicable, match="gamp"):
        cs.solve("exact-mmse", draw(n, 0.25, 20, prior)[0])


def test_ctrl_c_stops_it_between_tasks():
    code = """if True:
        import csbench as cs, numpy as np
        def solve(blocks, most):
            A = np.random.default_rng(0).standard_normal((300, 30 * blocks))
            cs.solve("exact-mmse", cs.Problem(A, A[:, 0], 1e4, cs.KBlockSparse(blocks, most)))
        solve(12, 4)
        print(flush=True)
        solve(24, 12)
    """
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with interruptible([sys.executable, "-c", code], **pipes) as process:
        process.stdout.readline()
        time.sleep(1)
        process.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in process.communicate(timeout=10)[1]
