"""Stored rows as a tidy table, with what theory says about each cell beside them."""

import os
from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import asdict, replace

from csbench.errors import InputError
from csbench.kernels.arrays import Array
from csbench.model import catalog
from csbench.runner.outcomes import NO_COUNT, Outcomes
from csbench.runner.provenance import hardware
from csbench.runner.rows import (
    STATUSES,
    CellRecord,
    Header,
    InputKind,
    SettingRecord,
    without_outputs,
)
from csbench.runner.store import Start, Store, collect, counted_solvers
from csbench.runner.transitions import transition_columns
from csbench.theory.replica import NO_REGION, replica
from csbench.theory.system import System

COLUMNS = [
    *("algorithm", "n", "m", "rate", "noise_var", "gamma_db", "trial", "status", "mse", "seconds"),
    *("iterations", "mmse", "bp_mse", "region", "guess_mse", "told", "is_genie", "instances"),
    *("message", "log", "products", "setting", "matrix", "channel", "signal", "elapsed", "machine"),
    *("snr_db", "genie_is_sound", "transition", "transition_width"),
]

_Chosen = tuple[str, Header, list[Start]]  # a folder, the header to go by, and all its starts


def load(*folders: "str | os.PathLike[str]", start: int = -1) -> pd.DataFrame:
    """The results in a folder, finished or not, with a row per algorithm, cell and trial.

    They are those of the experiment as it was last run. `start=0` picks its first run instead, and
    so on. Several folders with the same instances are merged. `results.attrs` describes the
    experiment and the machine.
    """
    if not folders:
        raise InputError("Name a folder of results to load.")
    chosen: list[_Chosen] = []
    for folder in folders:
        starts = Store(folder).starts()
        if not starts:
            raise InputError(f"There are no results in {folder}.")
        if not -len(starts) <= start < len(starts):
            raise InputError(f"{folder} holds starts 0 to {len(starts) - 1}, not {start}.")
        chosen.append((str(folder), starts[start].header, starts))
    merged = chosen[0][1]
    for folder, header, _ in chosen[1:]:
        merged = _merge(merged, header, folder)
    if len(chosen) > 1:
        _require_same_inputs(chosen)
    outcomes = Outcomes(merged)
    for _, header, starts in chosen:
        collect(header, starts, outcomes)
    return table(merged, outcomes)


def instances_differ(firsts: list[dict[str, Any]], seconds: list[dict[str, Any]]) -> str:
    """How the models of two runs differ, given that their instances do."""
    first = next((model for model in firsts if model not in seconds), firsts[0])
    second = next((model for model in seconds if model not in firsts), seconds[0])
    differences = [
        f"the {key} is {first.get(key)} in one and {second.get(key)} in the other"
        for key in first | second
        if first.get(key) != second.get(key)
    ]
    return (
        "; ".join(differences)
        or "they were drawn by versions of NumPy or csbench that draw differently"
    )


def _merge(first: Header, second: Header, folder: object) -> Header:
    own, theirs = ({each.instances: each for each in h.settings} for h in (first, second))
    if not (own.keys() <= theirs.keys() or own.keys() >= theirs.keys()):
        cause = instances_differ(*([each.model for each in h.settings] for h in (first, second)))
        raise InputError(f"{folder} has other instances than the folders before it: {cause}.")
    entrants = {entrant.label: entrant for entrant in first.algorithms}
    for entrant in second.algorithms:
        if entrants.setdefault(entrant.label, entrant).key != entrant.key:
            raise InputError(
                f"{entrant.label} in {folder} has other code or parameters than in the folders "
                "before it. Give one another `label` and run it again, which recomputes nothing."
            )
    settings = []
    for key, setting in max(own, theirs, key=len).items():
        cells = {*own.get(key, setting).cells, *theirs.get(key, setting).cells}
        in_order = sorted(cells, key=lambda cell: (cell[0], cell[1], -(cell[2] or 0)))
        by_cell = setting.by_cell
        if by_cell is not None:
            records = _by_cell(own.get(key, setting)) | _by_cell(theirs.get(key, setting))
            by_cell = list(records.values())
        settings.append(replace(setting, cells=in_order, by_cell=by_cell))
    trials = max(first.trials, second.trials)
    return replace(first, algorithms=list(entrants.values()), settings=settings, trials=trials)


def _by_cell(setting: SettingRecord) -> dict[tuple[int, int, float | None], CellRecord]:
    return {record.cell: record for record in setting.by_cell or []}


def _require_same_inputs(chosen: list[_Chosen]) -> None:
    """One solver's rows from two folders can be pooled only if it read the same in both."""
    earlier: dict[tuple[str, InputKind, str], set[str]] = {}
    for folder, header, starts in chosen:
        labels = {entrant.key: entrant.label for entrant in header.algorithms}
        for (key, kind, name), states in _states_read(header, starts).items():
            if earlier.setdefault((key, kind, name), states) != states:
                raise InputError(
                    f"{labels[key]} in {folder} ran with another {name or kind} than in the "
                    "folders before it. Run it again in one of them, or leave it out of one."
                )


