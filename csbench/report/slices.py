"""Cutting an experiment's cells into the slices that a figure shows one at a time."""

from typing import Any

import numpy as np
import pandas as pd

from csbench.report.figure import Spec
from csbench.report.interaction import selector
from csbench.scores.table import noise_level

_MOST_SLICES = 40


def sliced(
    cells: pd.DataFrame, others: list[str], wanted: dict[str, Any]
) -> tuple[pd.DataFrame, pd.DataFrame, Spec]:
    """The cells with their `slice` of the `others`, a cell of each slice, and the selector."""
    place = cells[others].copy()
    if "panel" in others:
        place["panel"] = pd.factorize(cells["panel"])[0]
    if "gamma_db" in others:
        place["gamma_db"] = noise_level(cells)
    if "n" not in others:  # M is rounded, so one rate differs a little from one N to the next
        place["rate"] = cells.groupby("n")["rate"].rank(method="dense")
    cells = cells.assign(slice=place.groupby(others, dropna=False).ngroup())
    slices = cells.sort_values("n").drop_duplicates("slice", keep="last").sort_values("slice")

    distance = np.zeros(len(slices))
    for key in (key for key in others if key in wanted and key != "panel"):
        distance += (slices[key] - wanted[key]).abs().fillna(0).to_numpy()
    elsewhere = ~slices["slice"].isin(cells.loc[cells["setting"] == wanted.get("setting"), "slice"])
    variety = cells.groupby("slice")["region"].nunique().to_numpy()
    prefers_largest = "n" in others and "n" not in wanted
    size = slices["n"] if prefers_largest else np.zeros(len(slices))
    off_centre = np.abs(np.arange(len(slices)) - (len(slices) - 1) / 2)
    chosen = np.lexsort((off_centre, -variety, -size, distance, elsewhere))[0]
    spaced = np.linspace(0, len(slices) - 1, _MOST_SLICES).round().astype(int)
    offered = np.unique([chosen, *spaced])

    slices, cells = slices.iloc[offered], cells[cells["slice"].isin(offered)]
    cells = cells.assign(slice=offered.searchsorted(cells["slice"]))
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
