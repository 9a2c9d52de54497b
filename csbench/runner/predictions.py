"""What theory says of a setting, as the data that a run stores."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from csbench.model.cell import Cell
from csbench.model.model import Model
from csbench.model.priors.base import Prior
from csbench.runner.rows import CellRecord
from csbench.theory.coverage import why_no_bound_in
from csbench.theory.replica import replica
from csbench.theory.system import System, why_no_bound
from csbench.theory.transitions import transitions

FITTED = (
    "Algorithms that are told a prior get one fitted to other data: {}. "
    "Lines in the figures are predictions for that prior."
)
_BORROWED = "The {} matrix's bound is the i.i.d. matrix's MMSE, in the cells where that holds."
_FIXED = "One draw of the matrix serves all trials, so intervals are for that draw alone."


def why_model_has_no_bound(model: Model, cell: Cell) -> str | None:
    if reason := model.signal.why_no_bound:
        return reason
    return why_no_bound(_own_prior(model, cell), model.matrix, model.channel)


def _own_prior(model: Model, cell: Cell) -> Prior:
    prior = model.prior_at(cell)
    assert prior is not None  # only signals that are drawn from it can have a bound
    return prior


def system_of(model: Model, cell: Cell) -> System | None:
    if why_model_has_no_bound(model, cell):
        return None
    return System(_own_prior(model, cell), model.matrix, model.channel)


def cell_records(model: Model, cells: Sequence[Cell], told: Prior | None) -> list[CellRecord]:
    """`told` is the experiment's stated prior, which hints at transitions if no other does."""
    alike: dict[int | tuple[int, int], list[Cell]] = defaultdict(list)
    for cell in cells:
        is_general = model.prior_at(cell) is model.prior
        alike[cell.n if is_general else cell[:2]].append(cell)
    records: dict[Cell, CellRecord] = {}
    for own in alike.values():
        system = system_of(model, own[0])
        like = model.signal.like_prior(own[0]) or (told and model.prior_at(own[0]))
        exceptions = {} if system is None else why_no_bound_in(system, own)
        for cell, record in zip(own, predicted(own, system, like, exceptions), strict=True):
            record.why_no_genie = model.why_no_genie(cell) or ""
            records[cell] = record
    return [records[cell] for cell in cells]


def predicted(
    cells: Sequence[Cell], system: System | None, like: Prior | None, exceptions: dict[Cell, str]
) -> list[CellRecord]:
    """`like` is a prior with the signals' transitions. `exceptions` are cells without the bound."""
    refusals = {} if system is None else _refusals(system, cells)
    if refusals:
        covered = [cell for cell in cells if cell not in refusals]
        found = predicted(list(refusals), None, like, refusals)
        if covered:
            found += predicted(covered, system, like, exceptions)
        by_cell = dict(zip([*refusals, *covered], found, strict=True))
        return [by_cell[cell] for cell in cells]
    records = [CellRecord(cell, exceptions.get(cell, "")) for cell in cells]
    if like is not None:
        for record, rates in zip(records, transitions(like, system, cells).tolist(), strict=True):
            record.transitions = tuple(None if math.isnan(each) else each for each in rates)
    if system is not None:
        n, m, noise_var = np.array(cells, float).T
        bounds = replica(system.prior, m / n, noise_var, system.matrix, system.channel)
        columns = bounds.mmse.tolist(), bounds.bp_mse.tolist(), bounds.region.tolist()
        for record, mmse, bp_mse, region in zip(records, *columns, strict=True):
            if not record.why_no_bound:
                record.mmse, record.bp_mse, record.region = mmse, bp_mse, region
    return records


def _refusals(system: System, cells: Sequence[Cell]) -> dict[Cell, str]:
    """The cells whose noise level the channel has no theory for, each with the reason."""
    levels = {cell.noise_var for cell in cells}
    reasons = {level: system.why_no_bound_at(level or 0) for level in levels}
    return {cell: reason for cell in cells if (reason := reasons[cell.noise_var])}


def bound_status_of(system: System | None) -> str:
    return "absent" if system is None else f"{system.bound_status} for {system.matrix.name}"


def bound_notes(system: System | None, why_none: str | None) -> Iterator[str]:
    if system is None:
        yield f"{why_none}, so there is no bound."
    elif system.bound_status == "conjectured":
        is_matrixs = system.matrix.bound_status == "conjectured"
        part = f"{system.matrix.name} matrix" if is_matrixs else "block prior"
        yield f"The bound for the {part} is conjectured, from the replica method."


def model_notes(model: Model, cell: Cell, prior_is_fitted: bool) -> Iterator[str]:
    system = system_of(model, cell)
    yield from bound_notes(system, why_model_has_no_bound(model, cell))
    for part in model.parts:
        yield from part.notes
    if system is not None and system.matrix.borrows_bound:
        yield _BORROWED.format(system.matrix.name)
    if model.is_fixed:
        yield _FIXED
    if prior_is_fitted:
        yield FITTED.format(model.signal.belief_is_fitted_to)
