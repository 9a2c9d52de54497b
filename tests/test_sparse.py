"""The sparse prior: its draws, denoisers, theory and oracles."""

import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad
from scipy.optimize import brentq
from scipy.special import log_ndtr, ndtr, softmax
from support import SPARSE, TERNARY, draw, experiment, run

import csbench as cs

AMPLITUDES = ["gaussian", "sign", "laplace", "uniform", "ones"]
ROOT_2, ROOT_3 = math.sqrt(2), math.sqrt(3)
DENSITIES = {
    "laplace": (lambda x: -ROOT_2 * abs(x) - math.log(ROOT_2), np.inf),
    "uniform": (lambda x: -math.log(2 * ROOT_3), ROOT_3),
}


def decibels(ratio):
    return 10 * np.log10(ratio)


def naive_posterior(amplitudes, p, r, snr):
    """The mean, the variance and the chance of being active, by adaptive quadrature."""
    log_density, end = DENSITIES[amplitudes]
    centre, reach = np.clip(r, -end, end), 12 / math.sqrt(snr)
    low, high = max(-end, centre - min(reach, 60)), min(end, centre + min(reach, 60))

    def integral(function):
        def integrand(x):
            return function(x) * p * math.exp(log_density(x) - snr * (x - r) ** 2 / 2)

        edges = np.unique(np.clip([low, 0, centre, high], low, high))
        return sum(
            quad(integrand, *ends, epsabs=0, epsrel=1e-10)[0] for ends in itertools.pairwise(edges)
        )

    zero, active = (1 - p) * math.exp(-snr * r**2 / 2), integral(lambda x: 1)
    mean = integral(lambda x: x) / (zero + active)
    spread = zero * mean**2 + integral(lambda x: (x - mean) ** 2)
    return mean, spread / (zero + active), active / (zero + active)


def naive_mmse(amplitudes, p, snr):
    """By Brown's identity, from the Fisher information of r's density."""
    sigma = snr**-0.5

    def normal(r):
        return math.exp(-snr * r**2 / 2) / (sigma * math.sqrt(2 * math.pi))

    def slab(r):
        """Its density, and the slope of that."""
        if amplitudes == "uniform":
            height = ndtr((ROOT_3 - r) / sigma) - ndtr((-ROOT_3 - r) / sigma)
            return np.array([height, normal(r + ROOT_3) - normal(r - ROOT_3)]) / (2 * ROOT_3)
        right, left = (
            math.exp(sigma**2 - ROOT_2 * t + log_ndtr(t / sigma - ROOT_2 * sigma)) for t in (r, -r)
        )
        return np.array([(right + left) / ROOT_2, left - right])

    def information(r):
        density, slope = p * slab(r) + (1 - p) * normal(r) * np.array([1, -snr * r])
        return slope**2 / (density + 1e-300)

    marks = np.add.outer([0, ROOT_3], sigma * np.arange(-12, 13, 2))
    edges = np.unique(np.clip([*marks.ravel(), 30 + 12 * sigma], 0, None))
    fisher = 2 * sum(quad(information, *ends)[0] for ends in itertools.pairwise(edges))
    return (1 - fisher / snr) / snr


@pytest.mark.parametrize("amplitudes", AMPLITUDES)
@pytest.mark.parametrize("count", [{"sparsity": 0.1}, {"k": 25}, {"k_over_m": 0.2}], ids=str)
def test_its_draws_are_what_it_claims(amplitudes, count):
    prior = cs.Sparse(**count, amplitudes=amplitudes).at(250, 125)
    assert prior.sparsity == 0.1
    assert prior.power == pytest.approx(0.1, rel=1e-12)
    counts = {np.count_nonzero(prior.sample(250, np.random.default_rng(i))) for i in range(9)}
    assert (counts == {25}) == ("sparsity" not in count)
    prior.check_claims(250)


