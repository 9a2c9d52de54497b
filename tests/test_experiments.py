"""Experiment files, and the instances that they stand for."""

import tomllib

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import SMALL_TOML, experiment

import csbench as cs
from csbench import machine
from csbench.model.trial import Trial
from csbench.runner.experiment_files import built_in_experiments
from csbench.runner.workers.local import worker_count


def test_regions_is_the_papers_grid():
    regions = cs.Experiment.load("regions")
    assert (len(regions.settings[0].cells), regions.trial_count) == (117, 100)
    assert (regions.settings[0].cells[0], regions.settings[0].cells[-1]) == (
        (10_000, 1500, 0.1),
        (10_000, 2300, 1e-7),
    )
    smaller = cs.Experiment.load("regions", n=500, trials=3)
    assert (smaller.settings[0].cells[0].n, smaller.trial_count) == (500, 3)


@pytest.mark.parametrize("name", built_in_experiments())
def test_built_in_experiments_resolve(name):
    assert len(cs.Experiment.load(name).prepared().solvers) == len(
        tomllib.loads(built_in_experiments()[name].read_text())["algorithms"]
    )


def test_three_ways_to_state_the_noise_are_one_cell():
    ways = [
        {"gamma_db": 30},
        {"gamma_db": None, "snr_db": 20},
        {"gamma_db": None, "noise_var": 1e-3},
    ]
    assert len({experiment("gamp", **way).settings[0].cells for way in ways}) == 1


def test_cells_share_a_matrix_and_no_two_problems_a_signal_or_noise():
    grid = experiment("gamp", n=400, gamma_db=[20, 40], matrix=["gaussian", "rademacher"])
    drawn = [
        grid.instance(trial, rate=cell.m / cell.n, noise_var=cell.noise_var, setting=setting.label)
        for trial in range(2)
        for setting in grid.settings
        for cell in setting.cells
    ]
    assert_array_equal(drawn[3].problem.A[:200], drawn[0].problem.A)
    noises = [(each.problem.y - each.problem.A @ each.x)[:200] for each in drawn]
    for vectors in ([each.x for each in drawn], noises):
        assert np.abs(np.corrcoef(vectors) - np.eye(16)).max() < 0.35


def test_problems_drawn_together_are_those_drawn_alone():
    grid = experiment("gamp", gamma_db=[20, 40])
    (setting,) = grid.settings
    together = Trial(setting.model, setting.cells[-1], 1).problems(setting.cells)
    for cell, problem in zip(setting.cells, together, strict=True):
        alone = grid.instance(1, rate=cell.m / cell.n, noise_var=cell.noise_var)
        assert_array_equal(problem.y, alone.problem.y)


def test_an_instance_depends_on_its_seed_and_trial_alone():
    def y(trial=1, **changes):
        return (
            experiment(changes.pop("algorithms", "gamp"), **changes)
            .instance(trial, rate=0.5)
            .problem.y
        )

    assert_array_equal(y(), y(algorithms=["lasso"], rate=[0.2, 0.5, 3], trials=9))
    assert not np.allclose(y(), y(seed=1))
    assert not np.allclose(y(), y(trial=0))


def test_the_matrix_is_float64_holding_float32_values_of_variance_one_over_n():
    A = experiment("gamp", n=1000).instance().problem.A
    assert A.dtype == float
    assert_array_equal(A, A.astype(np.float32))
    assert A.var() == pytest.approx(1e-3, rel=0.01)
    with pytest.raises(ValueError, match="WRITEABLE"):
        A.flags.writeable = True


