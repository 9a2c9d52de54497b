"""A table of numbers from delimited text, as scripts and spreadsheets save it."""

import csv
import re
from collections import Counter
from collections.abc import Iterable

import numpy as np

from csbench.errors import InputError
from csbench.kernels.arrays import Array

_SAMPLED_LINES = 50
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]{3,}[!?])|#{3,}(?=[,;\t][-+]?\d)")
_MINUS_SIGNS = str.maketrans("\N{MINUS SIGN}\N{EN DASH}", "--")
_COMMENT_AFTER_NUMBERS = re.compile(r"^([-+\d.eE \t,;|]++)(#|% *[a-zA-Z]).*")
_MISSING = re.compile(r"<?n/?a>?|null|none|missing|[?.]", re.IGNORECASE)
_COMPLEX = re.compile(r"[-+.\de]+\d[ij]")
_DECIMAL_OR_COMPLEX = re.compile(r"[-+]?\d*[.\N{FULLWIDTH FULL STOP}]\d+[^.]*|" + _COMPLEX.pattern)
_WORD = re.compile(r"[^\s,;|\[\]()]+")
_FIX = "Correct the line, or start it with # if it is not data"

Line = tuple[int, list[str]]  # its number in the file, and its cells


def parse(text: str) -> Array:
    """The numbers, without titles, headers, row labels, comments, or empty rows and columns."""
    if error := _SPREADSHEET_ERROR.search(text):  # it would pass for a comment
        raise _not_a_number(text.count("\n", 0, error.start()) + 1, error[0])
    raw = [
        (number, _COMMENT_AFTER_NUMBERS.sub(r"\1", line))
        for number, line in enumerate(text.translate(_MINUS_SIGNS).splitlines(), start=1)
        if line.strip(' \t,;|"')[:1] not in ("", "#", "%") or line == '""'  # pandas's lone NaN
    ]
    lines = _with_decimal_points(_split(raw))
    if not lines:
        raise InputError("it holds no numbers")
    width = Counter(len(cells) for _, cells in lines[::-1]).most_common(1)[0][0]
    lines, labels = _without_headers(lines, width)

    rows = []
    for number, cells in lines:
        if len(cells) != width:
            raise InputError(
                f"line {number} has {len(cells)} values, and most have {width}. {_FIX}"
            )
        try:
            rows.append(np.array(cells[labels:], float))
        except ValueError:
            cell = next(cell for cell in cells[labels:] if not _is_number(cell))
            raise _not_a_number(number, cell) from None
    if not rows:
        raise InputError("it holds no numbers")
    array = np.array(rows)
    if not np.isfinite(array).all():
        row, column = np.argwhere(~np.isfinite(array))[0]
        raise InputError(
            f"line {lines[row][0]} has a NaN or infinity in column {column + 1}. {_FIX}"
        )
    if _is_triplets(array):
        raise InputError(
            f"from line {lines[0][0]} it could be a table, or a sparse matrix's rows, columns and "
            "values. Save a table as .npy or .mat, and a sparse matrix as Matrix Market (.mtx)"
        )
    return array


def names_a_column(text: str, name: str, width: int) -> bool:
    headings = (_WORD.findall(line.replace('"', "")) for line in text[:100_000].splitlines()[:5])
    return any(name in words and len(words) == width > 1 for words in headings)


def _not_a_number(line: int, cell: str) -> InputError:
    found = repr(cell[:60]) if cell else "an empty cell"
    return InputError(f"line {line} has {found} where a number should be. {_FIX}")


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
        if cells != [""] or not used:
            lines.append((number, cells))
    while lines and not any(cells[0] or len(cells) == 1 for _, cells in lines):
        lines = [(number, cells[1:]) for number, cells in lines]
    return lines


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


def _without_headers(lines: list[Line], width: int) -> tuple[list[Line], int]:
    """The lines of data, and how many cells at the start of each are labels: 0 or 1."""
    labels = int(width > 1 and all(_is_label(cells[0]) for _, cells in lines))
    heading: list[str] = []
    for index, (number, cells) in enumerate(lines):
        if len(cells) == width > 1 and not cells[0]:
            # An empty corner, as pandas and R write, heads a column of row names or numbers.
            below = [cells[0] for _, cells in lines[index + 1 :]]
            if _counts_up(below) or (labels and all(below)):
                return _without_row_numbers(lines[index + 1 :], 1, is_like_r=False), 1
            if all(map(str.isdecimal, below)) and not any(map(_is_number, cells[1:2])):
                raise _could_be_row_numbers(number)
            if not labels:
                raise _not_a_number(number, "")
        if _is_data(cells[labels:], width - labels):
            break
        heading = cells
    else:
        return [], labels
    if heading == [""] and width == 1:
        raise _not_a_number(lines[index - 1][0], "")
    data = lines[index:]
    if _has_column_numbers(data, labels, is_named=len(heading) == width):
        data = data[1:]
    return _without_row_numbers(data, labels, is_like_r=len(heading) == width - 1 > 1), labels


