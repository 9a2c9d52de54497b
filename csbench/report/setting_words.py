"""What a reader must be told about an experiment's matrices, channels and signals."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import pandas as pd

from csbench.model.tables import in_words
from csbench.text import listed

_BP = "Here bp is belief propagation (another name for gamp), not basis pursuit."


def _settings(results: pd.DataFrame) -> list[dict[str, Any]]:
    present = set(results["setting"].unique()) if "setting" in results else {""}
    return [each for k, each in results.attrs.get("settings", {}).items() if k in present]


def notes(results: pd.DataFrame) -> Iterator[str]:
    yield from dict.fromkeys(note for each in _settings(results) for note in each["notes"])
    yield from dict.fromkeys(_missing_references(results))
    if _runs_bp(results):
        yield _BP


def oracles_are_told(results: pd.DataFrame) -> str:
    """What follows "is told" in a sentence about the genie or another oracle."""
    labels = defaultdict(list)
    for setting in _settings(results):
        labels[setting["oracles_are_told"]].append(setting["label"])
    if len(labels) < 2:
        return next(iter(labels), "the support")
    return " or ".join(f"{told} (with {listed(own, most=3)})" for told, own in labels.items())


def _missing_references(results: pd.DataFrame) -> Iterator[str]:
    """Why cells that are among these results have no bound, and no genie in its place."""
    if not {"setting", "genie_is_sound"} <= set(results):
        return
    labels, has_no_bound = results["setting"].to_numpy(), results["mmse"].isna().to_numpy()
    without_bound = set(labels[has_no_bound])
    without_either = set(labels[has_no_bound & ~results["genie_is_sound"].to_numpy(bool)])
    for setting in _settings(results):
        if setting["label"] in without_bound:
            for reason in setting["why_cells_have_no_bound"]:
                yield f"{reason}, so those cells have no bound."
        if setting["label"] in without_either:
            for reason in setting["why_cells_have_no_genie"]:
                yield f"{reason}, so the genie is no reference there, and gaps are to guessing."


def _runs_bp(results: pd.DataFrame) -> bool:
    """By what each algorithm was defined as, since a label may say anything."""
    present = set(results["algorithm"].unique())
    return any(
        label in present and re.fullmatch(r"bp(\(.*\))?", definition)
        for label, definition in results.attrs.get("algorithms", {}).items()
    )


def size_is_free(results: pd.DataFrame) -> bool:
    """Whether N may be given on the command line, since no given data fixes it."""
    return not any(each["fixes_n"] for each in results.attrs.get("settings", {}).values())


def provenance(results: pd.DataFrame) -> Iterator[tuple[str, str]]:
    settings = _settings(results)
    for name in dict.fromkeys(name for each in settings for name in each["model"]):
        models = ({"channel": {"name": "gaussian"}} | each["model"] for each in settings)
        parts = (model[name] for model in models if name in model)
        words = (in_words(part) if isinstance(part, dict) else str(part) for part in parts)
        yield name.capitalize(), "; ".join(dict.fromkeys(words))
    if settings:
        yield "Bound", "; ".join(dict.fromkeys(map(_bound_status, settings)))
    if choices := [choice for each in settings for choice in each["choices"]]:
        yield "Coupling", "; ".join(choices)


def _bound_status(setting: dict[str, Any]) -> str:
    if setting["why_no_bound"]:
        return f"absent for {setting['label'] or 'this model'}"
    words = setting["bound_status"]
    if setting["why_cells_have_no_bound"]:
        return f"{words}, but absent in the cells that the notes name"
    return words
