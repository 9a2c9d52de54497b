"""The items of an experiment's list of algorithms, with their sweeps."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from csbench.algorithms import registry
from csbench.errors import InputError, unknown
from csbench.model import catalog, tables
from csbench.text import plain_name

MAX_ALGORITHMS = 1000
RESERVED = ("name", "label", "needs", "estimates", "assume")


@dataclass(frozen=True)
class Entry:
    target: Any
    label: str | None
    needs: str | None
    estimates: Any
    parameter_sets: list[dict[str, Any]]
    assumptions: list[dict[str, Any]]
    """One for each point of the sweep of `assume`. It is empty where the truth is told."""
    swept: list[str]
    swept_assumptions: list[str]

    @classmethod
    def of(cls, item: Any) -> "Entry":
        table = tables.spelt_as(RESERVED, item) if isinstance(item, Mapping) else {"name": item}
        target, label, needs, estimates, assume = (table.pop(key, None) for key in RESERVED)
        if (target is None) == (estimates is None):
            raise InputError(
                f"An algorithm needs either a name or a folder of estimates: {item!r}."
            )
        if needs is not None and (needs := plain_name(needs)) not in registry.SHOWN:
            raise unknown("value of needs", needs, registry.SHOWN)
        if not isinstance(assume := {} if assume is None else assume, Mapping):
            raise InputError(f"assume is a table, such as {{ noise_scale = 10 }}, not {assume!r}.")
        assume = tables.plain_keys(assume)
        if isinstance(target, str) and (known := registry.registered(plain_name(target))):
            table = tables.spelt_as(known.parameters, table)
        return cls(
            target=target,
            label=None if label is None else str(label),
            needs=needs,
            estimates=estimates,
            parameter_sets=list(tables.points(table, 10 * MAX_ALGORITHMS, target)),
            assumptions=list(tables.points(assume, 10 * MAX_ALGORITHMS, target)),
            swept=[key for key, value in table.items() if tables.is_swept(value)],
            swept_assumptions=[key for key, value in assume.items() if tables.is_swept(value)],
        )

    @property
    def count(self) -> int:
        return len(self.parameter_sets) * len(self.assumptions)


def entries_of(algorithms: Any) -> list[Entry]:
    items = list(algorithms) if isinstance(algorithms, list | tuple) else [algorithms]
    if not items:
        raise InputError("The experiment has no algorithms.")
    entries = [Entry.of(item) for item in items]
    if (count := sum(entry.count for entry in entries)) > MAX_ALGORITHMS:
        raise InputError(
            f"An experiment may have at most {MAX_ALGORITHMS:,} algorithms, counting each point "
            f"of a sweep, not {count:,}."
        )
    return entries


def assumed_in_words(assumption: Mapping[str, Any]) -> str:
    def shown(value: Any) -> Any:
        value = catalog.plain(value)
        return tables.in_words(value) if isinstance(value, dict) else value

    return ", ".join(f"{key}={shown(value)}" for key, value in assumption.items())
