"""Leaderboards and failures, as text."""

import shlex
from collections.abc import Iterator

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from csbench.report.scores import EXACT, leaderboard
from csbench.runner.rows import FAILURES
from csbench.text import printable

_REFERENCES = {"mmse": "the replica MMSE", "genie": "the genie", "guess": "guessing"}
_SHOWN_KINDS = 3  # of failure, for each algorithm


def _number(value: float, pattern: str) -> str:
    return "-" if pd.isna(value) else format(value, pattern)


def _decibels(value: float) -> str:
    return _number(value, "z.2f")


def _duration(seconds: float) -> str:
    if pd.isna(seconds):
        return "-"
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:,.{int(seconds < 100)}f} s"


def _table(title: str, headings: list[str], rows: Iterator[list[str]]) -> Table:
    table = Table(
        box=box.SIMPLE_HEAD,
        title=title,
        title_justify="left",
        pad_edge=False,
        collapse_padding=True,
    )
    table.min_width = len(title)
    for heading in headings:
        is_text = heading in ("algorithm", "told")
        table.add_column(
            heading,
            justify="left" if is_text else "right",
            overflow="fold",
            no_wrap=heading != "algorithm",
        )
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    return table


def show_leaderboard(results: pd.DataFrame, console: Console) -> None:
    board = leaderboard(results)
    reference = _REFERENCES[board["reference"].iloc[0]]
    headings = ["rank", "algorithm", "told", "gap", "95%", "median", "<3 dB", "time", "failed"]
    rows = (
        [
            *(_number(row.rank, "d"), row.algorithm, row.told, _decibels(row.gap_db)),
            "-" if pd.isna(row.gap_high_db) else f"±{row.gap_high_db - row.gap_db:.2f}",
            *(_decibels(row.median_gap_db), _number(row.within_3db, ".0%"), _duration(row.seconds)),
            f"{row.failures:,}",
        ]
        for row in board.itertuples()
    )
    console.print()
    console.print(_table(f"Gap to {reference}, in dB", headings, rows))

    for by, heading in (("region", "Region {}"), ("n", "n = {}")):
        if results[by].nunique() > 1:
            gaps = leaderboard(results, by).pivot(index="algorithm", columns=by, values="gap_db")
            gaps = gaps.reindex(board["algorithm"])
            console.print(_breakdown(by, heading, gaps))
    for note in _notes(results, board):
        console.print(Text(printable(note)))


def _breakdown(by: str, heading: str, gaps: pd.DataFrame) -> Table:
    gaps = gaps.rename(columns=heading.format)
    first = "algorithm"
    if len(gaps.columns) > max(5, len(gaps)):  # keep it narrow
        gaps, first = gaps.T, ""
    rows = ([name, *map(_decibels, values)] for name, values in gaps.iterrows())
    return _table(f"Gap by {by}, in dB", [first, *gaps.columns], rows)


def _notes(results: pd.DataFrame, board: pd.DataFrame) -> Iterator[str]:
    if len(results) < results.attrs.get("solves", 0):
        yield f"The run is unfinished: {len(results):,} of {results.attrs['solves']:,} solves."
    if results["trial"].nunique() == 1:
        yield "One trial gives no interval, so it cannot tell algorithms apart."
    if board["reference"].iloc[0] != "mmse":
        yield "No theory covers data from a file, so there is no bound."
    elif (board.loc[board["told"] != "support", "gap_db"] < 0).any():
        yield "A gap can be negative: the bound is for large N, and trials scatter."
    if (results["mmse"] < EXACT * results["guess_mse"]).any():
        yield "Where the bound is zero or nearly, an error 140 dB below guessing counts as exact."
    for row in board.itertuples():
        if row.told == "support":
            yield f"{row.algorithm} is told the support, so it is a reference and has no rank."
        elif pd.isna(row.rank) and not row.skipped:
            yield f"{row.algorithm} has not reached every cell, so it has no rank."
        if row.skipped:
            own = results[
                (results["algorithm"] == row.algorithm) & (results["status"] == "skipped")
            ]
            yield f"{row.algorithm} skipped {row.skipped:,} solves. {own['message'].iloc[0]}"
        if row.not_converged:
            yield f"{row.algorithm} did not converge in {row.not_converged:,} solves, which are scored as they stand."
        if row.failures:
            yield f"{row.algorithm} failed in {row.failures:,} solves, which are scored as guesses."


def show_failures(results: pd.DataFrame, console: Console) -> None:
    """Each algorithm's commonest failures, with a traceback and the command that repeats one."""
    failed = results[results["status"].isin(FAILURES)]
    if failed.empty:
        console.print("No solve failed.")
    for label, own in failed.groupby("algorithm", sort=False):
        # Messages that differ only in their numbers are one kind.
        kinds = own.groupby([own["status"], own["message"].str.replace(r"[\d.]+", "", regex=True)])
        for _, kind in sorted(kinds, key=lambda item: -len(item[1]))[:_SHOWN_KINDS]:
            first = kind.iloc[0]
            heading = f"{label}: {first['status']} in {len(kind):,} solves. {first['message']}"
            console.print(Text(printable(heading), "bold"), soft_wrap=True)
            lines = [first["log"].rstrip(), _how_to_repeat(results.attrs["source"], first), ""]
            console.print(Text(printable("\n".join(lines).lstrip("\n"))), soft_wrap=True)
        if len(kinds) > _SHOWN_KINDS:
            console.print(
                f"There are {len(kinds) - _SHOWN_KINDS} more kinds in the results' `message` column.\n"
            )


def _how_to_repeat(source: str, row: pd.Series) -> str:
    cell = {"trial": row["trial"], "n": row["n"], "rate": f"{row['rate']:.8g}"}
    if pd.notna(row["noise_var"]):
        cell["noise_var"] = f"{row['noise_var']:.6g}"
    if not source:
        arguments = ", ".join(f"{key}={value}" for key, value in cell.items())
        return f"Its problem is experiment.instance({arguments}).problem"
    options = [f"--{key.replace('_', '-')}={value}" for key, value in cell.items()]
    return "Repeat it with: " + shlex.join(
        ["csbench", "debug", *options, "--", source, row["algorithm"]]
    )
