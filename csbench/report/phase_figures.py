"""Figures of the plane of rate and noise that need only a prior."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import ndimage

from csbench.kernels.arrays import Array
from csbench.model.priors.base import Prior, checked_prior
from csbench.report.drawing import Builder
from csbench.report.figure import INK, Figure, Spec, dashes, data, number
from csbench.scores.solves import EXACT
from csbench.theory.lasso import donoho_tanner
from csbench.theory.replica import regions_curve, replica
from csbench.theory.thresholds import cusp, thresholds

RATE, GAMMA = "rate M / N", "gamma = 1 / noise variance (dB)"
_THRESHOLDS = {
    "bp": ("BP threshold", [1, 0]),
    "low_noise": ("low-noise threshold", [7, 3]),
    "consistency": ("consistency threshold", [7, 3, 1.5, 3]),
    "robust": ("robust threshold", [1.5, 3]),
}
_REGION_FILLS = ["#eceff2", "#eaf6ef", "#fbe9c6", "#efb49a", "#b9d4ea"]
_ROWS, _COLUMNS = 150, 300
_BAND_DB = 5
_NO_POINTS = pd.DataFrame({"rate": [], "gamma_db": []})


@dataclass(frozen=True)
class Plane:
    """The part of the plane that a figure shows."""

    rates: tuple[float, float]
    gammas: tuple[float, float]

    @classmethod
    def around(cls, prior: Prior, points: pd.DataFrame = _NO_POINTS) -> "Plane":
        """Enough to show all the prior's regions, and the given points."""
        rates, gammas = points["rate"], points["gamma_db"]
        tip, robust = cusp(prior), thresholds(prior, 0).robust
        rate, gamma = tip.rate, tip.gamma_db
        if np.isnan(rate):
            rate, gamma = 1.5 * robust, 20 - 10 * np.log10(prior.variance)
        least = min([max(0.75 * robust, 0.02 * rate), *(0.9 * rates)])
        return cls(
            (least, max([1.25 * rate, *(1.04 * rates)])),
            (min([gamma - 25, *(gammas - 3)]), max([gamma + 45, *(gammas + 3)])),
        )

    def axes(self, x: str = "rate", y: str = "gamma_db", ticks: int = 6) -> Spec:
        axis = {"axis": {"grid": False, "tickCount": ticks, "labelFlush": False}}
        return {
            "x": number(x, RATE, domain=list(self.rates), nice=False) | axis,
            "y": number(y, GAMMA, domain=list(self.gammas), nice=False) | axis,
        }

    def grid(self) -> tuple[Array, Array]:
        """The centres of a fine raster: rates along a row, and noise variances down a column."""
        rate, gamma = (
            np.linspace(*ends, 2 * count + 1)[1::2]
            for ends, count in ((self.rates, _COLUMNS), (self.gammas, _ROWS))
        )
        return rate, 10 ** (-gamma[:, None] / 10)

    def raster(self, values: Array, fill: Spec) -> Spec:
        """A layer with a rectangle for each run of equal values, which keeps the file small."""
        x, y = np.linspace(*self.rates, _COLUMNS + 1), np.linspace(*self.gammas, _ROWS + 1)
        row, start = np.nonzero(np.diff(values, axis=1, prepend=np.nan))
        stop = np.where(np.roll(start, -1) > 0, np.roll(start, -1), _COLUMNS)
        # Each row reaches under the next, so that no seam shows.
        runs = {
            "rate": x[start],
            "right": x[np.minimum(stop + 1, _COLUMNS)],
            "gamma_db": y[row],
            "top": y[np.minimum(row + 2, _ROWS)],
        }
        encoding = self.axes() | {"x2": {"field": "right"}, "y2": {"field": "top"}, "fill": fill}
        return {
            "data": data(pd.DataFrame(runs | {"value": values[row, start]})),
            "mark": {"type": "rect", "aria": False},
            "encoding": encoding,
        }

    def threshold_layers(self, prior: Prior, ticks: int = 6, halo: bool = False) -> list[Spec]:
        """The thresholds that cross the plane; with `halo`, legible on any colour."""
        if regions_curve(prior) is None:
            return []
        gammas, tip = np.linspace(*self.gammas, 80), cusp(prior)
        if self.gammas[0] < tip.gamma_db < self.gammas[1]:
            gammas = np.sort([*gammas, *(tip.gamma_db + np.geomspace(1e-3, 1, 5))])
        found = thresholds(prior, 10 ** (-gammas / 10))
        lines = {
            name: pd.DataFrame(
                {"line": name, "gamma_db": gammas, "rate": getattr(found, key)}
            ).dropna()
            for key, (name, _) in _THRESHOLDS.items()
        }
        styles = {
            name: dash
            for name, dash in _THRESHOLDS.values()
            if lines[name]["rate"].between(*self.rates).any()
        }
        if not styles:
            return []
        shared = {"data": data(pd.concat(lines[name] for name in styles))}
        encoding = self.axes(ticks=ticks) | {
            "order": {"field": "gamma_db"},
            "detail": {"field": "line"},
        }
        mark = {"type": "line", "clip": True, "color": INK, "strokeWidth": 1.4}
        layers = [
            shared | {"mark": mark, "encoding": encoding | {"strokeDash": dashes("line", styles)}}
        ]
        backing = shared | {
            "mark": mark | {"color": "white", "strokeWidth": 3.4},
            "encoding": encoding,
        }
        return [backing, *layers] if halo else layers

    def clear_of(self, points: pd.DataFrame) -> Array:
        """The raster, without the places where the points fall."""
        places = points["gamma_db"], points["rate"]
        return np.histogram2d(*places, (_ROWS, _COLUMNS), (self.gammas, self.rates))[0] == 0

    def labels(self, masks: dict[str, Array]) -> Spec:
        """Each name at the point deepest inside its area, if there is room for it."""
        rate, noise_var = self.grid()
        places = []
        for name, mask in masks.items():
            depth = ndimage.distance_transform_edt(np.pad(mask, 1), sampling=(1.5, 1))[1:-1, 1:-1]
            # Among equally deep points, as along a strip, take the middle one.
            deepest = np.argwhere(depth >= 0.95 * depth.max())
            row, column = deepest[len(deepest) // 2]
            if depth.max() > 3:
                places.append((name, rate[column], -10 * np.log10(noise_var[row, 0])))
        mark = {"type": "text", "fontSize": 15, "fontWeight": "bold", "color": INK}
        table = pd.DataFrame(places, columns=["name", "rate", "gamma_db"])
        return {
            "data": data(table),
            "mark": mark,
            "encoding": self.axes() | {"text": {"field": "name"}},
        }


def phase_diagram(prior: Prior, cells: pd.DataFrame = _NO_POINTS) -> Figure:
    """The regions and thresholds, with a dot for each of an experiment's cells."""
    points = cells.loc[np.isfinite(cells["gamma_db"]), ["rate", "gamma_db"]].drop_duplicates()
    plane = Plane.around(prior, points)
    found = replica(prior, *plane.grid())
    fills = [*_REGION_FILLS, "#a9d5c0", "#de8f6c"]  # Region 5 darkens the two that it overlaps
    shade = np.where(found.in_region_5, np.where(found.region == 3, 6, 5), found.region)
    fill = {
        "field": "value",
        "type": "nominal",
        "legend": None,
        "scale": {"domain": list(range(7)), "range": fills},
    }
    names = ["0", "1", "2", "3", "4", "1, 5", "3, 5"]
    layers = [plane.raster(shade, fill), *plane.threshold_layers(prior)]
    caption = (
        "Region 0 has too few measurements. BP is optimal in Regions 1, 2 and 4, and stuck in "
        "Region 3. In Region 5, which overlaps 1 and 3, the MMSE has its low-noise form."
    )
    masks = {name: shade == index for index, name in enumerate(names)}
    if len(points):
        dots = {"type": "circle", "size": 9, "color": INK, "opacity": 0.55}
        layers.append({"data": data(points), "mark": dots, "encoding": plane.axes()})
        caption += " Dots are the experiment's cells."
        free = plane.clear_of(points)
        masks = {name: mask & free if (mask & free).any() else mask for name, mask in masks.items()}
    return Figure.of(
        "Regions and thresholds",
        caption,
        width=520,
        height=360,
        layer=[*layers, plane.labels(masks)],
    )


def _mmse_map(prior: Prior) -> Figure:
    plane = Plane.around(prior)
    mmse = np.maximum(replica(prior, *plane.grid()).mmse, EXACT * prior.variance)
    bands = _BAND_DB * (np.floor(10 * np.log10(mmse) / _BAND_DB) + 0.5)
    fill = number("value", "MMSE (dB)", scheme="viridis") | {"legend": {"gradientLength": 240}}
    layers = [plane.raster(bands, fill), *plane.threshold_layers(prior, halo=True)]
    caption = f"The replica MMSE in bands of {_BAND_DB} dB. It jumps at the low-noise threshold."
    return Figure.of("The least MSE of any algorithm", caption, width=520, height=360, layer=layers)


def _thresholds_against_sparsity(prior: Prior) -> Figure | None:
    styles = {
        "BP threshold": [1, 0],
        "Donoho-Tanner line (LASSO)": [7, 3],
        "robust threshold": [1.5, 3],
    }
    rows = []
    for sparsity in np.linspace(0.04, 0.99, 40) ** 2:
        if (variant := prior.with_sparsity(sparsity)) is None:
            return None
        found = thresholds(variant, 0)
        rates = np.fmax(found.bp, found.robust), donoho_tanner(variant), found.robust
        rows += [(name, sparsity, rate) for name, rate in zip(styles, rates, strict=True)]
    return Figure.of(
        "Thresholds without noise",
        "The least rate for exact recovery by BP, by the LASSO, and by any algorithm.",
        width=520,
        height=360,
        data=data(pd.DataFrame(rows, columns=["line", "sparsity", "rate"])),
        mark={"type": "line", "color": INK, "strokeWidth": 1.6},
        encoding={
            "x": number("sparsity", "sparsity (share of non-zeros)", zero=True),
            "y": number("rate", RATE, zero=True),
            "strokeDash": dashes("line", styles),
        },
    )


def theory_builders(prior: Prior) -> dict[str, Builder]:
    has_regions = regions_curve(checked_prior(prior)) is not None  # a few long blocks have none
    return {
        "regions": lambda: phase_diagram(prior) if has_regions else None,
        "mmse": lambda: _mmse_map(prior),
        "bp-threshold": lambda: _thresholds_against_sparsity(prior) if has_regions else None,
    }


def theory_figures(prior: Prior) -> dict[str, Figure]:
    """Zhu and Baron's Figures 1, 2 and 4 for a prior, or those of them that it has."""
    figures = {name: builder() for name, builder in theory_builders(prior).items()}
    return {name: figure for name, figure in figures.items() if figure is not None}
