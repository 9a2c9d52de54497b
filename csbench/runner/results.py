"""Loading the results of one folder, or of several merged."""

import os
from collections import defaultdict
from typing import Any

import pandas as pd
from msgspec.structs import replace

from csbench.errors import InputError
from csbench.runner.older_formats import completed
from csbench.runner.outcomes import Outcomes
from csbench.runner.results_table import table
from csbench.runner.rows import (
    Header,
    InputKind,
    without_outputs,
)
from csbench.runner.store import Start, Store, collect, counted_solvers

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
    merged = completed(chosen[0][1])
    for folder, header, _ in chosen[1:]:
        merged = _merge(merged, completed(header), folder)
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
        or "they were drawn by other code: of your own parts, or of NumPy or csbench"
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
        records = {
            each.cell: each for side in (own, theirs) for each in side.get(key, setting).by_cell
        }
        cells = sorted(records, key=lambda cell: (cell[0], cell[1], -(cell[2] or 0)))
        settings.append(replace(setting, cells=cells, by_cell=[records[cell] for cell in cells]))
    keys = {metric.name: metric.key for metric in second.metrics}
    metrics = [metric for metric in first.metrics if metric.name in keys]  # those that both have
    for metric in (metric for metric in metrics if metric.key != keys[metric.name]):
        raise InputError(
            f"The metric {metric.name} in {folder} is not that of the folders before it."
        )
    trials = max(first.trials, second.trials)
    return replace(
        first, algorithms=list(entrants.values()), settings=settings, trials=trials, metrics=metrics
    )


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
