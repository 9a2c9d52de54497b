"""The leaderboard as people read it, and as Markdown, LaTeX and CSV. Users' text stays text."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from csbench.text import printable

_ROWS_AT_ONCE = 50_000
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
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:,.{int(seconds < 100)}f} s"


def board_columns(board: pd.DataFrame) -> list[Column]:
    seconds, has_products = board["seconds"].tolist(), board["products"].notna().any()
    costs = [Column("time", list(map(_duration, seconds)), seconds)]
    costs = costs if board["seconds"].notna().any() or not has_products else []
    costs += [numbers("products", board["products"], "{:,.0f}")] if has_products else []
    return [
        numbers("rank", board["rank"], "{:.0f}"),
        text("algorithm", board["algorithm"]),
        text("told", board["told"]),
        numbers("gap (dB)", board["gap_db"]),
        numbers("95%", board["gap_high_db"] - board["gap_db"], "±{:.2f}"),
        numbers("median", board["median_gap_db"]),
        numbers("in 3 dB", board["within_3db"], "{:.0%}"),
        *costs,
        numbers("failed", board["failures"], "{:,.0f}"),
    ]


def gap_columns(board: pd.DataFrame, parts: dict[str, pd.DataFrame]) -> list[Column]:
    """Each algorithm's gap in each part of an experiment."""
    names = board["algorithm"]
    gaps = {
        title: part.set_index("algorithm")["gap_db"].reindex(names) for title, part in parts.items()
    }
    if sum(len(title) + 2 for title in parts) > max(64, sum(len(name) + 2 for name in names)):
        # Turned, to keep it narrow.
        turned = pd.DataFrame(gaps).T
        return [text("", turned.index), *(numbers(one_line(name), turned[name]) for name in turned)]
    return [text("algorithm", names), *(numbers(one_line(k), v) for k, v in gaps.items())]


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
        return cell if column.numbers is None else re.sub(r"^-(?=\d)", "$-$", cell)

    lines = [[column.heading for column in columns], *rows(columns)]
    head, *body = (" & ".join(map(escape, line, columns)) + r" \\" for line in lines)
    alignment = "".join("l" if column.numbers is None else "r" for column in columns)
    start = f"\\begin{{tabular}}{{{alignment}}}"
    return "\n".join(
        [start, r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""]
    )


def csv(table: pd.DataFrame, header: bool = True) -> str:
    """With an apostrophe before any label that a spreadsheet would run as a formula."""
    labels = {
        name: table[name].astype(str).str.replace(r"^(?=\s*[-=+@]|[\t\r])", "'", regex=True)
        for name in ("algorithm", "setting")
        if name in table
    }
    safe = table.assign(**labels)
    return safe.to_csv(index=False, header=header, float_format="%.6g", lineterminator="\n")


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """A part at a time, since a large table takes much more memory as text."""
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        file.write(csv(table.head(0)))
        for start in range(0, len(table), _ROWS_AT_ONCE):
            file.write(csv(table.iloc[start : start + _ROWS_AT_ONCE], header=False))
