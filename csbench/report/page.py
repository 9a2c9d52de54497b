"""A report as HTML: one file that works offline, or a fragment for a notebook."""

import base64
import uuid
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING

import jinja2
import vl_convert

from csbench.kernels.jit import cache_folder
from csbench.report import tables, words

if TYPE_CHECKING:
    from csbench.report.report import Report

_EXPORTS = "window.vegaEmbed = vegaEmbed;"
_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("csbench.report"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters["base64"] = lambda text: base64.b64encode(text.encode()).decode()
_templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}


def _vega() -> str:
    """Bundling the library takes longer than drawing every figure, so it is kept."""
    if (folder := cache_folder()) is None:
        return vl_convert.javascript_bundle(_EXPORTS)
    kept = Path(folder) / f"vega-{metadata.version('vl-convert-python')}.js"
    if not kept.exists():
        partial = kept.with_suffix(f".{uuid.uuid4().hex}")
        partial.write_text(vl_convert.javascript_bundle(_EXPORTS), encoding="utf-8")
        partial.replace(kept)
    return kept.read_text(encoding="utf-8")


def page(report: "Report") -> str:
    boards = {"All cells": report.leaderboard}
    boards |= {title: board for parts in report.parts.values() for title, board in parts.items()}
    return _templates.get_template("page.html").render(
        report=report,
        boards={title: tables.board_columns(board) for title, board in boards.items()},
        breakdowns=list(report.tables().items())[1:],
        failures=list(words.failures(report.results)),
        facts=list(words.provenance(report.results)),
        vega=_vega(),
    )


def notebook(report: "Report") -> str:
    """With no script, which notebooks do not run when they are opened again."""
    return _templates.get_template("notebook.html").render(report=report)
