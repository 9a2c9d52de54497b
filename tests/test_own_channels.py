"""A channel with only a sampler and a likelihood: its posterior, its bound and its limits."""

import subprocess
import sys
from dataclasses import astuple, dataclass, field
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from support import BINARY, SPARSE, db, draw, error_db, experiment, reference, run

import csbench as cs
from csbench.algorithms.registry import Algorithm
from csbench.kernels import panels

RATES = np.array([0.2, 0.5, 2])


def log_normal(residual, variance):
    return -0.5 * (residual**2 / variance + np.log(2 * np.pi * variance))


def noisy(z, noise_var, rng):
    return z + np.sqrt(noise_var) * rng.standard_normal(z.size)


@dataclass(frozen=True)
class OnlySampled(cs.Channel):
    def sample(self, z, noise_var, rng):
        return 3 + 2 * noisy(z, noise_var, rng)


@dataclass(frozen=True)
class Scaled(cs.Channel):
    """Gaussian noise in disguise. Its list makes it unhashable."""

    gain: list = field(default_factory=lambda: [1.0])
    claimed: float = 1.0
    constant: float = 0.0

    def sample(self, z, noise_var, rng):
        return self.gain[0] * noisy(z, noise_var, rng)

    def log_likelihood(self, y, z, noise_var):
        variance = self.claimed * noise_var * self.gain[0] ** 2
        return log_normal(y - self.gain[0] * z, variance) + self.constant


@dataclass(frozen=True)
class Impulses(cs.Channel):
    share: float = 0.05
    ratio: float = 1000
    gain: float = 1

    def sample(self, z, noise_var, rng):
        is_loud = rng.random(z.size) < self.share
        return noisy(self.gain * z, np.where(is_loud, self.ratio, 1) * noise_var, rng)

    def log_likelihood(self, y, z, noise_var):
        quiet = np.log(1 - self.share) + log_normal(y - self.gain * z, noise_var)
        loud = np.log(self.share) + log_normal(y - self.gain * z, self.ratio * noise_var)
        return np.logaddexp(quiet, loud)


@dataclass(frozen=True)
class Sign(cs.Channel):
    def sample(self, z, noise_var, rng):
        return np.sign(noisy(z, noise_var, rng))

    def log_likelihood(self, y, z, noise_var):
        return special.log_ndtr(y * z / np.sqrt(noise_var))


@dataclass(frozen=True)
class Clipped(cs.Channel):
    limit: float = 0.3

    def sample(self, z, noise_var, rng):
        return np.clip(noisy(z, noise_var, rng), -self.limit, self.limit)

    def log_likelihood(self, y, z, noise_var):
        beyond = special.log_ndtr((np.sign(y) * z - self.limit) / np.sqrt(noise_var))
        return np.where(np.abs(y) >= self.limit, beyond, log_normal(y - z, noise_var))


@dataclass(frozen=True)
class Student(cs.Channel):
    degrees: float = 3

    def sample(self, z, noise_var, rng):
        return z + np.sqrt(noise_var) * rng.standard_t(self.degrees, z.size)

    def log_likelihood(self, y, z, noise_var):
        return stats.t.logpdf(y, self.degrees, z, np.sqrt(noise_var))


@dataclass(frozen=True)
class Laplace(cs.Channel):
    def sample(self, z, noise_var, rng):
        return rng.laplace(z, np.sqrt(noise_var / 2))

    def log_likelihood(self, y, z, noise_var):
        return -np.abs(y - z) / np.sqrt(noise_var / 2) - 0.5 * np.log(2 * noise_var)


@dataclass(frozen=True)
class Tanh(cs.Channel):
    def sample(self, z, noise_var, rng):
        return noisy(np.tanh(3 * z), noise_var, rng)

    def log_likelihood(self, y, z, noise_var):
        return log_normal(y - np.tanh(3 * z), noise_var)


