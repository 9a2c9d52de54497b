"""Recognising a report by csbench 0.1, which kept no manifest, so that it is refreshed in place."""

import re
from pathlib import Path

from csbench.output import Output

_PAGE = "index.html"
# Later pages name their generator between these two lines.
_SIGNATURE = re.compile(rb' - csbench</title>\r?\n<link rel="icon" href="data:,">\r?\n<style>')
_FIGURE = re.compile(rb'<figure id="([a-z-]+)">')
_TABLES = {
    "leaderboard.md": b"# ",
    "leaderboard.tex": b"% Gap to ",
    "leaderboard.csv": b"rank,algorithm,",
    "cells.csv": b"algorithm,n,",
}
_FIGURE_STARTS = {"svg": b"<svg ", "pdf": b"%PDF"}
# The tables were written straight after the page, and the figures were drawn before it.
_TOGETHER_SECONDS = 2
_DRAWING_SECONDS = 600


def adopt_report(output: Output) -> None:
    """Take over such a page, and the files that were written with it and not changed since."""
    page = output.folder / _PAGE
    if output.has_written(_PAGE) or not _SIGNATURE.search(_read(page, 4096)):
        return
    written = page.stat().st_mtime

    def came_with_page(name: str, start: bytes, seconds_before: float) -> bool:
        path = output.folder / name
        if _read(path, len(start)) != start:
            return False
        return -seconds_before <= path.stat().st_mtime - written <= _TOGETHER_SECONDS

    tables = [
        name for name, start in _TABLES.items() if came_with_page(name, start, _TOGETHER_SECONDS)
    ]
    if not tables and any((output.folder / name).exists() for name in _TABLES):
        return  # it is the page that has been changed
    for figure in _FIGURE.findall(_read(page)):
        for ending, start in _FIGURE_STARTS.items():
            name = f"figures/{figure.decode()}.{ending}"
            if came_with_page(name, start, _DRAWING_SECONDS):
                output.adopt(name)
    # The page goes last, so that an interrupted adoption is taken up again.
    for name in (*tables, _PAGE):
        output.adopt(name)


def _read(path: Path, size: int = -1) -> bytes:
    if path.is_symlink() or not path.is_file():
        return b""
    try:
        with path.open("rb") as file:
            return file.read(size)
    except OSError:
        return b""