def test_a_count_gets_its_sparsity_from_the_problem():
    stated = cs.Sparse(k_over_m=0.2)
    problem, x = draw(200, 0.5, prior=stated)
    assert (problem.prior.k, problem.prior.sparsity, np.count_nonzero(x)) == (20, 0.1, 20)
    assert problem.prior.parameters == stated.parameters
    assert problem.prior.at(400, 50).sparsity == 10 / 400
    assert problem.prior.changed(sparsity=0.3) == cs.Sparse(0.3)
    assert problem.prior.changed(amplitudes="sign") == cs.Sparse(k_over_m=0.2, amplitudes="sign")
    assert "exactly k" in stated.notes[0] and not cs.Sparse(0.1).notes


def test_the_noise_follows_each_cells_count():
    prior = cs.Sparse(k_over_m=0.2, amplitudes="ones")
    cells = experiment([], prior=prior, rate=[0.3, 0.6], gamma_db=None, snr_db=20).settings[0].cells
    assert [cell.noise_var for cell in cells] == pytest.approx([6e-4, 12e-4])


def test_a_count_samples_and_denoises_without_a_problem():
    x = cs.Sparse(k=5).sample(50, np.random.default_rng(0))
    assert np.count_nonzero(x) == 5
    assert_allclose(cs.Sparse(k=5).denoise(x, 9), SPARSE.denoise(x, 9))
    assert_allclose(cs.Sparse(k=5).support_probability(x, 9), SPARSE.support_probability(x, 9))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: cs.Sparse(), "exactly one of"),
        (lambda: cs.Sparse(0.1, k=3), "exactly one of"),
        (lambda: cs.Sparse(k=2.5), "whole number"),
        (lambda: cs.Sparse(0.1, amplitudes="laplacian"), "Did you mean 'laplace'"),
        (lambda: cs.Sparse(k=9).at(8, 4), "more than n = 8"),
        (lambda: cs.Sparse(k_over_m=0.01).at(80, 40), "no non-zeros"),
        (lambda: cs.Sparse(k=8, amplitudes="ones").at(8, 4), "nothing to find"),
        (lambda: cs.replica(cs.Sparse(k=5), 0.5, 0.01), r"prior.at\(n, m\)"),
        (lambda: cs.Sparse(k_over_m=0.2).sample(9, np.random.default_rng(0)), "shape"),
    ],
)
def test_mistakes_are_named(make, words):
    with pytest.raises(cs.InputError, match=words):
        make()


@pytest.mark.parametrize("amplitudes", DENSITIES)
@pytest.mark.parametrize("snr", [1e-4, 0.015, 0.3, 7, 90])
def test_the_denoiser_matches_quadrature(amplitudes, snr):
    prior, r = cs.Sparse(0.2, amplitudes=amplitudes), np.array([-3.1, -1.7, 0.04, 0.4, 1.9])
    expected = np.transpose([naive_posterior(amplitudes, 0.2, each, snr) for each in r])
    found = *prior.denoise(r, snr), prior.support_probability(r, snr)
    assert_allclose(found, expected, rtol=1e-8)


@pytest.mark.parametrize("amplitudes", AMPLITUDES)
def test_the_denoiser_holds_at_every_snr_and_distance(amplitudes):
    prior, sizes = cs.Sparse(0.1, amplitudes=amplitudes), np.geomspace(1e-15, 1e9, 49)
    r = np.concatenate([-sizes[::-1], [0], sizes])
    mean, variance = prior.denoise(r, 0)
    assert_allclose(mean, prior.mean, atol=1e-12)
    assert_allclose(variance, prior.variance, rtol=1e-10)
    mean, variance = prior.denoise(r, np.geomspace(1e-30, 1e26, 57)[:, None])
    assert np.isfinite([mean, variance]).all() and (variance >= 0).all()
    assert (np.diff(mean[:, 1:-1]) >= -1e-12).all()