@dataclass(frozen=True)
class Dropouts(cs.Channel):
    share: float = 0.2

    def sample(self, z, noise_var, rng):
        return np.where(rng.random(z.size) < self.share, 0, noisy(z, noise_var, rng))

    def log_likelihood(self, y, z, noise_var):
        kept = np.log(1 - self.share) + log_normal(y - z, noise_var)
        return np.where(y == 0, np.log(self.share), kept)


@dataclass(frozen=True)
class Counts(cs.Channel):
    def sample(self, z, noise_var, rng):
        return rng.poisson(20 * np.exp(z))

    def log_likelihood(self, y, z, noise_var):
        return stats.poisson.logpmf(y, 20 * np.exp(z))


@dataclass(frozen=True)
class Magnitude(cs.Channel):
    def sample(self, z, noise_var, rng):
        return noisy(np.abs(z), noise_var, rng)

    def log_likelihood(self, y, z, noise_var):
        return log_normal(y - np.abs(z), noise_var)


@dataclass(frozen=True)
class Needle(cs.Channel):
    """A narrow peak on a flat background, and away from z = y."""

    def sample(self, z, noise_var, rng):
        junk = rng.standard_normal(z.size)
        return np.where(rng.random(z.size) < 0.1, junk, noisy(1.7 * z, noise_var, rng))

    def log_likelihood(self, y, z, noise_var):
        kept = np.log(0.9) + log_normal(y - 1.7 * z, noise_var)
        return np.logaddexp(kept, np.log(0.1) + log_normal(y, 1))


def naive_posterior(log_likelihood, z, p, variance):
    """The log of the evidence, the mean and the variance, by a sum over a fine grid."""
    weights = np.exp(log_likelihood + log_normal(z - p, variance))
    mass = integrate.trapezoid(weights, z)
    mean = integrate.trapezoid(weights * z, z) / mass
    return np.log(mass), mean, integrate.trapezoid(weights * (z - mean) ** 2, z) / mass


@pytest.mark.parametrize(("p", "deviation"), [(0.3, 0.01), (-0.9, 0.2), (4, 1), (0, 30)])
def test_the_kernel_matches_its_naive_twin(p, deviation):
    bounds = np.array([[-1, 0, -7, 1], [0, 2, -3, 1.0]])
    coefficients = np.array([[-2, 4, -2], [-1, -2, -1.0]])
    out = np.empty((3, 1))
    starts, rows = np.array([0, 2]), np.array([0])
    panels.posteriors(starts, bounds, coefficients, rows, np.full(1, float(p)), deviation, out)
    z = np.linspace(-1, 2, 300_001)
    expected = naive_posterior(1 - np.where(z < 0, 8, 1) * z**2, z, p, deviation**2)
    found = out[0, 0], p + deviation * out[1, 0], deviation**2 * out[2, 0]
    assert found == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize(
    "channel", [Clipped(), Student(1), Laplace(), Tanh(), Dropouts(), Counts(), Needle()], ids=str
)
def test_the_posterior_matches_a_fine_grid(channel):
    problem, x = draw(100, 0.1, 30, channel=channel)
    z = np.linspace(-3, 3, 60_001)
    for variance in (0.1, 1e-3):
        p = problem.A @ x + np.sqrt(variance) * np.linspace(-2, 2, problem.m)
        expected = [
            naive_posterior(channel.log_likelihood(y, z, 1e-3), z, own, variance)[1:]
            for y, own in zip(problem.y, p, strict=True)
        ]
        found = np.transpose(problem.likelihood.posterior(p, variance))
        assert_allclose(found, expected, rtol=1e-4, atol=1e-7)


def test_a_likelihood_far_narrower_than_the_prediction():
    problem, _ = draw(gamma_db=100, channel=Scaled([2.0]))
    mean, variance = problem.likelihood.posterior(0, 0.1)
    assert_allclose(mean, problem.y / 2 / (1 + 1e-9), atol=1e-9)
    assert_allclose(variance, 1e-10, rtol=1e-3)


