import json
import os
import shlex
import subprocess
import sys

import pytest
from support import SMALL_TOML, SPARSE, run

import csbench as cs


def python(code, **environment):
    return subprocess.check_output(
        [sys.executable, "-c", code], text=True, env=os.environ | environment
    )


def test_help_imports_nothing_heavy():
    printed = python(
        "import sys; from csbench.cli import main; main(['--help']); print(*sys.modules)"
    )
    assert "bound" in printed and not {"numba", "pandas", "numpy"} & set(printed.split())


def test_a_second_process_compiles_nothing():
    code = """if True:
        from numba.core import event
        import csbench as cs
        with event.install_recorder("numba:compile") as compiled:
            for n, prior in ((1500, cs.BernoulliGaussian(0.1)), (24, cs.KBlockSparse(6, 2, 1e-3))):
                grid = cs.Experiment(n=n, rate=0.5, gamma_db=60, prior=prior, algorithms=[])
                for name in ["gamp", "group-lasso", "genie"] + ["exact-mmse"] * (n < 99):
                    cs.solve(name, grid.instance().problem)
                cs.thresholds(prior, 1e-6)
        print(len(compiled.buffer))
    """
    python(code)
    assert python(code) == "0\n"


def test_it_works_where_no_cache_can_be_written(write):
    code = "import csbench as cs; print(cs.BernoulliGaussian(1).denoise(2, 1)[0])"
    assert python(code, NUMBA_CACHE_DIR=str(write("a-file", "") / "cache")) == "1.0\n"


def test_bound(cli):
    arguments = ["bound", "--sparsity", 0.1, "--rate", 0.18, "--gamma-db", 60]
    status, printed, _ = cli(*arguments)
    assert status == 0 and "Region 3" in printed and "-58.42 dB" in printed
    assert "Region 3 of the i.i.d. matrix" in cli(*arguments, "--matrix", "coupled")[1]
    found = json.loads(cli(*arguments, "--target-db", -50, "--json")[1])
    assert found["mmse"] == cs.replica(SPARSE, 0.18, 1e-6).mmse
    assert found["least_rate"]["bp"] == pytest.approx(found["thresholds"]["bp"])


@pytest.mark.parametrize(
    "prior",
    [
        '{ name = "gaussian-mixture", weights = [0.5, 0.5], means = [-1, 1], variances = [0, 0] }',
        'name = "block-bernoulli-gaussian", sparsity = 0.1, block_length = 4',
        '{ name = "k-block-sparse", blocks = 4, max_active = 2 }',
    ],
)
def test_bound_takes_any_prior_and_no_noise(cli, prior):
    arguments = ["bound", "--prior", prior, "--rate", 0.6, "--noise-var", 0]
    assert "exact recovery" in cli(*arguments)[1]
    assert json.loads(cli(*arguments, "--json")[1], parse_constant=pytest.fail)["mmse"] == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("bound --sparsity 2 --rate 0.2 --gamma-db 9", "sparsity"),
        ("bound --sparsity 0.1 --rate 0.2", "--gamma-db"),
        ("bound --sparsity 0.1 --rate x --gamma-db 9", "--rate"),
        ("bound --prior k-block-sparse --gamma-db 9", "blocks"),
        ("bound --prior a=b --gamma-db 9", "TOML"),
        ("run qiuck", "Did you mean 'quick'"),
        ("run missing.toml", "no experiment file"),
        ("run quick --trials 0", "trials"),
        ("run quick --workers 0", "workers"),
        ("run quick --out /dev/null/out", "Not a directory"),
        ("run quick --rerun gmap", "Did you mean 'gamp'"),
        ("debug quick gamp --rate nan", "rate must be"),
        ("debug quick gamp --rate 1e308", "no cell"),
        ("failures nowhere", "no results"),
    ],
)
def test_bad_input_exits_with_2_and_its_cause(cli, arguments, cause):
    status, printed, errors = cli(*arguments.split())
    assert status == 2 and cause in printed + errors


def test_list(cli):
    printed = cli("list")[1]
    assert all(name in printed for name in ("exact-mmse", "k-block-sparse", "gaussian", "regions"))


def test_quick_shows_gamp_stuck_in_region_3(cli, tmp_path):
    status, printed, _ = cli("run", "quick", "--trials", 3, "--n", 1000, "--no-report")
    assert status == 0 and "Region 3" in printed and "genie is told the support" in printed
    gaps = cs.leaderboard(cs.load(tmp_path / "runs/quick"), by="region").set_index(
        ["algorithm", "region"]
    )["gap_db"]
    assert gaps["gamp", 3] > 30 and abs(gaps["gamp", 1]) < 2 and gaps["lasso", 1] > 5


def test_new_writes_a_solver_that_works_and_never_overwrites(cli, tmp_path):
    assert cli("new", "mine")[0] == 0
    results = run(tmp_path / "mine/experiment.toml", trials=4)
    gaps = cs.leaderboard(results.query("rate == 0.6 and gamma_db == 60")).set_index("algorithm")[
        "gap_db"
    ]
    assert gaps["htp(step=1.0)"] < gaps["lasso"]
    (tmp_path / "mine/my_solver.py").write_text("mine")
    assert cli("new", "mine")[0] == 2 and (tmp_path / "mine/my_solver.py").read_text() == "mine"


def test_a_failure_is_reported_at_once_and_leads_to_the_debugger(cli, write, tmp_path):
    write(
        "mine.py",
        "def solve(problem):\n    rows = problem.m\n    raise KeyError('[/b]\x1b[2J' + str(rows))",
    )
    path = write(
        "e.toml", SMALL_TOML + 'algorithms = [{ name = "mine.py:solve", label = "[b]it\'s" }]'
    )
    status, printed, errors = cli("run", path, "--workers", 1)
    assert status == 1 and errors.count("[b]it's failed (error;") == 1
    assert "[b]it's" in printed and "csbench failures" in printed

    printed = cli("failures", "runs/e")[1]
    assert 'mine.py", line 3' in printed and "\x1b" not in printed
    command = shlex.split(printed.split("Repeat it with: ")[1].splitlines()[0])
    session = subprocess.run(
        [sys.executable, "-m", *command], input="p rows + 1\n", text=True, capture_output=True
    )
    assert session.returncode == 1 and "(Pdb) 51" in session.stdout
