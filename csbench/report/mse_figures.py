"""Each algorithm's MSE beside theory, along one axis of an experiment."""

from typing import Any

import numpy as np
import pandas as pd

from csbench.kernels.arrays import Array
from csbench.report import bound_curves
from csbench.report.figure import INK, Figure, Palette, Spec, dashes, data, number, tooltip
from csbench.report.interaction import FADE, IN_SLICE, MARKER, TOGGLE, selector, titled
from csbench.report.panels import Panels
from csbench.report.phase_figures import GAMMA, RATE
from csbench.scores.table import noise_level

AXES = {"gamma_db": ("noise", GAMMA), "rate": ("rate", RATE), "n": ("N", "unknowns N")}
_MOST_SLICES = 40
_LONG_BAR_DB = 10
_MSE = number("mse_db", "MSE (dB)")
_IN_DB = {
    "mse_db": "MSE (dB)",
    "mse_low_db": "95% from",
    "mse_high_db": "95% to",
    "median_mse_db": "median",
    "gap_db": "gap (dB)",
}


def mse_against(
    axis: str, panels: Panels, palette: Palette, wanted: dict[str, Any]
) -> Figure | None:
    """MSE along one axis, with a selector for the others that starts nearest to `wanted`."""
    cells = panels.cells[np.isfinite(panels.cells[axis])]
    if cells.empty:
        return None
    wanted = wanted | {"panel": panels.panel_of.get(wanted.get("setting"))}
    cells, slices, choice = _sliced(cells, axis, ["panel", *AXES], wanted)
    name, title = AXES[axis]
    x = number("x", title, nice=False, padding=12, **({"type": "log"} if axis == "n" else {}))

    rates, noise_vars = slices["rate"].to_numpy(), slices["noise_var"].to_numpy()

    def point(line: Array, x: Array) -> tuple[Array, Array]:
        noise_var = 10 ** (-x / 10) if axis == "gamma_db" else noise_vars[line]
        return x if axis == "rate" else rates[line], noise_var

    low, high = cells["x"].min(), cells["x"].max()
    if low == high:
        low, high = (low - 5, high + 5) if axis == "gamma_db" else (0.8 * low, 1.2 * high)
    curves = [
        bound_curves.curves(*panels.theory[panel], lines, low, high, point)
        for panel, lines in slices.groupby("panel").indices.items()
        if panel in panels.theory
    ]
    palette = Palette(list(dict.fromkeys([*_shown(palette, cells), *cells["algorithm"]])))
    return _figure(name, x, cells, curves, palette, choice)


def _shown(palette: Palette, cells: pd.DataFrame) -> list[str]:
    """The palette's names, unless every series is a pair of an algorithm and a setting."""
    return palette.names if cells["algorithm"].isin(palette.names).any() else []


def compares_settings(cells: pd.DataFrame) -> bool:
    """Whether there are three or more settings, of which some meet in a cell."""
    meeting = cells.groupby(list(AXES), dropna=False)["setting"].nunique().max()
    return cells["setting"].nunique() >= 3 and meeting >= 2


def mse_by_setting(cells: pd.DataFrame, palette: Palette, wanted: dict[str, Any]) -> Figure | None:
    if not compares_settings(cells):
        return None
    labels = list(cells["setting"].unique())
    cells, _, choice = _sliced(cells, "setting", list(AXES), wanted)
    angle = 0 if len(labels) * max(map(len, labels)) < 80 else -30
    axis = {"labelAngle": angle, "labelOverlap": False, "labelLimit": 260, "grid": True}
    x = {"field": "x", "type": "ordinal", "title": None, "axis": axis, "scale": {"domain": labels}}
    points = cells.drop_duplicates(["slice", "x"])
    has_bound = cells["bp_mse_db"].notna().all()
    curves = [
        points[["slice", "x"]].assign(curve=curve, mse_db=points[column].round(3))
        for curve, column in (("MMSE", "reference_db"), ("BP prediction", "bp_mse_db"))
    ]
    return _figure("the setting", x, cells, curves if has_bound else [], palette, choice)


