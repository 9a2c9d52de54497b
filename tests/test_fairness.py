"""No solve profits from another, and a time holds all the work that its answer needed."""

import gc
import hashlib
import json
import os
import signal
import subprocess
import sys
import threading
import time
import warnings
from pathlib import Path

import numpy as np
import psutil
import pytest
from support import SMALL_TOML, SPARSE, experiment, run, wait_for

import csbench as cs
from csbench.model.cell import Cell
from csbench.runner.tasks import _timed_cells

RNG = np.random.default_rng(0)
SIGNALS = np.array([SPARSE.sample(100, RNG) for _ in range(2)])


class Averaging:
    """It stacks every problem that it has seen, which pays if they have one signal."""

    def __init__(self):
        self.seen = []

    def __call__(self, problem, step=0):
        self.seen.append((problem.A.copy(), problem.y))
        A, y = (np.concatenate(parts) for parts in zip(*self.seen, strict=True))
        return cs.Estimate(np.linalg.lstsq(A, y)[0], iterations=len(self.seen))


def slow_once(key):
    """A solver that takes 0.2 s the first time that it meets each value of `key(problem)`."""
    met = set()

    def solve(problem):
        if key(problem) not in met:
            met.add(key(problem))
            time.sleep(0.2)
        return np.zeros(problem.n)

    return solve


def test_remembering_problems_gains_nothing_across_cells_or_settings():
    results = run(experiment(Averaging(), gamma_db=[50, 60], matrix=["gaussian", "rademacher"]))
    assert (results["mse"] > 0.05 * results["guess_mse"]).all()


@pytest.mark.parametrize("rows", [[0, 1], [0, 0]], ids=["two signals", "one signal twice"])
def test_a_process_never_sees_a_given_signal_twice(tmp_path, rows):
    def solve(problem, *, seen=set()):  # noqa: B006
        x = np.linalg.lstsq(problem.A, problem.y)[0]
        name = tuple(np.flatnonzero(np.abs(x) > 1e-6))
        is_repeat = name in seen
        seen.add(name)
        return cs.Estimate(x, iterations=int(is_repeat))

    np.save(tmp_path / "x.npy", SIGNALS[rows])
    keys = {"signals": tmp_path / "x.npy", "rate": [1.1, 1.2], "gamma_db": np.inf, "trials": 3}
    results = run(experiment(solve, **keys)).query("algorithm == 'solve'")
    assert results["iterations"].tolist() == [0] * 6 and results["seconds"].notna().sum() == 3


def test_nor_can_it_keep_one_on_disk(tmp_path):
    def solve(problem):
        kept = np.load("last.npy") if os.path.exists("last.npy") else 0  # noqa: PTH110
        np.save(
            "last.npy", x := kept + problem.A.T @ (problem.y - problem.A @ (kept + np.zeros(100)))
        )
        return x

    np.save(tmp_path / "x.npy", SIGNALS[:1])
    given = experiment(solve, signals="x.npy", rate=0.5, trials=3, folder=tmp_path)
    results = run(given).query("algorithm == 'solve'")
    assert results["status"].tolist() == ["ok", "invalid", "invalid"]
    assert "another solve wrote" in results["message"].iloc[-1]


def caching_on_disk(problem, *, step=1):
    file = Path("cache.json")
    kept = json.loads(file.read_text()) if file.exists() else []
    if problem.A[0, 0] not in kept:
        time.sleep(0.2)
        file.write_text(json.dumps([*kept, problem.A[0, 0]]))
    return np.zeros(problem.n)


def test_a_cache_on_disk_neither_hides_work_nor_reaches_another_solver(tmp_path):
    once = experiment(caching_on_disk, rate=0.5, folder=tmp_path)
    for _ in range(2):
        results = run(once)
        assert set(results["status"]) == {"ok"} and not (results["seconds"] < 0.15).any()
    swept = run(experiment({"name": caching_on_disk, "step": [1, 2]}, rate=0.5, folder=tmp_path))
    assert swept["status"].tolist() == ["ok", "ok", "invalid", "invalid"]
    assert "point of its sweep" in swept["message"].iloc[-1]


def test_the_points_of_a_sweep_share_no_state():
    def solve(problem, *, step):
        seen = vars(np).setdefault("seen", set())
        is_repeat = problem.y.tobytes() in seen
        seen.add(problem.y.tobytes())
        return cs.Estimate(np.zeros(problem.n), iterations=int(is_repeat))

    assert not run(experiment({"name": solve, "step": [1, 2]}))["iterations"].any()


def test_nothing_passes_from_one_solver_to_the_next(tmp_path):
    def careless(problem):
        import threadpoolctl

        os.chdir("/")
        warnings.simplefilter("error")
        threadpoolctl.threadpool_limits(2)
        threading.Thread(target=time.sleep, args=[60], name="left over", daemon=True).start()
        sys.modules["left_over"] = np
        return np.zeros(problem.n)

    def careful(problem):
        import threadpoolctl

        assert os.getcwd() == str(tmp_path) and "left_over" not in sys.modules  # noqa: PTH109
        assert "left over" not in [thread.name for thread in threading.enumerate()]
        assert {pool["num_threads"] for pool in threadpoolctl.threadpool_info()} == {1}
        return np.exp(np.log(np.zeros(problem.n)))

    assert set(run(experiment([careless, careful, "gamp"], folder=tmp_path))["status"]) == {"ok"}


