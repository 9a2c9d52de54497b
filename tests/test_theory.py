import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import BINARY, SKEWED, SPARSE, TERNARY, db, reference

import csbench as cs
from csbench.theory.roots import find_root

TWO_SCALES = cs.GaussianMixture([0.85, 0.05, 0.1], [0, 0, 0], [0, 1e-8, 1])
PRIORS = [SPARSE, BINARY, TERNARY, SKEWED, TWO_SCALES, cs.BlockBernoulliGaussian(0.1, 3)]


def noise(gamma_db):
    return 10 ** (-np.asarray(gamma_db) / 10)


def test_fixed_points_match_the_reference():
    for row in reference("fixed_points"):
        point = cs.BernoulliGaussian(row.sparsity), row.rate, noise(row.gamma_db)
        found, points = cs.replica(*point), cs.fixed_points(*point)
        assert found.n_fixed_points == len(points) == row.n_fixed_points
        assert_allclose([found.mmse, found.bp_mse], [row.mmse, row.bp_mse], rtol=1e-8)
        best = min(points, key=lambda fixed: fixed.free_energy)
        assert_allclose([best.eta, points[0].eta], [row.eta_mmse, row.eta_bp], rtol=1e-8)


def test_thresholds_match_the_reference():
    for row in reference("thresholds"):
        found = cs.thresholds(cs.BernoulliGaussian(row.sparsity), noise(row.gamma_db))
        assert found.robust == pytest.approx(row.sparsity)
        rates = found.consistency, found.low_noise, found.bp
        assert_allclose(rates, [row.r_c, row.r_l, row.r_bp], rtol=1e-8)


def test_cusps_match_the_reference():
    for row in reference("cusps"):
        prior = cs.BernoulliGaussian(row.sparsity)
        cusp = cs.cusp(prior)
        found = cusp.gamma_db, cusp.rate, cusp.snr, cs.thresholds(prior, 0).bp
        assert_allclose(
            found, [row.gamma_db, row.rate, row.snr_cusp, row.r_bp_noiseless], rtol=1e-8
        )


def test_lasso_matches_the_reference():
    for row in reference("lasso"):
        found = cs.lasso_prediction(
            cs.BernoulliGaussian(row.sparsity), row.rate, noise(row.gamma_db)
        )
        assert_allclose([found.mse, found.penalty], [row.mse, row.lam], rtol=1e-8)


def test_block_sparse_matches_the_reference():
    for row in reference("block"):
        prior = cs.KBlockSparse(row.blocks, row.max_active, row.delta2)
        found = cs.replica(prior, 1 / row.beta, row.sigma2 / row.beta)
        assert_allclose([found.mmse, found.bp_mse, found.genie_mse], row.mmse, rtol=1e-8)
        assert (found.region, found.n_fixed_points) == (-1, 1)


def test_free_energy_is_in_nats():
    for point in cs.fixed_points(SPARSE, 0.19, 1e-6):
        expected = SPARSE.mutual_information(point.snr) + 0.095 * (
            point.eta - 1 - np.log(point.eta)
        )
        assert point.free_energy == pytest.approx(expected, rel=1e-12)
        assert 1 / point.eta == pytest.approx(1 + point.mse / 1e-6, rel=1e-10)


@given(st.sampled_from(PRIORS), st.floats(0.02, 1.5), st.floats(-10, 140))
def test_every_root_is_found(prior, rate, gamma_db):
    noise_var = noise(gamma_db)
    s = np.geomspace(
        0.9 * rate / (noise_var + prior.marginal.variance), 1.1 * rate / noise_var, 4000
    )
    crossings = np.flatnonzero(np.diff(s * (noise_var + prior.mmse(s)) > rate))
    points = cs.fixed_points(prior, rate, noise_var)
    assert_allclose([point.snr for point in points], s[crossings], rtol=0.02)
    found = cs.replica(prior, rate, noise_var)
    assert found.genie_mse <= found.mmse * (1 + 1e-9) <= found.bp_mse * (1 + 2e-9)
    assert found.bp_mse <= cs.lasso_prediction(prior, rate, noise_var).mse * (1 + 1e-9)


def test_a_mixture_of_two_scales_has_five_roots():
    assert cs.replica(TWO_SCALES, 0.19, 1e-15).n_fixed_points == 5


def test_regions_lie_between_their_thresholds():
    edges = cs.thresholds(SPARSE, 1e-6)
    rates = np.outer(
        [edges.robust, edges.consistency, edges.low_noise, edges.bp], [1 - 1e-7, 1 + 1e-7]
    )
    assert_array_equal(cs.replica(SPARSE, rates, 1e-6).region, [[0, 4], [4, 2], [2, 3], [3, 1]])


def test_region_5_is_where_the_low_noise_form_holds_from_there_on():
    rate, noise_var = np.linspace(0.105, 0.9, 40)[:, None], noise(np.linspace(0, 400, 801))
    found = cs.replica(SPARSE, rate, noise_var)
    close = np.abs(found.noise_sensitivity * (rate - 0.1) / 0.1 - 1) <= 0.1
    assert_array_equal(found.in_region_5, np.minimum.accumulate(close[:, ::-1], axis=1)[:, ::-1])
    assert (close & ~found.in_region_5).any()


