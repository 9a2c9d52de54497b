"""Which figures a report has, and what goes into each."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from csbench.report import mse_figures, result_figures
from csbench.report.drawing import Builder
from csbench.report.figure import Figure, Palette
from csbench.report.panels import Panels
from csbench.report.phase_figures import phase_diagram
from csbench.report.shortlist import Shortlist
from csbench.scores.board import Scores
from csbench.scores.table import noise_level
from csbench.theory.replica import NO_REGION

NAMES = (
    *("mse-setting", "mse-noise", "mse-rate", "mse-n"),
    *("regions", "gap-maps", "gap-time", "head-to-head"),
)


@dataclass(frozen=True)
class ReportFigures:
    """What figures share is made on first use, so its failure costs only those that need it."""

    scores: Scores
    board: pd.DataFrame
    cells: pd.DataFrame
    algorithms: list[str]  # in the experiment's order
    settings: dict[str, dict[str, Any]]
    reference: str
    wanted: dict[str, Any]

    def builders(self) -> Mapping[str, Builder]:
        along = [partial(self._mse_against, axis) for axis in mse_figures.AXES]
        others = [self._regions, self._gap_maps, self._gap_time, self._head_to_head]
        builders: list[Builder] = [self._mse_by_setting, *along, *others]
        return dict(zip(NAMES, builders, strict=True))

    @cached_property
    def _shortlist(self) -> Shortlist:
        return Shortlist.of(self.board)

    @cached_property
    def _shown_board(self) -> pd.DataFrame:
        return self.board[self.board["algorithm"].isin(self._shortlist.best)]

    @cached_property
    def _shown_cells(self) -> pd.DataFrame:
        return self.cells[self.cells["algorithm"].isin(self._shortlist.best)]

    @cached_property
    def _panels(self) -> Panels:
        return Panels(self._shown_cells, self.settings)

    @cached_property
    def _palette(self) -> Palette:
        shortlist = self._shortlist
        if len(shortlist.best) == shortlist.total:
            # A label that was changed in the table is not among the experiment's.
            return Palette(list(dict.fromkeys([*self.algorithms, *shortlist.best])))
        return Palette(shortlist.best + shortlist.front)

    @cached_property
    def _counts(self) -> pd.Series:
        """The most noise levels, and the most rates, at any one setting and size."""
        cells = self.cells[["setting", "n", "rate"]].assign(gamma_db=noise_level(self.cells))
        return cells.groupby(["setting", "n"])[["gamma_db", "rate"]].nunique().max()

    def _axes(self) -> set[str]:
        """An axis along which nothing varies gets no figure, unless some cell would have none."""
        axes = set(self._counts.index[self._counts > 1])
        if not np.isfinite(self.cells["gamma_db"]).all():
            axes.add("rate")
        if self.cells.groupby("setting")["n"].nunique().max() > 1:
            axes.add("n")
        if not axes and not mse_figures.compares_settings(self._shown_cells):
            axes.add("rate")
        return axes

    def _mse_by_setting(self) -> Figure | None:
        figure = mse_figures.mse_by_setting(self._shown_cells, self._palette, self.wanted)
        return self._shortlist.noted(figure)

    def _mse_against(self, axis: str) -> Figure | None:
        if axis not in self._axes():
            return None
        figure = mse_figures.mse_against(axis, self._panels, self._palette, self.wanted)
        return self._shortlist.noted(figure)

    def _regions(self) -> Figure | None:
        prior = self._panels.prior_of_regions
        if prior is None or (self.cells["region"] == NO_REGION).all():
            return None
        return phase_diagram(prior, self.cells)

    def _gap_maps(self) -> Figure | None:
        if not self._counts.min() > 1:
            return None
        board, prior = self._shown_board, self._panels.prior_of_regions
        names = board.loc[board["told"] != "support", "algorithm"].tolist()
        figure = result_figures.gap_maps(self.cells, names, prior, self.wanted)
        return self._shortlist.noted(figure)

    def _gap_time(self) -> Figure | None:
        figure = result_figures.gap_against_time(self.board, self._palette, self.reference)
        return self._shortlist.noted(figure, with_front=True)

    def _head_to_head(self) -> Figure | None:
        board = self._shown_board
        names = board.loc[board["rank"].notna(), "algorithm"].tolist()
        return self._shortlist.noted(result_figures.head_to_head(self.scores.pairs(names), names))
