"""Matrices and vectors that are given, and not drawn."""

import math
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from csbench.errors import InputError
from csbench.files import Data, digest
from csbench.kernels.arrays import Array
from csbench.linear.protected import protected_copy
from csbench.model.part import Part


@dataclass(frozen=True)
class Stack:
    """They are as they were when a run began. A file's do not travel: each process reads it."""

    source: Data
    shape: tuple[int, ...]
    digest: str

    @classmethod
    def of(cls, source: Data, array: Array) -> "Stack":
        return cls(source, array.shape, digest(array))

    @property
    def members(self) -> Array:
        """All of them, along the first axis."""
        return _members(self)


@lru_cache(maxsize=32)
def _members(stack: Stack) -> Array:
    source = stack.source
    array = source.matrices() if len(stack.shape) == 3 else source.vectors(stack.shape[1])
    if digest(array) != stack.digest:
        raise InputError(f"{source} has changed since this run began. Run it again.")
    return protected_copy(array)


@dataclass(frozen=True)
class FromStack(Part):
    """A part whose trials take the members of a stack in turn."""

    stack: Stack
    trial: int = field(default=0, compare=False)
    nouns = "", ""

    @property
    def parameters(self) -> dict[str, Any]:
        return {"data": self.stack.digest}

    @property
    def count(self) -> int:
        return self.stack.shape[0]

    @property
    def member(self) -> Array:
        return self.stack.members[self.trial % self.count]

    @property
    def held_bytes(self) -> float:
        return 10 * math.prod(self.stack.shape)

    @property
    def what_was_read(self) -> str:
        what = f"a {self.nouns[0]}" if self.count == 1 else f"{self.count:,} {self.nouns[1]}"
        size = " x ".join(f"{length:,}" for length in self.stack.shape[1:])
        return f"Read {what} of {size} entries from {self.stack.source.name}."

    def in_trial(self, trial: int) -> Any:
        return replace(self, trial=trial)
