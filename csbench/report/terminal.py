"""Leaderboards and failures in a terminal."""

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from csbench.report import tables, words
from csbench.report.report import Report
from csbench.text import printable


def _table(columns: list[tables.Column]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, show_edge=False)
    for column in columns:
        table.add_column(
            Text(column.heading),
            justify="left" if column.numbers is None else "right",
            overflow="fold",
            no_wrap=column.heading != "algorithm",
        )
    for row in tables.rows(columns):
        table.add_row(*map(Text, row))
    return table


def show_leaderboard(report: Report, console: Console) -> None:
    for title, columns in report.tables().items():
        console.print(Text(f"\n{title}", "bold"), _table(columns))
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
