"""Each algorithm's MSE beside theory, or any other metric, along one axis of an experiment."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from csbench.kernels.arrays import Array
from csbench.report import bound_curves
from csbench.report.figure import INK, Figure, Palette, Spec, dashes, data, number, tooltip
from csbench.report.interaction import FADE, IN_SLICE, MARKER, TOGGLE, titled
from csbench.report.phase_figures import GAMMA, RATE
from csbench.report.slices import sliced
from csbench.report.sweep import Sweep, shown
from csbench.scores.metrics import ScoredMetric
from csbench.scores.table import noise_level
from csbench.theory.system import System

CELL_AXES = {"gamma_db": ("noise", GAMMA), "rate": ("rate", RATE), "n": ("N", "unknowns N")}
METRIC_FIELDS = ["value", "low", "high"]
"""The columns of the metric that is drawn. Vega parses fields' names, so none is a user's."""
_MSE_FIELDS = ["mse_db", "mse_low_db", "mse_high_db"]
_LONG_BAR_DB = 10
_MOST_TICKS = 10


@dataclass(frozen=True)
class Axis:
    """A horizontal axis, and the cells with their `x` on it, their `panel` and their `facet`.

    Cells of one panel differ only in x and in the `others`. Facets are drawn side by side.
    """

    name: str
    encoding: Spec
    cells: pd.DataFrame
    others: list[str]
    column: str = ""
    """That of x, if theory can be drawn between the cells."""


def cell_axis(column: str, cells: pd.DataFrame) -> Axis:
    """The noise, the rate or N, for cells that have their `panel`."""
    name, title = CELL_AXES[column]
    cells = cells[np.isfinite(cells[column])]
    scale = {"type": "log"} if column == "n" else {}
    encoding = number("x", title, nice=False, padding=12, **scale)
    others = ["panel", *(key for key in CELL_AXES if key != column)]
    return Axis(name, encoding, cells.assign(x=cells[column], facet=""), others, column)


def parameter_axis(name: str, cells: pd.DataFrame, sweep: Sweep) -> Axis:
    """A numeric parameter of the model."""
    beside = sweep.side_by_side
    lines = sweep.lines([name] if beside is None else [name, beside])
    cells = cells[cells["setting"].isin(lines.index)]
    settings, facet = cells["setting"], ""
    if beside is not None:
        facet = settings.map(sweep.values[beside].map(lambda value: f"{beside}={shown(value)}"))
    x = settings.map(sweep.values[name]).astype(float)
    values = np.unique(x)
    scale = {"type": "log"} if _is_geometric(values) else {}
    encoding = number("x", name, nice=False, padding=12, **scale)
    if len(values) <= _MOST_TICKS:
        encoding["axis"] = {"values": values.tolist(), "format": ".6~g"}
    cells = cells.assign(x=x, facet=facet, panel=settings.map(lines))
    return Axis(name, encoding, cells, ["panel", *CELL_AXES])


def _is_geometric(values: Array) -> bool:
    """Whether they span a wide range, and are spaced more evenly on a log scale."""
    if len(values) < 3 or values[0] <= 0 or values[-1] < 4 * values[0]:
        return False
    linear, logarithmic = np.diff(values), np.diff(np.log(values))
    return bool(logarithmic.std() / logarithmic.mean() < linear.std() / linear.mean())


def compares_settings(cells: pd.DataFrame) -> bool:
    """Whether there are three or more settings, of which some meet in a cell."""
    meeting = (
        cells.groupby(["n", "rate", noise_level(cells)], dropna=False)["setting"].nunique().max()
    )
    return cells["setting"].nunique() >= 3 and meeting >= 2


def setting_axis(cells: pd.DataFrame) -> Axis:
    """Unlike settings, as categories."""
    labels = list(cells["setting"].unique())
    angle = 0 if len(labels) * max(map(len, labels)) < 80 else -30
    axis = {"labelAngle": angle, "labelOverlap": False, "labelLimit": 260, "grid": True}
    x = {"field": "x", "type": "ordinal", "title": None, "axis": axis, "scale": {"domain": labels}}
    return Axis("the setting", x, cells.assign(x=cells["setting"], facet=""), list(CELL_AXES))


def against(
    axis: Axis,
    metric: ScoredMetric | None,
    theory: dict[str, tuple[System, bool]],
    palette: Palette,
    wanted: dict[str, Any],
) -> Figure | None:
    """A metric, or else the MSE, with a selector for the other axes that starts at `wanted`."""
    if axis.cells.empty:
        return None
    cells, slices, choice = sliced(axis.cells, axis.others, wanted)
    if metric is None:
        fields, y = _MSE_FIELDS, number("mse_db", "MSE (dB)")
        more = {"median_mse_db": "median", "gap_db": "gap (dB)"}
        curves = _theory(axis, cells, slices, theory)
    else:
        fields, y, more, curves = METRIC_FIELDS, number("value", metric.title), {}, pd.DataFrame()
        if metric.is_share and metric.worst is not None:
            y["axis"] = {"format": "~%"}
    hints = dict(zip(fields, [y["title"], "95% from", "95% to"], strict=True)) | more

    # Where settings share a panel, each series is a pair of an algorithm and a setting.
    known = palette.names if cells["algorithm"].isin(palette.names).any() else []
    palette = Palette(list(dict.fromkeys([*known, *cells["algorithm"]])))
    layers = _measured_layers(axis, y, fields, hints, cells["algorithm"], palette)
    points = cells.loc[cells[fields[0]].notna(), ["slice", "facet", "algorithm", "x", *hints]]
    if metric is None:
        points = points.round(dict.fromkeys(hints, 3))
    lines = _theory_layers(axis.encoding, y, curves) if len(curves) else []
    layout = _layout(points, layers, curves.assign(step=curves.index), lines)
    title = titled(f"{metric.name if metric else 'MSE'} against {axis.name}")
    return Figure.of(title, _caption(metric, cells, curves), **layout, **choice)


def _theory(
    axis: Axis, cells: pd.DataFrame, slices: pd.DataFrame, theory: dict[str, tuple[System, bool]]
) -> pd.DataFrame:
    """Smooth curves where they can be computed, and else the values that the run stored."""
    if axis.encoding["type"] != "ordinal":
        cells = cells.sort_values("x", kind="stable")
    if not axis.column:
        return bound_curves.stored(cells).reset_index(drop=True)
    rates, noise_vars = slices["rate"].to_numpy(), slices["noise_var"].to_numpy()
    is_noise = axis.column == "gamma_db"

    def point(line: Array, x: Array) -> tuple[Array, Array]:
        noise_var = 10 ** (-x / 10) if is_noise else noise_vars[line]
        return x if axis.column == "rate" else rates[line], noise_var

    low, high = cells["x"].min(), cells["x"].max()
    if low == high:
        low, high = (low - 5, high + 5) if is_noise else (0.8 * low, 1.2 * high)
    curves = [
        bound_curves.curves(*theory[panel], lines, low, high, point).assign(facet="")
        for panel, lines in slices.groupby("panel").indices.items()
        if panel in theory
    ]
    if len(rest := cells[~cells["panel"].isin(theory)]):
        curves.append(bound_curves.stored(rest))
    return pd.concat(curves, ignore_index=True)


def _measured_layers(
    axis: Axis,
    y: Spec,
    fields: list[str],
    hints: dict[str, str],
    names: pd.Series,
    palette: Palette,
) -> list[Spec]:
    measured = {"x": axis.encoding, "y": y, "color": palette.colour(names), "opacity": FADE}
    interval = {"y": y | {"field": fields[1]}, "y2": {"field": fields[2]}}
    marker = {
        "shape": palette.shape(names),
        "tooltip": tooltip(algorithm="algorithm", x=axis.name, **hints),
    }
    return [
        {
            "mark": {"type": "line", "strokeWidth": 1, "strokeOpacity": 0.45},
            "params": [TOGGLE],
            "encoding": measured,
        },
        {"mark": {"type": "rule", "strokeWidth": 1.5}, "encoding": measured | interval},
        {"mark": MARKER, "encoding": measured | marker},
    ]


def _theory_layers(x: Spec, y: Spec, curves: pd.DataFrame) -> list[Spec]:
    styles = {k: dash for k, dash in bound_curves.DASHES.items() if k in set(curves["curve"])}
    encoding = {"strokeDash": dashes("curve", styles), "order": {"field": "step"}}
    mark: Spec = {"type": "line", "color": INK, "strokeWidth": 1.2, "aria": False}
    layers = [
        {"mark": mark, "encoding": {"x": x, "y": y, **encoding, "tooltip": tooltip(curve="theory")}}
    ]
    if (curves.groupby(["slice", "facet", "curve"])["mse_db"].count() == 1).any():
        dash = {"type": "point", "shape": "stroke", "size": 400, "opacity": 1}  # a line needs two
        layers.append({"mark": mark | dash, "encoding": {"x": x, "y": y}})
    return layers


def _layout(
    points: pd.DataFrame, layers: list[Spec], curves: pd.DataFrame, lines: list[Spec]
) -> Spec:
    """One plot, or one for each facet. The `layers` draw the points, and the `lines` the curves."""
    facets = list(points["facet"].unique())
    if len(facets) < 2:
        lines = [{"data": data(curves.drop(columns="facet"))} | line for line in lines]
        return {
            "width": 520,
            "height": 320,
            "data": data(points.drop(columns="facet")),
            "layer": [layer | IN_SLICE for layer in (*lines, *layers)],
        }
    # Facets split only one table, so points and curves share it.
    lines = [line | {"transform": [{"filter": "isValid(datum.curve)"}]} for line in lines]
    layers = [layer | {"transform": [{"filter": "!isValid(datum.curve)"}]} for layer in layers]
    return IN_SLICE | {
        "data": {"values": data(points)["values"] + data(curves)["values"]},
        "facet": {"field": "facet", "type": "nominal", "title": None, "sort": facets},
        "columns": 3 if len(facets) == 3 else 2,
        "spec": {"width": 180 if len(facets) == 3 else 260, "height": 260, "layer": lines + layers},
    }


def _caption(metric: ScoredMetric | None, cells: pd.DataFrame, curves: pd.DataFrame) -> str:
    sentences = ["Markers are means over trials, with 95% intervals."]
    if metric is None and (cells["mse_high_db"] - cells["mse_db"] > _LONG_BAR_DB).any():
        sentences.append("A long one allows for rare stalls near the algorithm's transition.")
    if (cells["estimates"] < cells["trials"]).any():
        if metric is None:
            sentences.append("Failed solves are not drawn, and score as guessing in the tables.")
        elif metric.name != "success":
            sentences.append("Failed solves are not drawn, and count against it in the tables.")
    if metric is not None and np.isinf(cells["value"]).any():
        sentences.append("An infinite mean is not drawn.")
    if len(curves):
        sentences.append("Black lines are theory for large N.")
        if "MMSE" not in set(curves["curve"]):
            sentences.append("They are not bounds.")
    return " ".join(sentences)
