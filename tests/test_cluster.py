"""The same tasks on a real Dask scheduler and worker processes, on 127.0.0.1."""

import os
import signal
import subprocess
import sys
import threading
import time
import zlib

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import SMALL_TOML, db, experiment, has_ended, run, stored_rows, wait_for

import csbench as cs
from csbench.runner import provenance

distributed = pytest.importorskip("distributed")
LOCAL = {
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
    "worker_dashboard_address": "127.0.0.1:0",
}


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **LOCAL) as cluster,
        distributed.Client(cluster, set_as_default=False) as connected,
    ):
        yield connected


def test_every_way_of_running_sees_the_same_instances(client, tmp_path):
    def checksum(problem):
        return cs.Estimate(
            np.zeros(problem.n), zlib.crc32(problem.A.tobytes() + problem.y.tobytes())
        )

    def grid(**changes):
        keys = {
            "n": 3000,
            "trials": 2,
            "rate": [0.35, 0.5],
            "gamma_db": [10, 20, 30, 40, 50, 60, 70],
        }
        return experiment([checksum, "gamp", "lasso", "genie"], **(keys | changes))

    expected = run(grid())
    assert expected.query("algorithm == 'gamp'")["seconds"].isna().any()  # some were batched
    run(grid(trials=1, rate=0.35), tmp_path)
    for found in (
        run(grid(), workers=2),
        run(grid(), workers=None, scheduler=client),
        run(grid(), tmp_path),
    ):
        assert (found["status"] == "ok").all()
        assert found["iterations"][:28].equals(expected["iterations"][:28])
        assert_allclose(db(found["mse"]), db(expected["mse"]), atol=0.01)


def test_plug_in_files_travel_and_faults_are_handled(client, cli, write, tmp_path):
    write(
        "helper.py",
        "import ctypes\n"
        "def fault(m): ctypes.string_at(0) if m == 50 else ctypes.PyDLL(None).sleep(99)",
    )
    write(
        "mine.py",
        """
        import pathlib
        def solve(problem):
            for name in ("mine.py", "helper.py"):  # as on a machine that never had them
                pathlib.Path(__file__).with_name(name).unlink(missing_ok=True)
            import helper
            helper.fault(problem.m)
        """,
    )
    path = write("e.toml", SMALL_TOML + 'timeout = 1\nalgorithms = ["mine.py:solve", "genie"]')
    assert cli("run", path, "--out", "out", "--scheduler", client.scheduler.address)[0] == 1
    results = cs.load(tmp_path / "out")
    assert results["status"].tolist() == ["crash"] * 2 + ["timeout"] * 2 + ["ok"] * 4


def test_a_users_parts_travel(client, write):
    parts = """
        def tilted(m, n, rng):
            return rng.standard_normal((m, n)) + 0.1

        def worst_entry(estimate, instance):
            return abs(estimate.x - instance.x).max()
        """
    folder = write("mine.py", parts).parent
    what = experiment(
        "lmmse", rate=0.5, matrix="mine.py:tilted", metrics="mine.py:worst_entry", folder=folder
    )
    here, there = run(what), run(what, workers=None, scheduler=client)
    assert_allclose(there[["mse", "worst_entry"]], here[["mse", "worst_entry"]], rtol=1e-9)


def test_a_row_keeps_the_machine_that_made_it(client, tmp_path, monkeypatch):
    here = run(experiment("lmmse"))["machine"].iloc[0]
    laptop = provenance.machine() | {"cpu": "the client's own"}
    monkeypatch.setattr(provenance, "machine", lambda: laptop)
    results = run(experiment("lmmse", trials=4), tmp_path, workers=None, scheduler=client)
    assert set(results["machine"]) == set(cs.load(tmp_path)["machine"]) == {here}


def test_dasks_tuning_of_malloc_does_not_reach_a_solver(client):
    def solve(problem):
        return cs.Estimate(np.zeros(problem.n), int("MALLOC_TRIM_THRESHOLD_" in os.environ))

    assert all(client.run(lambda: "MALLOC_TRIM_THRESHOLD_" in os.environ).values())
    assert not run(experiment(solve), workers=None, scheduler=client)["iterations"].any()


def test_a_cluster_without_workers_says_so_and_is_waited_for(capsys):
    with (
        distributed.LocalCluster(n_workers=0, threads_per_worker=1, **LOCAL) as cluster,
        distributed.Client(cluster, set_as_default=False) as empty,
    ):
        threading.Timer(2, cluster.scale, [1]).start()
        results = cs.run(experiment("lmmse"), scheduler=empty)
    assert len(results) == 4 and "no workers" in capsys.readouterr().err


def test_killing_a_dask_worker_loses_nothing(client, tmp_path):
    def slow(problem):
        (tmp_path / f"pid-{os.getpid()}").touch()
        time.sleep(0.15)
        return np.zeros(problem.n)

    def kill_one():
        wait_for(lambda: stored_rows(tmp_path) > 3)
        os.kill(victim, signal.SIGKILL)

    victim = next(iter(client.run(os.getpid).values()))
    killer = threading.Thread(target=kill_one)
    killer.start()
    results = run(
        experiment(slow, trials=6, gamma_db=[1, 2, 3]), tmp_path, workers=None, scheduler=client
    )
    killer.join()
    assert has_ended(victim) and (results["status"] == "ok").all()
    assert len(results) == stored_rows(tmp_path) == 36
    wait_for(lambda: all(has_ended(int(path.name[4:])) for path in tmp_path.glob("pid-*")), 10)


def test_a_killed_client_leaves_no_solver_running(client, write, tmp_path):
    write(
        "stuck.py",
        "import os, pathlib, time\ndef solve(p):\n"
        "    pathlib.Path(__file__).with_name(f'pid-{os.getpid()}').touch()\n    time.sleep(999)",
    )
    path = write("e.toml", SMALL_TOML + 'algorithms = ["stuck.py:solve"]')
    command = [
        sys.executable,
        "-m",
        "csbench",
        "run",
        path,
        "--scheduler",
        client.scheduler.address,
    ]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        wait_for(lambda: list(tmp_path.glob("pid-*")))
        process.kill()
    wait_for(lambda: all(has_ended(int(path.name[4:])) for path in tmp_path.glob("pid-*")), 30)