@pytest.mark.parametrize("row", reference("impulsive"), ids=lambda row: str(row.Index))
def test_impulses_match_the_reference(row):
    prior, channel = cs.BernoulliGaussian(row.sparsity), Impulses(row.share, row.ratio)
    found = cs.replica(prior, row.rate, row.noise_var, channel=channel)
    assert found.bp_mse == pytest.approx(row.bp_mse, rel=1e-6)


@pytest.mark.parametrize(
    ("channel", "noise_var", "twin"),
    [
        (Scaled(), 1e-3, "gaussian"),
        (Scaled([2.0]), 1e-10, "gaussian"),
        (Impulses(), 1e-10, "impulsive"),
        (Sign(), 1e-5, "sign"),
        (Sign(), 0, "sign"),
    ],
    ids=str,
)
def test_a_copy_of_a_built_in_channel_has_its_bound(channel, noise_var, twin):
    found, expected = (cs.replica(SPARSE, RATES, noise_var, channel=c) for c in (channel, twin))
    assert_allclose([found.mmse, found.bp_mse], [expected.mmse, expected.bp_mse], rtol=1e-6)


def test_two_scales_away_from_z_equals_y():
    found = cs.replica(SPARSE, RATES, 4e-5, channel=Impulses(gain=2)).mmse
    assert_allclose(found, cs.replica(SPARSE, RATES, 1e-5, channel="impulsive").mmse, rtol=1e-5)


def test_dropouts_only_lower_the_rate():
    found = astuple(cs.thresholds(SPARSE, 1e-6, channel=Dropouts(0.2)))
    assert np.isnan(found[0])
    assert_allclose(0.8 * np.array(found[1:]), astuple(cs.thresholds(SPARSE, 1e-6))[1:], rtol=1e-5)


def test_noiseless_signs_have_the_binary_perceptrons_thresholds():
    found = cs.thresholds(BINARY, 0, channel=Sign())
    assert (found.low_noise, found.bp) == pytest.approx((1.245, 1.493), abs=0.001)


@pytest.mark.parametrize(("channel", "fisher"), [(Student(1), 0.5), (Laplace(), 2)], ids=str)
def test_at_high_rates_only_the_noises_fisher_information_counts(channel, fisher):
    found = cs.replica(SPARSE, 1e7, 1e-3, channel=channel).mmse
    assert found == pytest.approx(cs.replica(SPARSE, 1e7, 1e-3 / fisher).mmse, rel=1e-3)


@pytest.mark.parametrize("channel", ["impulsive", Impulses(), Clipped(), Student(1)], ids=str)
def test_gamp_reaches_its_prediction(channel):
    """The signal's own sparsity is taken into account, so that a few trials are enough."""
    errors, shares = [], []
    for trial in range(4):
        problem, x = draw(2000, 0.8, 50, trial=trial, channel=channel)
        estimate = cs.solve("gamp", problem)
        assert estimate.converged
        errors.append(error_db(estimate, x))
        shares.append(db(np.mean(x != 0) / 0.1))
    predicted = db(cs.replica(SPARSE, 0.8, 1e-5, channel=channel).bp_mse)
    assert np.mean(errors) - np.mean(shares) == pytest.approx(predicted, abs=0.7)


@pytest.mark.parametrize(
    ("channel", "noise_var", "reason"),
    [
        (OnlySampled(), 1e-3, "no log_likelihood"),
        (Scaled(), 0, "no finite density"),
        (Scaled(claimed=1.1), 1e-3, "disagrees with its sample"),
        (Scaled(constant=0.01), 1e-3, "sums to 1.01"),
        (Magnitude(), 1e-3, "zero is a fixed point"),
        (Needle(), 1e-16, "cannot find"),
        ("impulsive", 0, "use the gaussian channel"),
    ],
    ids=str,
)
def test_no_bound_is_better_than_a_wrong_one(channel, noise_var, reason):
    with pytest.raises(cs.NotApplicable, match=reason):
        cs.replica(SPARSE, 0.5, noise_var, channel=channel)


