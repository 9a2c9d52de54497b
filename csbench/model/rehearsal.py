"""Trying users' parts before a run, so that their faults are not taken for an algorithm's."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from csbench.errors import InputError
from csbench.kernels.arrays import Array, read_only
from csbench.model.cell import Cell
from csbench.model.estimate import Estimate
from csbench.model.metrics.base import Metric
from csbench.model.model import Model
from csbench.model.trial import Trial

_SAME = 1e-9  # two sums of the same numbers may differ by this share
_SCALE_TOLERANCE = 0.03
_MOST_ENTRIES = 2**22
_ENOUGH_PAIRS = 20_000  # of rows, to measure their overlap to a few percent
_CHECKED_SHAPE = Cell(1000, 500, 0.0)


def rehearse(settings: Sequence[tuple[Model, Sequence[Cell]]], metrics: Sequence[Metric]) -> None:
    """Each part is drawn in the first cell that has it. Its claims are checked in all."""
    tried: set[int] = set()
    for model, (cell, *_) in settings:
        parts = {"prior": model.prior, **{part.kind: part for part in model.parts}}
        for kind, draw in _draws(model, cell).items():
            if kind in model.users_code and id(parts[kind]) not in tried:
                tried.add(id(parts[kind]))
                _require_repeatable(f"The {model.name_of(kind)} {kind}", draw)
                if kind == "matrix" and model.matrix.bound_status != "absent":
                    _require_standard_scale(model)
    _check_claims(settings)
    model, (cell, *_) = settings[0]
    instance = Trial(model, cell, 0).instance(cell)
    x = 0.9 * instance.x + 0.01 * np.random.default_rng(0).standard_normal(cell.n)
    any_details: dict[str, float] = defaultdict(lambda: 1.0)
    estimate = Estimate(read_only(x), 1, True, any_details, 0.05 + 0.9 * instance.support)
    for metric in metrics:
        metric.values(estimate, instance)


def _check_claims(settings: Sequence[tuple[Model, Sequence[Cell]]]) -> None:
    priors = set()
    channels: dict[object, tuple[Model, Cell]] = {}
    for model, cells in settings:
        for cell in cells:
            if "prior" in model.users_code and (prior := model.prior_at(cell)):
                priors.add((prior, cell.n))
            if "channel" in model.users_code:
                channels.setdefault((id(model.channel), cell.noise_var), (model, cell))
        if "matrix" in model.users_code and model.matrix.is_iid:
            _require_large_system(model, min(cells))
    for prior, n in priors:
        prior.check_claims(n)
    for model, cell in channels.values():
        model.channel.check_claims(cell.noise_var or 0, model.measured_power(cell))


def _draws(model: Model, cell: Cell) -> dict[str, Callable[[np.random.Generator], Array]]:
    prior = model.prior_at(cell)
    x, z = (
        np.random.default_rng(0).standard_normal(cell.n),
        np.random.default_rng(1).standard_normal(cell.m),
    )
    power = partial(model.measured_power, cell)
    return {
        "prior": lambda rng: np.zeros(1) if prior is None else prior.draw(cell.n, rng).x,
        "signal": lambda rng: model.signal.draw(cell, rng).x,
        "matrix": lambda rng: model.matrix.draw(cell, prior, rng) @ x,
        "channel": lambda rng: model.channel.observe(z.copy(), cell.noise_var or 0, power, rng),
    }


def _require_repeatable(name: str, draw: Callable[[np.random.Generator], Any]) -> None:
    for seed in range(2):
        first, second = (np.nan_to_num(draw(np.random.default_rng(seed))) for _ in range(2))
        if np.abs(first - second).max() > _SAME * np.abs(first).max():
            raise InputError(
                f"{name} gave two different draws from one state of its rng, so algorithms would "
                "not get the same instances. Draw from rng alone: not from numpy.random or a "
                "generator of its own, and pass random_state=rng to SciPy."
            )


def _require_standard_scale(model: Model) -> None:
    """Every bound is for rows of unit norm, and the i.i.d. one for entries of mean 0."""
    cell, rng = _CHECKED_SHAPE, np.random.default_rng(0)
    A = model.matrix.draw(cell, model.prior_at(cell), rng)
    probes = rng.choice([-1.0, 1.0], (200, cell.n))
    row_energy = np.mean([np.square(A @ signs).mean() for signs in probes])
    if abs(row_energy - 1) > _SCALE_TOLERANCE:
        raise InputError(
            f"The {model.name_of('matrix')} matrix claims a bound, which is for entries of mean 0 "
            f"and variance 1/N. Its rows have a squared norm of {row_energy:.3g}, and not 1."
        )
    if model.matrix.is_iid and np.square(A @ np.ones(cell.n)).mean() > 2:
        raise InputError(
            f"The {model.name_of('matrix')} matrix claims a bound, but its entries have a mean."
        )


def _require_large_system(model: Model, cell: Cell) -> None:
    """At this size, rows must overlap and columns must be even, as a Gaussian matrix's do."""
    rows = min(cell.m, max(_MOST_ENTRIES // cell.n, 2))
    if (pairs := rows * (rows - 1) // 2) == 0:
        return
    overlaps, unevenness = [], []
    for rng in np.random.default_rng(0).spawn(min(1 + _ENOUGH_PAIRS // pairs, 1000)):
        A = np.asarray(model.matrix.draw(cell._replace(m=rows), model.prior_at(cell), rng))
        overlaps.append(cell.n * np.square(np.triu(A @ A.T, 1)).sum() / pairs)
        unevenness.append(np.mean(np.square(np.square(A).mean(axis=0) * cell.n - 1)))
    fault = None
    if not 0.7 < np.mean(overlaps) < 1.4:
        fault = "its rows do not overlap as those of independent entries do"
    elif np.mean(unevenness) * rows / cell.m > max(
        0.25**2, 8 / cell.m
    ):  # a Gaussian matrix has 2 / m
        fault = "its columns' norms are too uneven, as with very few non-zeros"
    if fault:
        raise InputError(
            f"The {model.name_of('matrix')} matrix claims the Gaussian matrix's bound, but at "
            f"{cell.m:,} x {cell.n:,} {fault}. Subclass cs.Matrix to run without a bound."
        )
