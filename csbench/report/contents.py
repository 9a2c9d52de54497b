"""Everything that there is to show of a run, apart from the form that it is shown in."""

import numbers
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from csbench.errors import InputError, unknown
from csbench.report import drawing, tables, words
from csbench.report.figure import Figure
from csbench.report.headline import headline
from csbench.report.sweep import Sweep, shown
from csbench.report.tables import Column
from csbench.scores.board import Scores
from csbench.scores.metrics import SCORE_COLUMNS, chosen_metric, extra_metrics
from csbench.scores.table import checked_results
from csbench.theory.replica import NO_REGION

_CELL_PICKS = ("rate", "m", "gamma_db", "n")
_MOST_SETTINGS = 12  # in one table, if they can be summed up by parameter

Boards = dict[Any, pd.DataFrame]


def require_pickable(results: pd.DataFrame, names: list[str]) -> None:
    choices = [*_CELL_PICKS, "setting", *results.attrs.get("axes", ())]
    for name in names:
        if name not in choices:
            raise unknown("column to pick a slice by:", name, choices)


class Contents:
    def __init__(
        self,
        results: pd.DataFrame,
        *,
        metric: str | None = None,
        higher_is_better: bool | None = None,
        **at: Any,
    ) -> None:
        self.results = results = checked_results(results)
        self.metric = chosen_metric(results, metric, higher_is_better)
        self._extra_metrics = [each for each in extra_metrics(results) if each.name != metric]
        self._metrics = [*filter(None, [self.metric]), *self._extra_metrics]
        self._sweep, self._scores = Sweep(results), Scores(results)
        self._wanted = self._picked(at)
        self.leaderboard = self._scores.board(self.metric)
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
        self.parts = self._titled_parts(by_place)
        self.cells = self._cells()  # after the parts, so that both are not held at once
        kind = next((kind for kind, own in by_place.items() if own), "")
        places = {
            place if kind == "setting" else f"{place:,}": board
            for place, board in by_place.get(kind, {}).items()
            if place != NO_REGION
        }
        self.headline = headline(self._scores.summary(self.metric), kind, places, self.metric)
        self.notes = list(words.notes(results, self.leaderboard, self._metrics))

    def _picked(self, at: Mapping[str, Any]) -> dict[str, Any]:
        """The rate, noise, size and setting that figures start at."""
        results = self.results
        require_pickable(results, list(at))
        wanted = {name: value for name, value in at.items() if value is not None}
        for name in wanted.keys() & _CELL_PICKS:
            if not isinstance(wanted[name], numbers.Real):
                raise InputError(f"{name} must be a number, not {wanted[name]!r}.")
        if swept := {name: wanted.pop(name) for name in self._sweep.values if name in wanted}:
            if "setting" in wanted:
                raise InputError(f"Pick by setting or by {', '.join(swept)}, not by both.")
            wanted["setting"] = self._sweep.setting_at(swept)
        labels = list(self._sweep.values.index)
        if wanted.get("setting", labels[0]) not in labels:
            raise unknown("setting", wanted["setting"], labels)
        if "m" in wanted:
            wanted["rate"] = wanted.pop("m") / wanted.get("n", results["n"].max())
        return wanted

    def _boards(self, by: str) -> Boards:
        if self.results[by].nunique() < 2:
            return {}
        return self._scores.parts(by, by != "setting", self.metric)

    def _titled_parts(self, by_place: dict[str, Boards]) -> dict[str, Boards]:
        parts = {
            "setting": by_place["setting"],
            "region": {words.region_name(k): board for k, board in by_place["region"].items()},
            "N": {f"N = {n:,}": board for n, board in by_place["N"].items()},
        }
        axes = self._sweep.axes if len(parts["setting"]) > _MOST_SETTINGS else []
        if len(axes) > 1 and self._sweep.is_grid:
            by_axis = {
                name: {f"{name}={shown(k)}": board for k, board in self._boards(name).items()}
                for name in axes
            }
            parts = by_axis | {"N": parts["N"]}
        return {
            kind: {self._with_reference(title, board): board for title, board in boards.items()}
            for kind, boards in parts.items()
        }

    def _with_reference(self, title: str, board: pd.DataFrame) -> str:
        """A part that has a better reference than the whole says so."""
        own = words.REFERENCES[board["reference"].iloc[0]]
        return title if self.metric or own == self.reference else f"{title} (to {own})"

    def _cells(self) -> pd.DataFrame:
        cells = self._scores.cells()
        means = [self._scores.cell_means(metric) for metric in self._metrics]
        taken = SCORE_COLUMNS.union(*means)
        swept = self._sweep.values.loc[cells["setting"]].reset_index(drop=True)
        swept = swept.rename(columns=lambda name: f"parameter_{name}" if name in taken else name)
        return pd.concat([cells, swept, *means], axis=1)

    @property
    def board_title(self) -> str:
        if self.metric:
            return f"Ranked by {self.metric.name}"
        if self.leaderboard["gap_db"].isna().all() and self.leaderboard["recovered"].notna().any():
            return "Share recovered"
        return f"Gap to {self.reference}"

    def tables(self) -> dict[str, list[Column]]:
        """The breakdowns, the leaderboard and the extra metrics, under their titles."""
        board = {self.board_title: tables.board_columns(self.leaderboard, self.metric)}
        return self.breakdowns() | board | self.metric_tables

    @cached_property
    def metric_tables(self) -> dict[str, list[Column]]:
        if not self._extra_metrics:
            return {}
        means = {metric: self._scores.means(metric) for metric in self._extra_metrics}
        title = "Other metrics" if self.metric else "Metrics"
        return {title: tables.metric_columns(self.leaderboard["algorithm"], means)}

    def breakdowns(self) -> dict[str, list[Column]]:
        """Gaps, stalls and recoveries, or the chosen metric, by setting, region and size."""
        names, found = self.leaderboard["algorithm"], {}
        splits = {kind: parts for kind, parts in self.parts.items() if parts}
        if metric := self.metric:
            for kind, parts in splits.items():
                columns = tables.part_columns(names, parts, metric.columns, tables.pattern(metric))
                found[f"Mean {metric.title} by {kind}"] = columns
            return found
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
            sweep=self._sweep,
            ranked_by=self.metric,
            metrics=self._metrics,
            reference=self.reference,
            wanted=self._wanted,
        )
        return drawing.build(figures.builders())

    @property
    def figures(self) -> dict[str, Figure]:
        """Those of the figures that these results have the axes for, by name."""
        return self.built.figures

    @property
    def distinct_figures(self) -> dict[str, Figure]:
        """A figure that has two names is shown once, under the first."""
        first_names: dict[int, str] = {}
        for name, figure in self.figures.items():
            first_names.setdefault(id(figure), name)
        return {name: self.figures[name] for name in first_names.values()}

    def latex(self) -> str:
        """The tables, for the booktabs package."""
        return "\n".join(
            f"% {tables.one_line(title)}\n{tables.latex(columns)}"
            for title, columns in self.tables().items()
        )
