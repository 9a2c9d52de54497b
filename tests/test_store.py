"""Nothing is lost, doubled or stale, however a run ends."""

import errno
import resource
import shutil
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from support import DATA, SMALL_TOML, experiment, run, stored_rows, wait_for

import csbench as cs
from csbench.runner import provenance
from csbench.runner.rows import FORMAT

SOLVE = ["algorithm", "n", "m", "noise_var", "trial"]


@pytest.fixture
def command(write):
    write("slow.py", "import time\ndef solve(p):\n    time.sleep(0.02)\n    return p.A.T @ p.y")
    path = write("slow.toml", SMALL_TOML + 'algorithms = ["slow.py:solve"]')
    return [
        sys.executable,
        "-m",
        "csbench",
        "run",
        path,
        "--no-report",
        "--out",
        path.parent / "out",
    ]


def test_only_what_is_new_is_computed(tmp_path):
    first = run(experiment(["lmmse"]), tmp_path)
    assert_frame_equal(first, cs.load(tmp_path))
    grown = run(experiment(["lmmse", "genie"], trials=3, rate=[0.3, 0.5, 0.7]), tmp_path)
    assert stored_rows(tmp_path) == len(grown) == 18
    assert_frame_equal(grown.merge(first[SOLVE]), first)
    assert_frame_equal(run(experiment(["lmmse"]), tmp_path), first)
    assert len(cs.load(tmp_path)) == 4


def test_reordering_starts_no_worker_and_draws_no_matrix(tmp_path, monkeypatch):
    run(experiment(["lmmse", "genie"]), tmp_path)
    monkeypatch.setattr(
        "csbench.runner.workers.worker.Worker._start", lambda _: pytest.fail("It did.")
    )
    assert (
        len(run(experiment(["genie", "lmmse"], rate=[0.7, 0.5]), tmp_path))
        == stored_rows(tmp_path)
        == 8
    )


def test_another_seed_or_parameter_is_never_mixed_in(tmp_path):
    variants = [("lasso", 0), ("lasso", 1), ({"name": "lasso", "label": "lasso", "penalty": 1}, 1)]
    errors = [run(experiment([entry], seed=seed), tmp_path)["mse"] for entry, seed in variants]
    assert len(set(pd.concat(errors))) == stored_rows(tmp_path) == 12
    assert cs.load(tmp_path)["mse"].equals(errors[-1])


def test_failures_stay_until_the_timeout_grows_or_they_are_retried(tmp_path, capsys):
    def solve(problem):
        time.sleep(0.5)
        raise RuntimeError("not today")

    def status(timeout, **options):
        once = experiment(solve, rate=0.5, trials=1, timeout=timeout)
        return run(once, tmp_path, **options)["status"].item(), stored_rows(tmp_path)

    assert [status(0.1), status(9)] == [("timeout", 1), ("error", 2)]
    assert status(9, progress=True) == ("error", 2)
    assert "--retry-failed" in capsys.readouterr().err
    assert status(9, retry_failed=True) == ("error", 3)


def test_twenty_kills_lose_and_double_nothing(command, tmp_path):
    rng, out, command = np.random.default_rng(0), tmp_path / "out", [*command, "--trials", "150"]
    for kill in range(20):
        before = stored_rows(out)
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            if kill % 4:
                wait_for(lambda before=before: stored_rows(out) > before)
            time.sleep(rng.uniform(0, 0.1 if kill % 4 else 1.2))
            assert process.poll() is None
            process.kill()
    subprocess.run(command, check=True, capture_output=True)
    results = cs.load(out)
    assert len(results.drop_duplicates(SOLVE)) == len(results) == stored_rows(out) == 300
    assert results["mse"].equals(run(command[4], trials=150, workers=2)["mse"])


def test_a_full_disk_is_reported_and_survived(command, tmp_path):
    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))

    command = [*command, "--trials", "20"]
    subprocess.run(
        [*command[:-1], "1"], check=True, capture_output=True
    )  # so that caches are written
    full = subprocess.run(command, preexec_fn=fill_disk, capture_output=True, text=True)
    assert full.returncode == 2 and "Traceback" not in full.stderr
    assert OSError(errno.EFBIG, "File too large").strerror in full.stderr
    assert 2 < len(cs.load(tmp_path / "out")) < 40
    subprocess.run(command, check=True, capture_output=True)
    assert len(cs.load(tmp_path / "out")) == stored_rows(tmp_path / "out") == 40


def test_two_runs_at_once_do_not_corrupt_a_folder(command, tmp_path):
    both = [
        subprocess.Popen([*command, "--trials", "30"], stdout=subprocess.DEVNULL) for _ in range(2)
    ]
    assert [process.wait() for process in both] == [0, 0]
    results = cs.load(tmp_path / "out")
    assert len(results.drop_duplicates(SOLVE)) == len(results) == 60


