"""The built-in channels: the output step, the theory, and the two together."""

from dataclasses import astuple, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from support import BINARY, SPARSE, db, draw, error_db, experiment, median_db, reference, run

import csbench as cs
from csbench.kernels import bins
from csbench.model.channels.impulsive import ImpulsiveChannel
from csbench.model.channels.quantized import QuantizedChannel
from csbench.model.likelihoods.bins_information import BinsTable


def in_bins(lower, upper):
    bins.in_bins(np.ravel(lower), np.ravel(upper), out := np.empty((3, np.size(lower))))
    return out.squeeze()


def bits(count):
    return {"name": "quantized", "bits": count}


@given(st.floats(-12, 12), st.sampled_from([0.01, 0.5, 3, 30, np.inf]), st.booleans())
def test_moments_match_scipys(edge, width, downwards):
    lower, upper = (edge - width, edge) if downwards else (edge, edge + width)
    mean, fall, probability = in_bins(np.array(lower), np.array(upper))
    assert (mean, 1 - fall) == pytest.approx(stats.truncnorm.stats(lower, upper), abs=1e-8)
    assert probability == pytest.approx(special.ndtr(upper) - special.ndtr(lower), abs=1e-14)


@pytest.mark.parametrize("edge", [40.0, 900.0, 1e5, 1e12])
def test_moments_far_into_the_tails(edge):
    mean, fall, _ = in_bins(np.array([edge, -np.inf, -edge]), np.array([np.inf, -edge, np.inf]))
    tail = edge + 1 / edge - 2 / edge**3
    assert_allclose(mean, [tail, -tail, 0], rtol=1e-8, atol=1e-15)
    assert_allclose(fall, [1 - edge**-2, 1 - edge**-2, 0], atol=3e-6)


def test_the_steps_are_maxs():
    steps = [np.diff(QuantizedChannel(count).edges)[1] for count in (2, 3, 4, 5)]
    assert steps == pytest.approx([0.9957, 0.5860, 0.3352, 0.1881], abs=1e-4)


@pytest.mark.parametrize("count", [1, 3, 7])
def test_the_tables_match_direct_integrals(count):
    edges = QuantizedChannel(count).edges
    table = BinsTable(edges)

    def direct(share):
        p = np.sqrt(1 - share) * np.linspace(-8, 8, 8001)
        z = (edges[:, None] - p) / np.sqrt(share)
        chances = np.diff(special.ndtr(z), axis=0).clip(1e-300)
        fisher = np.where(chances > 1e-14, np.diff(stats.norm.pdf(z), axis=0) ** 2 / chances, 0)
        density = stats.norm.pdf(p, scale=np.sqrt(1 - share))
        return [integrate.trapezoid(v.sum(0) * density, p) for v in (fisher, special.entr(chances))]

    for share in (1e-4, 0.03, 0.9999):
        found = table.kept(np.log(share)), table.entropy(np.log(share))
        assert found == pytest.approx(direct(share), rel=1e-5)


def test_the_binary_perceptrons_thresholds():
    found = cs.thresholds(BINARY, 0, channel="sign")
    assert (found.low_noise, found.bp) == pytest.approx((1.245, 1.493), abs=0.001)
    bounds = cs.replica(BINARY, [1.24, 1.25, 1.49, 1.5], 0, channel="sign")
    assert (bounds.mmse == 0).tolist() == [False, True, True, True]
    assert (bounds.bp_mse == 0).tolist() == [False, False, False, True]


def test_more_bits_lead_down_to_the_linear_bound():
    found = [cs.replica(SPARSE, [0.19, 1], 1e-5, channel=bits(k)).mmse for k in (1, 2, 6, 7, 16)]
    assert (np.diff(found, axis=0) < 0).all()
    assert_allclose(found[0], cs.replica(SPARSE, [0.19, 1], 1e-5, channel="sign").mmse)
    assert_allclose(found[-1], cs.replica(SPARSE, [0.19, 1], 1e-5).mmse, rtol=1e-4)


@pytest.mark.parametrize(("channel", "rate"), [("sign", 1.5), (bits(3), 0.6)], ids=str)
def test_gamp_reaches_its_prediction_and_beats_the_linear_model(channel, rate):
    predicted = db(cs.replica(SPARSE, rate, 1e-4, channel=channel).bp_mse)
    found = median_db("gamp", 15, 3000, rate, 40, channel=channel)
    assert found == pytest.approx(predicted, abs=0.5)
    assert median_db("em-gamp", 3, 3000, rate, 40, channel=channel) > found + 1