def test_noiseless_limits():
    rates = np.array([0.05, 0.1, 0.15, 0.3])
    found, nearly = cs.replica(SPARSE, rates, 0), cs.replica(SPARSE, rates, 1e-24)
    assert_allclose([found.mmse, found.bp_mse], [nearly.mmse, nearly.bp_mse], atol=1e-20)
    assert_array_equal(found.region, [0, 0, 3, 1])
    assert_array_equal(found.mmse[2:], 0)
    assert_allclose(found.noise_sensitivity, [np.inf, np.inf, 2, 0.5])
    edges = cs.thresholds(SPARSE, 0)
    assert edges.consistency == edges.low_noise == edges.robust
    assert cs.replica(SKEWED, 1.3, 0).bp_mse == 0
    assert 1 / cs.thresholds(BINARY, 0).bp == pytest.approx(2.085, abs=1e-3)  # CDMA's spinodal load


def test_donoho_tanner_line():
    line = cs.donoho_tanner(SPARSE)
    assert line == pytest.approx(0.32879, abs=1e-5)
    below, above = cs.lasso_prediction(SPARSE, [line - 1e-3, line + 1e-3], 0).mse
    assert below > above == 0
    assert cs.donoho_tanner(cs.BlockBernoulliGaussian(0.1, 4), block_length=4) < line


def test_the_genie_and_a_gaussian_prior_follow_tse_hanly():
    rate, noise_var = np.array([0.05, 0.3, 2.0]), 1e-3
    for share, found in (
        (0.1, cs.replica(SPARSE, rate, noise_var).genie_mse),
        (1.0, cs.replica(cs.BernoulliGaussian(1), rate, noise_var).mmse),
    ):
        c = share + noise_var - rate
        effective = (c + np.sqrt(c**2 + 4 * rate * noise_var)) / (2 * rate)
        assert_allclose(found, share * effective / (1 + effective), rtol=1e-9)
    assert np.isnan(
        [cs.thresholds(cs.BernoulliGaussian(1), 1e-6).bp, cs.cusp(cs.BernoulliGaussian(1)).rate]
    ).all()


@pytest.mark.parametrize("prior", [SPARSE, TERNARY, cs.KBlockSparse(6, 2)], ids=str)
@pytest.mark.parametrize("target", [0.03, 1e-5])
def test_least_rate_is_where_the_target_is_first_met(prior, target):
    found, either_side = cs.least_rate(prior, target, 1e-6), np.array([1 - 1e-6, 1 + 1e-6])
    for below, above in (
        cs.replica(prior, found.optimal * either_side, 1e-6).mmse,
        cs.replica(prior, found.bp * either_side, 1e-6).bp_mse,
        cs.lasso_prediction(prior, found.lasso * either_side, 1e-6).mse,
    ):
        assert below > target >= above


def test_least_rate_at_the_extremes():
    found = cs.least_rate(SPARSE, [1, 0, 0], [1e-3, 1e-3, 0])
    assert_allclose(found.optimal, [0, np.inf, 0.1], rtol=1e-6)
    assert_allclose(found.lasso, [0, np.inf, cs.donoho_tanner(SPARSE)], rtol=1e-6)


def test_the_mmse_jumps_at_the_low_noise_threshold():
    rate = cs.thresholds(SPARSE, 1e-6).low_noise
    below, above = db(cs.replica(SPARSE, [rate - 1e-6, rate + 1e-6], 1e-6).mmse)
    assert below - above > 40


def test_arguments_broadcast():
    rate, noise_var = np.array([[0.2], [0.4]]), [1e-2, 1e-4, 0]
    assert cs.replica(SPARSE, rate, noise_var).mmse[1, 1] == pytest.approx(
        cs.replica(SPARSE, 0.4, 1e-4).mmse
    )
    assert cs.lasso_prediction(SPARSE, rate, noise_var).penalty.shape == (2, 3)
    assert cs.replica(SPARSE, [], 0.1).mmse.shape == (0,)
    assert isinstance(cs.replica(SPARSE, 0.2, 0.1).region, int)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((SPARSE, 0, 0.1), "rate"),
        ((SPARSE, 0.2, -1), "noise_var"),
        ((SPARSE, np.nan, 1), "NaN"),
        ((SPARSE, [0.1, 0.2], [1, 2, 3]), "broadcast"),
        ((0.1, 0.2, 0.1), "prior"),
        ((SPARSE, 0.2, 0.1, "gausian"), "Did you mean 'gaussian'"),
    ],
)
def test_bad_arguments_are_named(arguments, cause):
    with pytest.raises(cs.InputError, match=cause):
        cs.replica(*arguments)


def test_root_finder_on_smooth_steep_broken_and_rootless_functions():
    functions = [
        lambda x: x**3 - 2,
        lambda x: np.expm1(40 * (x - 1)),
        lambda x: np.sign(x - 0.3),
        np.exp,
    ]

    def evaluate(x, which):
        return np.array([functions[index](value) for value, index in zip(x, which, strict=True)])

    assert_allclose(
        find_root(evaluate, np.zeros(4), np.full(4, 5.0)), [2 ** (1 / 3), 1, 0.3, 0], atol=1e-9
    )
