"""The leaderboard as people read it, and as Markdown, LaTeX and CSV. Users' text stays text."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from pandas.api.types import is_numeric_dtype

from csbench.scores.metrics import ScoredMetric
from csbench.text import printable

GAP = ["gap_db", "gap_low_db", "gap_high_db"]
STALLED = ["stalled", "stalled_low", "stalled_high"]
RECOVERED = ["recovered", "recovered_low", "recovered_high"]
ASSUMES = "assumes"
_INTERVAL_WIDTH, _WIDEST = 17, 80  # in characters
_ROWS_AT_ONCE = 50_000
_FORMULA = re.compile(r"^(?=\s*[-=+@]|[\t\r])")
_LATEX = {
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "±": r"$\pm$",
}


@dataclass(frozen=True)
class Column:
    """Cells as shown, and the numbers to sort them by. A column of text has none."""

    heading: str
    cells: list[str]
    numbers: list[float] | None = None


def numbers(heading: str, values: pd.Series, pattern: str = "{:z.2f}") -> Column:
    floats = values.astype(float).tolist()
    return Column(heading, ["-" if pd.isna(v) else pattern.format(v) for v in floats], floats)


def text(heading: str, values: Iterable[object]) -> Column:
    return Column(heading, [one_line(str(value)) for value in values])


def one_line(words: str) -> str:
    return printable(re.sub(r"[\r\n\t]+", " ", words))


def _duration(seconds: float) -> str:
    if pd.isna(seconds):
        return "-"
    if seconds < 0.9995:
        return f"{seconds * 1e3:.3g} ms"
    return f"{seconds:,.1f} s" if seconds < 100 else f"{seconds:,.0f} s"


def intervals(heading: str, table: pd.DataFrame, pattern: str) -> Column:
    """From three columns: a value, and the ends of its interval."""
    cells = []
    for value, low, high in table.astype(float).itertuples(index=False):
        ends = "" if pd.isna(low) else f" [{pattern.format(low)}, {pattern.format(high)}]"
        cells.append("-" if pd.isna(value) else pattern.format(value) + ends)
    return Column(heading, cells, table.iloc[:, 0].astype(float).tolist())


def pattern(metric: ScoredMetric) -> str:
    if metric.is_share and metric.worst is not None:
        return "{:.1%}"
    return "{:z.2f}" if metric.is_in_db else "{:z.4g}"


def board_columns(board: pd.DataFrame, metric: ScoredMetric | None = None) -> list[Column]:
    columns = [
        numbers("rank", board["rank"], "{:.0f}"),
        text("algorithm", board["algorithm"]),
        text("told", board["told"]),
    ]
    if "assume" in board:
        columns.append(text(ASSUMES, board["assume"]))
    if metric:
        columns.append(intervals(one_line(metric.title), board[metric.columns], pattern(metric)))
    else:
        columns += _gap_columns(board)
    has_products = board["products"].notna().any()
    if board["seconds"].notna().any() or not has_products:
        seconds = board["seconds"].tolist()
        columns.append(Column("time", list(map(_duration, seconds)), seconds))
    if has_products:
        columns.append(numbers("products", board["products"], "{:,.0f}"))
    return [*columns, numbers("failed", board["failures"], "{:,.0f}")]


def _gap_columns(board: pd.DataFrame) -> list[Column]:
    columns, has_recovery = [], board["recovered"].notna().any()
    if board["gap_db"].notna().any() or not has_recovery:
        columns.append(intervals("gap (dB)", board[GAP], "{:z.2f}"))
        columns.append(numbers("median", board["median_gap_db"]))
        columns.append(numbers("in 3 dB", board["within_3db"], "{:.0%}"))
    if has_recovery:
        columns.append(intervals("recovered", board[RECOVERED], "{:.0%}"))
    return columns


def metric_columns(names: pd.Series, means: Mapping[ScoredMetric, pd.DataFrame]) -> list[Column]:
    """Each algorithm's mean of each metric, with its interval."""
    columns = [
        intervals(one_line(metric.title), table.reindex(names), pattern(metric))
        for metric, table in means.items()
    ]
    return _narrowest(names, columns)


def part_columns(
    names: pd.Series, parts: dict[str, pd.DataFrame], measure: list[str], pattern: str
) -> list[Column]:
    """Each algorithm's `measure`, with its interval, in each part of an experiment that has it."""
    columns = [
        intervals(one_line(title), part.set_index("algorithm")[measure].reindex(names), pattern)
        for title, part in parts.items()
        if part[measure[0]].notna().any()
    ]
    return _narrowest(names, columns)


def _narrowest(names: pd.Series, columns: list[Column]) -> list[Column]:
    """With a row for each algorithm, or turned if that makes a wide table narrower."""
    headings = [column.heading for column in columns]
    across, down = (
        sum(max(len(key), _INTERVAL_WIDTH) + 2 for key in keys) for keys in (headings, names)
    )
    if across <= max(_WIDEST, down):
        return [text("algorithm", names), *columns]
    turned = [text("", headings)]
    for row, name in enumerate(names):
        values = [column.numbers[row] for column in columns if column.numbers]
        turned.append(Column(one_line(name), [column.cells[row] for column in columns], values))
    return turned


def rows(columns: list[Column]) -> list[tuple[str, ...]]:
    return list(zip(*(column.cells for column in columns), strict=True))


def markdown_text(words: str) -> str:
    """Escaped for anywhere in a Markdown line, its start included."""
    words = re.sub(r"([\\`*_\[\]|~#$!@])", r"\\\1", one_line(words))
    words = re.sub(r"^(\s*\d*)([-+.)=])(?=\s|$)", r"\1\\\2", words) if len(words) > 1 else words
    return words.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def markdown(columns: list[Column]) -> str:
    lines = [[column.heading for column in columns], *rows(columns)]
    escaped = [" | ".join(map(markdown_text, line)) for line in lines]
    escaped.insert(1, " | ".join(":--" if column.numbers is None else "--:" for column in columns))
    return "".join(f"| {line} |\n" for line in escaped)


def latex(columns: list[Column]) -> str:
    """A tabular that needs the booktabs package."""

    def escape(cell: str, column: Column) -> str:
        cell = cell.translate(str.maketrans(_LATEX))
        return cell if column.numbers is None else re.sub(r"-(?=\d)", "$-$", cell)

    lines = [[column.heading for column in columns], *rows(columns)]
    head, *body = (" & ".join(map(escape, line, columns)) + r" \\" for line in lines)
    alignment = "".join("l" if column.numbers is None else "r" for column in columns)
    start = f"\\begin{{tabular}}{{{alignment}}}"
    return "\n".join(
        [start, r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""]
    )


def csv(table: pd.DataFrame, header: bool = True) -> str:
    """With an apostrophe before any text that a spreadsheet would run as a formula."""
    labels = [name for name, dtype in table.dtypes.items() if not is_numeric_dtype(dtype)]
    safe = table.rename(columns=_not_a_formula)
    for name in labels:
        safe[_not_a_formula(name)] = table[name].map(_not_a_formula)
    return safe.to_csv(index=False, header=header, float_format="%.6g", lineterminator="\n")


def _not_a_formula(cell: object) -> object:
    return _FORMULA.sub("'", cell) if isinstance(cell, str) else cell


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """A part at a time, since a large table takes much more memory as text."""
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        file.write(csv(table.head(0)))
        for start in range(0, len(table), _ROWS_AT_ONCE):
            file.write(csv(table.iloc[start : start + _ROWS_AT_ONCE], header=False))