def test_a_file_typed_loosely_means_the_same(write):
    loose = "\ufeff# mine\r\nN = 100.0\r\nTrials=2\r\n\r\nRATE = [0.7, 0.5, 0.5]\r\n"
    loose += 'gamma-dB = 30\r\nalgorithms = "GAMP"\r\n'
    loose += '[Prior]\r\nName = "Bernoulli_Gaussian"\r\nSparsity = 0.1\r\n'
    found, clean = cs.Experiment.load(write("loose.toml", loose)), experiment("gamp")
    assert (found.settings[0].cells, found.settings[0].model.key) == (
        clean.settings[0].cells,
        clean.settings[0].model.key,
    )
    assert [solver.label for solver in found.prepared().solvers] == ["gamp"]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("trials", "trails", "Did you mean 'trials'"),
        ("sparsity", "sparcity", "Did you mean 'sparsity'"),
        ("bernoulli-gaussian", "bernouli-gaussian", "Did you mean 'bernoulli-gaussian'"),
        ('"gamp"', '"gmap"', "Did you mean 'gamp'"),
        ('"gamp"', '{ name = "lasso", penality = 1 }', "Did you mean 'penalty'"),
        ('"gamp"', '"gamp", "gamp"', "Two algorithms"),
        ('"gamp"', '{ name = "lasso", penalty = [] }', "penalty is an empty list"),
        ('"gamp"', '{ name = "gamp", needs = "nothing" }', "built in"),
        ('"gamp"', '"solver.py"', "solver.py:solve"),
        ('"gamp"', '"missing.py:solve"', "no plug-in file"),
        ('"gamp"', "", "no algorithms"),
        ("0.1 }", "1.1 }", "sparsity"),
        ("n = 100", "", "needs n"),
        ("n = 100", "n = 0", "n must be"),
        ("n = 100", "n = 10_000_000", "too large for memory"),
        ("n = 100", "n = 100\nsnr_db = 3", "gamma_db and snr_db"),
        ("n = 100", 'n = 100\nchannel = "sine"', "channel"),
        ("n = 100", 'n = 100\nmatrix = "gausian"', "Did you mean 'gaussian'"),
        ("n = 100", "n == 100", "line 2"),
        ("[0.5, 0.7]", "0.001", "0 rows"),
        ("[0.5, 0.7]", '"half"', "rate must be"),
        ("= 30", "= nan", "gamma_db"),
        ("= 30", "= { start = 10, stop = 0, step = 5 }", "do not lead"),
        ("= 30", "= { start = 0, stop = 10, step = 1e-12 }", "within"),
        ("trials = 2", "trials = 10_000_000", "at most 5,000,000"),
        ('"gamp"', f'{{ name = "lasso", penalty = {[1] * 1001} }}', "at most 1,000 algo"),
        ("n = 100", "n = " + "[" * 3000 + "]" * 3000, "too deeply"),
    ],
    ids=lambda text: text[:40],
)
def test_a_mistake_is_named_and_nothing_is_written(cli, write, tmp_path, old, new, cause):
    path = write("bad.toml", (SMALL_TOML + 'algorithms = ["gamp"]').replace(old, new))
    status, _, errors = cli("run", path, "--out", "out")
    assert status == 2 and cause in errors and "Traceback" not in errors
    assert not (tmp_path / "out").exists()


def test_sweeps_are_labelled_by_their_parameters():
    entries = [
        {"name": "lasso", "penalty": [0.1, 1], "tol": 1e-3},
        {"name": "lasso", "label": "mine", "penalty": [0.1], "tol": 1e-3},
        "bp",
    ]
    solvers = experiment(entries).prepared().solvers
    labels = [
        "lasso(penalty=0.1, tol=0.001)",
        "lasso(penalty=1, tol=0.001)",
        "mine(penalty=0.1)",
        "bp",
    ]
    assert [solver.label for solver in solvers] == labels
    assert solvers[0].key == solvers[2].key != solvers[1].key


@pytest.mark.parametrize(
    "files",
    [
        {
            "self": "0::/job/step",
            "job/cpu.max": "100000 100000",
            "job/step/cpu.max": "max 100000",
            "job/memory.max": "2000000000",
        },
        {
            "self": "3:cpu,cpuacct:/job\n2:memory:/job",
            "cpu,cpuacct/job/cpu.cfs_quota_us": "50000",
            "cpu,cpuacct/job/cpu.cfs_period_us": "100000",
            "memory/job/memory.limit_in_bytes": "2000000000",
        },
    ],
)
def test_control_group_limits_are_respected(files, write, tmp_path, monkeypatch):
    for name, text in files.items():
        write(name, text)
    monkeypatch.setattr(machine, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(machine, "CGROUP_MEMBERSHIP", tmp_path / "self")
    assert (machine.usable_cores(), machine.usable_memory()) == (1, 2e9)


def test_large_trials_get_fewer_workers(monkeypatch):
    monkeypatch.setattr("csbench.runner.workers.local.usable_cores", lambda: 16)
    monkeypatch.setattr("csbench.runner.workers.local.usable_memory", lambda: 8e9)
    counts = [
        worker_count(experiment("gamp", n=n, rate=0.25).prepared().plan, None, None)
        for n in (100, 10_000, 25_000)
    ]
    assert counts == [16, 7, 1]
