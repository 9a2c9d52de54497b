"""A report as HTML: one file that works offline, or a fragment for a notebook."""

import base64

import jinja2

from csbench.report import drawing, tables, words
from csbench.report.contents import Contents

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("csbench.report"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters["base64"] = lambda file: base64.b64encode(file).decode()
_templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}


def page(report: Contents, drawn: drawing.Drawn, script: str, notices: list[str]) -> str:
    """Without the `script` that draws figures, it shows those that were drawn as pictures."""
    figures = {
        name: each
        for name, each in report.distinct_figures.items()
        if script or name in drawn.files
    }
    boards = {"All cells": report.leaderboard}
    boards |= {title: board for parts in report.parts.values() for title, board in parts.items()}
    return _templates.get_template("page.html").render(
        report=report,
        boards={
            title: tables.board_columns(board, report.metric) for title, board in boards.items()
        },
        breakdowns=report.breakdowns().items(),
        failures=report.failures,
        facts=list(words.provenance(report.results)),
        figures=figures,
        files=drawn.files,
        notices=notices,
        vega=script,
    )


def notebook(report: Contents) -> str:
    """With no script, which notebooks do not run when they are opened again."""
    drawn = drawing.draw(report.built, ["svg"])
    return _templates.get_template("notebook.html").render(
        report=report, files=drawn.files, notices=drawing.apologies(drawn.left_out)
    )
