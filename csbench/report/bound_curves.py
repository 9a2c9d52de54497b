"""Theory along a line through the plane of rate and noise, on a grid that finds its jumps."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from csbench.kernels.arrays import Array
from csbench.model.priors import Prior
from csbench.report.scores import EXACT
from csbench.theory.lasso import lasso_prediction
from csbench.theory.replica import replica

DASHES = {
    "MMSE": [1, 0],
    "BP prediction": [7, 3],
    "LASSO prediction": [7, 3, 1.5, 3],
    "genie limit": [1.5, 3],
}
_POINTS = 61
_STEEP_DB = 1.0
_REFINEMENTS = 14

# From the index of a line and a position along it, to a rate and a noise variance.
Line = Callable[[Array, Array], tuple[Array, Array]]


def curves(prior: Prior, lines: int, low: float, high: float, point: Line) -> pd.DataFrame:
    """Every curve on every line, in rows of `slice`, `curve`, `x` and `mse_db`, in order."""
    # A prior with several phases makes the LASSO's prediction slow; it is smooth, and needs less.
    lasso_points = _POINTS // 2 if len(prior.phases) == 1 else 7
    predictions: list[tuple[Callable[[Array, Array], Array], int, int]] = [
        (lambda *at: replica(prior, *at).mmse, _POINTS, _REFINEMENTS),
        (lambda *at: replica(prior, *at).bp_mse, _POINTS, _REFINEMENTS),
        (lambda *at: lasso_prediction(prior, *at).mse, lasso_points, 2 * (len(prior.phases) == 1)),
        (lambda *at: replica(prior, *at).genie_mse, _POINTS, 2),
    ]
    floor, tables = EXACT * prior.marginal.variance, []
    for name, (predict, points, refinements) in zip(DASHES, predictions, strict=True):
        line, x = (
            grid.ravel()
            for grid in np.meshgrid(np.arange(lines), np.linspace(low, high, points), indexing="ij")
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
