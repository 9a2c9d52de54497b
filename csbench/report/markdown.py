"""A report as Markdown."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from csbench.report import tables, words
from csbench.report.drawing import apologies

if TYPE_CHECKING:
    from csbench.report.report import Report


def markdown(report: "Report", links: Mapping[str, str], left_out: Mapping[str, str]) -> str:
    """`links` has the file of each figure that has one, and `left_out` says why others do not."""
    escape, results = tables.markdown_text, report.results
    blocks = [
        f"# {escape(report.title)}",
        escape(results.attrs.get("description", "")),
        escape(report.headline),
    ]
    for title, columns in report.tables().items():
        blocks += [f"## {title}", tables.markdown(columns).rstrip()]
    blocks.append("\n".join(f"- {escape(note)}" for note in report.notes))
    if links or left_out:
        blocks += ["## Figures", *map(escape, apologies(left_out))]
    for name, link in links.items():
        blocks += [f"![{name}]({link})", report.figures[name].caption]
    if failures := [f"- {escape(failure.heading)}" for failure in report.failures]:
        blocks += ["## Failures", "\n".join(failures)]
    facts = (f"- **{name}:** {escape(value)}" for name, value in words.provenance(results))
    return "\n\n".join(filter(None, [*blocks, "## The experiment", "\n".join(facts)])) + "\n"
