"""Which figures a report has, and what goes into each."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from csbench.report import axis_figures, result_figures
from csbench.report.axis_figures import Axis
from csbench.report.drawing import Builder
from csbench.report.figure import Figure, Palette
from csbench.report.panels import Panels
from csbench.report.phase_figures import phase_diagram
from csbench.report.shortlist import Shortlist
from csbench.report.sweep import Sweep
from csbench.scores.board import Scores
from csbench.scores.metrics import ScoredMetric
from csbench.scores.table import noise_level
from csbench.theory.replica import NO_REGION

_LONGEST_WORD = 50  # of a file's name


def _file_name(words: list[str], taken: Collection[str]) -> str:
    """Users' words as a name that is safe, and distinct on a disk that ignores case."""
    stem = "-".join(re.sub(r"[^A-Za-z0-9_]", "_", word)[:_LONGEST_WORD] for word in words)
    name, copies = stem, 1
    while name.lower() in map(str.lower, taken):
        copies += 1
        name = f"{stem}-{copies}"
    return name


@dataclass(frozen=True)
class ReportFigures:
    """What figures share is made on first use, so its failure costs only those that need it."""

    scores: Scores
    board: pd.DataFrame
    cells: pd.DataFrame
    algorithms: list[str]  # in the experiment's order
    settings: dict[str, dict[str, Any]]
    sweep: Sweep
    ranked_by: ScoredMetric | None
    metrics: list[ScoredMetric]
    reference: str
    wanted: dict[str, Any]

    def builders(self) -> Mapping[str, Builder]:
        metrics = [each for each in self.metrics if each.name != "mse"]
        first = [self.ranked_by] if self.ranked_by in metrics else []
        builders: dict[str, Builder] = {}
        for metric in dict.fromkeys([*first, None, *metrics]):
            for axis, builder in self._along_every_axis(metric):
                builders[_file_name([metric.name if metric else "mse", axis], builders)] = builder
        others = {
            "regions": self._regions,
            "gap-maps": self._gap_maps,
            "gap-time": self._gap_time,
            "head-to-head": self._head_to_head,
        }
        return builders | {_file_name(k.split("-"), builders): each for k, each in others.items()}

    def _along_every_axis(self, metric: ScoredMetric | None) -> Iterator[tuple[str, Builder]]:
        cells = cache(partial(self._cells_with, metric))
        by_parameter = {
            name: cache(partial(self._along_parameter, name, metric, cells))
            for name in self.sweep.numeric_axes
        }
        yield from by_parameter.items()
        if self._compares_settings:
            if not (by_parameter and self.sweep.is_grid):
                yield "setting", lambda: self._drawn(axis_figures.setting_axis(cells()), metric)
            elif metric is None and len(self.sweep.axes) == 1:
                # The settings are that parameter's values, so one figure has both names.
                yield "setting", next(iter(by_parameter.values()))
        for column, (name, _) in axis_figures.CELL_AXES.items():
            if column in self._axes:
                yield name.lower(), partial(self._along_cells, column, metric, cells)

    def _cells_with(self, metric: ScoredMetric | None) -> pd.DataFrame:
        if metric is None:
            return self._shown_cells
        means = self.scores.cell_means(metric, as_measured=True)
        return self._shown_cells.assign(**means.set_axis(axis_figures.METRIC_FIELDS, axis=1))

    def _along_parameter(
        self, name: str, metric: ScoredMetric | None, cells: Callable[[], pd.DataFrame]
    ) -> Figure | None:
        return self._drawn(axis_figures.parameter_axis(name, cells(), self.sweep), metric)

    def _along_cells(
        self, column: str, metric: ScoredMetric | None, cells: Callable[[], pd.DataFrame]
    ) -> Figure | None:
        panels = self._panels.cells[["panel", "algorithm"]]
        return self._drawn(axis_figures.cell_axis(column, cells().assign(**panels)), metric)

    def _drawn(self, axis: Axis, metric: ScoredMetric | None) -> Figure | None:
        figure = axis_figures.against(axis, metric, self._panels.theory, self._palette, self.wanted)
        return self._shortlist.noted(figure)

    @cached_property
    def _compares_settings(self) -> bool:
        return axis_figures.compares_settings(self.cells)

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

    @cached_property
    def _axes(self) -> set[str]:
        """An axis along which nothing varies gets no figure, unless some cell would have none."""
        axes = set(self._counts.index[self._counts > 1])
        if not np.isfinite(self.cells["gamma_db"]).all():
            axes.add("rate")
        if self.cells.groupby("setting")["n"].nunique().max() > 1:
            axes.add("n")
        if not axes and not self._compares_settings:
            axes.add("rate")
        return axes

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
        figure = result_figures.head_to_head(self.scores.pairs(names), names)
        if figure and self.ranked_by:
            figure = replace(figure, spec=figure.spec | {"title": "Who beats whom, by the gap"})
        return self._shortlist.noted(figure)
