"""Signals that are given, from a file or as an array."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from csbench.files import Data
from csbench.kernels.arrays import Array
from csbench.model.cell import Cell
from csbench.model.signals.base import Signal
from csbench.model.stack import FromStack, Stack
from csbench.model.truth import Truth


class Recurring(Signal):
    """Its examples are all the signals that there are."""

    def recurs(self, cell: Cell) -> bool:
        return True

    def row_powers(self, A: Any, cell: Cell, met: slice = slice(None)) -> Array:
        return np.square(A @ self.examples(cell)[met].T).mean(axis=1)


@dataclass(frozen=True)
class GivenSignals(FromStack, Recurring):
    name = ""
    nouns = "signal", "signals"

    @classmethod
    def of(cls, source: Data, length: int | None) -> "GivenSignals":
        return cls(Stack.of(source, source.vectors(length)))

    @property
    def length(self) -> int:
        return self.stack.shape[1]

    @property
    def why_no_bound(self) -> str:
        return "No theory covers given data"

    def draw(self, cell: Cell, rng: np.random.Generator) -> Truth:
        return Truth(self.member, self.member != 0)

    def examples(self, cell: Cell) -> Array:
        return self.stack.members