@pytest.mark.parametrize(
    ("algorithm", "channel", "gamma_db", "reason"),
    [
        ("gamp", Scaled(), np.inf, "no finite density"),
        ("gamp", Magnitude(), 30, "cannot leave zero"),
        ("gamp", Needle(), 160, "cannot find"),
        ("lmmse", Magnitude(), 30, "uncorrelated"),
        ("lmmse", Student(1), 30, "too heavy"),
    ],
    ids=str,
)
def test_an_algorithm_that_cannot_take_the_channel_says_why(algorithm, channel, gamma_db, reason):
    problem, _ = draw(gamma_db=gamma_db, channel=channel)
    with pytest.raises(cs.NotApplicable, match=reason):
        cs.solve(algorithm, problem)


def test_claims_are_checked():
    for channel in (Clipped(), Counts(), Student(1), Scaled(constant=3), OnlySampled()):
        channel.check_claims(1e-3, 0.1)
    Scaled().check_claims(0, 0.1)
    with pytest.raises(cs.InputError, match="too narrow or too wide"):
        Scaled(claimed=0.9).check_claims(1e-10, 0.1)


@pytest.mark.parametrize(("answer", "fault"), [(np.sum, "shape"), (lambda z: z * np.nan, "NaN")])
def test_a_faulty_sample_is_refused(answer, fault):
    class Faulty(cs.Channel):
        def sample(self, z, noise_var, rng):
            return answer(z)

    with pytest.raises(cs.InputError, match=fault):
        draw(channel=Faulty())


def test_y_is_the_sample_and_linear_algorithms_get_the_linear_model():
    problem, x = draw(gamma_db=40, channel=OnlySampled())
    assert_allclose(problem.y, 3 + 2 * (problem.A @ x), atol=0.1)
    assert (problem.noise_var, problem.analog_noise_var) == pytest.approx((9.1, 1e-4), rel=1e-3)
    plain = cs.Problem(problem.A, (problem.y - 3) / 2, 1e-4, SPARSE)
    assert problem.linear().noise_var == pytest.approx(1e-4, rel=0.02)
    for algorithm in ("gamp", "em-gamp", "lmmse"):
        found, expected = (error_db(cs.solve(algorithm, each), x) for each in (problem, plain))
        assert found == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("channel", [Clipped(), "impulsive", "sign"], ids=str)
def test_an_algorithm_that_needs_nothing_learns_no_noise_level(channel):
    problem, _ = draw(channel=channel)
    shown = []

    def blind(problem):
        shown.append(problem)
        return np.zeros(problem.n)

    Algorithm("blind", blind, needs="nothing").solve([problem], {})
    likelihood = shown[0].likelihood
    assert likelihood.noise_var is likelihood.linear.raw_noise_var is None
    assert shown[0].linear().noise_var is None
    assert (shown[0].linear().y == problem.linear().y).all()
    with pytest.raises(cs.NotApplicable):
        likelihood.posterior(0, 1)


def test_a_run_has_a_bound_only_in_the_cells_that_have_a_density():
    results = run(experiment("gamp", rate=0.5, gamma_db=[30, np.inf], channel=Scaled()))
    gamp = results[results["algorithm"] == "gamp"]
    noisy, noiseless = gamp[gamp["noise_var"] > 0], gamp[gamp["noise_var"] == 0]
    assert_allclose(noisy["mmse"], cs.replica(SPARSE, 0.5, 1e-3).mmse, rtol=1e-6)
    assert set(noisy["status"]) == {"ok"} and set(noiseless["status"]) == {"skipped"}
    assert noiseless["mmse"].isna().all()
    assert "no finite density" in " ".join(cs.Report(results).notes)


def test_the_example_runs(tmp_path):
    example = Path(__file__).parents[1] / "examples" / "own_channel.py"
    done = subprocess.run([sys.executable, example], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.index("gamp") < done.stdout.index("lasso")