def test_the_tails_have_their_limits():
    laplace, uniform = (cs.Sparse(0.1, amplitudes=name) for name in DENSITIES)
    for snr in (1.0, 1e8, 1e26):
        assert_allclose(laplace.denoise(1e4, snr), [1e4 - ROOT_2 / snr, 1 / snr], rtol=1e-12)
        distance = 1 / (snr * (1e6 - ROOT_3))
        assert_allclose(uniform.denoise(-1e6, snr), [distance - ROOT_3, distance**2], rtol=1e-10)


@pytest.mark.parametrize("amplitudes", DENSITIES)
@pytest.mark.parametrize("p", [0.02, 0.1, 1])
def test_the_scalar_channel_matches_direct_integration(amplitudes, p):
    prior, snrs = cs.Sparse(p, amplitudes=amplitudes), np.geomspace(0.03, 1e8, 9)
    assert_allclose(prior.mmse(snrs), [naive_mmse(amplitudes, p, s) for s in snrs], rtol=1e-6)
    for snr in (0.5, 300):
        expected = quad(prior.mmse, 0, snr, epsabs=0, epsrel=1e-9)[0] / 2
        assert prior.mutual_information(snr) == pytest.approx(expected, rel=1e-7)
    assert_allclose([prior.mmse(0), 1e40 * prior.mmse(1e40)], p, rtol=1e-6)


@pytest.mark.parametrize("amplitudes", DENSITIES)
@pytest.mark.parametrize(("rate", "noise_var"), [(0.5, 1e-2), (0.3, 1e-5), (0.08, 1e-4)])
def test_the_bound_matches_direct_integration(amplitudes, rate, noise_var):
    def excess(log_snr):
        snr = math.exp(log_snr)
        return snr * (noise_var + naive_mmse(amplitudes, 0.1, snr)) - rate

    expected = naive_mmse(amplitudes, 0.1, math.exp(brentq(excess, -2, 12)))
    found = cs.replica(cs.Sparse(0.1, amplitudes=amplitudes), rate, noise_var)
    assert abs(decibels(found.mmse / expected)) < 1e-5


@pytest.mark.parametrize("amplitudes", AMPLITUDES)
def test_every_amplitude_has_thresholds_and_regions(amplitudes):
    prior = cs.Sparse(0.1, amplitudes=amplitudes)
    found = cs.thresholds(prior, 1e-7)
    assert found.robust == (0 if amplitudes in ("sign", "ones") else 0.1)
    assert found.robust < found.consistency < found.low_noise < found.bp < cs.cusp(prior).rate
    rates = [(found.low_noise + found.bp) / 2, 0.5]
    assert cs.replica(prior, rates, 1e-7).region.tolist() == [3, 1]
    assert cs.thresholds(prior, 0).low_noise == pytest.approx(found.robust, abs=1e-6)
    assert cs.donoho_tanner(prior) == pytest.approx(cs.donoho_tanner(SPARSE), rel=1e-7)


def test_mixtures_have_the_bounds_that_they_have_under_other_names():
    for amplitudes, twin in [("gaussian", SPARSE), ("sign", TERNARY)]:
        own = cs.replica(cs.Sparse(0.1, amplitudes=amplitudes), 0.3, 1e-2)
        assert own.mmse == cs.replica(twin, 0.3, 1e-2).mmse


@pytest.mark.parametrize("amplitudes", AMPLITUDES)
def test_solvers_meet_their_predictions(amplitudes):
    prior = cs.Sparse(k=400, amplitudes=amplitudes)
    errors = []
    for trial in range(24):
        problem, x = draw(4000, 0.4, 17, prior, trial, matrix="gaussian-lazy")
        errors.append(np.mean((cs.solve("gamp", problem).x - x) ** 2))
    predicted = cs.replica(problem.prior, 0.4, 10**-1.7).bp_mse
    assert abs(decibels(np.median(errors) / predicted)) < 0.3


