"""Whatever state the cache is in, a kernel gives the right answer."""

import errno
import json
import shutil
from pathlib import Path

import fresh
import numba
import pytest

from csbench.kernels import cache, jit


def double(x):
    return 2 * x


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(jit, "cache_folder", lambda: str(tmp_path / "cache"))
    return tmp_path / "cache"


def is_loaded(value=3):
    """Call a new copy of the kernel, as another process would."""
    compiled = jit.kernel(double)
    assert compiled(value) == 2 * value
    return bool(compiled.stats.cache_hits)


def test_each_signature_has_one_file(folder):
    assert [is_loaded(3), is_loaded(0.25), is_loaded(3), is_loaded(0.25)] == [0, 0, 1, 1]
    assert len(list(folder.iterdir())) == 2


def flip_a_bit(content):
    middle = len(content) // 4
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda old: old[:500], lambda old: bytes(len(old)), flip_a_bit]
)
def test_a_damaged_file_is_a_miss_and_is_replaced(folder, damage):
    is_loaded()
    (path,) = folder.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert [is_loaded(), is_loaded()] == [False, True]


def test_another_signatures_code_is_a_miss(folder):
    is_loaded(3)
    (for_integers,) = folder.iterdir()
    is_loaded(0.25)
    (for_floats,) = set(folder.iterdir()) - {for_integers}
    shutil.copy(for_integers, for_floats)
    assert not is_loaded(0.25)


def test_a_full_disk_leaves_nothing_behind(folder, monkeypatch):
    def fill(path, _):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill)
    assert not is_loaded() and not list(folder.iterdir())


def test_the_folder_may_vanish_or_be_blocked(folder):
    is_loaded()
    shutil.rmtree(folder)
    assert [is_loaded(), is_loaded()] == [False, True]
    shutil.rmtree(folder)
    folder.touch()
    assert not is_loaded()


@pytest.mark.parametrize(
    "name", ["sys.version", "numba.__version__", "llvmlite.__version__", "numpy.__version__"]
)
def test_versions_do_not_share_code(folder, monkeypatch, name):
    is_loaded()
    monkeypatch.setattr(name, "0.1")
    assert not is_loaded()


SEED = """
    import numba
    from csbench.kernels.seeding import seed_numba
    for kind in (numba.int64, numba.int32, numba.uint32):
        seed_numba.compile((kind,))
    seed_numba(1)
    print(len(seed_numba.stats.cache_hits))
"""


def test_simultaneous_processes_and_unlike_cpus_share_a_folder(tmp_path):
    for process in [fresh.start(SEED, NUMBA_CACHE_DIR=tmp_path) for _ in range(3)]:
        fresh.finish(process)
    assert fresh.output(SEED, NUMBA_CACHE_DIR=tmp_path, NUMBA_CPU_NAME="generic") == "0"
    assert fresh.output(SEED, NUMBA_CACHE_DIR=tmp_path) == "3"
    assert len(list(tmp_path.glob("*/*"))) == 6


def test_kernels_keep_their_folder_when_numbas_moves(tmp_path, monkeypatch):
    ours = cache.cache_folder()
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert jit.kernel(double).stats.cache_path == ours
    assert not list(tmp_path.iterdir())


SOLVE_ALL = """
    import json
    import numba
    import numpy as np
    import csbench as cs
    from csbench.algorithms.registry import BUILT_IN

    def error(name, n, prior, **keys):
        grid = cs.Experiment(n=n, rate=0.5, gamma_db=40, prior=prior, algorithms=[], **keys)
        instance = grid.instance(0)
        return np.mean((cs.solve(name, instance.problem).x - instance.x) ** 2)

    names = [name for name, module in BUILT_IN.items() if module != "peers"]
    errors = [error(name, 320, cs.KBlockSparse(8, 2)) for name in names]
    errors.append(error("gamp", 1500, cs.BernoulliGaussian(0.1), channel="sign"))
    print(json.dumps([errors, numba.extending.is_jitted(numba.njit(error))]))
"""


def test_built_ins_are_the_same_while_users_code_runs_uncompiled():
    expected, _ = json.loads(fresh.output(SOLVE_ALL))
    printed = fresh.output(SOLVE_ALL, NUMBA_DISABLE_JIT=1)
    errors, is_users_compiled = json.loads(printed)
    assert errors == pytest.approx(expected, rel=1e-6) and not is_users_compiled


SOLVE_ONE = """
    import csbench as cs
    print(cs.solve("gamp", cs.Problem([[1, 2]], [1], 1, cs.BernoulliGaussian(0.5))).x[1])
"""


def test_kernels_compile_while_users_code_does_not(tmp_path):
    found = fresh.output(SOLVE_ONE, NUMBA_DISABLE_JIT=1, NUMBA_CACHE_DIR=tmp_path)
    assert float(found) == pytest.approx(float(fresh.output(SOLVE_ONE)))
    assert list(tmp_path.glob("*/*.kernel"))
