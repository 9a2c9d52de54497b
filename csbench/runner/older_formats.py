"""Filling in what formats 1 and 2 did not store. Their parts were all built in."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from csbench.errors import NotApplicable
from csbench.model import registry
from csbench.model.cell import Cell
from csbench.runner import predictions
from csbench.runner.rows import Header, SettingRecord
from csbench.theory.system import System

_BORROWED_UNCHECKED = (
    "The coupled matrix is scored against the i.i.d. matrix's MMSE, which is not a bound for it in "
    "Regions 0 and 2: there it can do better by recovering a part of the signal."
)
_FITTED_TO_ITSELF = (
    "Algorithms that are told a prior get one fitted to the signal's own histogram, which flatters "
    "them. Lines in the figures are predictions for that prior."
)
_KEYS = {"prior": "prior", "matrix": "matrix", "channel": "channel", "signal": "signals"}


def built_in_part(kind: str, model: dict[str, Any], users_code: dict[str, str]) -> Any:
    """One part of a stored model, or None if it is data or a user's. No user's code is run."""
    described = dict(model.get(_KEYS[kind], {"name": "gaussian"} if kind == "channel" else {}))
    target = registry.built_in(kind).get(described.pop("name", None))
    if target is None or kind in users_code:
        return None
    return target(
        **{key: value for key, value in described.items() if key not in ("fixed", "data")}
    )


def built_in_system(model: dict[str, Any], users_code: dict[str, str]) -> System | None:
    """For drawing theory between the cells, where it covers a model that is all built in."""
    parts = [built_in_part(kind, model, users_code) for kind in ("prior", "matrix", "channel")]
    try:
        # A prior that depends on the problem's shape has no theory without one, and says so.
        return None if None in parts or not parts[0].cases else System.of(*parts)
    except NotApplicable:
        return None


def completed(header: Header) -> Header:
    settings = [_completed(each) if each.notes is None else each for each in header.settings]
    return replace(header, settings=settings)


def _completed(setting: SettingRecord) -> SettingRecord:
    model, cells = setting.model, [Cell(*cell) for cell in setting.cells]
    system = None if setting.why_no_bound else built_in_system(model, {})
    prior = built_in_part("prior", model, {})
    like = None if setting.prior_is_fitted else prior
    return replace(
        setting,
        names=setting.names | {"prior": "" if prior is None else prior.name},
        by_cell=predictions.predicted(cells, system, like, {}),
        notes=list(_notes(setting, system)),
        bound_status=predictions.bound_status_of(system),
        fixes_n="signals" in model or "data" in model["matrix"],
    )


def _notes(setting: SettingRecord, system: System | None) -> Iterator[str]:
    yield from predictions.bound_notes(system, setting.why_no_bound)
    for kind in ("matrix", "channel", "signal"):
        if part := built_in_part(kind, setting.model, {}):
            yield from part.notes
    if system is not None and system.matrix.borrows_bound:
        yield _BORROWED_UNCHECKED
    if setting.prior_is_fitted:
        yield _FITTED_TO_ITSELF