@pytest.mark.parametrize("amplitudes", DENSITIES)
def test_the_lasso_prediction_is_a_fixed_point_of_soft_thresholding(amplitudes):
    rate, noise_var, rng = 0.5, 1e-3, np.random.default_rng(0)
    found = cs.lasso_prediction(cs.Sparse(0.1, amplitudes=amplitudes), rate, noise_var)
    x = cs.Sparse(k=50_000, amplitudes=amplitudes).sample(500_000, rng)
    tau = math.sqrt((noise_var + found.mse) / rate)
    r = x + tau * rng.standard_normal(x.size)
    risks = [np.mean((r - np.clip(r, -t, t) - x) ** 2) for t in tau * np.linspace(1, 1.5, 6)]
    assert min(risks) == pytest.approx(found.mse, rel=0.02)


@pytest.mark.parametrize("amplitudes", AMPLITUDES)
@pytest.mark.parametrize("algorithm", ["gamp", "vamp"])
def test_recovery_is_exact_without_noise(amplitudes, algorithm):
    problem, x = draw(400, 0.45, np.inf, cs.Sparse(k=40, amplitudes=amplitudes))
    found = cs.solve(algorithm, problem)
    assert found.converged and np.mean((found.x - x) ** 2) < 1e-18


def test_the_genie_is_a_reference_only_where_it_cannot_be_beaten():
    def reason(p, amplitudes, least_noise):
        return cs.Sparse(p, amplitudes=amplitudes).why_no_genie(lambda: least_noise)

    assert not any(reason(0.1, name, 1e-8) for name in ("gaussian", "laplace", "uniform"))
    assert reason(0.1, "sign", 1e-3) and not reason(0.1, "sign", 1)
    assert reason(0.1, "ones", 1) and reason(1, "laplace", 1e-3) and reason(1, "uniform", 1e-3)


def test_the_genie_fits_the_support():
    problem, x = draw(100, 0.5, 20, cs.Sparse(k=8, amplitudes="laplace"))
    found, B = cs.solve("genie", problem), problem.A[:, x != 0].astype(float)
    expected = np.linalg.solve(B.T @ B + problem.noise_var * np.eye(8), B.T @ problem.y)
    assert_allclose(found.x[x != 0], expected, rtol=1e-5)
    assert np.array_equal(found.support, x != 0)


def test_exact_mmse_sums_over_supports_of_exactly_k():
    problem, _ = draw(12, 0.5, 12, cs.Sparse(k=3))
    A, y = problem.A.astype(float), problem.y
    masks = np.array([np.isin(range(12), own) for own in itertools.combinations(range(12), 3)])
    covariances = (A * masks[:, None]) @ A.T + problem.noise_var * np.eye(6)
    solved = np.linalg.solve(covariances, y)
    weights = softmax(-(solved @ y + np.linalg.slogdet(covariances)[1]) / 2)
    found = cs.solve("exact-mmse", problem)
    assert_allclose(found.x, weights @ (masks * (solved @ A)), atol=1e-9)
    assert_allclose(found.support, weights @ masks, atol=1e-9)
    for amplitudes in AMPLITUDES[1:]:
        with pytest.raises(cs.NotApplicable, match="Gaussian"):
            cs.solve("exact-mmse", draw(12, prior=cs.Sparse(k=3, amplitudes=amplitudes))[0])


def test_the_coupled_matrix_is_designed_for_it():
    prior = cs.Sparse(k=1000, amplitudes="laplace")
    iid = cs.replica(prior.at(10_000, 1800), 0.18, 1e-6)
    assert iid.region == 3
    assert iid.mmse < cs.coupled_prediction(prior, 0.18, 1e-6, 10_000).mse < 1e-3 * iid.bp_mse


def test_a_sweep_has_the_stated_columns_and_each_cells_bound():
    prior = {"name": "sparse", "k": [5, 10], "amplitudes": ["laplace", "ones"]}
    results = run(experiment(["gamp", "genie"], prior=prior, rate=0.5, gamma_db=20))
    assert {"k", "amplitudes"} <= set(results) and "sparsity" not in results
    for row in results.itertuples():
        own = cs.Sparse(row.k / 100, amplitudes=row.amplitudes)
        assert row.status == "ok" and row.mmse == pytest.approx(cs.replica(own, 0.5, 0.01).mmse)
