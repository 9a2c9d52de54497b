import naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support import BINARY, SKEWED, SPARSE, TERNARY, reference

import csbench as cs

BLOCK_PRIORS = [
    cs.BlockBernoulliGaussian(0.3, 4),
    cs.BlockBernoulliGaussian(1, 4),
    cs.KBlockSparse(6, 3),
    cs.KBlockSparse(6, 6, 0.05),
    cs.KBlockSparse(6, 4, 1e-3, weights=[0.5, 0, 0.5, 0]),
]

mixtures = st.lists(
    st.tuples(st.floats(0.01, 1), st.floats(-3, 3), st.sampled_from([0, 1e-3, 0.1, 1, 5])),
    min_size=1,
    max_size=4,
).map(lambda parts: np.array([*parts, (0.2, 0.0, 0.3)]).T)


def mixture_of(table):
    return cs.GaussianMixture(table[0] / table[0].sum(), table[1], table[2])


def test_bernoulli_gaussian_matches_the_reference():
    for row in reference("scalar"):
        prior = cs.BernoulliGaussian(row.sparsity)
        assert_allclose(prior.mmse(row.snr), row.mmse, rtol=1e-11)
        assert_allclose(prior.mutual_information(row.snr), row.mutual_information, rtol=1e-11)


def test_other_priors_match_the_reference():
    for row in reference("other_priors"):
        lists = [
            np.array(text.split(";"), float) for text in (row.weights, row.means, row.variances)
        ]
        prior = cs.GaussianMixture(*lists)
        if row.block_length > 1:
            prior = cs.BlockBernoulliGaussian(lists[0][1], row.block_length)
        assert_allclose(prior.mmse(row.snr), row.mmse, rtol=1e-10)
        assert_allclose(prior.mutual_information(row.snr), row.mutual_information, rtol=1e-10)


def test_many_points_at_once_equal_one_at_a_time():
    snr = np.geomspace(1e-3, 1e9, 6000).reshape(2, -1)
    assert_allclose(
        SPARSE.mmse(snr)[:, ::500].ravel(), [SPARSE.mmse(s) for s in snr[:, ::500].flat]
    )


@pytest.mark.parametrize("snr", [0.3, 40])
def test_mmse_matches_naive_quadrature(snr):
    prior = cs.GaussianMixture([0.6, 0.1, 0.3], [0, 2, -0.5], [0, 0, 2])
    assert_allclose(prior.mmse(snr), naive.scalar_mmse(prior.marginal, snr), rtol=1e-8)


@given(mixtures, st.floats(-2, 9))
def test_information_grows_at_half_the_mmse(table, log_snr):
    prior, snr = mixture_of(table), 10**log_snr
    low, high = prior.mutual_information(snr * np.array([1 - 1e-4, 1 + 1e-4]))
    assert_allclose((high - low) / (2e-4 * snr), prior.mmse(snr) / 2, rtol=1e-6)


@pytest.mark.parametrize("prior", [SPARSE, BINARY, TERNARY, SKEWED, BLOCK_PRIORS[0]], ids=str)
def test_the_limits_of_no_signal_and_no_noise(prior):
    assert_allclose(prior.mmse(0), prior.marginal.variance, rtol=1e-12)
    assert prior.mutual_information(0) == pytest.approx(0, abs=1e-25)
    assert_allclose(1e32 * prior.mmse(1e32), prior.marginal.continuous_weight, rtol=1e-12)


@given(mixtures, st.integers(1, 2500))
def test_denoiser_matches_its_twin(table, n):
    prior, rng = mixture_of(table), np.random.default_rng(n)
    r, snr = 3 * rng.standard_normal(n), 10 ** rng.uniform(-3, 8, n)
    mean, variance = naive.posterior(prior.marginal, r, snr)
    assert_allclose(prior.denoise(r, snr)[0], mean, rtol=1e-9, atol=1e-12)
    assert_allclose(prior.denoise(r, snr)[1], variance, rtol=1e-7, atol=1e-25)


@pytest.mark.parametrize("prior", BLOCK_PRIORS, ids=str)
@pytest.mark.parametrize("level", [0.5, 5, 1e4])
def test_block_denoisers_match_a_list_of_all_patterns(prior, level):
    rng = np.random.default_rng(0)
    snr = level * rng.uniform(0.5, 2, 24)
    r = prior.sample(24, rng) + rng.standard_normal(24) / np.sqrt(snr)
    assert_allclose(
        prior.denoise(r, snr), naive.block_posterior(prior, r, snr), rtol=1e-9, atol=1e-14
    )


