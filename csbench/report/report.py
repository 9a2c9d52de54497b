"""Everything that there is to show of a run, and writing it out."""

import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from csbench.errors import unknown
from csbench.report import tables, words
from csbench.report.figure import Figure, Palette, save_all
from csbench.report.panels import Panels
from csbench.report.scores import Scores, bare, checked_results
from csbench.theory.replica import NO_REGION

_FIGURES = (
    *("mse-setting", "mse-noise", "mse-rate", "mse-n"),
    *("regions", "gap-maps", "gap-time", "head-to-head"),
)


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
        self.leaderboard, self.cells = self._scores.board(), self._scores.cells()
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
        self.headline = words.headline(self.leaderboard, by_region, by_setting)
        self.notes = list(words.notes(results, self.leaderboard))

    def _boards(self, by: str) -> dict[Any, pd.DataFrame]:
        if self.results[by].nunique() < 2:
            return {}
        parts = bare(self.results).groupby(by, sort=by != "setting")
        return {key: Scores(part).board() for key, part in parts}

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
    def figures(self) -> dict[str, Figure]:
        """Those of the figures that these results have the axes for, by name."""
        from csbench.report import mse_figures, result_figures
        from csbench.report.phase_figures import phase_diagram

        cells, board = self.cells, self.leaderboard
        panels = Panels(cells, self.results.attrs.get("settings", {}))
        prior = panels.prior_of_regions
        palette = Palette(
            list(self.results.attrs.get("algorithms") or self.results["algorithm"].unique())
        )
        contenders = board.loc[board["told"] != "support", "algorithm"].tolist()
        # An axis along which nothing varies gets no figure, unless some cell would have none.
        counts = cells.groupby(["setting", "n"])[["gamma_db", "rate"]].nunique().max()
        varying = set(counts.index[counts > 1])
        varying |= {"rate"} if not np.isfinite(cells["gamma_db"]).all() else set()
        varying |= {"n"} if self.parts["N"] else set()
        by_setting = mse_figures.mse_by_setting(cells, palette, self._wanted)
        varying |= set() if varying or by_setting else {"rate"}
        figures = [
            by_setting,
            *(
                mse_figures.mse_against(axis, panels, palette, self._wanted)
                if axis in varying
                else None
                for axis in mse_figures.AXES
            ),
            phase_diagram(prior, cells) if prior and (cells["region"] != NO_REGION).any() else None,
            result_figures.gap_maps(cells, contenders, prior, self.reference, self._wanted)
            if counts.min() > 1
            else None,
            result_figures.gap_against_time(board, palette, self.reference),
            result_figures.head_to_head(
                self._scores.pairs(), board.loc[board["rank"].notna(), "algorithm"].tolist()
            ),
        ]
        return {name: figure for name, figure in zip(_FIGURES, figures, strict=True) if figure}

    def markdown(self) -> str:
        """The whole report, with links to `figures/`."""
        escape = tables.markdown_text
        blocks = [
            f"# {escape(self.title)}",
            escape(self.results.attrs.get("description", "")),
            escape(self.headline),
        ]
        for title, columns in self.tables().items():
            blocks += [f"## {title}", tables.markdown(columns).rstrip()]
        blocks.append("\n".join(f"- {escape(note)}" for note in self.notes))
        blocks += ["## Figures"] * bool(self.figures)
        blocks += [
            f"![{name}](figures/{name}.svg)\n\n{figure.caption}"
            for name, figure in self.figures.items()
        ]
        if failures := [f"- {escape(failure.heading)}" for failure in words.failures(self.results)]:
            blocks += ["## Failures", "\n".join(failures)]
        facts = (f"- **{name}:** {escape(value)}" for name, value in words.provenance(self.results))
        return "\n\n".join(filter(None, [*blocks, "## The experiment", "\n".join(facts)])) + "\n"

    def latex(self) -> str:
        """The tables, for the booktabs package."""
        return "\n".join(
            f"% {title}\n{tables.latex(columns)}" for title, columns in self.tables().items()
        )

    def save(self, folder: "str | os.PathLike[str]") -> Path:
        """Write the page, the tables and the figures, and return the page's path."""
        from csbench.report.page import page

        folder = Path(folder).expanduser()
        for name in set(_FIGURES) - set(self.figures):  # an earlier report's would now mislead
            for ending in ("svg", "pdf"):
                (folder / "figures" / f"{name}.{ending}").unlink(missing_ok=True)
        save_all(self.figures, folder / "figures")
        files = {
            "index.html": page(self),
            "leaderboard.md": self.markdown(),
            "leaderboard.tex": self.latex(),
            "leaderboard.csv": tables.csv(self.leaderboard),
            "cells.csv": tables.csv(self.cells),
        }
        for name, contents in files.items():
            (folder / name).write_text(contents, encoding="utf-8")
        return folder / "index.html"

    def _repr_html_(self) -> str:
        from csbench.report.page import notebook

        return notebook(self)
