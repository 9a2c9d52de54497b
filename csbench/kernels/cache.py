"""Compiled kernels on disk, in a form that any processes and machines can share with no lock.

Numba's own cache has an index, which two writers can leave pointing at each other's code. Here
each file is named after all that its code depends on, and is replaced whole.
"""

import hashlib
import pickle
import sys
import tempfile
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
import platformdirs
from numba.core import serialize, sigutils
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys

_CHECKSUM_BYTES = hashlib.sha256().digest_size


@cache
def cache_folder() -> str | None:
    """A folder named after all kernel sources, or None where nothing can be written.

    Numba watches only a function's own file, so it would miss an edit to a helper elsewhere.
    The first answer stands, wherever Numba's cache or the working folder moves afterwards.
    """
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    root = Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir("csbench"))
    try:
        folder = root.absolute() / f"kernels-{hashlib.sha256(sources).hexdigest()[:16]}"
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return None
    return str(folder)


class KernelCache(NullCache):
    """One kernel's files. Whatever cannot be read is a miss, and a failed write is ignored."""

    def __init__(self, function: Callable[..., Any], folder: str) -> None:
        self._name = f"{function.__module__.rpartition('.')[2]}.{function.__qualname__}"
        self._folder = Path(folder)

    @property
    def cache_path(self) -> str:
        return str(self._folder)

    def load_overload(self, signature: Any, context: Any) -> CompileResult | None:
        # Numba's own sets up the whole compiler here, which takes half a second.
        rtsys.initialize(context)
        try:
            payload = _read(self._path(signature, context.codegen()))
            if payload is None:
                return None
            return CompileResult._rebuild(context, *pickle.loads(payload))
        except Exception:  # unpickling can raise anything
            return None

    def save_overload(self, signature: Any, compiled: CompileResult) -> None:
        if compiled.library.has_dynamic_globals:  # addresses that hold in this process alone
            return
        _write(self._path(signature, compiled.codegen), serialize.dumps(compiled._reduce()))

    def _path(self, signature: Any, codegen: Any) -> Path:
        arguments, _ = sigutils.normalize_signature(signature)
        config = numba.config
        key = (
            [str(argument) for argument in arguments],
            codegen.magic_tuple(),  # the platform, the CPU and its features
            (sys.version, numba.__version__, llvmlite.__version__, np.__version__),
            (config.OPT, config.BOUNDSCHECK, config.USING_SVML),
        )
        digest = hashlib.sha256(repr(key).encode()).hexdigest()[:24]
        return self._folder / f"{self._name}-{digest}.kernel"


def _checksum(path: Path, payload: bytes) -> bytes:
    """Damaged machine code would crash the process, and so would another kernel's."""
    return hashlib.sha256(path.name.encode() + payload).digest()


def _read(path: Path) -> bytes | None:
    content = path.read_bytes()
    checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    return payload if checksum == _checksum(path, payload) else None


def _write(path: Path, payload: bytes) -> None:
    partial = path.with_name(f"{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(_checksum(path, payload) + payload)
        partial.replace(path)
    except OSError:
        with suppress(OSError):
            partial.unlink()
