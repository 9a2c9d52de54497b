"""A solver that misbehaves costs one solve, and no worker outlives its run."""

import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from pandas.testing import assert_series_equal
from support import SMALL_TOML, experiment, has_ended, interruptible, run, wait_for

import csbench as cs

FAULTY = """
    import ctypes, os, subprocess, sys, time
    import numpy as np

    def hang_in_c(problem):
        ctypes.PyDLL(None).sleep(1000)  # and holds the GIL

    def exhaust_memory(problem):
        hoard = [np.ones(10**7) for _ in range(25)]
        time.sleep(1000)

    def write_from_c(problem):
        ctypes.memset(problem.A.ctypes.data, 0, 800)

    def write(problem):
        problem.y[0] = 0

    def tamper(problem):
        ctypes.memset(problem.y.ctypes.data, 0, problem.y.nbytes)
        np.seterr(all="raise")
        os.chdir("/")
        return np.zeros(problem.n)

    def shout(problem):
        for _ in range(2000):
            os.write(1, b"x" * 10_000)
            print("more", file=sys.stderr)
        return np.zeros(problem.n)

    def fail_late(problem):
        print("got this far")
        return 1 / 0

    FAULTS = {
        "segfault": lambda problem: ctypes.string_at(0),
        "exit": lambda problem: sys.exit(3),
        "hard_exit": lambda problem: os._exit(0),
        "kill": lambda problem: os.kill(os.getpid(), 9),
        "huge": lambda problem: np.ones(10**15),
        "nan": lambda problem: np.full(problem.n, np.nan),
        "overflow": lambda problem: np.full(problem.n, 1e200),
        "shape": lambda problem: np.zeros(3),
        "none": lambda problem: None,
        "complex": lambda problem: np.ones(problem.n) * 1j,
        "read_input": lambda problem: input(),
    }

    def solve(problem, *, fault):
        if problem.m == 50:
            return (FAULTS.get(fault) or globals()[fault])(problem)
        return np.zeros(problem.n)
"""

EXPECTED = {
    "hang_in_c": ("timeout", "after 3 s"),
    "exhaust_memory": ("crash", "memory"),
    "write_from_c": ("crash", "Segmentation fault"),
    "write": ("error", "read-only"),
    "tamper": ("ok", ""),
    "shout": ("ok", ""),
    "fail_late": ("error", "ZeroDivisionError"),
    "segfault": ("crash", "Segmentation fault"),
    "exit": ("crash", "status 3"),
    "hard_exit": ("crash", "status 0"),
    "kill": ("crash", "Killed"),
    "huge": ("error", "MemoryError"),
    "nan": ("invalid", "NaN"),
    "overflow": ("invalid", "overflows"),
    "shape": ("invalid", "100 entries"),
    "none": ("invalid", "None"),
    "complex": ("invalid", "complex"),
    "read_input": ("error", "EOFError"),
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    (folder / "faulty.py").write_text("if True:" + FAULTY)
    entries = [{"name": "faulty.py:solve", "label": fault, "fault": fault} for fault in EXPECTED]
    faults = experiment([*entries, "lmmse"], trials=1, timeout=3, memory_gb=0.7, folder=folder)
    return run(faults).set_index(["algorithm", "m"])


@pytest.mark.parametrize("fault", EXPECTED)
def test_a_fault_costs_one_solve(results, fault):
    status, cause = EXPECTED[fault]
    assert results.loc[(fault, 50), "status"] == status
    assert cause in results.loc[(fault, 50), "message"]
    assert results.loc[(fault, 70), "status"] == "ok"


def test_the_others_see_an_untouched_instance(results):
    alone = run(experiment("lmmse", trials=1)).set_index("m")
    assert_series_equal(results.loc["lmmse", "mse"], alone["mse"], check_exact=True)


def test_tracebacks_and_output_are_kept(results):
    log = results.loc[("fail_late", 50), "log"]
    assert "got this far" in log and "return 1 / 0" in log and "session.py" not in log
    assert "write_from_c" in results.loc[("write_from_c", 50), "log"]


def test_one_solvers_leak_is_not_anothers_crash():
    def leaks(problem):
        np.hoard = [*getattr(np, "hoard", []), np.ones(10**7)]
        return np.zeros(problem.n)

    def innocent(problem):
        time.sleep(0.2)
        return np.zeros(problem.n)

    results = run(experiment([leaks, innocent], trials=3, memory_gb=0.5))
    assert (results["status"] == "ok").all()


def test_a_batch_that_fails_is_solved_cell_by_cell():
    @cs.register("picky", batched=True)
    def picky(problems):
        if any(problem.noise_var == 0.01 for problem in problems):
            raise RuntimeError("not this one")
        return [cs.Estimate([0.0] * problem.n, iterations=len(problems)) for problem in problems]

    def run_picky(first_db):
        levels = {"start": first_db, "stop": first_db + 15, "step": 1}
        return run(experiment("picky", n=2100, rate=1, trials=1, gamma_db=levels))

    batched, mixed = run_picky(30), run_picky(9)
    assert batched["iterations"].value_counts().to_dict() == {15: 15, 1: 1}
    assert (batched["seconds"].notna() == (batched["iterations"] == 1)).all()
    assert mixed.loc[mixed["status"] != "ok", "gamma_db"].tolist() == [20]


def test_compiling_and_warming_up_are_not_timed(write, tmp_path):
    write(
        "slow_start.py",
        """
        import functools, time
        import numba, numba.extending, numpy as np

        time.sleep(1.5)  # nor is importing

        def stub(): ...

        @numba.extending.overload(stub)
        def takes_long_to_compile():
            time.sleep(1.5)
            return lambda: 0.0

        @functools.cache
        def set_up():
            time.sleep(0.5)
            return numba.njit(lambda: stub())

        def solve(problem):
            return np.full(problem.n, set_up()())
        """,
    )
    results = run(experiment("slow_start.py:solve", timeout=1.2, folder=tmp_path))
    assert (results["status"] == "ok").all() and results["seconds"].max() < 0.5


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_no_worker_outlives_its_run(write, tmp_path, how):
    write(
        "stuck.py",
        """
        import ctypes, os, pathlib, subprocess

        def solve(problem):
            child = subprocess.Popen(["sleep", "1000"])
            pathlib.Path("pids.tmp").write_text(f"{os.getpid()} {child.pid}")
            os.rename("pids.tmp", "pids")
            ctypes.PyDLL(None).sleep(1000)
        """,
    )
    write("stuck.toml", SMALL_TOML + 'algorithms = ["stuck.py:solve"]')
    command = [sys.executable, "-m", "csbench", "run", "stuck.toml", "--workers", "1"]
    with interruptible(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        wait_for((tmp_path / "pids").exists)
        process.send_signal(how)
        errors = process.communicate(timeout=30)[1]
    wait_for(
        lambda: all(has_ended(int(pid)) for pid in (tmp_path / "pids").read_text().split()), 10
    )
    assert cs.load(tmp_path / "runs/stuck").empty
    if how == signal.SIGINT:
        assert process.returncode == 130 and "Traceback" not in errors