def test_the_signal_is_not_in_the_solvers_memory():
    def search(problem):
        frame, holders = sys._getframe(), gc.get_objects()
        while frame := frame.f_back:
            holders.append(dict(frame.f_locals))
        found = [item for item in gc.get_referents(*holders) if type(item) is np.ndarray]
        found += [
            v for h in holders if type(h) is dict for v in h.values() if type(v) is np.ndarray
        ]
        fitting = [x for x in found if x.shape == (problem.n,) and x.dtype == float]
        return min(
            [np.zeros(problem.n), *fitting], key=lambda x: abs(problem.y - problem.A @ x).sum()
        )

    results = run(experiment(search))
    assert (results["status"] == "ok").all() and (results["mse"] > 0.5 * results["guess_mse"]).all()


@pytest.mark.parametrize("matrix", ["gaussian", "A.npy"])
def test_a_cache_hides_no_work_and_compiling_is_not_timed(tmp_path, matrix):
    np.save(tmp_path / "A.npy", RNG.standard_normal((70, 100)))
    solvers = {
        "by matrix": slow_once(lambda problem: problem.A[0, 0]),
        "by shape": slow_once(lambda problem: problem.A.shape),
    }
    entries = [{"name": solve, "label": label} for label, solve in solvers.items()]
    results = run(experiment(entries, matrix=matrix, gamma_db=[20, 30], folder=tmp_path))
    times = results.dropna(subset="seconds").groupby("algorithm")["seconds"]
    assert times.min()["by matrix"] > 0.15 and times.max()["by shape"] < 0.15
    assert results["elapsed"].notna().all()
    board = cs.leaderboard(results).set_index("algorithm")["seconds"]
    assert board["by matrix"] > 0.15 > board["by shape"]


def test_a_solver_that_prepares_once_for_a_given_matrix_is_still_right(tmp_path):
    def solve(problem, *, kept=[]):  # noqa: B006
        kept += [] if kept else [np.linalg.pinv(problem.A)]
        return kept[0] @ problem.y

    np.save(tmp_path / "A.npy", RNG.standard_normal((120, 100)))
    given = experiment(solve, matrix="A.npy", rate=None, gamma_db=np.inf, folder=tmp_path)
    results = run(given).query("algorithm == 'solve'")
    assert results["mse"].max() < 1e-20 and results["seconds"].isna().all()


def test_warming_up_is_on_other_problems_and_does_not_double_a_slow_run(tmp_path):
    def slow(problem):
        with open("calls", "a") as log:  # noqa: PTH123
            print(hashlib.sha256(problem.y).hexdigest(), file=log)
        time.sleep(0.6)
        return np.zeros(problem.n)

    results = run(experiment(slow, n=[50, 60, 70], rate=0.5, folder=tmp_path))
    calls = (tmp_path / "calls").read_text().split()
    assert len(calls) == len(set(calls)) == len(results) + 1
    assert results["seconds"].notna().sum() == 4


def test_every_cell_gets_its_turn_to_be_timed():
    for size in (1, 2, 6, 12, 117):
        grid = [Cell(100, m, 0.0) for m in range(size)]
        turns = [_timed_cells(grid, trial) for trial in range(size)]
        assert sorted(turn[0] for turn in turns) == grid
        assert all(len(set(turn)) == len(turn) <= 4 for turn in turns)


BUSY = "import time\nwhile time.process_time() < 0.4: pass"


def test_threads_and_children_count_as_one_core():
    def children(problem):
        for child in [subprocess.Popen([sys.executable, "-S", "-c", BUSY]) for _ in range(2)]:
            child.wait()
        return np.zeros(problem.n)

    def threads(problem):
        def spin():
            while time.thread_time() < 0.4:
                hashlib.sha256(bytes(10**6))  # which lets go of the GIL

        pool = [threading.Thread(target=spin) for _ in range(2)]
        for step in (threading.Thread.start, threading.Thread.join):
            list(map(step, pool))
        return np.zeros(problem.n)

    assert run(experiment([children, threads], rate=0.5, trials=1))["seconds"].min() > 0.75


def test_memory_is_counted_over_children():
    def solve(problem):
        hoard = "import time; kept = b'x' * 700_000_000; time.sleep(60)"
        subprocess.run([sys.executable, "-c", hoard], check=True)

    results = run(experiment(solve, rate=0.5, trials=1, memory_gb=0.5, timeout=30))
    assert results["status"].item() == "crash" and "memory" in results["message"].item()


def test_a_suspended_job_is_not_a_timeout(write, tmp_path):
    write(
        "mine.py",
        """
        import time
        def solve(problem):
            with open("calls", "a") as log:
                log.write("x")
            time.sleep(0.4)
            return [0] * problem.n
        """,
    )
    write("e.toml", SMALL_TOML + 'timeout = 2\nalgorithms = ["mine.py:solve"]')
    command = [sys.executable, "-m", "csbench", "run", "e.toml", "--workers=1", "--no-report"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) as process:
        wait_for(lambda: (tmp_path / "calls").exists() and (tmp_path / "calls").stat().st_size > 1)
        family = [psutil.Process(process.pid), *psutil.Process(process.pid).children()]
        for how, pause in ((signal.SIGSTOP, 2.5), (signal.SIGCONT, 0)):
            for member in family:
                member.send_signal(how)
            time.sleep(pause)
    results = cs.load(tmp_path / "runs/e")
    assert set(results["status"]) == {"ok"} and results["elapsed"].isna().any()


def test_pytorch_is_seeded_even_as_it_is_imported(write, tmp_path):
    write(
        "torch/__init__.py",
        """
        import random, types
        default_generator = random.Random()
        manual_seed = default_generator.manual_seed = default_generator.seed
        rand, cuda = default_generator.random, types.SimpleNamespace(is_initialized=bool)
        """,
    )
    write(
        "mine.py", "import torch\nW = torch.rand()\ndef solve(p): return [W + torch.rand()] * p.n"
    )
    first, second = (run(experiment("mine.py:solve", folder=tmp_path))["mse"] for _ in range(2))
    assert first.equals(second)
