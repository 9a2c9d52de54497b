"""The script that draws figures in a browser. It is slow to make, so it is kept."""

import uuid
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from csbench.kernels.jit import cache_folder


def _path() -> Path | None:
    if (folder := cache_folder()) is None:
        return None
    return Path(folder) / f"vega-{metadata.version('vl-convert-python')}.js"


def kept() -> str:
    """The script, or nothing if it is not in the cache."""
    with suppress(OSError, UnicodeError, metadata.PackageNotFoundError):
        if path := _path():
            return path.read_text(encoding="utf-8")
    return ""


def keep(script: str) -> None:
    """A cache that is full or read-only costs only time."""
    with suppress(OSError, metadata.PackageNotFoundError):
        if path := _path():
            partial = path.with_suffix(f".{uuid.uuid4().hex}")
            try:
                partial.write_text(script, encoding="utf-8")
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
