"""How many of Numba's threads may run: one after a fork, and never more than the CPU quota."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import numba

from csbench.machine import core_quota, is_forked


def _pool_has_started() -> bool:
    try:
        numba.threading_layer()
    except ValueError:
        return False
    return True


# A forked child dies if it touches an OpenMP pool that its parent started. If the fork came
# before this import, nothing tells who started the pool, so it is taken to be the parent.
_has_parents_pool = _pool_has_started() and is_forked()


def _note_fork() -> None:
    global _has_parents_pool
    _has_parents_pool = _pool_has_started()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def thread_count() -> int:
    """How many threads a parallel kernel may use here."""
    most = core_quota() or numba.config.NUMBA_NUM_THREADS
    if most == 1 or _has_parents_pool:
        return 1
    return min(most, numba.get_num_threads())


@contextmanager
def numba_threads_at_most(limit: int) -> Iterator[None]:
    """Numba keeps this setting for each Python thread, so other callers are not affected."""
    before = numba.get_num_threads()
    numba.set_num_threads(min(before, limit))
    try:
        yield
    finally:
        numba.set_num_threads(before)
