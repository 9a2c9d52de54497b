"""Figures of what the algorithms did."""

import numpy as np
import pandas as pd

from csbench.kernels.arrays import Array
from csbench.model.priors import Prior
from csbench.report import bound_curves
from csbench.report.figure import INK, MUTED, Figure, Palette, Spec, dashes, data, number, tooltip
from csbench.report.phase_figures import GAMMA, RATE, Plane

AXES = {"gamma_db": ("noise", GAMMA), "rate": ("rate", RATE), "n": ("N", "unknowns N")}
_MOST_SLICES = 40
# It must be in the first layer with a colour, whose legend the others join.
_TOGGLE = {
    "name": "picked",
    "select": {"type": "point", "fields": ["algorithm"], "toggle": "true"},
    "bind": "legend",
}
_FADE = {"condition": {"param": "picked", "value": 1}, "value": 0.08}
_MARKER = {"type": "point", "filled": True, "size": 55}


def _selector(labels: list[str], chosen: int) -> Spec:
    """What makes a figure show one `slice` of its data at a time, and say which."""
    bind = {
        "bind": {
            "input": "select",
            "options": list(range(len(labels))),
            "labels": labels,
            "name": "Show ",
        }
    }
    slices = {"name": "slice", "value": chosen} | (bind if len(labels) > 1 else {})
    return {"params": [slices, {"name": "slices", "value": labels}]}


_IN_SLICE = {"transform": [{"filter": "datum.slice == slice"}]}


def _titled(text: str) -> Spec:
    return {"text": text, "subtitle": {"expr": "slices[slice]"}}


def _slice_label(cell: pd.Series, axis: str) -> str:
    gamma = cell["gamma_db"]
    noise = (
        "no noise"
        if gamma == np.inf
        else "noise not stated"
        if np.isnan(gamma)
        else f"gamma {gamma:.4g} dB"
    )
    parts = {"rate": f"rate {cell['rate']:.4g}", "gamma_db": noise, "n": f"N = {cell['n']:,}"}
    return ", ".join(part for key, part in parts.items() if key != axis)


def mse_against(
    axis: str, cells: pd.DataFrame, palette: Palette, prior: Prior | None, wanted: dict[str, float]
) -> Figure | None:
    """MSE along one axis, with a selector for the others that starts nearest to `wanted`."""
    cells = cells[np.isfinite(cells[axis])]
    others = [key for key in AXES if key != axis]
    # M is rounded, so one rate differs a little from one N to the next.
    place = (
        cells.assign(rate=cells.groupby("n")["rate"].rank(method="dense")) if axis == "n" else cells
    )
    cells = cells.assign(slice=place.groupby(others, dropna=False).ngroup())
    slices = cells.sort_values("n").drop_duplicates("slice", keep="last").sort_values("slice")
    if cells.empty:
        return None

    distance = (
        sum((slices[key] - wanted[key]).abs().fillna(0) for key in others if key in wanted)
        + 0 * slices["slice"]
    )
    variety = cells.groupby("slice")["region"].nunique().to_numpy()
    off_centre = np.abs(np.arange(len(slices)) - (len(slices) - 1) / 2)
    chosen = np.lexsort(
        (off_centre, -variety, -slices["n"] * (axis != "n" and "n" not in wanted), distance)
    )[0]
    offered = np.unique(
        [chosen, *np.linspace(0, len(slices) - 1, _MOST_SLICES).round().astype(int)]
    )
    slices, cells = slices.iloc[offered], cells[cells["slice"].isin(offered)]
    cells = cells.assign(slice=offered.searchsorted(cells["slice"]), x=cells[axis])

    name, title = AXES[axis]
    scale = {"type": "log"} if axis == "n" else {}
    position = {
        "x": number("x", title, nice=False, padding=12, **scale),
        "y": number("mse_db", "MSE (dB)"),
    }
    measured = position | {"color": palette.colour(cells["algorithm"]), "opacity": _FADE}
    interval = {"y": number("mse_low_db", "MSE (dB)"), "y2": {"field": "mse_high_db"}}
    hints = tooltip(
        algorithm="algorithm",
        x=name,
        mse_db="MSE (dB)",
        mse_low_db="95% from",
        mse_high_db="95% to",
        median_mse_db="median",
        gap_db="gap (dB)",
    )
    shown = cells[
        [
            "slice",
            "algorithm",
            "x",
            "mse_db",
            "mse_low_db",
            "mse_high_db",
            "median_mse_db",
            "gap_db",
        ]
    ]
    layers: list[Spec] = [
        {
            "mark": {"type": "line", "strokeWidth": 1, "strokeOpacity": 0.45},
            "params": [_TOGGLE],
            "encoding": measured,
        },
        {"mark": {"type": "rule", "strokeWidth": 1.5}, "encoding": measured | interval},
        {
            "mark": _MARKER,
            "encoding": measured | {"shape": palette.shape(cells["algorithm"]), "tooltip": hints},
        },
    ]
    if prior is not None:
        layers.insert(0, _theory_layer(axis, cells["x"].to_numpy(), slices, prior, position))
    return Figure.of(
        _titled(f"MSE against {name}"),
        "Markers are means over trials, with 95% intervals."
        + " Black lines are theory for large N." * (prior is not None),
        width=520,
        height=320,
        data=data(shown.round({column: 3 for column in shown if column.endswith("_db")})),
        layer=[layer | _IN_SLICE for layer in layers],
        **_selector(
            [_slice_label(cell, axis) for _, cell in slices.iterrows()],
            int(offered.searchsorted(chosen)),
        ),
    )


