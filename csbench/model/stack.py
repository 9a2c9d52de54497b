"""Matrices and vectors that are given, and not drawn."""

import math
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from csbench.errors import InputError
from csbench.files import DataFile, digest
from csbench.kernels.arrays import Array
from csbench.model import catalog
from csbench.model.mixture import Mixture
from csbench.model.moments import Moments
from csbench.model.protected import protected_array
from csbench.model.real_signals import RealSignal

_DIGEST_BYTES = 8


@dataclass(frozen=True)
class Stack:
    """Given matrices or vectors, one for each trial in turn, as they were when a run began."""

    source: DataFile | RealSignal
    shape: tuple[int, ...]
    digest: str
    power: float
    """The mean square of an entry."""
    _member_digests: bytes = field(repr=False, compare=False)

    @classmethod
    def of(cls, source: DataFile | RealSignal, array: Array) -> "Stack":
        power = float(np.mean([np.square(each).mean() for each in array]))
        members = b"".join(bytes.fromhex(digest(each)) for each in array)
        return cls(source, array.shape, digest(array), power, members)

    @property
    def sparsity(self) -> float:
        """The largest share of a member's entries that are not zero."""
        return float(max(np.count_nonzero(member) / member.size for member in self.members))

    def member_digest(self, trial: int) -> bytes:
        """Two trials have the same one if they have the same contents."""
        start = _DIGEST_BYTES * (trial % self.shape[0])
        return self._member_digests[start : start + _DIGEST_BYTES]

    def for_trial(self, trial: int) -> Array:
        return _contents(self)[trial % self.shape[0]]

    @property
    def members(self) -> Array:
        """All of them, along the first axis."""
        return _contents(self)

    def describe(self) -> dict[str, Any]:
        named = catalog.describe(self.source) if isinstance(self.source, RealSignal) else {}
        return named | {"data": self.digest}


@lru_cache(maxsize=32)
def _contents(stack: Stack) -> Array:
    source: Any = stack.source
    array = source.matrices() if len(stack.shape) == 3 else source.vectors(stack.shape[1])
    if digest(array) != stack.digest:
        raise InputError(f"{source} has changed since this run began. Run it again.")
    return protected_array(array.shape, lambda copy: np.copyto(copy, array))


@lru_cache(maxsize=32)
def moments_of(signals: Stack) -> Moments:
    return Moments.of_signals(signals.members, signals.power)


@lru_cache(maxsize=32)
def row_powers(matrices: Stack, signals: Stack | Mixture) -> Array:
    """The mean square of each entry of `A x`, over the pairs that trials bring together."""
    total = np.zeros(matrices.shape[1])
    for index, A in enumerate(matrices.members):
        if isinstance(signals, Mixture):
            total += signals.variance * np.einsum("ij,ij->i", A, A)
            total += np.square(signals.mean * A.sum(axis=1))
        else:
            # Both go round in turn, so a matrix meets only every `step`-th signal.
            step = math.gcd(matrices.shape[0], signals.shape[0])
            total += np.square(signals.members[index % step :: step] @ A.T).mean(axis=0)
    return total / matrices.shape[0]
