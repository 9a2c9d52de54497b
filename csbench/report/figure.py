"""A figure is one Vega-Lite definition, shown in the page or a notebook, or saved as SVG or PDF."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from csbench.errors import unknown
from csbench.report.labels import drawable
from csbench.report.renderer import Job, render

Spec = dict[str, Any]

INK, MUTED = "#1f2328", "#6e7781"
# Okabe and Ito's colours, without the yellow. Shapes tell algorithms apart where colour cannot.
_COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#5D3A9B"]
_BUILT_IN = ("gamp", "lasso", "genie", "lmmse", "exact-mmse", "group-lasso")
_SHAPES = [
    *("circle", "square", "triangle-up", "diamond", "cross", "triangle-down"),
    "M0,-1.2L.3,-.4L1.1,-.4L.5,.2L.7,1L0,.5L-.7,1L-.5,.2L-1.1,-.4L-.3,-.4Z",  # a star
    *("triangle-right", "triangle-left"),
    "M-1,-1L1,-1L-1,1L1,1Z",  # an hourglass
    "M-1,-1L-1,1L1,-1L1,1Z",  # a bow tie
]
_ENDINGS = (".svg", ".pdf", ".png")
_CONFIG = {
    "font": "Helvetica, Arial, sans-serif",
    "view": {"stroke": "#d0d7de"},
    "title": {"anchor": "start", "fontSize": 13, "color": INK, "subtitleColor": MUTED, "offset": 8},
    "axis": {
        "gridColor": "#eceff2",
        "labelFontSize": 11,
        "titleFontSize": 12,
        "titleFontWeight": 400,
        "labelLimit": 140,
        "labelOverlap": True,
        "labelSeparation": 6,
        "tickCount": 7,
    },
    "legend": {
        "orient": "bottom",
        "labelFontSize": 11,
        "titleFontWeight": 400,
        "labelLimit": 300,
        "symbolLimit": 0,
        "columnPadding": 14,
        "layout": {"bottom": {"direction": "vertical"}},
    },
    "header": {"labelFontSize": 12, "labelLimit": 220},
}


@dataclass(frozen=True)
class Figure:
    """`spec` is a Vega-Lite definition, which `altair.Chart.from_dict` also takes."""

    spec: Spec
    caption: str

    @classmethod
    def of(cls, title: str | Spec, caption: str, **spec: Any) -> "Figure":
        schema = "https://vega.github.io/schema/vega-lite/v6.json"
        whole = {"$schema": schema, "title": title, "config": _CONFIG, **spec}
        return cls(drawable(whole), caption)

    @cached_property
    def svg(self) -> str:
        return self._rendered("svg").decode()

    def save(self, path: "str | os.PathLike[str]") -> None:
        """Write an SVG, PDF or PNG file, as the name's ending says, over any that is there."""
        path = Path(path)
        if path.suffix not in _ENDINGS:
            raise unknown("ending for a figure", path.suffix, _ENDINGS)
        path.write_bytes(self._rendered(path.suffix.removeprefix(".")))

    def job(self, endings: Sequence[str]) -> Job:
        return Job(json.dumps(self.spec), endings)

    def _rendered(self, ending: str) -> bytes:
        (answer,) = render([self.job([ending])])
        if not answer.files:
            raise RuntimeError(f"The figure cannot be drawn: {answer.error}.")
        return answer.files[ending]

    def _repr_svg_(self) -> str:
        return self.svg

    def __repr__(self) -> str:
        return f"<Figure: {self.caption}>"


def data(table: pd.DataFrame) -> Spec:
    """A table as inline data, to six digits."""
    columns = {}
    for name, column in table.items():
        values = column.tolist()
        if column.dtype.kind == "f":
            values = [float(f"{value:.6g}") if np.isfinite(value) else None for value in values]
        columns[name] = values
    return {
        "values": [
            dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
        ]
    }


def number(field: str, title: str | None, **scale: Any) -> Spec:
    """A quantitative axis."""
    scale = scale if scale.get("type") == "log" else {"zero": False, **scale}
    return {"field": field, "type": "quantitative", "title": title, "scale": scale}


def tooltip(**titles: str) -> list[Spec]:
    return [{"field": field, "title": title} for field, title in titles.items()]


def legend(labels: list[str], **options: Any) -> Spec:
    """As many columns as fit the width, going by the longest label."""
    columns = max(1, 640 // (44 + 5 * max(map(len, labels), default=0)))
    return {
        "title": None,
        "columns": min(columns, max(len(labels), 1)),
        "direction": "horizontal",
        **options,
    }


@dataclass(frozen=True)
class Palette:
    """A colour and a marker for each algorithm, the same in every figure."""

    names: list[str]

    def colour(self, shown: Iterable[str]) -> Spec:
        return self._channel(_COLOURS, set(shown))

    def shape(self, shown: Iterable[str]) -> Spec:
        return self._channel(_SHAPES, set(shown))

    def _channel(self, styles: list[str], shown: set[str]) -> Spec:
        # Built-in algorithms look the same in every report. The others take what is left.
        slots = {name: slot for slot, name in enumerate(_BUILT_IN) if name in self.names}
        free = (slot for slot in count() if slot not in slots.values())
        slots |= {name: next(free) for name in self.names if name not in slots}
        own = {name: styles[slots[name] % len(styles)] for name in self.names if name in shown}
        scale = {"domain": list(own), "range": list(own.values())}
        return {
            "field": "algorithm",
            "type": "nominal",
            "scale": scale,
            "legend": legend(list(own)),
        }


def dashes(field: str, styles: Mapping[str, Any]) -> Spec:
    """Lines told apart by their dashes, with a legend."""
    scale = {"domain": list(styles), "range": list(styles.values())}
    shown = legend(list(styles), symbolSize=700, symbolStrokeColor=INK, symbolType="stroke")
    return {"field": field, "type": "nominal", "scale": scale, "legend": shown}
