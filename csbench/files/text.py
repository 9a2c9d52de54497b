"""Text files, plain or gzipped. A format that names itself is known whatever the file's ending."""

import gzip
from pathlib import Path
from typing import Any

from csbench.errors import InputError
from csbench.files import matrix_market, octave, table
from csbench.files.variables import Wanted, read_wanted
from csbench.machine import require_memory

_MEMORY_PER_CHARACTER = 6  # the text, its lines and its cells are all held while parsing


def read(path: Path, wanted: Wanted) -> Any:
    text = contents(path)
    if text.lstrip().startswith(matrix_market.BANNER):
        return matrix_market.parse(text)
    if path.name.lower().endswith((".mtx", ".mtx.gz")):
        raise InputError(f"line 1 must start with {matrix_market.BANNER}, and name the layout")
    if not octave.wrote(text):
        array = table.parse(text)
        if wanted.key and table.names_a_column(text.lower(), wanted.key.lower(), array.shape[1]):
            raise InputError(f"key cannot pick the column {wanted.key!r}. Save that column alone")
        return array
    variables = octave.variables(text)
    if len(variables) == 1:  # as for any text file of one array, a key is not needed
        wanted = wanted._replace(key=None)
    return read_wanted(variables, wanted)


def contents(path: Path) -> str:
    is_gzipped = path.suffix.lower() == ".gz"
    size = _unzipped_size(path) if is_gzipped else path.stat().st_size
    require_memory(_MEMORY_PER_CHARACTER * size, "Its text")
    try:
        with (gzip.open if is_gzipped else open)(path, "rt", encoding="utf-8-sig") as file:
            return file.read()
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text. Save it as CSV UTF-8") from None


def _unzipped_size(path: Path) -> int:
    """Counted, since the size that gzip records wraps at 4 GB. Stops once memory is passed."""
    size = 0
    with gzip.open(path) as file:
        while chunk := file.read(2**24):
            size += len(chunk)
            require_memory(_MEMORY_PER_CHARACTER * size, "The start of its text")
    return size
