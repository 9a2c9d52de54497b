"""Leaderboards and failures in a terminal."""

import pandas as pd
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.segment import Segments
from rich.table import Table
from rich.text import Text

from csbench.report import tables, words
from csbench.report.report import Report
from csbench.text import printable

_LEAST_LABEL_WIDTH = 20
_ASSUMPTION_WIDTH = 16


def _table(columns: list[tables.Column], console: Console) -> Segments:
    """Only text is folded. A table that is still too wide runs over, so no number is cut."""
    widths = [2 + max(map(cell_len, [column.heading, *column.cells])) for column in columns]
    labels = next(index for index, column in enumerate(columns) if column.numbers is None)
    limits = {}
    for index, column in enumerate(columns):
        if column.heading == tables.ASSUMES and column.numbers is None:
            limits[index] = _ASSUMPTION_WIDTH
            widths[index] = min(widths[index], 2 + _ASSUMPTION_WIDTH)
    room = max(console.width - sum(widths) + widths[labels], _LEAST_LABEL_WIDTH)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, show_edge=False)
    for index, column in enumerate(columns):
        table.add_column(
            Text(column.heading),
            justify="left" if column.numbers is None else "right",
            overflow="fold",
            max_width=room if index == labels else limits.get(index),
        )
    for row in tables.rows(columns):
        table.add_row(*map(Text, row))
    return Segments(console.render(table, console.options.update_width(sum(widths))))


def show_leaderboard(report: Report, console: Console) -> None:
    for title, columns in report.tables().items():
        console.print(
            Text(f"\n{tables.one_line(title)}", "bold"), _table(columns, console), crop=False
        )
    console.print()
    for sentence in (report.headline, *report.notes):
        console.print(Text(printable(sentence)))


def show_failures(results: pd.DataFrame, console: Console) -> None:
    failures = list(words.failures(results))
    if not failures:
        console.print("No solve failed.")
    for failure in failures:
        console.print(Text(printable(failure.heading), "bold"), soft_wrap=True)
        details = f"{failure.log}\n{failure.how_to_repeat}\n".lstrip("\n")
        console.print(Text(printable(details)), soft_wrap=True)
