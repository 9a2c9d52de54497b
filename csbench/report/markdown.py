"""A report as Markdown."""

from collections.abc import Mapping

from csbench.report import tables, words
from csbench.report.contents import Contents
from csbench.report.drawing import apologies


def markdown(report: Contents, links: Mapping[str, str], left_out: Mapping[str, str]) -> str:
    """`links` has the file of each figure that has one, and `left_out` says why others do not."""
    escape, results = tables.markdown_text, report.results
    blocks = [
        f"# {escape(report.title)}",
        escape(results.attrs.get("description", "")),
        escape(report.headline),
    ]
    for title, columns in report.tables().items():
        blocks += [f"## {escape(title)}", tables.markdown(columns).rstrip()]
    blocks.append("\n".join(f"- {escape(note)}" for note in report.notes))
    if links or left_out:
        blocks += ["## Figures", *map(escape, apologies(left_out))]
    for name, figure in report.distinct_figures.items():
        if name in links:
            blocks += [f"![{name}]({links[name]})", escape(figure.caption)]
    if failures := [f"- {escape(failure.heading)}" for failure in report.failures]:
        blocks += ["## Failures", "\n".join(failures)]
    facts = (f"- **{name}:** {escape(value)}" for name, value in words.provenance(results))
    return "\n\n".join(filter(None, [*blocks, "## The experiment", "\n".join(facts)])) + "\n"