def test_a_damaged_line_costs_only_itself(tmp_path):
    whole = run(experiment("lmmse"), tmp_path)
    (path,) = tmp_path.glob("rows/*")
    lines = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join([*lines[:2], b"\0\xff" + lines[2], *lines[3:]])[:-5])
    (tmp_path / "rows/000002-cut.jsonl").write_text('{"format":1,"sta')
    with pytest.warns(UserWarning, match="damaged"):
        assert len(cs.load(tmp_path)) == 2
        assert run(experiment("lmmse"), tmp_path)["mse"].equals(whole["mse"])


def test_a_folder_that_is_not_ours(tmp_path, write):
    with pytest.raises(cs.InputError, match="no results"):
        cs.load(tmp_path)
    write("rows/000001-new.jsonl", '{"format": 99}\n')
    with pytest.raises(cs.InputError, match="Upgrade"):
        cs.load(tmp_path)


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_stored_run_of_each_format_opens_whole(version):
    results = cs.load(folder := DATA / f"run-format-{version}")
    expected = pd.read_csv(folder / "expected.csv")
    found = results[expected.columns].astype(expected.dtypes)
    assert_frame_equal(found, expected, rtol=1e-9)
    assert set(results["status"]) == {"ok", "not-converged", "error", "skipped"}
    assert {"cpu", "blas", "versions", "threads_per_worker"} <= set(results.attrs["machine"])


def test_every_matrix_and_channel_is_still_drawn_as_it_was():
    stored = cs.load(folder := DATA / f"run-format-{FORMAT}").query("algorithm == 'genie'")
    fresh = run(replace(cs.Experiment.load(folder / "experiment.toml"), algorithms="genie"))
    # The lazy matrix follows the products that are asked of it, so only its key is held.
    for table in (fresh, stored := stored.reset_index(drop=True)):
        table["mse"] = table["mse"].where(table["matrix"] != "gaussian-lazy")
    assert_frame_equal(fresh[["instances", "mse"]], stored[["instances", "mse"]], rtol=1e-6)


def test_an_older_run_is_resumed_on_new_instances_and_still_opens(tmp_path, capsys):
    shutil.copytree(DATA / "run-format-1", out := tmp_path / "out")
    assert len(run(experiment("genie"), out, progress=True)) == 4
    assert "genie again, because an older csbench drew other" in capsys.readouterr().err
    assert_frame_equal(cs.load(out, start=0), cs.load(DATA / "run-format-1"))


def test_stray_files_and_a_damaged_header_cost_nothing_else(tmp_path, write):
    whole = run(experiment("lmmse"), tmp_path)
    for name in ("2024-notes.jsonl", "1a-b.jsonl", "000001-abc (conflicted copy).jsonl"):
        write(f"rows/{name}", "notes\n")
    assert_frame_equal(cs.load(tmp_path), whole)
    for header in ("\0\0", "[1]", '{"format": 1}', '{"format": 1, "model": 2}', '{"format": 3}'):
        write("rows/000002-0000aaaa.jsonl", header + "\n")
        with pytest.warns(UserWarning, match="first line"):
            assert_frame_equal(run(experiment("lmmse"), tmp_path), whole)


def test_the_largest_count_of_iterations_is_kept(tmp_path):
    run(experiment(lambda problem: cs.Estimate(np.zeros(problem.n), sys.maxsize)), tmp_path)
    assert set(cs.load(tmp_path)["iterations"]) == {sys.maxsize}


def test_rows_keep_their_machine_when_another_resumes_them(tmp_path, monkeypatch):
    first = run(experiment("lmmse"), tmp_path)
    other = provenance.machine() | {"cpu": "another"}
    monkeypatch.setattr(provenance, "machine", lambda: other)
    assert run(experiment("lmmse"), tmp_path).attrs["machine"] == first.attrs["machine"]
    grown = run(experiment("lmmse", trials=3), tmp_path)
    assert grown["machine"].str.startswith("another").equals(grown["trial"] == 2)
    assert any("unlike machines" in note for note in cs.Report(grown).notes)


def test_one_experiment_never_hides_anothers_results(cli, write, tmp_path):
    for folder, names in {"a": '"lmmse"', "b": '"genie"', "c": '"lmmse", "genie"'}.items():
        write(f"{folder}/experiment.toml", SMALL_TOML + f"algorithms = [{names}]")
    for folder in "abab":
        assert cli("run", f"{folder}/experiment.toml", "--no-report")[0] == 0
    found = {path.name: set(cs.load(path)["algorithm"]) for path in tmp_path.glob("runs/*")}
    assert found == {"experiment": {"lmmse"}, "b-experiment": {"genie"}}
    status, _, errors = cli("run", "b/experiment.toml", "--out", "runs/experiment")
    assert status == 2 and "would hide" in errors
    assert cli("run", "c/experiment.toml", "--out", "runs/experiment", "--no-report")[0] == 0
