"""Which cells have a bound, what `snr_db` means, and what real signals are fitted to."""

import json
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import SKEWED, SPARSE, db, experiment, run

import csbench as cs
from csbench.model.matrices.coupling import Coupling
from csbench.model.priors.learning import fitted_prior
from csbench.model.signals.real import Ecg, Photograph
from csbench.theory.coverage import uneven_rows_do_better
from csbench.theory.system import System

RNG = np.random.default_rng(0)
UNEVEN_ROWS = (0.3 + RNG.standard_normal((3, 60, 100))) * np.geomspace(1e3, 1e5, 60)[:, None]
UNEVEN_SIGNALS = (1 + RNG.standard_normal((6, 100))) * np.geomspace(50, 1, 100)
COUPLED = {"name": "coupled", "blocks": 4, "seed_rate": 1, "forward": 0.1, "backward": 1, "tail": 1}


@pytest.mark.parametrize(("n", "has_bound"), [(16, False), (320, True)])
def test_blocks_have_the_long_block_bound_where_the_exact_mmse_meets_it(n, has_bound):
    prior = cs.KBlockSparse(8, 2)
    built = experiment([], n=n, rate=0.5, gamma_db=25, prior=prior)
    errors = [
        np.mean((cs.solve("exact-mmse", each.problem).x - each.x) ** 2)
        for each in map(built.instance, range(100))
    ]
    gap = db(np.mean(errors) / cs.replica(prior, 0.5, 10**-2.5).mmse)
    assert replace(built, algorithms="gamp").prepared().plan.lacks_bound != has_bound
    assert abs(gap) < 0.5 if has_bound else gap > 2


def test_short_blocks_get_the_genie_and_a_reason_and_no_lines():
    prior = cs.KBlockSparse(100, 20, weights=[0] * 19 + [1])
    results = run(experiment("lmmse", prior=prior, rate=[0.25, 0.3], gamma_db=60))
    assert results[["mmse", "bp_mse"]].isna().all(axis=None) and results["is_genie"].any()
    report = cs.Report(results)
    assert "the blocks have length 1," in " ".join(report.notes)
    assert "MMSE" not in report.figures["mse-rate"].svg


@pytest.mark.parametrize(("name", "n"), [("block-sparse", None), ("region3", 10_000)])
def test_the_papers_experiments_keep_their_bounds(name, n):
    assert not cs.Experiment.load(name, n=n).prepared().plan.lacks_bound


@pytest.mark.parametrize("gamma_db", [0, 20, 40, 60])
def test_no_coupling_beats_a_bound_that_is_kept(gamma_db):
    system, noise_var = System.of(SPARSE, "coupled"), 10 ** (-gamma_db / 10)
    for rate in (0.05, 0.12, 0.15, 0.17, 0.2, 0.3, 0.6):
        designs = [Coupling(rate, 6, seed * rate, 0.05, 1, 0.25) for seed in (1, 1.5, 2.5)]
        best = min(design.evolved(SPARSE, noise_var).item() for design in designs)
        is_beaten = db(best / cs.replica(SPARSE, rate, noise_var).mmse) < -0.1
        assert uneven_rows_do_better(system, rate, noise_var) or not is_beaten


def test_coupled_cells_lose_their_bound_one_by_one_and_still_after_merging(tmp_path):
    for rate in (0.15, 0.4):
        keys = {"n": 400, "rate": rate, "gamma_db": 40, "matrix": ["gaussian", "coupled"]}
        run(experiment("lmmse", **keys), tmp_path / str(rate))
    results = cs.load(tmp_path / "0.4", tmp_path / "0.15")
    is_beaten = (results["matrix"] == "coupled") & (results["rate"] == 0.15)
    assert results["mmse"].isna().equals(is_beaten) and results["is_genie"][is_beaten].any()
    assert "those cells have no bound" in " ".join(cs.Report(results).notes)


def test_the_bound_command_says_what_it_assumes_and_where_there_is_none(cli):
    point = "bound", "--sparsity", 0.1, "--rate", 0.15, "--gamma-db", 40, "--matrix", "coupled"
    said = cli(*point, "--target-db", -20)[1]
    assert "there is no bound" in said and "optimal" not in said
    found = json.loads(cli(*point, "--json")[1])
    assert found["mmse"] is None and found["iid_mmse"] == cs.replica(SPARSE, 0.15, 1e-4).mmse
    blocks = '{ name = "k-block-sparse", blocks = 4, max_active = 2 }'
    assert "assumes blocks so long" in cli("bound", "--prior", blocks, "--gamma-db", 20)[1]
    status, _, error = cli("bound", "--sparsity", 0.1, "--snr-db", 20, "--matrix", "shifted")
    assert status == 2 and "depends on N" in error


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("A.npy", UNEVEN_ROWS)
    np.save("x.npy", UNEVEN_SIGNALS)


@pytest.mark.parametrize("signals", [None, "x.npy"])
@pytest.mark.parametrize("matrix", ["A.npy", "shifted", "dct", COUPLED], ids=str)
def test_snr_db_and_the_quantiser_go_by_the_power_of_the_measurements(files, matrix, signals):
    keys = {"matrix": matrix, "signals": signals, "prior": SKEWED, "channel": "sign"}
    built = experiment([], rate=[0.3, 0.6], gamma_db=None, snr_db=10, **keys)
    for rate in (0.3, 0.6):
        instances = [built.instance(trial, rate=rate) for trial in range(240)]
        power = np.mean([(each.problem.A @ each.x) ** 2 for each in instances])
        problem = instances[0].problem
        assert db(power / problem.analog_noise_var) == pytest.approx(10, abs=0.5)
        # One bit, scaled to be unbiased, has pi / 2 times the power of what it quantises.
        assert_allclose(problem.y**2, np.pi / 2 * 11 * problem.analog_noise_var, rtol=1e-4)


def test_noise_levels_are_round_and_a_run_keeps_the_stated_snr(files):
    keys = {"gamma_db": None, "snr_db": 20, "rate": [0.3, 0.6]}
    assert {cell.noise_var for cell in experiment([], **keys).settings[0].cells} == {0.001}
    results = run(experiment("lmmse", matrix="A.npy", **keys))
    assert set(results["snr_db"]) == {20} and results["noise_var"].nunique() == 2
    assert all(level == float(f"{level:.6g}") for level in results["noise_var"])


@pytest.mark.parametrize("signal", [Ecg(), Photograph(16)], ids=str)
def test_a_real_signals_prior_is_fitted_without_it(signal, monkeypatch):
    others = signal.training_coefficients()
    monkeypatch.setattr("pywt.data.ecg", None)
    monkeypatch.setattr("pywt.data.camera", None)
    assert np.array_equal(signal.training_coefficients(), others)
    monkeypatch.undo()
    built = experiment([], signals=signal, n=None, prior=None)
    assert built.settings[0].model.prior == fitted_prior(others)


def test_the_note_on_bp_goes_by_the_algorithm_and_not_its_label():
    def is_noted(algorithm):
        return "basis pursuit" in " ".join(cs.Report(run(experiment([algorithm]))).notes)

    assert is_noted({"name": "bp", "label": "mine", "max_iter": 50})
    assert not is_noted({"name": "lmmse", "label": "bp"})
