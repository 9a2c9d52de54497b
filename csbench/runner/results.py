"""Stored rows as a tidy table, with what theory says about each cell beside them."""

import os
from collections import defaultdict
from collections.abc import Iterable
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import replace

from csbench.errors import InputError
from csbench.model import catalog
from csbench.runner.rows import Header, Row
from csbench.runner.store import RowKey, Store
from csbench.theory.replica import NO_REGION, replica

_STORED = {
    "n": "int64",
    "m": "int64",
    "noise_var": "float64",
    "trial": "int64",
    "status": "object",
    "mse": "float64",
    "seconds": "float64",
    "iterations": "float64",
    "guess_mse": "float64",
    "message": "object",
    "log": "object",
}
COLUMNS = [
    *("algorithm", "n", "m", "rate", "noise_var", "gamma_db", "trial", "status", "mse", "seconds"),
    *("iterations", "mmse", "bp_mse", "region", "guess_mse", "told", "is_genie", "instances"),
    *("message", "log"),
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


def instances_differ(first: dict[str, Any], second: dict[str, Any]) -> str:
    """How the models of two runs differ, given that their instances do."""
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
    if first.instances != second.instances:
        cause = instances_differ(first.model, second.model)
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
        cells=list(dict.fromkeys([*first.cells, *second.cells])),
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
    order = np.lexsort((columns["trial"], -columns["noise_var"], columns["m"], columns["n"], owner))
    frame = pd.DataFrame({name: column[order] for name, column in columns.items()})

    frame["rate"], frame["instances"] = frame["m"] / frame["n"], header.instances
    with np.errstate(divide="ignore"):
        frame["gamma_db"] = np.round(-10 * np.log10(frame["noise_var"]), 9) + 0.0
    frame["mmse"], frame["bp_mse"], frame["region"] = np.nan, np.nan, NO_REGION
    if header.has_bound and len(frame):
        cell, points = pd.factorize(frame["rate"].to_numpy() + 1j * frame["noise_var"].to_numpy())
        theory = replica(catalog.build("prior", header.model["prior"]), points.real, points.imag)
        for name in ("mmse", "bp_mse", "region"):
            frame[name] = getattr(theory, name)[cell]
    frame = frame[COLUMNS].astype({"iterations": "Int64", "is_genie": bool})
    described = ("source", "description", "started", "model", "trials", "timeout", "machine")
    frame.attrs = {name: getattr(header, name) for name in described}
    frame.attrs["algorithms"] = {entrant.label: entrant.definition for entrant in entrants}
    frame.attrs["solves"] = len(entrants) * len(header.cells) * header.trials
    return frame