def _states_read(header: Header, starts: list[Start]) -> dict[tuple[str, InputKind, str], set[str]]:
    states = defaultdict(set)
    for start in starts:
        if keys := counted_solvers(header, start):
            inputs = start.inputs()
            for key in keys & inputs.keys():
                for each in without_outputs(inputs[key]):
                    states[key, each.kind, each.name].add(each.state)
    return states


def table(header: Header, outcomes: Outcomes) -> pd.DataFrame:
    entrants = header.algorithms
    solver = np.array([outcomes.solver_index[entrant.key] for entrant in entrants])
    owner, cell, trial = np.nonzero(outcomes.done[solver])
    columns = _outcome_columns(outcomes, outcomes.records[solver[owner], cell, trial])
    columns["trial"] = trial
    columns["algorithm"] = _texts([entrant.label for entrant in entrants], owner)
    columns["told"] = _texts([entrant.needs for entrant in entrants], owner)
    columns["is_genie"] = np.array([entrant.is_genie for entrant in entrants])[owner]
    by_setting = [_cell_columns(setting) for setting in header.settings]
    for name in by_setting[0]:
        values = np.concatenate([each[name] for each in by_setting])
        columns[name] = _texts(values, cell) if values.dtype == object else values[cell]
    columns |= transition_columns(header, owner, cell)
    frame = pd.DataFrame({name: columns[name] for name in COLUMNS}, copy=False)

    described = ("source", "description", "started", "trials", "timeout", "solves")
    frame.attrs = {name: getattr(header, name) for name in described}
    frame.attrs["stored"] = len(frame)
    used = np.unique(outcomes.records["machine"][outcomes.done])
    machines = [outcomes.machines[number] for number in used] or [header.machine]
    frame.attrs["machine"], frame.attrs["machines"] = machines[-1], machines
    frame.attrs["algorithms"] = {entrant.label: entrant.definition for entrant in entrants}
    frame.attrs["model"] = header.settings[0].model
    frame.attrs["settings"] = {each.label: _without_cells(each) for each in header.settings}
    return frame


def _without_cells(setting: SettingRecord) -> dict[str, Any]:
    """pandas copies `attrs` at every step, so of the cells only their distinct reasons are kept."""
    described = asdict(setting)
    del described["cells"], described["by_cell"]
    records = setting.by_cell or []
    return described | {
        "cells_are_checked": setting.by_cell is not None,
        "why_cells_have_no_bound": sorted({each.why_no_bound for each in records} - {""}),
        "why_cells_have_no_genie": sorted({each.why_no_genie for each in records} - {""}),
    }


def _texts(choices: Any, picks: Array) -> Any:
    return pd.Series(choices, dtype=None if len(choices) else object).array.take(picks)


def _outcome_columns(outcomes: Outcomes, records: Array) -> dict[str, Any]:
    messages, logs = zip(*outcomes.texts, strict=True)
    columns = {
        "status": _texts(STATUSES, records["status"] - 1),
        "message": _texts(messages, records["text"]),
        "log": _texts(logs, records["text"]),
        "machine": _texts(list(map(hardware, outcomes.machines)), records["machine"]),
        "mse": records["mse"].copy(),
        "guess_mse": records["guess_mse"].copy(),
        "elapsed": records["seconds"].copy(),
        "seconds": np.where(records["untimed"], np.nan, records["seconds"]),
    }
    for name in ("iterations", "products"):
        columns[name] = pd.arrays.IntegerArray(records[name].copy(), records[name] == NO_COUNT)
    return columns


def _cell_columns(setting: SettingRecord) -> dict[str, Array]:
    n, m, noise_var = zip(*setting.cells, strict=True)
    columns = {"n": np.array(n), "m": np.array(m), "noise_var": np.array(noise_var, float)}
    columns["rate"] = columns["m"] / columns["n"]
    with np.errstate(divide="ignore"):
        columns["gamma_db"] = np.round(-10 * np.log10(columns["noise_var"]), 9) + 0.0
    names = setting.names | {"setting": setting.label, "instances": setting.instances}
    columns |= {kind: np.full(len(n), name, object) for kind, name in names.items()}
    by_cell = _by_cell(setting)
    records = [by_cell.get(cell) or CellRecord(cell) for cell in setting.cells]
    columns["genie_is_sound"] = np.array([not each.why_no_genie for each in records])
    columns["snr_db"] = np.array([each.snr_db for each in records], float)
    if setting.why_no_bound:
        unknown = np.full(len(n), np.nan)
        return columns | {"mmse": unknown, "bp_mse": unknown, "region": np.full(len(n), NO_REGION)}
    system = system_of(setting.model)
    theory = replica(
        system.prior, columns["rate"], columns["noise_var"], system.matrix, system.channel
    )
    has_bound = np.array([not each.why_no_bound for each in records])
    return columns | {
        "mmse": np.where(has_bound, theory.mmse, np.nan),
        "bp_mse": np.where(has_bound, theory.bp_mse, np.nan),
        "region": np.where(has_bound, theory.region, NO_REGION),
    }


def system_of(model: dict[str, Any]) -> System:
    """What theory needs to know of a stored model."""
    prior = catalog.build("prior", model["prior"])
    return System.of(prior, model["matrix"], model.get("channel", "gaussian"))