def test_gamp_finds_a_binary_signal_from_noiseless_signs():
    problem, x = draw(1000, 1.9, np.inf, BINARY, channel="sign")
    assert error_db(cs.solve("gamp", problem), x) < -100


@pytest.mark.parametrize("count", [1, 2, 4])
def test_the_dequantised_values_are_the_linear_model_that_they_claim(count):
    problem, x = draw(2000, 4, 10, BINARY, channel=bits(count))
    clean = problem.A @ x
    assert np.unique(problem.y).size == 2**count
    assert np.mean((problem.y - clean) ** 2) == pytest.approx(problem.noise_var, rel=0.06)
    assert abs(np.corrcoef(problem.y - clean, clean)[0, 1]) < 0.04


def test_a_users_own_bins():
    problem, x = draw(rate=2, channel="sign")
    known = {"noise_var": 1e-2, "prior": SPARSE}
    own = cs.Problem.quantized(10 * problem.A, *problem.bins.T, **known)
    found = [error_db(cs.solve("gamp", each), x) for each in (own, problem)]
    assert found[0] == pytest.approx(found[1], abs=0.01)
    with pytest.raises(cs.InputError, match="lower edge"):
        cs.Problem.quantized(problem.A, *problem.bins.T[::-1], **known)


def test_where_no_theory_applies_there_is_no_bound():
    with pytest.raises(cs.NotApplicable, match="sign channel with the dct"):
        cs.replica(SPARSE, 0.5, 1e-3, "dct", "sign")
    report = cs.Report(run(experiment("gamp", matrix=["gaussian", "dct"], channel="sign")))
    assert report.reference == "guessing" and "so there is no bound" in " ".join(report.notes)
    assert list(report.parts["setting"]) == ["gaussian (to the replica MMSE)", "dct"]


@pytest.mark.parametrize("noise_var", [0.0, 0.1])
def test_the_posterior_in_a_bin_matches_simulation(noise_var):
    problem = cs.Problem([[1.0]], [0.5], 1, bins=[[0.2, 0.9]], analog_noise_var=noise_var)
    rng = np.random.default_rng(0)
    z = rng.normal(-0.1, 0.5, 10**6)
    noisy = rng.normal(z, np.sqrt(noise_var))
    inside = z[(noisy >= 0.2) & (noisy < 0.9)]
    found = np.ravel(problem.likelihood.posterior(-0.1, 0.25))
    assert found == pytest.approx([inside.mean(), inside.var()], rel=0.01)
    assert replace(problem, bins=None).likelihood is None


@pytest.mark.parametrize("row", reference("impulsive"), ids=lambda row: str(row.Index))
def test_the_impulsive_bound_matches_the_reference(row):
    channel = {"name": "impulsive", "share": row.share, "ratio": row.ratio}
    found = cs.replica(cs.BernoulliGaussian(row.sparsity), row.rate, row.noise_var, channel=channel)
    assert found.bp_mse == pytest.approx(row.bp_mse, rel=1e-6)


@pytest.mark.parametrize(("share", "ratio", "scale"), [(0, 1000, 1), (0.3, 1, 1), (1, 10, 10)])
def test_impulses_of_one_size_have_the_gaussian_thresholds(share, ratio, scale):
    found = cs.thresholds(SPARSE, 1e-6, channel=ImpulsiveChannel(share, ratio))
    assert astuple(found) == pytest.approx(astuple(cs.thresholds(SPARSE, scale * 1e-6)), rel=1e-6)


def test_impulses_are_drawn_as_their_likelihood_says():
    ImpulsiveChannel().check_claims(1e-3, 0.1)
    problem, x = draw(200, 100, 30, channel="impulsive")
    assert np.mean((problem.y - problem.A @ x) ** 2) == pytest.approx(problem.noise_var, rel=0.2)
    assert problem.analog_noise_var == pytest.approx(1e-3)


@pytest.mark.parametrize("wrong", [{"share": 1.5}, {"ratio": 0.5}], ids=str)
def test_impossible_impulses_are_refused(wrong):
    with pytest.raises(cs.InputError, match=next(iter(wrong))):
        ImpulsiveChannel(**wrong)
