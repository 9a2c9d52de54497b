"""What a reader must be told about an experiment's matrices, channels and signals."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from csbench.model.catalog import KINDS, in_words
from csbench.model.coupled import CoupledMatrix
from csbench.model.matrices import LazyGaussianMatrix
from csbench.model.standing import standing
from csbench.runner.results import system_of

_MOST_CHOICES = 12
_OF_MATRIX = {
    CoupledMatrix.name: (
        "Any gain on the coupled matrix comes from the design of the matrix, not from a better "
        "algorithm. It has as many rows, of the same power, as the i.i.d. matrix, and is scored "
        "against that matrix's MMSE."
    ),
    LazyGaussianMatrix.name: (
        "Time on the lazy matrix is not an algorithm's real time, so its cost is the median "
        "number of products with A or its transpose."
    ),
}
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
    elif KINDS["matrix"][matrix].standing == "conjectured" and matrix not in _OF_MATRIX:
        yield f"The bound for the {matrix} matrix is conjectured, from the replica method."
    if matrix in _OF_MATRIX:
        yield _OF_MATRIX[matrix]
    if "channel" in model:
        yield _QUANTISED
    if setting["prior_is_fitted"]:
        yield _FITTED
    if signal := model.get("signals", {}).get("name"):
        yield KINDS["signal"][signal].credit


def provenance(results: pd.DataFrame) -> Iterator[tuple[str, str]]:
    settings = _settings(results)
    for name in dict.fromkeys(name for each in settings for name in each["model"]):
        parts = (each["model"].get(name, {"name": "gaussian"}) for each in settings)
        words = (in_words(part) if isinstance(part, dict) else str(part) for part in parts)
        yield name.capitalize(), "; ".join(dict.fromkeys(words))
    if settings:
        yield "Bound", "; ".join(dict.fromkeys(map(_standing, settings)))
    if choices := [choice for each in settings for choice in each["choices"]]:
        more = [f"{len(choices) - _MOST_CHOICES} more"] * (len(choices) > _MOST_CHOICES)
        yield "Coupling", "; ".join(choices[:_MOST_CHOICES] + more)


def _standing(setting: dict[str, Any]) -> str:
    matrix = setting["model"]["matrix"].get("name", "a matrix from a file")
    if setting["why_no_bound"]:
        return f"absent for {setting['label'] or 'this model'}"
    system = system_of(setting["model"])
    return f"{standing(system.prior, system.matrix)} for {matrix}"
