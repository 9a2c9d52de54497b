"""Writing a report, or a prior's figures, into a folder."""

import os
from dataclasses import dataclass
from pathlib import Path

from csbench.model.priors.base import Prior
from csbench.output import output_folder
from csbench.report import bundle, drawing, tables
from csbench.report.contents import Contents
from csbench.report.first_release import adopt_report
from csbench.report.markdown import markdown
from csbench.report.page import page
from csbench.report.phase_figures import theory_builders


@dataclass(frozen=True)
class SavedReport:
    page: Path
    notices: list[str]  # of figures that were left out, and names that were taken


@dataclass(frozen=True)
class SavedFigures:
    names: list[str]
    is_complete: bool
    notices: list[str]


def save_report(report: Contents, folder: "str | os.PathLike[str]") -> SavedReport:
    with output_folder(folder) as output:
        adopt_report(output)
        # These need no figure, so they do not wait for one.
        output.write("leaderboard.tex", report.latex())
        output.write("leaderboard.csv", tables.csv(report.leaderboard))
        output.write_with("cells.csv", lambda path: tables.write_csv(report.cells, path))

        script = bundle.kept()
        drawn = drawing.draw(report.built, with_bundle=not script)
        if drawn.bundle.files:
            script = drawn.bundle.files["js"].decode()
            bundle.keep(script)
        links = drawing.save(drawn, report.figures, output, "figures/")
        output.remove_earlier("figures")  # of other axes or metrics, which would now mislead
        output.write("leaderboard.md", markdown(report, links, drawn.left_out))
        notices = _shortcomings(report.built, drawn, script)
        path = output.write("index.html", page(report, drawn, script, notices))
    return SavedReport(path, notices + output.notices())


def _shortcomings(built: drawing.Built, drawn: drawing.Drawn, script: str) -> list[str]:
    if script:  # then a browser can still draw what the renderer could not
        unsaved = {name: why for name, why in drawn.left_out.items() if name in built.figures}
        left_to_page = drawing.apologies(unsaved, "left out of all but the page")
        return drawing.apologies(built.left_out) + left_to_page
    notices = drawing.apologies(drawn.left_out)
    if drawn.files:
        notices.append(f"The page's figures are still pictures: {drawn.bundle.error}.")
    return notices


def save_theory(prior: Prior, folder: Path) -> SavedFigures:
    builders = theory_builders(prior)
    drawn = drawing.draw(drawing.build(builders))
    with output_folder(folder) as output:
        links = drawing.save(drawn, builders, output)
    notices = drawing.apologies(drawn.left_out) + output.notices()
    return SavedFigures(list(links), not drawn.left_out, notices)
