"""A comparison as plain text, Markdown or JSON."""

import math
from itertools import groupby

import msgspec

from csbench.report import tables
from csbench.report.findings import COSTS, COUNTS, Change, Findings

_VERDICTS = ("worse", "unclear", "better")
_MOST_LINES = 8  # for one algorithm, measure and verdict
_COUNTED = {
    ("missing", "worse"): "missing or newly skipped",
    ("failures", "worse"): "newly failing",
    ("failures", "unclear"): "newly failing",
    ("failures", "better"): "no longer failing",
}


def _amount(change: Change) -> str:
    if change.measure in COUNTS:
        what = _COUNTED.get((change.measure, change.verdict), "newly stalled or 10 dB worse")
        return f"solves {what}: {change.size:,}"
    if change.measure == "mse":
        pattern, amount = "{:+.2f}", f"MSE {change.size:+.2f} dB"
    elif change.measure in COSTS:
        pattern, amount = "{:.3g}", f"{change.measure} x {change.size:.3g}"
    else:
        pattern, amount = "{:+.3g}", f"{change.measure} {change.size:+.3g}"
    if math.isinf(change.size):
        return amount
    if math.isnan(change.low):
        return f"{amount} (one trial)"
    return f"{amount} ({pattern.format(change.low)} to {pattern.format(change.high)})"


def _columns(comparison: Findings) -> list[tables.Column]:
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


def _summary(comparison: Findings) -> list[str]:
    worse = ", ".join(dict.fromkeys(change.algorithm for change in comparison.regressions))
    verdict = f"Regression in {worse}." if worse else "No regression."
    return [f"{verdict} Solves compared: {comparison.paired_solves:,}.", *comparison.notes]


def as_text(comparison: Findings) -> str:
    lines = [tables.one_line(sentence) for sentence in _summary(comparison)]
    if comparison.changes:
        columns = _columns(comparison)
        widths = [max(map(len, [column.heading, *column.cells])) for column in columns]
        rows = [[column.heading for column in columns], *tables.rows(columns)]
        lines += ["", *("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)]
    return "\n".join(lines)


def as_markdown(comparison: Findings) -> str:
    blocks = [tables.markdown_text(sentence) for sentence in _summary(comparison)]
    if comparison.changes:
        blocks.append(tables.markdown(_columns(comparison)).rstrip())
    return "\n\n".join(blocks)


def as_json(comparison: Findings) -> str:
    found = {"regression": bool(comparison.regressions), **vars(comparison)}
    return msgspec.json.format(msgspec.json.encode(found)).decode()
