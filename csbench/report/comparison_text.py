"""A comparison as plain text, Markdown or JSON."""

import math
from itertools import groupby
from typing import TYPE_CHECKING

import msgspec

from csbench.report import tables

if TYPE_CHECKING:
    from csbench.report.comparison import Change, Comparison

_VERDICTS = ("worse", "unclear", "better")
_MOST_LINES = 8  # for one algorithm, measure and verdict
_COUNTED = {
    ("missing", "worse"): "missing or newly skipped",
    ("failures", "worse"): "newly failing",
    ("failures", "unclear"): "newly failing",
    ("failures", "better"): "no longer failing",
}


def _amount(change: "Change") -> str:
    if change.measure not in ("mse", "time", "products"):
        what = _COUNTED.get((change.measure, change.verdict), "newly stalled or 10 dB worse")
        return f"solves {what}: {change.size:,}"
    pattern = "{:+.2f}" if change.measure == "mse" else "{:.3g}"
    size, low, high = map(pattern.format, (change.size, change.low, change.high))
    interval = "one trial" if math.isnan(change.low) else f"{low} to {high}"
    amount = f"MSE {size} dB" if change.measure == "mse" else f"{change.measure} x {size}"
    return f"{amount} ({interval})"


def _columns(comparison: "Comparison") -> list[tables.Column]:
    rows = []
    ordered = sorted(
        comparison.changes, key=lambda c: (_VERDICTS.index(c.verdict), c.algorithm, c.measure)
    )
    for (verdict, name, _), group in groupby(
        ordered, lambda c: (c.verdict, c.algorithm, c.measure)
    ):
        changes = list(group)
        rows += [(verdict, name, _amount(change), change.scope) for change in changes[:_MOST_LINES]]
        if len(changes) > _MOST_LINES:
            rows.append(
                (verdict, name, "", f"{len(changes) - _MOST_LINES} more cells, listed in the JSON")
            )
    headings = ("verdict", "algorithm", "change (interval)", "where")
    return [
        tables.text(heading, [row[index] for row in rows]) for index, heading in enumerate(headings)
    ]


def _summary(comparison: "Comparison") -> list[str]:
    worse = ", ".join(dict.fromkeys(change.algorithm for change in comparison.regressions))
    verdict = f"Regression in {worse}." if worse else "No regression."
    return [f"{verdict} Solves compared: {comparison.paired_solves:,}.", *comparison.notes]


def as_text(comparison: "Comparison") -> str:
    columns = _columns(comparison)
    widths = [max(map(len, [column.heading, *column.cells])) for column in columns]
    rows = (
        [[column.heading for column in columns], *tables.rows(columns)]
        if comparison.changes
        else []
    )
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join([*map(tables.one_line, _summary(comparison)), *[""] * bool(lines), *lines])


def as_markdown(comparison: "Comparison") -> str:
    table = [tables.markdown(_columns(comparison)).rstrip()] * bool(comparison.changes)
    return "\n\n".join([*map(tables.markdown_text, _summary(comparison)), *table])


def as_json(comparison: "Comparison") -> str:
    found = {"regression": bool(comparison.regressions), **vars(comparison)}
    return msgspec.json.format(msgspec.json.encode(found)).decode()
