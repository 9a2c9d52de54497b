"""A table of numbers from CSV text, as scripts and spreadsheets save it."""

import csv
import re
from collections import Counter

import numpy as np

from csbench.errors import InputError
from csbench.kernels.arrays import Array

_SAMPLED_LINES = 50
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]{3,}[!?])")

Line = tuple[int, list[str]]  # its number in the file, and its cells


def parse(text: str) -> Array:
    """The numbers, without titles, headers, row labels, comments, or empty rows and columns."""
    if error := _SPREADSHEET_ERROR.search(text):  # it would pass for a comment
        line = text.count("\n", 0, error.start()) + 1
        raise InputError(f"line {line} has {error[0]!r} where a number should be")
    numbered = enumerate(text.replace("\N{MINUS SIGN}", "-").splitlines(), start=1)
    raw = [(number, line) for number, line in numbered if line.strip(' \t,;|"')[:1] not in "#%"]
    lines = _split(raw)
    if not lines:
        raise InputError("it holds no numbers")
    width = Counter(len(cells) for _, cells in lines[::-1]).most_common(1)[0][0]
    lines, labelled = _without_headers(lines, width)

    rows = []
    for number, cells in lines:
        if len(cells) != width:
            raise InputError(f"line {number} has {len(cells)} values, and most lines have {width}")
        try:
            rows.append(np.array(cells[labelled:], float))
        except ValueError:
            value = next(cell for cell in cells[labelled:] if not _is_number(cell))
            found = repr(value) if value else "an empty cell"
            raise InputError(f"line {number} has {found} where a number should be") from None
    if not rows:
        raise InputError("it holds no numbers")
    return np.array(rows)


def _split(raw: list[tuple[int, str]]) -> list[Line]:
    """Cut lines at the separator that the last of them use, and drop empty outer columns."""
    sample = [line for _, line in raw[-_SAMPLED_LINES:] if re.search(r"\d", line)]
    unquoted = [re.sub(r'"[^"]*"', "", line) for line in sample]
    used = [mark for mark in ";\t|," if 2 * sum(mark in line for line in unquoted) > len(sample)]
    if used == [","] and all(
        _DECIMAL_COMMA.fullmatch(line.strip()) for line in sample[1:] or sample
    ):
        raise InputError(
            f"{sample[-1].strip()!r} on line {raw[-1][0]} could be one number with a decimal comma "
            "or two numbers. Save the file with decimal points, or separate columns with semicolons"
        )
    lines: list[Line] = []
    for number, line in raw:
        cells = next(csv.reader([line], delimiter=(used or " ")[0], skipinitialspace=True))
        cells = [cell.strip() for cell in cells]
        while not cells[-1] and len(cells) > 1:
            cells.pop()
        lines.append((number, cells))
    while lines and not any(cells[0] or len(cells) == 1 for _, cells in lines):
        lines = [(number, cells[1:]) for number, cells in lines]
    return _with_decimal_points(lines)


def _with_decimal_points(lines: list[Line]) -> list[Line]:
    with_commas = [
        (number, cell)
        for number, cells in lines
        for cell in cells
        if "," in cell and _DECIMAL_COMMA.fullmatch(cell)
    ]
    if not with_commas:
        return lines
    has_points = any("." in cell and _is_number(cell) for _, cells in lines for cell in cells)
    if has_points or all(_THOUSANDS.fullmatch(cell) for _, cell in with_commas):
        raise InputError(
            "line {} has {!r}, whose comma could mark decimals or thousands. Save the file with "
            "decimal points and no thousands separator".format(*with_commas[0])
        )
    return [(number, [cell.replace(",", ".") for cell in cells]) for number, cells in lines]


def _without_headers(lines: list[Line], width: int) -> tuple[list[Line], bool]:
    """The lines of data, and whether their first cells are labels."""
    labelled = width > 1 and not any(_is_number(cells[0]) for _, cells in lines)
    for index, (number, cells) in enumerate(lines):
        values = [_is_number(cell) for cell in cells[labelled:]]
        if len(cells) == width > 1 and not cells[0] and not labelled:
            # An empty corner, as pandas and R write, heads a column of row numbers.
            return lines[index + 1 :], _counts_up(
                [cells[0] for _, cells in lines[index + 1 :]], number
            )
        is_title = len(cells) != width and not all(map(_is_number, cells))
        if is_title or not any(values):
            continue
        data = lines[index + _is_column_numbers(lines[index:], labelled) :]
        if width > 1 and _is_numbering([cells[0] for _, cells in data]) and len(data) < len(lines):
            raise InputError("its first column could be data or row numbers. Save it without those")
        return data, labelled
    return [], labelled


def _is_column_numbers(lines: list[Line], labelled: bool) -> bool:
    """Whether the first line is the header that pandas gives to unnamed columns."""
    (number, first), *rest = lines
    if not (rest and _is_numbering(first[labelled:], least=1)):
        return False
    if len(first) - labelled < 3:  # too short to tell, unless zeros are written another way below
        return first[labelled] == "0" and any("0.0" in cells for _, cells in rest)
    if all(cell.lstrip("-").isdigit() for cell in rest[0][1][labelled:]):
        raise InputError(f"line {number} could be data or column numbers. Name the columns")
    return True


def _counts_up(labels: list[str], header: int) -> bool:
    if not _is_numbering(labels, least=1):
        raise InputError(f"line {header} has an empty cell where a number should be")
    return True


def _is_numbering(cells: list[str], least: int = 3) -> bool:
    counts = ([str(start + offset) for offset in range(len(cells))] for start in (0, 1))
    return len(cells) >= least and cells in counts


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True
