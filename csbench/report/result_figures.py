"""Figures of how the algorithms compare."""

import numpy as np
import pandas as pd

from csbench.model.priors.base import Prior
from csbench.report.figure import INK, MUTED, Figure, Palette, Spec, data, number, tooltip
from csbench.report.interaction import FADE, IN_SLICE, MARKER, TOGGLE, selector, titled
from csbench.report.phase_figures import Plane
from csbench.report.words import REFERENCES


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
    cells: pd.DataFrame, names: list[str], prior: Prior | None, wanted: dict
) -> Figure | None:
    is_measured = (
        np.isfinite(cells["gamma_db"]) & cells["gap_db"].notna() & (cells["estimates"] > 0)
    )
    cells = cells[is_measured & cells["algorithm"].isin(names)]
    # Thresholds are drawn against gamma. Without them, the noise is shown as it was stated.
    is_snr = prior is None and cells["snr_db"].notna().all()
    cells = cells.assign(gamma_db=cells["snr_db"]) if is_snr else cells
    if cells.empty or cells[["rate", "gamma_db"]].nunique().min() < 2:
        return None
    tiles, chosen = [], (0, 0)
    for index, ((label, n), own) in enumerate(sizes := cells.groupby(["setting", "n"], sort=False)):
        matches = sum([label == wanted.get("setting"), n == wanted.get("n")])
        chosen = max(chosen, (matches, index))
        (left, right), (bottom, top) = _edges(own["rate"], 0.02), _edges(own["gamma_db"], 5)
        shown = own[["algorithm", "rate", "gamma_db", "gap_db"]].round({"gap_db": 2})
        tiles.append(shown.assign(slice=index, left=left, right=right, bottom=bottom, top=top))
    table = pd.concat(tiles)
    plane = Plane(
        (table["left"].min(), table["right"].max()), (table["bottom"].min(), table["top"].max())
    )
    references = cells["reference"].unique()
    reference = REFERENCES[references[0]] if len(references) == 1 else "each cell's reference"
    noise = "SNR (dB)" if is_snr else "gamma (dB)"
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
    encoding: Spec = plane.axes("left", "bottom", ticks=4) | {
        "x2": {"field": "right"},
        "y2": {"field": "top"},
        "fill": fill | {"legend": {"gradientLength": 220, "values": ticks, "titleLimit": 300}},
        "tooltip": tooltip(algorithm="algorithm", rate="rate", gamma_db=noise, gap_db="gap (dB)"),
    }
    if is_snr:
        encoding["y"]["title"] = noise
    layers: list[Spec] = [
        {"mark": {"type": "rect", "stroke": "white", "strokeWidth": 0.4}, "encoding": encoding}
    ]
    layers += [] if prior is None else plane.threshold_layers(prior, ticks=4, halo=True)
    return Figure.of(
        titled("Where each algorithm falls short"),
        "Darker is further from the reference. A negative gap is drawn as zero, and a cell "
        "with no estimate or no gap is left empty.",
        data=data(table),
        facet={"field": "algorithm", "type": "nominal", "title": None, "sort": names},
        columns=2 if len(names) < 9 else 3,
        spec={"width": 240, "height": 210, "layer": layers},
        resolve={"axis": {"x": "independent", "y": "independent"}},
        **IN_SLICE,
        **selector([f"{label}, N = {n:,}".lstrip(", ") for (label, n), _ in sizes], chosen[1]),
    )


def timed_rows(board: pd.DataFrame) -> pd.DataFrame:
    """The ranked algorithms, fastest first. Where there are no times, `seconds` holds products."""
    if board["seconds"].isna().all():
        board = board.assign(seconds=board["products"])
    is_shown = board["rank"].notna() & board["gap_db"].notna() & (board["seconds"] > 0)
    timed = board[is_shown].sort_values(["seconds", "gap_db"])
    return timed[["algorithm", "seconds", "gap_db", "gap_low_db", "gap_high_db"]]


def pareto_front(timed: pd.DataFrame) -> pd.DataFrame:
    return timed[timed["gap_db"] < timed["gap_db"].cummin().shift(fill_value=np.inf)]


def gap_against_time(board: pd.DataFrame, palette: Palette, reference: str) -> Figure | None:
    """The front is that of the whole board. Only the palette's algorithms get a marker."""
    is_timed = board["seconds"].notna().any()
    if is_timed and board["products"].notna().any():  # each covers only some of the gap's cells
        return None
    cost, unit = ("time", "time per solve (s)") if is_timed else ("products", "products per solve")
    timed = timed_rows(board)
    if timed.empty:
        return None
    front = pareto_front(timed)
    timed = timed[timed["algorithm"].isin(palette.names)]
    span = [timed["seconds"].min() / 1.6, timed["seconds"].max() * 1.6]
    title = f"gap to {reference} (dB)"
    position = {
        "x": number("seconds", f"median {unit}", type="log", domain=span, nice=False)
        | {"axis": {"format": "~g"}},
        "y": number("gap_db", title, zero=True, padding=12),
    }
    measured = position | {"color": palette.colour(timed["algorithm"]), "opacity": FADE}
    hints = tooltip(algorithm="algorithm", seconds=unit, gap_db="gap (dB)")
    steps = {"type": "line", "interpolate": "step-after", "color": MUTED}
    return Figure.of(
        f"Gap against {cost}",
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
                "params": [TOGGLE],
                "encoding": measured
                | {"y": position["y"] | {"field": "gap_low_db"}, "y2": {"field": "gap_high_db"}},
            },
            {
                "mark": MARKER | {"size": 110},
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
        f"{lead:+z.{2 if abs(lead) < 1 else 1}f}" if clear else "="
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
