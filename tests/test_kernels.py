"""Each kernel against a naive twin. The denoisers and integrals are in test_priors."""

import os
import subprocess
import sys
from unittest import mock

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba.core.codegen import get_host_cpu_features
from numpy.testing import assert_allclose
from scipy import linalg
from support import draw

import csbench as cs
from csbench.kernels import elimination, whiten
from csbench.kernels.elementary import exp
from csbench.kernels.soft_threshold import soft_threshold_risk
from csbench.linear import stored
from csbench.linear.maps import products_of


def test_exp_matches_numpy():
    apply = numba.njit(lambda values: np.array([exp(value) for value in values]))
    values = np.linspace(-699, 699, 100_001)
    assert_allclose(apply(values), np.exp(values), rtol=1e-15)
    assert not apply(np.array([-701.0, -1e300, -np.inf])).any()


def sweep_once(A, rows, x, y, packed=True):
    problems = [cs.Problem(A[:m], measured[:m]) for m, measured in zip(rows, y, strict=True)]
    products = products_of(problems)
    z, back = np.zeros_like(products.y), np.zeros_like(x)
    with mock.patch.object(stored, "_WORTH_PACKING", 0 if packed else np.inf):
        sweeper = products.sweeper()
    sweeper.sweep(x, z, products.tallest_first, back, np.full((len(x), 1), np.inf))
    return products, z, back


@given(st.integers(1, 90), st.integers(1, 1300), st.integers(1, 14), st.sampled_from("fd"))
def test_sweep_and_exact_passes_match_numpy(m, n, count, dtype):
    rng = np.random.default_rng([m, n, count])
    scales = 10 ** rng.uniform(-3, 3, n)
    A = (rng.standard_normal((m, n)) * scales).astype(dtype)
    rows, x = rng.integers(1, m + 1, count), rng.standard_normal((count, n)) / scales
    y = rng.standard_normal((count, m))
    products, z, back = sweep_once(A, rows, x, y)
    _, exact_z, exact_back = sweep_once(A, rows, x, y, packed=False)
    for k, height in enumerate(rows):
        own = A[:height].astype(float)
        residual = y[k, :height] - own @ x[k]
        assert_allclose(z[k, :height], residual, atol=5e-3 * np.sqrt(n))
        assert not z[k, height:].any()
        size = np.linalg.norm(z[k])
        assert_allclose(back[k] / scales, z[k, :height] @ own / scales, atol=5e-3 * size)
        exact, gradient = products.residual_and_gradient(k, x[k])
        assert_allclose(exact, residual, atol=1e-11)
        assert_allclose(exact_z[k, :height], residual, atol=1e-11)
        assert_allclose(exact_back[k] / scales, gradient / scales, atol=1e-10)
        assert_allclose(products.mean_energy[products.height[k]], np.sum(own.sum(0) ** 2) / height)
        assert_allclose(gradient / scales, residual @ own / scales, atol=1e-10)
        assert_allclose(products.energy[products.height[k]], (own**2).sum(axis=0), rtol=1e-12)


@pytest.mark.parametrize("count", [1, 12])
def test_the_largest_sums_do_not_overflow(count):
    A, x = np.ones((64, 4096)), np.ones((count, 4096))
    _, z, back = sweep_once(A, [64] * count, x, np.zeros((count, 64)))
    assert_allclose(z, -4096, rtol=1e-6)
    assert_allclose(back, -4096 * 64, rtol=1e-6)


@pytest.mark.parametrize("features", ["", "+avx2"])
def test_the_sweep_is_right_on_older_cpus(features, tmp_path):
    if features not in get_host_cpu_features():
        pytest.skip("This CPU could not run that code.")
    cpu = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features}
    environment = os.environ | cpu | {"NUMBA_CACHE_DIR": str(tmp_path)}
    code = "import test_kernels as t; t.test_the_largest_sums_do_not_overflow(12); t.random_sweep()"
    here = os.path.dirname(__file__)  # noqa: PTH120
    subprocess.run([sys.executable, "-c", code], env=environment, cwd=here, check=True)


def random_sweep():
    test_sweep_and_exact_passes_match_numpy.hypothesis.inner_test(70, 300, 11, "d")


def test_results_do_not_depend_on_the_number_of_threads():
    problem, _ = draw(n=1500)
    threads, answers = numba.get_num_threads(), []
    try:
        for count in (1, threads):
            numba.set_num_threads(count)
            answers.append(cs.solve("gamp", problem).x)
    finally:
        numba.set_num_threads(threads)
    assert_allclose(*answers, rtol=0, atol=1e-6)


@given(st.integers(2, 70), st.data())
def test_elimination_matches_lapack(n, data):
    length = data.draw(st.integers(1, n - 1))
    B = np.random.default_rng(n).standard_normal((n, n))
    H = np.eye(n) + B.T @ B
    work = elimination.work_space(n, n)
    work[:, :n] = np.triu(H)
    whiten.factor_in_place(work, 0, length, n)
    whiten.subtract_gram(work, 0, length, length, n, microseconds=0)
    factor = linalg.cholesky(H)
    assert_allclose(np.triu(work[:length, :n]), factor[:length], atol=1e-10)
    complement = factor[length:, length:].T @ factor[length:, length:]
    assert_allclose(np.triu(work[length:, length:n]), np.triu(complement), atol=1e-9)


@pytest.mark.parametrize(("length", "mean"), [(1, 0.0), (1, -0.7), (5, 0.0)])
def test_soft_threshold_risk_matches_sampling(length, mean):
    rng, tau, alpha = np.random.default_rng(0), 0.4, 1.1 * np.sqrt(length)
    active = rng.random((1_000_000, 1)) < 0.3
    x = active * (mean + rng.standard_normal((len(active), length)))
    noise = tau * rng.standard_normal(x.shape)
    norms = np.linalg.norm(x + noise, axis=1, keepdims=True)
    estimate = (x + noise) * np.maximum(1 - alpha * tau / norms, 0)
    out, mixture = np.empty((3, 1)), np.array([[0.7, 0.3], [0, mean], [0, 1]])
    point = np.array([tau]), np.array([alpha])
    soft_threshold_risk(mixture[:1], mixture, length, *point, out, microseconds=0)
    assert out[0, 0] == pytest.approx(np.mean((estimate - x) ** 2), rel=0.01)
    assert out[1, 0] == pytest.approx(np.mean(estimate * noise) / tau**2, rel=0.01)  # Stein
