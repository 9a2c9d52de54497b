"""Theory along a line through the plane of rate and noise, on a grid that finds its jumps."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from csbench.kernels.arrays import Array
from csbench.scores.solves import EXACT
from csbench.theory.lasso import lasso_prediction
from csbench.theory.replica import replica
from csbench.theory.system import System

DASHES = {
    "MMSE": [1, 0],
    "BP prediction": [7, 3],
    "LASSO prediction": [7, 3, 1.5, 3],
    "genie limit": [1.5, 3],
}
_BORROWED = "MMSE of the i.i.d. matrix"
DASHES[_BORROWED] = DASHES["MMSE"]
_FITTED = " for a fitted prior"
DASHES |= {name + _FITTED: dash for name, dash in DASHES.items() if name.endswith("prediction")}
_POINTS = 61
_STEEP_DB = 1.0
_REFINEMENTS = 14

# From the index of a line and a position along it, to a rate and a noise variance.
Line = Callable[[Array, Array], tuple[Array, Array]]
Prediction = Callable[[Array, Array], Array]


def _predictions(system: System, is_fitted: bool) -> dict[str, tuple[Prediction, int, int]]:
    """Each curve that applies, with its first number of points and of refinements."""
    prior, bounds = system.prior, partial(replica, matrix=system.matrix, channel=system.channel)
    found: dict[str, tuple[Prediction, int, int]] = {
        "MMSE": (lambda *at: bounds(prior, *at).mmse, _POINTS, _REFINEMENTS),
        "BP prediction": (lambda *at: bounds(prior, *at).bp_mse, _POINTS, _REFINEMENTS),
    }
    if system.predicts_lasso:
        # Several cases make the LASSO's prediction slow; it is smooth, and needs less.
        effort = (_POINTS // 2, 2) if len(prior.cases) == 1 else (7, 0)
        found["LASSO prediction"] = (lambda *at: lasso_prediction(prior, *at).mse, *effort)
    if system.channel.why_no_genie is None:  # the genie itself is linear
        found["genie limit"] = (lambda *at: bounds(prior, *at).genie_mse, _POINTS, 2)
    if is_fitted:  # nothing is a bound then
        return {name + _FITTED: found[name] for name in found if name.endswith("prediction")}
    if system.matrix.borrows_bound:
        return {_BORROWED: found["MMSE"]}
    return found


def stored(cells: pd.DataFrame) -> pd.DataFrame:
    """As `curves`, from what the run stored for these cells. A cell with no bound breaks a line."""
    points = cells.drop_duplicates(["slice", "facet", "x"])
    has_bound = points["reference"] == "mmse"
    tables = [
        points[["slice", "facet", "x"]].assign(curve=name, mse_db=points[column].where(has_bound))
        for name, column in (("MMSE", "reference_db"), ("BP prediction", "bp_mse_db"))
    ]
    table = pd.concat(tables, ignore_index=True).round({"mse_db": 3})
    return table[table.groupby(["slice", "facet", "curve"])["mse_db"].transform("count") > 0]


def curves(
    system: System, is_fitted: bool, lines: Array, low: float, high: float, point: Line
) -> pd.DataFrame:
    """Every curve on every line, in rows of `slice`, `curve`, `x` and `mse_db`, in order."""
    floor, tables = EXACT * system.prior.variance, []
    for name, (predict, points, refinements) in _predictions(system, is_fitted).items():
        line, x = (
            grid.ravel()
            for grid in np.meshgrid(lines, np.linspace(low, high, points), indexing="ij")
        )
        mse_db = 10 * np.log10(np.maximum(predict(*point(line, x)), floor))
        # Halving each steep interval again and again pins a jump down, and draws it upright.
        for _ in range(refinements):
            steep = 1 + np.flatnonzero((np.abs(np.diff(mse_db)) > _STEEP_DB) & (np.diff(line) == 0))
            middle = (x[steep - 1] + x[steep]) / 2
            between = 10 * np.log10(np.maximum(predict(*point(line[steep], middle)), floor))
            line, x, mse_db = (
                np.insert(old, steep, new)
                for old, new in ((line, line[steep]), (x, middle), (mse_db, between))
            )
        tables.append(
            pd.DataFrame({"slice": line, "curve": name, "x": x, "mse_db": mse_db.round(3)})
        )
    return pd.concat(tables, ignore_index=True)