def _theory_layer(axis: str, x: Array, slices: pd.DataFrame, prior: Prior, position: Spec) -> Spec:
    rates, noise_vars = slices["rate"].to_numpy(), slices["noise_var"].to_numpy()

    def point(line: Array, x: Array) -> tuple[Array, Array]:
        return x if axis == "rate" else rates[line], 10 ** (
            -x / 10
        ) if axis == "gamma_db" else noise_vars[line]

    low, high = x.min(), x.max()
    if low == high:
        low, high = (low - 5, high + 5) if axis == "gamma_db" else (0.8 * low, 1.2 * high)
    curves = bound_curves.curves(prior, len(slices), low, high, point)
    encoding = {"strokeDash": dashes("curve", bound_curves.DASHES), "order": {"field": "step"}}
    return {
        "data": data(curves.assign(step=curves.index)),
        "mark": {"type": "line", "color": INK, "strokeWidth": 1.2, "aria": False},
        "encoding": position | encoding | {"tooltip": tooltip(curve="theory")},
    }


def _edges(values: pd.Series, lone_width: float) -> tuple[pd.Series, pd.Series]:
    """The two sides of each value's tile, half way to its neighbours."""
    centres = np.unique(values)
    steps = np.diff(centres) if centres.size > 1 else np.array([lone_width])
    edges = np.array(
        [
            centres[0] - steps[0] / 2,
            *(centres[:-1] + np.diff(centres) / 2),
            centres[-1] + steps[-1] / 2,
        ]
    )
    index = centres.searchsorted(values)
    return pd.Series(edges[index], values.index), pd.Series(edges[index + 1], values.index)


def gap_maps(
    cells: pd.DataFrame, names: list[str], prior: Prior | None, reference: str
) -> Figure | None:
    cells = cells[np.isfinite(cells["gamma_db"]) & cells["algorithm"].isin(names)]
    if cells.empty or cells[["rate", "gamma_db"]].nunique().min() < 2:
        return None
    tiles = []
    for index, (_, own) in enumerate(sizes := cells.groupby("n")):
        (left, right), (bottom, top) = _edges(own["rate"], 0.02), _edges(own["gamma_db"], 5)
        shown = own[["algorithm", "rate", "gamma_db", "gap_db"]].round({"gap_db": 2})
        tiles.append(shown.assign(slice=index, left=left, right=right, bottom=bottom, top=top))
    table = pd.concat(tiles)
    plane = Plane(
        (table["left"].min(), table["right"].max()), (table["bottom"].min(), table["top"].max())
    )
    most = max(3.0, table["gap_db"].max())
    ticks = [tick for tick in (0, 1, 3, 10, 30, 100) if tick <= most]
    fill = number(
        "gap_db",
        f"gap to {reference} (dB)",
        type="symlog",
        domain=[0, most],
        clamp=True,
        scheme="viridis",
        reverse=True,
    )
    encoding = plane.axes("left", "bottom", ticks=4) | {
        "x2": {"field": "right"},
        "y2": {"field": "top"},
        "fill": fill | {"legend": {"gradientLength": 220, "values": ticks, "titleLimit": 300}},
        "tooltip": tooltip(
            algorithm="algorithm", rate="rate", gamma_db="gamma (dB)", gap_db="gap (dB)"
        ),
    }
    layers: list[Spec] = [
        {"mark": {"type": "rect", "stroke": "white", "strokeWidth": 0.4}, "encoding": encoding}
    ]
    layers += [] if prior is None else plane.threshold_layers(prior, ticks=4, halo=True)
    return Figure.of(
        _titled("Where each algorithm falls short"),
        "Darker is further from the reference. A negative gap is drawn as zero.",
        data=data(table),
        facet={"field": "algorithm", "type": "nominal", "title": None, "sort": names},
        columns=2 if len(names) < 9 else 3,
        spec={"width": 240, "height": 210, "layer": layers},
        resolve={"axis": {"x": "independent", "y": "independent"}},
        **_IN_SLICE,
        **_selector([f"N = {n:,}" for n in sizes.groups], len(sizes) - 1),
    )


