"""Everything that there is to show of a run."""

import os
import warnings
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from csbench.errors import unknown
from csbench.report import drawing, tables, words
from csbench.report.figure import Figure
from csbench.report.headline import headline
from csbench.report.markdown import markdown
from csbench.report.tables import Column
from csbench.scores.board import Scores
from csbench.scores.table import checked_results
from csbench.text import printable
from csbench.theory.replica import NO_REGION


class Report:
    """The tables and figures of some results. In a notebook, it shows itself.

    `rate`, `gamma_db`, `n` and `setting` pick what a figure shows of an axis that it does not run
    along.
    """

    def __init__(
        self,
        results: pd.DataFrame,
        *,
        rate: float | None = None,
        gamma_db: float | None = None,
        n: int | None = None,
        setting: str | None = None,
    ) -> None:
        self.results = results = checked_results(results)
        self._scores, labels = Scores(results), list(results["setting"].unique())
        if setting not in (None, *labels):
            raise unknown("setting", setting, labels)
        wanted = {"rate": rate, "gamma_db": gamma_db, "n": n, "setting": setting}
        self._wanted = {key: value for key, value in wanted.items() if value is not None}
        self.leaderboard, whole = self._scores.board(), self._scores.summary()
        self.reference = words.REFERENCES[self._scores.reference]
        self.title = Path(results.attrs.get("source") or "csbench results").stem
        by_setting = self._boards("setting")
        has_sizes = results.groupby("setting")["n"].nunique().max() > 1
        by_place = {
            "setting": by_setting,
            # A region's mean over unlike matrices would say little.
            "region": {} if by_setting else self._boards("region"),
            "N": self._boards("n") if has_sizes else {},
        }
        titles: dict[str, Callable[[Any], str]] = {
            "setting": str,
            "region": words.region_name,
            "N": "N = {:,}".format,
        }
        self.parts = {kind: self._titled(own, titles[kind]) for kind, own in by_place.items()}
        self.cells = self._scores.cells()  # after the parts, so that both are not held at once
        kind = next((kind for kind, own in by_place.items() if own), "")
        places = {
            place if kind == "setting" else f"{place:,}": board
            for place, board in by_place.get(kind, {}).items()
            if place != NO_REGION
        }
        self.headline = headline(whole, kind, places)
        self.notes = list(words.notes(results, self.leaderboard))

    def _boards(self, by: str) -> dict[Any, pd.DataFrame]:
        if self.results[by].nunique() < 2:
            return {}
        return self._scores.parts(by, sort=by != "setting")

    def _titled(self, boards: dict[Any, pd.DataFrame], title: Callable[[Any], str]) -> dict:
        """A part that has a better reference than the whole says so."""
        titled = {}
        for key, board in boards.items():
            name, own = title(key), words.REFERENCES[board["reference"].iloc[0]]
            titled[name if own == self.reference else f"{name} (to {own})"] = board
        return titled

    @property
    def board_title(self) -> str:
        if self.leaderboard["gap_db"].isna().all() and self.leaderboard["recovered"].notna().any():
            return "Share recovered"
        return f"Gap to {self.reference}"

    def tables(self) -> dict[str, list[Column]]:
        """The breakdowns, and then the leaderboard, under their titles."""
        return self.breakdowns() | {self.board_title: tables.board_columns(self.leaderboard)}

    def breakdowns(self) -> dict[str, list[Column]]:
        """Gaps, stalls and recoveries, by setting, region and size."""
        names, found = self.leaderboard["algorithm"], {}
        splits = {kind: parts for kind, parts in self.parts.items() if parts}
        for kind, parts in splits.items():
            if any(part["gap_db"].notna().any() for part in parts.values()):
                columns = tables.part_columns(names, parts, tables.GAP, "{:z.1f}")
                found[f"Gap by {kind}, in dB"] = columns
            if any(part["recovered"].notna().any() for part in parts.values()):
                columns = tables.part_columns(names, parts, tables.RECOVERED, "{:.0%}")
                found[f"Share recovered by {kind}, where the bound is zero"] = columns
        kind, parts = next(iter(splits.items()), ("", {"stalled": self.leaderboard}))
        if stalling := {title: part for title, part in parts.items() if part["stalls"].any()}:
            title = f"Stalls by {kind}" if kind else "Stalls"
            found[title] = tables.part_columns(names, stalling, tables.STALLED, "{:.0%}")
        return found

    @cached_property
    def failures(self) -> list[words.Failure]:
        return list(words.failures(self.results))

    @cached_property
    def built(self) -> drawing.Built:
        """The figures, and why any could not be built."""
        from csbench.report.report_figures import ReportFigures

        facts = self.results.attrs
        figures = ReportFigures(
            scores=self._scores,
            board=self.leaderboard,
            cells=self.cells,
            algorithms=list(facts.get("algorithms") or self.results["algorithm"].unique()),
            settings=facts.get("settings", {}),
            reference=self.reference,
            wanted=self._wanted,
        )
        return drawing.build(figures.builders())

    @property
    def figures(self) -> dict[str, Figure]:
        """Those of the figures that these results have the axes for, by name."""
        return self.built.figures

    def markdown(self) -> str:
        """The whole report, with links to `figures/`."""
        links = {name: f"figures/{name}.svg" for name in self.figures}
        return markdown(self, links, self.built.left_out)

    def latex(self) -> str:
        """The tables, for the booktabs package."""
        return "\n".join(
            f"% {title}\n{tables.latex(columns)}" for title, columns in self.tables().items()
        )

    def save(self, folder: "str | os.PathLike[str]") -> Path:
        """Write the page, the tables and the figures, and return the page's path.

        Only csbench's own files are replaced. It warns of a name that is taken, and of a figure
        that is left out.
        """
        from csbench.report.saving import save_report

        saved = save_report(self, folder)
        for notice in saved.notices:
            warnings.warn(printable(notice), stacklevel=2)
        return saved.page

    def _repr_html_(self) -> str:
        from csbench.report.page import notebook

        return notebook(self)