def test_too_many_overwhelming_blocks_keep_the_strongest():
    r = np.repeat([1.0, 0, 3, 2, 0, 0], 5)
    mean, variance = cs.KBlockSparse(6, 2).denoise(r, 1e26)
    assert_allclose(mean, np.where(r > 1, r, 0))
    assert variance.max() < 2e-26


@pytest.mark.parametrize("prior", [SPARSE, BINARY, TERNARY, SKEWED, BLOCK_PRIORS[0]], ids=str)
def test_sampling_denoising_and_theory_agree(prior):
    rng = np.random.default_rng(0)
    x = prior.sample(400_000, rng)
    mean, variance = prior.denoise(x + rng.standard_normal(x.size) / 2, 4)
    assert np.mean((mean - x) ** 2) == pytest.approx(prior.mmse(4), rel=0.03)
    assert variance.mean() == pytest.approx(prior.mmse(4), rel=0.02)


@pytest.mark.parametrize(
    ("weights", "expected"), [(None, np.array([5, 10, 10]) / 25), ([0.7, 0, 0.3], [0.7, 0, 0.3])]
)
def test_the_number_of_active_blocks_follows_its_weights(weights, expected):
    prior, rng = cs.KBlockSparse(5, 3, weights=weights), np.random.default_rng(0)
    counts = [np.count_nonzero(prior.sample(10, rng)) // 2 for _ in range(4000)]
    assert_allclose(np.bincount(counts) / 4000, [0, *expected], atol=0.025)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        *((lambda p=p: cs.BernoulliGaussian(p), "sparsity") for p in (0, -0.1, 1.5, np.nan, "a")),
        (lambda: cs.GaussianMixture([0.5, 0.6], [0, 0], [0, 1]), "sum to 1"),
        (lambda: cs.GaussianMixture([0.5, 0.5], [0], [0, 1]), "one length"),
        (lambda: cs.GaussianMixture([0.5, 0.5], [0, 0], [-1, 1]), "variances"),
        (lambda: cs.GaussianMixture([1], [2], [0]), "point mass"),
        (lambda: cs.BlockBernoulliGaussian(0.1, 2.5), "block_length"),
        (lambda: cs.KBlockSparse(4, 5), "max_active"),
        (lambda: cs.KBlockSparse(4, 2, weights=[1]), "2 entries"),
        (lambda: cs.KBlockSparse(4, 2).sample(10, np.random.default_rng(0)), "multiple of 4"),
        (lambda: SPARSE.mmse(-1), "snr"),
    ],
)
def test_bad_parameters_are_named(make, cause):
    with pytest.raises(cs.InputError, match=cause):
        make()


@pytest.mark.parametrize(
    "prior", [SPARSE, cs.GaussianMixture([0.2, 0.8], [0, 0], [1, 0.01]), *BLOCK_PRIORS], ids=str
)
def test_support_probabilities_are_those_of_the_sum_over_patterns(prior):
    rng = np.random.default_rng(0)
    r = prior.sample(12, rng) + 0.4 * rng.standard_normal(12)
    exact = cs.solve("exact-mmse", cs.Problem(np.eye(12), r, 0.16, prior))
    assert_allclose(prior.support_probability(r, 1 / 0.16), exact.support, atol=1e-9)


def test_support_probabilities_follow_the_components_in_any_order():
    prior, r = (
        cs.GaussianMixture([0.2, 0, 0.5, 0.3], [2, 1, 0, -1], [0] * 4),
        np.linspace(-2, 2, 600),
    )
    densities = prior.weights * np.exp(-((r[:, None] - prior.means) ** 2) / 2)
    assert_allclose(prior.support_probability(r, 1), 1 - densities[:, 2] / densities.sum(axis=1))


@pytest.mark.parametrize("uneven", [False, True])
def test_vamps_support_probabilities_are_calibrated(uneven):
    rng = np.random.default_rng(0)
    A = rng.standard_normal((500, 1000)) / 1000**0.5 * np.geomspace(1, 10 if uneven else 1, 1000)
    x = SPARSE.sample(1000, rng)
    chance = cs.solve(
        "vamp", cs.Problem(A, A @ x + 0.1 * rng.standard_normal(500), 0.01, SPARSE)
    ).support
    expected_errors = np.minimum(chance, 1 - chance).sum()
    assert abs(np.sum((chance > 0.5) != (x != 0)) - expected_errors) < 3 * expected_errors**0.5 < 25