def _is_data(cells: list[str], width: int) -> bool:
    """Whether a line holds numbers, even damaged ones. Only other lines may be headings."""
    if len(cells) == width and any(map(_is_number, cells)):
        return True
    words = _WORD.findall(" ".join(cells))
    decimals = [bool(_DECIMAL_OR_COMPLEX.fullmatch(word)) for word in words]
    values = [decimal or _is_value(word) for decimal, word in zip(decimals, words, strict=True)]
    holds_a_row = values[:width] == [True] * width or sum(decimals) >= width
    return holds_a_row or 2 * sum(values) > len(values)


def _has_column_numbers(data: list[Line], labels: int, is_named: bool) -> bool:
    """Whether the first line is the 0, 1, 2... that pandas writes over unnamed columns."""
    number, first = data[0][0], data[0][1][labels:]
    below = (cell for _, cells in data[1:] for cell in cells[labels:])
    is_from_zero = _counts_up(first) and first[0] == "0"
    if is_from_zero and any("0.0" in cells for _, cells in data):  # data spells zero another way
        return True
    if is_named or len(data) == 1 or (len(first) < 3 and not is_from_zero):
        return False
    stands_out = _stands_out(first, below)
    if stands_out and is_from_zero and len(first) > 2:
        return True
    if stands_out or (len(first) > 2 and _counts_up(first)):
        raise InputError(
            f"line {number} could be data or column numbers. Put a line of column names above it "
            "if it is data, and delete it if not (header=False in pandas)"
        )
    return False


def _without_row_numbers(data: list[Line], labels: int, is_like_r: bool) -> list[Line]:
    """The lines, unless their first values could number them.

    R writes no heading over its row numbers, which gives them away in even a short table.
    """
    if not data or any(len(cells) < labels + 2 for _, cells in data):
        return data
    first = [cells[labels] for _, cells in data]
    beside = (cell for _, cells in data for cell in cells[labels + 1 :])
    counts_up = _counts_up(first) and (len(first) > 2 or is_like_r)
    if counts_up or (len(first) > 1 and _stands_out(first, beside)):
        raise _could_be_row_numbers(data[0][0])
    return data


def _could_be_row_numbers(line: int) -> InputError:
    return InputError(
        f"from line {line} its first column could be data or row numbers. Save data as "
        ".npy or .mat, or leave row numbers out (index=False in pandas, row.names=FALSE in R)"
    )


def _stands_out(edge: list[str], others: Iterable[str]) -> bool:
    """Whether a row or column is of distinct integers, unlike every other cell."""
    if not all(map(str.isdecimal, edge)) or len(set(edge)) < len(edge):
        return False
    numbers = list(map(int, edge))
    is_rising = len(numbers) > 3 and numbers == sorted(numbers)
    like_from = numbers[2] if is_rising else 0  # numbering may start among 0 and 1
    digits = (cell.lstrip("-") for cell in others)
    return not any(cell.isdecimal() and int(cell) >= like_from for cell in digits)


def _is_triplets(array: Array) -> bool:
    """Whether rows look like (i, j, value): distinct places, in order or beside fractions."""
    if array.shape[1] != 3 or len(array) < 4:
        return False
    places, values = array[1:, :2], array[1:, 2]  # the first line may give the sizes
    if (places < 0).any() or (places % 1).any() or places.max() < 2:
        return False
    is_in_order = (np.diff(places, axis=0) >= 0).all(axis=0).any()
    are_distinct = len(np.unique(places, axis=0)) > 0.75 * len(places)
    return bool(are_distinct and (is_in_order or (values % 1).any()))


def _counts_up(cells: list[str]) -> bool:
    counts = ([str(start + offset) for offset in range(len(cells))] for start in (0, 1))
    return bool(cells) and cells in counts


def _is_label(cell: str) -> bool:
    """A row's name, which is not a number in brackets or a complex one."""
    bare = cell.strip("[]() ")
    return not (_is_value(bare) or _COMPLEX.fullmatch(bare))


def _is_value(cell: str) -> bool:
    return _is_number(cell) or bool(_MISSING.fullmatch(cell))


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True
