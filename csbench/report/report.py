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
from csbench.report.markdown import markdown
from csbench.report.scores import Scores, boards_by, checked_results
from csbench.text import printable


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
        self.leaderboard = self._scores.board()
        self.reference = words.REFERENCES[self._scores.reference]
        self.title = Path(results.attrs.get("source") or "csbench results").stem
        by_setting = self._titled(self._boards("setting"), str)
        by_region = {} if by_setting else self._boards("region")
        by_size = self._boards("n") if results.groupby("setting")["n"].nunique().max() > 1 else {}
        self.parts = {
            "setting": by_setting,
            "region": self._titled(by_region, words.region_name),
            "N": self._titled(by_size, "N = {:,}".format),
        }
        self.cells = self._scores.cells()  # after the parts, so that both are not held at once
        self.headline = words.headline(self.leaderboard, by_region, by_setting)
        self.notes = list(words.notes(results, self.leaderboard))

    def _boards(self, by: str) -> dict[Any, pd.DataFrame]:
        if self.results[by].nunique() < 2:
            return {}
        return boards_by(self.results, by, sort=by != "setting")

    def _titled(self, boards: dict[Any, pd.DataFrame], title: Callable[[Any], str]) -> dict:
        """A part that has a better reference than the whole says so."""
        titled = {}
        for key, board in boards.items():
            own = words.REFERENCES[board["reference"].iloc[0]]
            titled[title(key) + f" (to {own})" * (own != self.reference)] = board
        return titled

    def tables(self) -> dict[str, list[tables.Column]]:
        """The leaderboard, then the gaps by setting, region and size, under their titles."""
        found = {f"Gap to {self.reference}": tables.board_columns(self.leaderboard)}
        for name, parts in self.parts.items():
            if parts:
                found[f"Gap by {name}, in dB"] = tables.gap_columns(self.leaderboard, parts)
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
