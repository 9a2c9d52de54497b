"""How kernels are compiled and spread over threads."""

import threading
import types
from collections.abc import Callable
from typing import Any

import numba
from numba.core.codegen import get_host_cpu_features
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from csbench.kernels.cache import KernelCache, cache_folder
from csbench.kernels.threads import numba_threads_at_most, thread_count
from csbench.machine import core_quota

# Everything in fastmath except the promise of no NaN or infinity, which kernels must detect.
FASTMATH = frozenset({"nsz", "arcp", "contract", "afn", "reassoc"})

_FEATURES = numba.config.CPU_FEATURES
_FEATURES = get_host_cpu_features() if _FEATURES is None else _FEATURES
HAS_AVX2, HAS_AVX512 = "+avx2" in _FEATURES, "+avx512bw" in _FEATURES

# Microseconds of work below which waking the threads costs more than it saves.
_MIN_PARALLEL_MICROSECONDS = 60

Kernel = Callable[..., Any]


class _AlwaysCompiled(CPUDispatcher):
    """Compiled even under NUMBA_DISABLE_JIT, which users set to debug their own functions.

    Kernels cannot run as Python: they use SIMD instructions, and arithmetic that never raises.
    """

    def compile(self, signature: Any) -> Any:
        with global_compiler_lock:
            # Numba compiles its versions of NumPy's functions only while the switch is off.
            users_choice, numba.config.DISABLE_JIT = numba.config.DISABLE_JIT, False
            try:
                return super().compile(signature)
            finally:
                numba.config.DISABLE_JIT = users_choice


def _jit(function: Kernel, fastmath: frozenset[str], **options: Any) -> _AlwaysCompiled:
    shared = {"nopython": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    return _AlwaysCompiled(function, targetoptions={"fastmath": set(fastmath), **shared, **options})


def _compile(function: Kernel, fastmath: frozenset[str] = FASTMATH, **options: Any) -> Kernel:
    compiled = _jit(function, fastmath, **options)
    if (folder := cache_folder()) is not None:
        compiled._cache = KernelCache(function, folder)
    return compiled


def kernel(function: Kernel) -> Kernel:
    """A serial kernel, callable from Python and from other kernels."""
    return _compile(function)


def strict_kernel(function: Kernel) -> Kernel:
    """A kernel whose arithmetic is done as written, so that every CPU gives the same bits."""
    return _compile(function, fastmath=frozenset(), nogil=True)


def helper(function: Kernel) -> Kernel:
    """A function that only kernels call. It compiles faster, having no Python entry point."""
    return _jit(function, FASTMATH, no_cpython_wrapper=True)


def inline_helper(function: Kernel) -> Kernel:
    """A helper that is always inlined, so that the loop around it can be vectorised."""
    return _jit(function, frozenset({"contract"}), forceinline=True, no_cpython_wrapper=True)


_thread_pool_lock = threading.Lock()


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
            if core_quota() is None:
                self.parallel(*arguments)
            else:
                with numba_threads_at_most(thread_count()):
                    self.parallel(*arguments)
