"""Stored rows as a tidy table, with what theory says about each cell beside them."""

import os
from collections import defaultdict
from collections.abc import Iterable
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import asdict, replace

from csbench.errors import InputError
from csbench.kernels.arrays import Array
from csbench.model import catalog
from csbench.runner.rows import Header, Row, SettingRecord
from csbench.runner.store import RowKey, Store
from csbench.theory.replica import NO_REGION, replica
from csbench.theory.system import System

_STORED = {
    "n": "int64",
    "m": "int64",
    "noise_var": "float64",
    "trial": "int64",
    "status": "object",
    "mse": "float64",
    "seconds": "float64",
    "iterations": "float64",
    "products": "float64",
    "instances": "object",
    "guess_mse": "float64",
    "message": "object",
    "log": "object",
}
COLUMNS = [
    *("algorithm", "n", "m", "rate", "noise_var", "gamma_db", "trial", "status", "mse", "seconds"),
    *("iterations", "mmse", "bp_mse", "region", "guess_mse", "told", "is_genie", "instances"),
    *("message", "log", "products", "setting", "matrix", "channel", "signal"),
]


def load(*folders: "str | os.PathLike[str]", start: int = -1) -> pd.DataFrame:
    """The results in a folder, finished or not, with a row per algorithm, cell and trial.

    They are those of the experiment as it was last run. `start=0` picks its first run instead, and
    so on. Several folders with the same instances are merged. `results.attrs` describes the
    experiment and the machine.
    """
    if not folders:
        raise InputError("Name a folder of results to load.")
    merged: Header | None = None
    rows: dict[RowKey, Row] = {}
    for folder in folders:
        store = Store(folder)
        headers = list(store.headers().values())
        if not headers:
            raise InputError(f"There are no results in {folder}.")
        if not -len(headers) <= start < len(headers):
            raise InputError(f"{folder} holds starts 0 to {len(headers) - 1}, not {start}.")
        merged = _merge(merged or headers[start], headers[start], folder)
        rows |= store.rows(headers[start])
    assert merged is not None
    return table(merged, rows.values())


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
    alike = all(first.machine.get(key) == second.machine.get(key) for key in ("cpu", "blas"))
    return replace(
        first,
        algorithms=list(entrants.values()),
        settings=[
            replace(each, cells=list({*own.get(key, each).cells, *theirs.get(key, each).cells}))
            for key, each in max(own, theirs, key=len).items()
        ],
        trials=max(first.trials, second.trials),
        machine=first.machine
        if alike
        else first.machine | {"merged_with": second.machine.get("cpu")},
    )


def table(header: Header, rows: Iterable[Row]) -> pd.DataFrame:
    by_solver = defaultdict(list)
    for row in rows:
        by_solver[row.solver].append(row)
    entrants = header.algorithms
    ordered = [row for entrant in entrants for row in by_solver[entrant.key]]
    owner = np.repeat(np.arange(len(entrants)), [len(by_solver[e.key]) for e in entrants])
    columns = {
        name: np.array(list(map(attrgetter(name), ordered)), kind) for name, kind in _STORED.items()
    }
    for name, field in (("algorithm", "label"), ("told", "needs"), ("is_genie", "is_genie")):
        values = np.array([getattr(entrant, field) for entrant in entrants], object)
        columns[name] = values[owner]
    keys = pd.Index([setting.instances for setting in header.settings])
    setting = keys.get_indexer(columns["instances"])
    named = [each.names | {"setting": each.label} for each in header.settings]
    columns |= {kind: np.array([n[kind] for n in named], object)[setting] for kind in named[0]}
    columns["rate"] = columns["m"] / columns["n"]
    with np.errstate(divide="ignore"):
        columns["gamma_db"] = np.round(-10 * np.log10(columns["noise_var"]), 9) + 0.0
    columns["mmse"], columns["bp_mse"] = np.full((2, owner.size), np.nan)
    columns["region"] = np.full(owner.size, NO_REGION)
    for index, each in enumerate(header.settings):
        _add_theory(columns, setting == index, each)

    cell = -columns["noise_var"], columns["m"], columns["n"], setting
    order = np.lexsort((columns["trial"], *cell, owner))
    frame = pd.DataFrame({name: columns[name][order] for name in COLUMNS})
    frame = frame.astype({"iterations": "Int64", "products": "Int64", "is_genie": bool})
    described = ("source", "description", "started", "trials", "timeout", "machine", "solves")
    frame.attrs = {name: getattr(header, name) for name in described}
    frame.attrs["algorithms"] = {entrant.label: entrant.definition for entrant in entrants}
    frame.attrs["model"] = header.settings[0].model
    # pandas copies these at every step, so the cells are left out.
    frame.attrs["settings"] = {
        each.label: {key: value for key, value in asdict(each).items() if key != "cells"}
        for each in header.settings
    }
    return frame


def system_of(model: dict[str, Any]) -> System:
    """What theory needs to know of a stored model."""
    prior = catalog.build("prior", model["prior"])
    return System.of(prior, model["matrix"], model.get("channel", "gaussian"))


def _add_theory(columns: dict[str, Array], own: Array, setting: SettingRecord) -> None:
    if setting.why_no_bound or not own.any():
        return
    cell, points = pd.factorize(columns["rate"][own] + 1j * columns["noise_var"][own])
    system = system_of(setting.model)
    theory = replica(system.prior, points.real, points.imag, system.matrix, system.channel)
    for name in ("mmse", "bp_mse", "region"):
        columns[name][own] = getattr(theory, name)[cell]
