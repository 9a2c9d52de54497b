"""The ways to give several values for a key: a list, a range, or lists inside a table."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from csbench.errors import InputError, real_number
from csbench.model import catalog

MAX_CELLS = 1_000_000
MAX_SWEEP = 10_000


def listed(name: str, value: Any) -> list[Any]:
    """The items of a list, the one value that is not a list, or nothing for None."""
    if isinstance(value, Sequence) and not isinstance(value, str):
        if not value:
            raise InputError(f"{name} is an empty list.")
        return list(value)
    return [] if value is None else [value]


def axis(name: str, value: Any) -> list[Any]:
    """The values of a number, a list, or a table with an inclusive start, stop and step."""
    if isinstance(value, Mapping):
        return catalog.construct(_Steps, f"the range of {name}", catalog.plain_keys(value)).values()
    return listed(name, value.tolist() if isinstance(value, np.ndarray | np.generic) else value)


def sweep(table: Mapping[str, Any], what: object) -> list[dict[str, Any]]:
    """A table for each combination of the values of its lists."""
    axes = [value if isinstance(value, list) else [value] for value in table.values()]
    if not 0 < math.prod(map(len, axes)) <= MAX_SWEEP:
        raise InputError(f"A sweep must have from 1 to {MAX_SWEEP:,} points: {what!r}.")
    plain = ([v.item() if isinstance(v, np.generic) else v for v in each] for each in axes)
    return [dict(zip(table, values, strict=True)) for values in itertools.product(*plain)]


@dataclass(frozen=True)
class _Steps:
    start: float
    stop: float
    step: float

    def values(self) -> list[float]:
        for name in ("start", "stop", "step"):
            real_number(name, getattr(self, name), "a number", math.isfinite)
        steps = (self.stop - self.start) / self.step + 1e-9 if self.step else -1
        if not 0 <= steps < MAX_CELLS:
            raise InputError(
                f"Steps of {self.step} do not lead from {self.start} to {self.stop} "
                f"within {MAX_CELLS:,} values."
            )
        return [float(f"{self.start + i * self.step:.13g}") for i in range(int(steps) + 1)]
