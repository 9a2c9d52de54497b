"""What a reader must be told about an experiment's matrices, channels and signals."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from csbench.model.catalog import KINDS, in_words
from csbench.model.coupled import CoupledMatrix
from csbench.model.matrices import LazyGaussianMatrix
from csbench.model.standing import standing
from csbench.runner.results import system_of

_OF_MATRIX = {
    CoupledMatrix.name: (
        "Any gain on the coupled matrix comes from the design of the matrix, not from a better "
        "algorithm. It has as many rows, of the same power, as the i.i.d. matrix."
    ),
    LazyGaussianMatrix.name: (
        "Time on the lazy matrix is not an algorithm's real time, so its cost is the median "
        "number of products with A or its transpose."
    ),
}
_BORROWED = (
    "The coupled matrix is scored against the i.i.d. matrix's MMSE, which is not a bound for it in "
    "Regions 0 and 2: there it can do better by recovering a part of the signal."
)
_QUANTISED = (
    "Of the built-in algorithms, gamp uses the quantiser's bins. The others, the genie too, take "
    "the dequantised values as linear measurements."
)
_FITTED = (
    "Algorithms that are told a prior get one fitted to the signal's own histogram, which flatters "
    "them. Lines in the figures are predictions for that prior."
)


def _settings(results: pd.DataFrame) -> list[dict[str, Any]]:
    present = set(results["setting"].unique()) if "setting" in results else {""}
    return [each for k, each in results.attrs.get("settings", {}).items() if k in present]


def notes(results: pd.DataFrame) -> Iterator[str]:
    yield from dict.fromkeys(note for each in _settings(results) for note in _notes(each))


def _notes(setting: dict[str, Any]) -> Iterator[str]:
    model = setting["model"]
    matrix = model["matrix"].get("name")
    if setting["why_no_bound"]:
        yield f"{setting['why_no_bound']}, so there is no bound."
    elif standing((system := system_of(model)).prior, system.matrix) == "conjectured":
        part = f"{matrix} matrix" if system.matrix.standing == "conjectured" else "block prior"
        yield f"The bound for the {part} is conjectured, from the replica method."
    if matrix in _OF_MATRIX:
        yield _OF_MATRIX[matrix]
    if matrix == CoupledMatrix.name and not setting["why_no_bound"]:
        yield _BORROWED
    if "channel" in model:
        yield _QUANTISED
    if setting["prior_is_fitted"]:
        yield _FITTED
    if signal := model.get("signals", {}).get("name"):
        yield KINDS["signal"][signal].credit


def size_is_free(results: pd.DataFrame) -> bool:
    """Whether N may be given on the command line, since no given data fixes it."""
    models = [each["model"] for each in results.attrs.get("settings", {}).values()]
    return not any("signals" in model or "data" in model["matrix"] for model in models)


def provenance(results: pd.DataFrame) -> Iterator[tuple[str, str]]:
    settings = _settings(results)
    for name in dict.fromkeys(name for each in settings for name in each["model"]):
        models = ({"channel": {"name": "gaussian"}} | each["model"] for each in settings)
        parts = (model[name] for model in models if name in model)
        words = (in_words(part) if isinstance(part, dict) else str(part) for part in parts)
        yield name.capitalize(), "; ".join(dict.fromkeys(words))
    if settings:
        yield "Bound", "; ".join(dict.fromkeys(map(_standing, settings)))
    if choices := [choice for each in settings for choice in each["choices"]]:
        yield "Coupling", "; ".join(choices)


def _standing(setting: dict[str, Any]) -> str:
    if setting["why_no_bound"]:
        return f"absent for {setting['label'] or 'this model'}"
    system = system_of(setting["model"])
    return f"{standing(system.prior, system.matrix)} for {system.matrix.name}"
