"""From an estimate, or the lack of one, to a row."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from csbench.kernels.arrays import read_only
from csbench.model.cell import Cell
from csbench.model.estimate import Estimate, InvalidEstimate
from csbench.model.instance import Instance
from csbench.model.metrics.base import Metric
from csbench.model.trial import Trial
from csbench.runner.rows import Row
from csbench.runner.workers.explaining import explain

Metrics = Sequence[tuple[list[str], Metric]]


def row_of(key: str, trial: Trial, cell: Cell, metrics: Metrics, estimate: Estimate | None) -> Row:
    """Without an estimate, its status is still to be set."""
    truth, guess = trial.truth(cell), trial.guess(cell)
    row = Row(key, trial.model.key, *cell, trial.index, "ok", truth.mse(guess))
    if guess:
        row.power = truth.mse(0.0)
    if estimate is not None:
        row.mse, row.iterations = truth.mse(estimate.x), estimate.iterations
        if not math.isfinite(row.mse):
            raise InvalidEstimate("The estimate is so large that its MSE overflows.")
        row.status = "ok" if estimate.converged else "not-converged"
    if metrics or trial.model.users_code:
        instance = trial.instance(cell)
        if trial.model.users_code:
            row.y_power = float(np.square(instance.problem.y).mean())
        if metrics:
            row.guessed, _ = _measured(metrics, Estimate(np.full(cell.n, guess)), instance)
        if metrics and estimate is not None:
            row.metrics, row.message = _measured(metrics, estimate, instance)
    return row


def _measured(
    metrics: Metrics, estimate: Estimate, instance: Instance
) -> tuple[dict[str, float | str], str]:
    """Each column's value, and why any is missing."""
    estimate = replace(estimate, x=read_only(estimate.x))
    instance = replace(instance, x=read_only(instance.x), support=read_only(instance.support))
    found: dict[str, float | str] = {}
    messages = []
    for names, metric in metrics:
        try:
            with np.errstate(all="ignore"):
                values = metric.values(estimate, instance)
        except Exception as error:
            values = [math.nan] * len(names)
            messages.append(f"The metric {names[0]} raised {explain(error)[0]}")
        found |= {
            name: v if math.isfinite(v) else str(v) for name, v in zip(names, values, strict=True)
        }
    return found, "\n".join(messages)
