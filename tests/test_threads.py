"""Solves keep to the cores and memory that they are given, and leave the caller's settings."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import fresh
import pytest
import scipy.linalg  # noqa: F401  so that its BLAS is among those watched
from threadpoolctl import threadpool_info, threadpool_limits

from csbench import machine
from csbench.algorithms import blas_threads


def blas_counts():
    return {
        library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"
    }


FOUR_THREADS = """
    from concurrent.futures import ThreadPoolExecutor
    from threadpoolctl import threadpool_info, threadpool_limits
    import csbench as cs

    def counts():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    prior = cs.BernoulliGaussian(0.1)
    grid = cs.Experiment(n=4096, rate=0.5, gamma_db=40, prior=prior, matrix="dct", algorithms=[])
    problem = grid.instance(0).problem
    import scipy.linalg
    before = counts()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: cs.solve("genie", problem), range(40)))
        assert counts() == before
        with threadpool_limits(3, "blas"):
            assert counts() == {3}
"""


def test_solves_from_four_threads_leave_blas_to_the_caller():
    fresh.output(FOUR_THREADS, OPENBLAS_NUM_THREADS=2)


def test_a_limit_may_end_in_another_thread_than_the_first_began_in():
    first, second = blas_threads.one_blas_thread(), blas_threads.one_blas_thread()
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as other:
        first.__enter__()
        other.submit(second.__enter__).result()
        first.__exit__(None, None, None)
        assert blas_counts() == {1}
        other.submit(second.__exit__, None, None, None).result()
        assert blas_counts() == {2}


class ProcessWideLibrary:
    num_threads = 8

    def set_num_threads(self, count):
        self.num_threads = count


class PerThreadLibrary(ProcessWideLibrary, threading.local):
    pass


@pytest.mark.parametrize("kind", [ProcessWideLibrary, PerThreadLibrary])
def test_limits_may_end_in_the_order_that_they_began(kind, monkeypatch):
    library = kind()
    monkeypatch.setattr(blas_threads, "_libraries", lambda: [library])
    first, second = blas_threads.blas_threads_at_most(1), blas_threads.blas_threads_at_most(2)
    with ThreadPoolExecutor(1) as other:

        def others_count():
            return other.submit(lambda: library.num_threads).result()

        first.__enter__()
        other.submit(second.__enter__).result()
        assert library.num_threads == 1
        first.__exit__(None, None, None)
        assert others_count() == 2
        other.submit(second.__exit__, None, None, None).result()
        assert (library.num_threads, others_count()) == (8, 8)


FORK = """
    import os
    import numba
    import numpy as np
    {before}

    @numba.njit(parallel=True)
    def total(x):
        return (x * x).sum()

    total(np.ones(10_000))
    if os.fork() == 0:
        import csbench as cs
        prior = cs.BernoulliGaussian(0.1)
        grid = cs.Experiment(n=1500, rate=0.5, gamma_db=40, prior=prior, algorithms=[])
        instance = grid.instance(0)
        assert np.mean((cs.solve("gamp", instance.problem).x - instance.x) ** 2) < 1e-3
    else:
        assert os.wait()[1] == 0
        from csbench.kernels.threads import thread_count
        print(thread_count())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="GNU OpenMP is what a fork breaks")
@pytest.mark.parametrize("before", ["", "import csbench", "import csbench.kernels.jit"])
def test_a_child_solves_after_its_parents_own_parallel_code(before):
    threads = fresh.output(FORK.format(before=before), NUMBA_NUM_THREADS=2)
    assert int(threads) == min(2, machine.core_quota() or 2)


UNDER_A_QUOTA = """
    import os
    from pathlib import Path
    import numba
    import numpy as np
    import scipy.linalg
    from threadpoolctl import threadpool_info, threadpool_limits
    import csbench as cs
    from csbench import machine
    from csbench.kernels import jit

    machine.CGROUP_ROOT = Path(os.environ["GROUPS_ROOT"])
    machine.CGROUP_MEMBERSHIP = machine.CGROUP_ROOT / "self"
    threadpool_limits(4, "blas")

    def counts():
        blas = [each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"]
        return max(blas), numba.get_num_threads()

    def spy(problem):
        print(*counts())
        raise cs.NotApplicable

    try:
        cs.solve(spy, cs.Problem([[1.0]], [1.0]))
    except cs.NotApplicable:
        print(*counts())

    loop = jit.ParallelKernel(spy)
    loop.serial, loop.parallel = lambda: print(1), lambda: print(numba.get_num_threads())
    loop(microseconds=1e6)
    print(*counts())
"""


@pytest.mark.parametrize("cores", [1, 2])
def test_a_solve_keeps_to_the_quota(cores, write, tmp_path):
    write("self", "0::/job")
    write("job/cpu.max", f"{cores}00000 100000")
    printed = fresh.output(UNDER_A_QUOTA, GROUPS_ROOT=tmp_path, NUMBA_NUM_THREADS=3)
    assert printed.splitlines() == [f"{cores} {cores}", "4 3", f"{cores}", "4 3"]


@pytest.mark.parametrize(("used", "usable"), [(900, 400), (1000, 300), (1500, 0), (200, 1000)])
@pytest.mark.parametrize("version", [1, 2])
def test_a_groups_use_counts_but_not_its_cache(version, used, usable, write, tmp_path, monkeypatch):
    if version == 1:
        write("self", "2:memory:/job/step")
        write("memory/job/memory.limit_in_bytes", "1000")
        write("memory/job/memory.usage_in_bytes", str(used))
        statistics = (
            "total_cache 350\nactive_file 7\ntotal_active_file 100\ntotal_inactive_file 200"
        )
        write("memory/job/memory.stat", statistics)
    else:
        write("self", "0::/job/step")
        write("job/step/memory.max", "max")
        write("job/memory.max", "1000")
        write("job/memory.current", str(used))
        write("job/memory.stat", "file 350\nshmem 50\nactive_file 100\ninactive_file 200")
    monkeypatch.setattr(machine, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(machine, "CGROUP_MEMBERSHIP", tmp_path / "self")
    assert machine.usable_memory() == usable
