"""Stored rows as a tidy table, with what theory says about each cell beside them."""

from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import asdict

from csbench.kernels.arrays import Array
from csbench.runner.outcomes import NO_COUNT, Outcomes
from csbench.runner.picking import parameter_columns
from csbench.runner.provenance import hardware
from csbench.runner.rows import COLUMNS, STATUSES, Entrant, Header, MetricRecord, SettingRecord

_FOLLOW_BP = ("gamp", "bp", "vamp", "em-gamp")
_ALWAYS_MEASURED = [MetricRecord("nmse", ""), MetricRecord("success", "", True, 0)]


def table(header: Header, outcomes: Outcomes) -> pd.DataFrame:
    entrants, settings = header.algorithms, header.settings
    solver = np.array([outcomes.solver_index[entrant.key] for entrant in entrants])
    owner, cell, trial = np.nonzero(outcomes.done[solver])
    setting = np.repeat(np.arange(len(settings)), [len(each.cells) for each in settings])[cell]
    records = outcomes.records[solver[owner], cell, trial]
    columns = {"trial": trial, **_outcome_columns(outcomes, records)}
    columns |= _success_columns(records, cell, header.success_db)
    columns |= _algorithm_columns(entrants, owner)
    columns |= _cell_columns(settings, entrants, cell, owner)
    names = [each.names | {"setting": each.label, "instances": each.instances} for each in settings]
    columns |= {kind: _texts([each[kind] for each in names], setting) for kind in names[0]}
    columns = {name: columns[name] for name in COLUMNS}

    axes = parameter_columns([each.model for each in settings], outcomes.metrics)
    columns |= {name: pd.Series(values).array.take(setting) for name, values in axes.items()}
    for field, prefix in (("metrics", ""), ("guessed", "guess_")):
        for index, name in enumerate(outcomes.metrics):
            columns[prefix + name] = records[field][:, index].copy()
    frame = pd.DataFrame(columns, copy=False)
    frame.attrs = _facts(header, outcomes) | {"stored": len(frame), "axes": list(axes)}
    return frame


def _facts(header: Header, outcomes: Outcomes) -> dict[str, Any]:
    described = ("source", "description", "started", "trials", "timeout", "solves", "success_db")
    used = np.unique(outcomes.records["machine"][outcomes.done])
    machines = [outcomes.machines[number] for number in used] or [header.machine]
    return {name: getattr(header, name) for name in described} | {
        "machine": machines[-1],
        "machines": machines,
        "algorithms": {entrant.label: entrant.definition for entrant in header.algorithms},
        "model": header.settings[0].model,
        "settings": {each.label: _without_cells(each) for each in header.settings},
        "metrics": {
            each.name: {
                "higher_is_better": each.higher_is_better,
                "worst": each.worst,
                "key": each.key,
            }
            for each in (*_ALWAYS_MEASURED, *header.metrics)
        },
    }


def _without_cells(setting: SettingRecord) -> dict[str, Any]:
    """pandas copies `attrs` at every step, so of the cells only their distinct reasons are kept."""
    described = asdict(setting)
    del described["cells"], described["by_cell"]
    records = setting.by_cell
    return described | {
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
        "y_power": records["y_power"].copy(),
        "elapsed": records["seconds"].copy(),
        "seconds": np.where(records["untimed"], np.nan, records["seconds"]),
    }
    for name in ("iterations", "products"):
        columns[name] = pd.arrays.IntegerArray(records[name].copy(), records[name] == NO_COUNT)
    return columns


def _success_columns(records: Array, cell: Array, success_db: float) -> dict[str, Array]:
    """A signal that is all zero has no NMSE. Its success is judged by its cell's mean power."""
    power = records["power"]
    usual = np.bincount(cell, power) / np.maximum(np.bincount(cell), 1)
    limit = 10 ** (success_db / 10) * np.where(power > 0, power, usual[cell])
    with np.errstate(over="ignore"):
        nmse = records["mse"] / np.where(power > 0, power, np.nan)
    return {"nmse": nmse, "success": records["mse"] <= limit}


def _algorithm_columns(entrants: list[Entrant], owner: Array) -> dict[str, Any]:
    return {
        "algorithm": _texts([entrant.label for entrant in entrants], owner),
        "told": _texts([entrant.needs for entrant in entrants], owner),
        "assume": _texts([entrant.assume for entrant in entrants], owner),
        "is_genie": np.array([entrant.is_genie for entrant in entrants])[owner],
    }


def _cell_columns(
    settings: list[SettingRecord], entrants: list[Entrant], cell: Array, owner: Array
) -> dict[str, Array]:
    records = [record for setting in settings for record in setting.by_cell]
    n, m, noise_var = zip(*(record.cell for record in records), strict=True)
    by_cell = {"n": np.array(n), "m": np.array(m), "noise_var": np.array(noise_var, float)}
    by_cell["rate"] = by_cell["m"] / by_cell["n"]
    with np.errstate(divide="ignore"):
        by_cell["gamma_db"] = np.round(-10 * np.log10(by_cell["noise_var"]), 9) + 0.0
    for name in ("snr_db", "mmse", "bp_mse"):
        by_cell[name] = np.array([getattr(record, name) for record in records], float)
    by_cell["region"] = np.array([record.region for record in records])
    by_cell["genie_is_sound"] = np.array([not record.why_no_genie for record in records])

    transitions = np.array([(*record.transitions, None, None) for record in records], float)
    first = np.array([_place_of_transition(entrant) for entrant in entrants])[owner]
    own = {"transition": transitions[cell, first], "transition_width": transitions[cell, first + 1]}
    return {name: values[cell] for name, values in by_cell.items()} | own


def _place_of_transition(entrant: Entrant) -> int:
    """Among a cell's: an unknown algorithm's, BP's, and none for an oracle."""
    if entrant.needs == "support":
        return 4
    return 2 if entrant.built_in_name in _FOLLOW_BP and not entrant.assume else 0
