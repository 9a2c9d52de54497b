"""How kernels are compiled, cached and spread over threads."""

import hashlib
import os
import tempfile
import threading
import types
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core.caching import FunctionCache
from numba.core.codegen import get_host_cpu_features
from numba.core.runtime import rtsys

# Everything in fastmath except the promise of no NaN or infinity, which kernels must detect.
FASTMATH = frozenset({"nsz", "arcp", "contract", "afn", "reassoc"})

_FEATURES = numba.config.CPU_FEATURES
_FEATURES = get_host_cpu_features() if _FEATURES is None else _FEATURES
HAS_AVX2, HAS_AVX512 = "+avx2" in _FEATURES, "+avx512bw" in _FEATURES

# Microseconds of work below which waking the threads costs more than it saves.
_MIN_PARALLEL_MICROSECONDS = 60

Kernel = Callable[..., Any]


@cache
def cache_folder() -> str | None:
    """A folder named after all kernel sources, or None where nothing can be written.

    Numba watches only a function's own file, so it would miss an edit to a helper elsewhere.
    """
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    root = Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir("csbench"))
    folder = root / f"kernels-{hashlib.sha256(sources).hexdigest()[:16]}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return None
    return str(folder)


class _QuickCache(FunctionCache):
    """Numba's own sets up the whole compiler before it loads, which takes half a second."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with suppress(OSError):
            return self._load_overload(signature, context)


def _compile(function: Kernel, fastmath: frozenset[str] = FASTMATH, **options: Any) -> Kernel:
    folder = cache_folder()
    users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, folder
    try:
        compiled = numba.njit(
            function, fastmath=set(fastmath), error_model="numpy", no_cfunc_wrapper=True, **options
        )
        if folder is not None:
            compiled._cache = _QuickCache(function)
        return compiled
    finally:
        numba.config.CACHE_DIR = users_folder


def kernel(function: Kernel) -> Kernel:
    """A serial kernel, callable from Python and from other kernels."""
    return _compile(function)


def strict_kernel(function: Kernel) -> Kernel:
    """A kernel whose arithmetic is done as written, so that every CPU gives the same bits."""
    return _compile(function, fastmath=frozenset(), nogil=True)


def helper(function: Kernel) -> Kernel:
    """A function that only kernels call. It compiles faster, having no Python entry point."""
    return numba.njit(
        function,
        fastmath=set(FASTMATH),
        error_model="numpy",
        no_cpython_wrapper=True,
        no_cfunc_wrapper=True,
    )


def inline_helper(function: Kernel) -> Kernel:
    """A helper that is always inlined, so that the loop around it can be vectorised."""
    return numba.njit(
        function,
        error_model="numpy",
        fastmath={"contract"},
        forceinline=True,
        no_cpython_wrapper=True,
        no_cfunc_wrapper=True,
    )


_thread_pool_lock = threading.Lock()
_has_parents_pool = False


def _note_fork() -> None:
    """A forked child dies if it touches an OpenMP pool that its parent started."""
    global _has_parents_pool
    with suppress(ValueError):  # there was none
        _has_parents_pool = bool(numba.threading_layer())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def thread_count() -> int:
    """How many threads a parallel kernel may use here."""
    if numba.config.NUMBA_NUM_THREADS == 1 or _has_parents_pool:
        return 1
    return numba.get_num_threads()


class ParallelKernel:
    """A `prange` loop, run on all threads when it is long enough and serially otherwise."""

    def __init__(self, function: Any) -> None:
        twin = types.FunctionType(function.__code__, function.__globals__)
        twin.__qualname__ = f"{function.__qualname__}_parallel"  # the cache is keyed by name
        self.serial = _compile(function)
        self.parallel = _compile(twin, parallel=True)

    def __call__(self, *arguments: Any, microseconds: float) -> None:
        self.sized(microseconds)(*arguments)

    def sized(self, microseconds: float) -> Kernel:
        """The version for a loop that takes roughly this long on one core."""
        if microseconds < _MIN_PARALLEL_MICROSECONDS or thread_count() == 1:
            return self.serial
        return self._on_all_threads

    def _on_all_threads(self, *arguments: Any) -> None:
        with _thread_pool_lock:  # Numba's fallback pool aborts under two Python threads
            self.parallel(*arguments)
