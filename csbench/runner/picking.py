"""The columns that tell an experiment's settings apart, and picking a cell by them."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from csbench.errors import InputError, non_negative, positive, real_number, unknown, whole_number
from csbench.model.cell import Cell
from csbench.runner.rows import COLUMNS

_PARTS = {"prior": "prior", "signals": "signal", "matrix": "matrix", "channel": "channel"}
_TYPED_DIGITS = 1e-4


class Place(NamedTuple):
    """What a setting can be picked by."""

    label: str
    names: Mapping[str, str]
    model: Mapping[str, Any]
    cells: Mapping[Cell, float | None]
    """Each with its SNR in dB, if that was stated."""


def parameter_columns(
    models: Sequence[Mapping[str, Any]], taken: Sequence[str] = ()
) -> dict[str, list[Any]]:
    """For each scalar parameter that varies, its value in each model, or None.

    A name that two parts vary, or that another column has, gets the part's kind before it.
    """
    values: dict[tuple[str, str], list[Any]] = defaultdict(lambda: [None] * len(models))
    for index, model in enumerate(models):
        for key, kind in _PARTS.items():
            defaults = {"fixed": False} if key == "matrix" else {}
            for name, value in (defaults | model.get(key, {})).items():
                if name not in ("name", "data") and isinstance(value, str | int | float):
                    values[kind, name][index] = value
    varying = {place: own for place, own in values.items() if len(set(own) - {None}) > 1}
    uses = Counter([*COLUMNS, *taken, *(name for _, name in varying)])
    return {
        (f"{kind}_{name}" if uses[name] > 1 else name): own for (kind, name), own in varying.items()
    }


def picked_cell(places: Sequence[Place], picks: Mapping[str, Any]) -> tuple[int, Cell]:
    """The first setting and cell with these values, to within the rounding of typed decimals."""
    picks = {key: value for key, value in picks.items() if value is not None}
    columns = parameter_columns([place.model for place in places])
    columns["setting"] = [place.label for place in places]
    columns |= {kind: [place.names[kind] for place in places] for kind in _PARTS.values()}
    of_cell = {
        key: _checked(key, value, columns) for key, value in picks.items() if key not in columns
    }
    if picks.get("setting", places[0].label) not in columns["setting"]:
        raise unknown("setting", picks["setting"], columns["setting"])
    for index, place in enumerate(places):
        if all(_is_same(columns[key][index], picks[key]) for key in picks.keys() & columns.keys()):
            for cell, snr_db in place.cells.items():
                if all(_has(cell, snr_db, key, value) for key, value in of_cell.items()):
                    return index, cell
    wanted = ", ".join(
        f"{key} = {value:g}" if isinstance(value, float) else f"{key} = {value}"
        for key, value in picks.items()
    )
    raise InputError(f"The experiment has no cell with {wanted}.")


def _checked(key: str, value: Any, columns: Mapping[str, Any]) -> float:
    checks = {"n": whole_number, "m": whole_number, "rate": positive, "noise_var": non_negative}
    if key in ("gamma_db", "snr_db"):
        return (
            value if value == math.inf else real_number(key, value, "a number of dB", math.isfinite)
        )
    if key not in checks:
        raise unknown("column to pick a cell by:", key, [*checks, "gamma_db", "snr_db", *columns])
    return checks[key](key, value)


def _has(cell: Cell, snr_db: float | None, key: str, value: float) -> bool:
    if key == "rate":
        return round(min(value * cell.n, cell.m + 1)) == cell.m
    noise_var = cell.noise_var or 0
    own = {
        "n": cell.n,
        "m": cell.m,
        "noise_var": noise_var,
        "gamma_db": -10 * math.log10(noise_var) if noise_var else math.inf,
        "snr_db": snr_db if noise_var else math.inf,
    }
    return own[key] == value if key in ("n", "m") else _is_same(own[key], value)


def _is_same(own: Any, wanted: Any) -> bool:
    if isinstance(own, float) and isinstance(wanted, int | float):
        return math.isclose(own, wanted, rel_tol=_TYPED_DIGITS)
    return bool(own == wanted)