def _sliced(
    cells: pd.DataFrame, axis: str, axes: list[str], wanted: dict[str, Any]
) -> tuple[pd.DataFrame, pd.DataFrame, Spec]:
    """The cells with their `x` and `slice`, a cell of each slice, and the selector."""
    others = [key for key in axes if key != axis]
    place = cells[others].copy()
    if "panel" in others:
        place["panel"] = pd.factorize(cells["panel"])[0]
    if "gamma_db" in others and axis != "setting":
        place["gamma_db"] = noise_level(cells)
    if axis == "n":  # M is rounded, so one rate differs a little from one N to the next
        place["rate"] = cells.groupby("n")["rate"].rank(method="dense")
    cells = cells.assign(slice=place.groupby(others, dropna=False).ngroup())
    slices = cells.sort_values("n").drop_duplicates("slice", keep="last").sort_values("slice")

    distance = np.zeros(len(slices))
    for key in (key for key in others if key in wanted and key != "panel"):
        distance += (slices[key] - wanted[key]).abs().fillna(0).to_numpy()
    elsewhere = slices["panel"] != wanted["panel"] if "panel" in others else 0 * distance
    variety = cells.groupby("slice")["region"].nunique().to_numpy()
    size = slices["n"] * (axis != "n" and "n" not in wanted)
    off_centre = np.abs(np.arange(len(slices)) - (len(slices) - 1) / 2)
    chosen = np.lexsort((off_centre, -variety, -size, distance, elsewhere))[0]
    spaced = np.linspace(0, len(slices) - 1, _MOST_SLICES).round().astype(int)
    offered = np.unique([chosen, *spaced])

    slices, cells = slices.iloc[offered], cells[cells["slice"].isin(offered)]
    cells = cells.assign(slice=offered.searchsorted(cells["slice"]), x=cells[axis])
    labels = [_slice_label(cell, others) for _, cell in slices.iterrows()]
    return cells, slices, selector(labels, int(offered.searchsorted(chosen)))


def _slice_label(cell: pd.Series, keys: list[str]) -> str:
    gamma = cell["gamma_db"]
    noise = "noise not stated" if np.isnan(gamma) else f"gamma {gamma:.4g} dB"
    if np.isfinite(cell["snr_db"]):
        noise = f"SNR {cell['snr_db']:.4g} dB"
    parts = {
        "panel": cell.get("panel"),
        "rate": f"rate {cell['rate']:.4g}",
        "gamma_db": "no noise" if gamma == np.inf else noise,
        "n": f"N = {cell['n']:,}",
    }
    return ", ".join(part for key, part in parts.items() if part and key in keys)


def _figure(
    name: str,
    x: Spec,
    cells: pd.DataFrame,
    curves: list[pd.DataFrame],
    palette: Palette,
    choice: Spec,
) -> Figure:
    measured = {"x": x, "y": _MSE, "color": palette.colour(cells["algorithm"]), "opacity": FADE}
    interval = {"y": _MSE | {"field": "mse_low_db"}, "y2": {"field": "mse_high_db"}}
    hints = tooltip(algorithm="algorithm", x=name, **_IN_DB)
    shape = palette.shape(cells["algorithm"])
    layers: list[Spec] = [
        {
            "mark": {"type": "line", "strokeWidth": 1, "strokeOpacity": 0.45},
            "params": [TOGGLE],
            "encoding": measured,
        },
        {"mark": {"type": "rule", "strokeWidth": 1.5}, "encoding": measured | interval},
        {"mark": MARKER, "encoding": measured | {"shape": shape, "tooltip": hints}},
    ]
    caption = "Markers are means over trials, with 95% intervals."
    if (cells["mse_high_db"] - cells["mse_db"] > _LONG_BAR_DB).any():
        caption += " A long one allows for rare stalls near the algorithm's transition."
    if (cells["estimates"] < cells["trials"]).any():
        caption += " Failed solves are not drawn, and score as guessing in the tables."
    if curves:
        theory = pd.concat(curves, ignore_index=True)
        styles = {k: dash for k, dash in bound_curves.DASHES.items() if k in set(theory["curve"])}
        encoding = {"strokeDash": dashes("curve", styles), "order": {"field": "step"}}
        lines = {
            "data": data(theory.assign(step=theory.index)),
            "mark": {"type": "line", "color": INK, "strokeWidth": 1.2, "aria": False},
            "encoding": {"x": x, "y": _MSE, **encoding, "tooltip": tooltip(curve="theory")},
        }
        layers.insert(0, lines)
        caption += " Black lines are theory for large N."
        caption += " They are not bounds." * ("MMSE" not in styles)
    shown = cells.loc[cells["estimates"] > 0, ["slice", "algorithm", "x", *_IN_DB]].round(
        dict.fromkeys(_IN_DB, 3)
    )
    return Figure.of(
        titled(f"MSE against {name}"),
        caption,
        width=520,
        height=320,
        data=data(shown),
        layer=[layer | IN_SLICE for layer in layers],
        **choice,
    )
