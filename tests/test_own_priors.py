"""A user's prior: with a sampler, with a denoiser, and with a claim to a bound."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import cloudpickle
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import SPARSE, draw, experiment, run

import csbench as cs


@dataclass(frozen=True)
class Sampler(cs.Prior):
    sparsity: float = 0.1

    def sample(self, n, rng):
        return (rng.random(n) < self.sparsity) * rng.standard_normal(n)


class Denoiser(Sampler):
    def denoise(self, r, snr):
        assert r.ndim == 1 and r.shape == snr.shape
        return SPARSE.denoise(r, snr)


class Claimant(Sampler):
    def scalar_channel(self):
        return cs.Density(lambda x: -(x**2) / 2, (-10, 10), atoms={0: 1 - self.sparsity})


@dataclass(frozen=True)
class Alphabet(cs.Prior):
    values: np.ndarray

    def sample(self, n, rng):
        return rng.choice(self.values, n)

    def scalar_channel(self):
        weights = np.full(self.values.size, 1 / self.values.size)
        return cs.Mixture(weights, self.values, 0 * self.values)


def prior_with(**methods):
    return type("Mine", (Claimant,), methods)()


def test_a_sampler_alone_serves_what_needs_no_denoiser():
    problem, x = draw(prior=Sampler())
    twin = cs.Problem(problem.A, problem.y, problem.noise_var, SPARSE)
    assert (
        problem.prior.power == pytest.approx(0.1, rel=0.02) and not problem.prior.has_even_moments
    )
    assert np.array_equal(problem.magnitudes, np.abs(x))
    for name in ("lmmse", "lasso"):
        assert_allclose(cs.solve(name, problem).x, cs.solve(name, twin).x, atol=3e-3)
    for name in ("gamp", "vamp"):
        with pytest.raises(cs.NotApplicable, match="Sampler prior has no denoiser"):
            cs.solve(name, problem)
    for theory in (cs.cusp, cs.theory_figures, lambda prior: cs.replica(prior, 0.5, 0.1)):
        with pytest.raises(cs.NotApplicable, match="no scalar_channel"):
            theory(Sampler())
    with pytest.raises(cs.InputError, match="design the coupled matrix"):
        draw(prior=Sampler(), matrix="coupled")


def test_sampled_moments_are_for_the_problems_length():
    class Spike(cs.Prior):
        def sample(self, n, rng):
            return rng.permutation(n) == 0

    assert [Spike().at(n, 5).power for n in (10, 50)] == pytest.approx([0.1, 0.02], rel=1e-5)


def test_the_genie_is_no_reference_where_the_histogram_beats_it():
    assert Sampler().why_no_genie(lambda: 1e-3) is None
    assert "histogram" in Alphabet(np.array([-1.0, 1.0])).why_no_genie(lambda: 1e-3)


@pytest.mark.parametrize("prior", [Denoiser(), Claimant()], ids=["denoise", "density"])
@pytest.mark.parametrize("name", ["gamp", "vamp"])
def test_message_passing_takes_its_denoiser(prior, name):
    problem, _ = draw(prior=prior)
    twin = cs.Problem(problem.A, problem.y, problem.noise_var, SPARSE)
    assert_allclose(cs.solve(name, problem).x, cs.solve(name, twin).x, atol=1e-3)


def test_a_density_has_the_theory_of_its_closed_form():
    own, rates = Claimant(), np.array([0.05, 0.12, 0.18, 0.5])
    for noise_var in (0, 1e-6, 1e-2):
        found, expected = (cs.replica(prior, rates, noise_var) for prior in (own, SPARSE))
        for name in ("mmse", "bp_mse", "genie_mse", "region", "n_fixed_points"):
            assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-5)
    for theory in (
        lambda prior: list(vars(cs.thresholds(prior, 1e-6)).values()),
        lambda prior: list(vars(cs.lasso_prediction(prior, 0.5, 1e-4)).values()),
        lambda prior: cs.replica(prior, 2, 1e-3, channel="sign").mmse,
        lambda prior: prior.mutual_information([1e-9, 1, 1e6, 1e30]),
    ):
        assert_allclose(theory(own), theory(SPARSE), rtol=1e-4)
    r = np.linspace(-3, 3, 31)
    assert_allclose(own.support_probability(r, 9), SPARSE.support_probability(r, 9), atol=1e-4)


@pytest.mark.parametrize(
    ("law", "between"),
    [
        (stats.t(5), (-1000, 1000)),
        (stats.gamma(0.6), (0, 50)),
        (stats.uniform(0.123, 1), (-1, 7)),
        (stats.norm(3e-9, 1e-11), (0, 1e-8)),
    ],
    ids=["heavy tails", "a pole", "jumps", "small and narrow"],
)
def test_a_density_follows_hard_shapes(law, between):
    density, levels = cs.Density(law.logpdf, between), np.linspace(0.001, 0.999, 50)
    assert_allclose(density.cdf(law.ppf(levels)), levels, atol=2e-5)
    assert density.variance == pytest.approx(law.var(), rel=2e-4)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((np.negative, (0, np.inf)), "between has a NaN or infinite"),
        ((np.negative, (1, 0)), "lower and a higher"),
        ((np.negative, (0, 1), {0: 1}), "no probability"),
        ((np.negative, (0, 1), {0: -0.1}), "positive"),
        ((np.negative, (0, 1), [0.9]), "must map"),
        ((lambda x: x * np.nan, (0, 1)), "never NaN"),
        ((lambda x: np.sin(1e6 * x), (0, 1)), "too rough"),
    ],
)
def test_a_bad_density_is_refused(arguments, words):
    with pytest.raises(cs.InputError, match=words):
        cs.Density(*arguments)


@pytest.mark.parametrize("n", [16, 1000])
def test_true_claims_pass(n):
    honest = prior_with(denoise=Denoiser.denoise)
    for prior in (Sampler(), Claimant(0.001), honest, Alphabet(np.array([-1, 0.3, 2]))):
        assert prior.check_claims(n) is None


def in_pairs(_, n, rng):
    return np.repeat(rng.random(n // 2) < 0.1, 2) * rng.standard_normal(n)


@pytest.mark.parametrize(
    ("methods", "words"),
    [
        ({"sample": lambda _, n, rng: Sampler(0.105).sample(n, rng)}, "a share of"),
        ({"sample": lambda _, *at: cs.Sparse(0.1, amplitudes="laplace").sample(*at)}, "a share of"),
        ({"sample": in_pairs}, "1 apart are not independent"),
        ({"denoise": lambda _, r, snr: cs.BernoulliGaussian(0.2).denoise(r, snr)}, "other means"),
        ({"denoise": lambda _, r, snr: (SPARSE.denoise(r, snr)[0], 1 / snr)}, "other variances"),
        ({"denoise": lambda _, r, snr: r}, r"must return \(mean, variance\)"),
        ({"scalar_channel": lambda _: SPARSE}, "must return a cs.Mixture"),
        ({"scalar_channel": lambda _: cs.Mixture([0.9, 0.1], [0, 0], [0, 1], 4)}, "independent"),
        ({"scalar_channel": lambda _: cs.Mixture([1], [2], [0])}, "single point mass"),
        ({"sample": lambda _, n, rng: np.zeros(n + 1)}, "needs 500 entries"),
    ],
)
def test_false_claims_are_refused(methods, words):
    with pytest.raises(cs.InputError, match=words):
        prior_with(**methods).check_claims(500)


def test_priors_with_arrays_are_told_apart_by_value():
    narrow, wide = Alphabet(np.array([-1.0, 1])), Alphabet(np.array([-2.0, 2]))
    assert narrow != wide and len({narrow, cloudpickle.loads(cloudpickle.dumps(narrow))}) == 1
    assert cs.replica(wide, 0.3, 0.4).mmse == pytest.approx(4 * cs.replica(narrow, 0.3, 0.1).mmse)


def test_a_run_has_a_bound_only_with_a_claim():
    priors = [Sampler(), Denoiser(), Alphabet(np.array([0.0, 0, 0, 1]))]
    results = run(experiment(["gamp", "lmmse"], prior=priors, rate=0.5, gamma_db=15))
    kinds = results["prior"].str.partition("(")[0]
    gamp = results[results["algorithm"] == "gamp"].groupby(kinds).first()
    assert gamp["status"].to_dict() == {"Sampler": "skipped", "Denoiser": "ok", "Alphabet": "ok"}
    assert gamp["mmse"].dropna().index.tolist() == ["Alphabet"]


def test_the_example_runs(tmp_path):
    example = Path(__file__).parents[1] / "examples" / "own_prior.py"
    done = subprocess.run([sys.executable, example], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "gamp" in done.stdout, done.stderr
    best = cs.leaderboard(cs.load(tmp_path / "runs" / "own-prior")).iloc[0]
    assert best["algorithm"] == "gamp" and abs(best["gap_db"]) < 1
