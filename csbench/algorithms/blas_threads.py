"""Limits on BLAS's threads. Once woken they spin, and halve the speed of the next kernels.

Most libraries have one setting for the whole process. So limits from several Python threads are
counted: the lowest holds, and the last to end puts back what the first one found.
"""

import importlib
import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import cache

from threadpoolctl import LibController, ThreadpoolController


@dataclass
class _Setting:
    """A library's number of threads before any limit, and the limits now in force."""

    original: int
    limits: list[int] = field(default_factory=list)


# By library, and by Python thread if the library has a setting for each.
_settings: dict[tuple[LibController, int | None], _Setting] = {}
_lock = threading.Lock()


def _renew_lock() -> None:
    """The thread that held it does not exist in a forked child."""
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


@cache
def _libraries() -> list[LibController]:
    importlib.import_module("scipy.linalg")  # its BLAS is not NumPy's, and may load in a solve
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_threads(library: LibController, count: int) -> None:
    # threadpoolctl 3.8 gives OpenBLAS's setting to the first thread that changes it, and ignores
    # the rest. Here one thread may end what another began, and the caller's must keep its say.
    getattr(library, "_real_set_num_threads", library.set_num_threads)(count)


@cache
def _is_process_wide(library: LibController) -> bool:
    """Found by trying, since it depends on the library's build and on threadpoolctl's version."""
    before = library.num_threads
    other = threading.Thread(target=_set_threads, args=(library, 1))
    other.start()
    other.join()
    is_shared = library.num_threads == 1
    _set_threads(library, before)
    return is_shared


def _begin(library: LibController, limit: int) -> tuple[LibController, int | None] | None:
    """Apply a limit. Returns its setting's key, or None if there is nothing to limit."""
    current = library.num_threads
    if (library, None) in _settings:
        owner = None
    elif current <= limit:
        return None
    else:
        owner = None if _is_process_wide(library) else threading.get_ident()
    _settings.setdefault((library, owner), _Setting(current)).limits.append(limit)
    _set_threads(library, min(current, limit))
    return library, owner


def _end(library: LibController, owner: int | None, limit: int) -> None:
    setting = _settings[library, owner]
    setting.limits.remove(limit)
    _set_threads(library, min([setting.original, *setting.limits]))
    if not setting.limits:
        del _settings[library, owner]


@contextmanager
def blas_threads_at_most(limit: int) -> Iterator[None]:
    with _lock:
        keys = [_begin(library, limit) for library in _libraries()]
    try:
        yield
    finally:
        with _lock:
            for library, owner in filter(None, keys):
                _end(library, owner, limit)


def one_blas_thread() -> AbstractContextManager[None]:
    return blas_threads_at_most(1)