def gap_against_time(board: pd.DataFrame, palette: Palette, reference: str) -> Figure | None:
    # A gap over only some of the cells, or an oracle's, cannot be set beside the others.
    timed = board[board["rank"].notna() & (board["seconds"] > 0)].sort_values(["seconds", "gap_db"])
    if timed.empty:
        return None
    timed = timed[["algorithm", "seconds", "gap_db", "gap_low_db", "gap_high_db"]]
    front = timed[timed["gap_db"] < timed["gap_db"].cummin().shift(fill_value=np.inf)]
    span = [timed["seconds"].min() / 1.6, timed["seconds"].max() * 1.6]
    title = f"gap to {reference} (dB)"
    position = {
        "x": number("seconds", "median time per solve (s)", type="log", domain=span, nice=False)
        | {"axis": {"format": "~g"}},
        "y": number("gap_db", title, zero=True, padding=12),
    }
    measured = position | {"color": palette.colour(timed["algorithm"]), "opacity": _FADE}
    hints = tooltip(algorithm="algorithm", seconds="seconds", gap_db="gap (dB)")
    steps = {"type": "line", "interpolate": "step-after", "color": MUTED}
    return Figure.of(
        "Gap against time",
        "The line is the Pareto front: no algorithm is both faster and closer than one on it.",
        width=520,
        height=280,
        data=data(timed),
        layer=[
            {
                "data": data(pd.concat([front, front.tail(1).assign(seconds=span[1])])),
                "mark": steps,
                "encoding": position,
            },
            {
                "mark": "rule",
                "params": [_TOGGLE],
                "encoding": measured
                | {"y": position["y"] | {"field": "gap_low_db"}, "y2": {"field": "gap_high_db"}},
            },
            {
                "mark": _MARKER | {"size": 110},
                "encoding": measured
                | {"shape": palette.shape(timed["algorithm"]), "tooltip": hints},
            },
        ],
    )


def head_to_head(pairs: pd.DataFrame, names: list[str]) -> Figure | None:
    if pairs.empty:
        return None
    outcome = np.where(
        pairs["clear"], np.where(pairs["lead_db"] > 0, "row wins", "row loses"), "cannot tell"
    )
    shown = [
        f"{lead:+z.{1 + (abs(lead) < 1)}f}" if clear else "="
        for lead, clear in zip(pairs["lead_db"], pairs["clear"], strict=True)
    ]
    scale = {
        "domain": ["row wins", "cannot tell", "row loses"],
        "range": ["#8ec6e8", "#f6f8fa", "#f9dcc4"],
    }
    axis = {"type": "nominal", "title": None, "sort": names}
    ticks = {"labelOverlap": False, "ticks": False, "domain": False, "labelPadding": 6}
    return Figure.of(
        "Who beats whom",
        "The row's lead over the column in dB, on the same instances. "
        "= means that the trials cannot tell them apart.",
        width={"step": 64 if len(names) < 7 else 38},
        height={"step": 30 if len(names) < 7 else 20},
        data=data(pairs.assign(outcome=outcome, shown=shown).round(3)),
        encoding={
            "x": axis
            | {
                "field": "rival",
                "axis": ticks
                | {"labelAngle": -40 if max(map(len, names)) > 8 or len(names) > 6 else 0},
            },
            "y": axis | {"field": "algorithm", "axis": ticks},
            "tooltip": tooltip(
                algorithm="row", rival="column", lead_db="lead (dB)", margin_db="95% margin"
            ),
        },
        layer=[
            {
                "mark": {"type": "rect", "stroke": "white"},
                "encoding": {
                    "fill": {
                        "field": "outcome",
                        "scale": scale,
                        "legend": {"title": None, "direction": "horizontal"},
                    }
                },
            },
            {"mark": {"type": "text", "color": INK}, "encoding": {"text": {"field": "shown"}}},
        ],
    )
