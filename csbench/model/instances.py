"""Drawing the instances that all algorithms share.

An instance depends on the seed, the trial and the model, and on nothing else. Each of the signal,
the matrix and the noise has its own random stream, and fewer measurements are the first of more.
"""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from csbench.errors import InputError
from csbench.kernels.arrays import Array, read_only
from csbench.kernels.dense import reproducible_product
from csbench.machine import require_memory
from csbench.model import catalog
from csbench.model.data_files import DataFile, digest
from csbench.model.matrices import Ensemble
from csbench.model.priors import Prior
from csbench.model.problem import Problem
from csbench.model.protected import protected_array

_SIGNAL, _MATRIX, _NOISE, _ALGORITHM = range(4)
_PROBE_ROWS = 2


class Cell(NamedTuple):
    """One point of an experiment's grid. The noise variance is None only if a user did not say."""

    n: int
    m: int
    noise_var: float | None


@dataclass(frozen=True)
class Stack:
    """A user's matrices or vectors, one for each trial in turn, as they were when a run began."""

    source: DataFile
    shape: tuple[int, ...]
    digest: str

    @classmethod
    def of(cls, source: DataFile, array: Array) -> "Stack":
        return cls(source, array.shape, digest(array))

    def for_trial(self, trial: int) -> Array:
        return _contents(self)[trial % self.shape[0]]


@lru_cache(maxsize=3)
def _contents(stack: Stack) -> Array:
    source = stack.source
    array = source.matrices() if len(stack.shape) == 3 else source.vectors(stack.shape[1])
    if digest(array) != stack.digest:
        raise InputError(f"{source.file} has changed since this run began. Run it again.")
    return protected_array(array.shape, lambda copy: np.copyto(copy, array))


@dataclass(frozen=True)
class Model:
    """Where an experiment's signals, matrices and measurements come from."""

    seed: int
    prior: Prior | None
    matrix: Ensemble | Stack
    signals: Stack | None = None
    measurements: Stack | None = None

    @property
    def has_bound(self) -> bool:
        """Whether the replica theory covers these instances."""
        return isinstance(self.matrix, Ensemble) and self.signals is None

    def describe(self) -> dict[str, Any]:
        parts = {
            name: getattr(self, name) for name in ("prior", "matrix", "signals", "measurements")
        }
        return {"seed": self.seed} | {
            name: {"data": part.digest} if isinstance(part, Stack) else catalog.describe(part)
            for name, part in parts.items()
            if part is not None
        }

    @cached_property
    def key(self) -> str:
        """A name for these instances. It includes a small draw, in case drawing ever changes."""
        hashed = hashlib.sha256(json.dumps(self.describe(), sort_keys=True).encode())
        rng = np.random.default_rng(0)
        if self.prior is not None:
            hashed.update(self.prior.sample(self.prior.least_length * 16, rng).tobytes())
        if isinstance(self.matrix, Ensemble):
            self.matrix.fill(probe := np.empty((_PROBE_ROWS, 16)), rng)
            hashed.update(probe.tobytes())
        hashed.update(rng.standard_normal(16).tobytes())
        return hashed.hexdigest()[:16]


@dataclass(frozen=True, eq=False)
class Instance:
    """A problem, with everything that any algorithm may be told, and its true signal."""

    problem: Problem
    x: Array


class Trial:
    """One signal, one matrix of `rows` rows and one unit noise vector, drawn on first use."""

    def __init__(self, model: Model, n: int, index: int, rows: int) -> None:
        self.model, self.n, self.index, self.rows = model, n, index, rows
        self.components: Array | None = None
        if model.signals is not None:
            self.x = model.signals.for_trial(index)
        else:
            assert model.prior is not None
            self.x, self.components = model.prior.sample_with_components(n, self._stream(_SIGNAL))
        guess = 0.0 if model.prior is None else model.prior.marginal.mean
        self.guess_mse = self.mse(np.full(n, guess))

    def _stream(self, *purpose: int) -> np.random.Generator:
        key = (self.n, self.index, *purpose)
        return np.random.default_rng(np.random.SeedSequence(self.model.seed, spawn_key=key))

    def algorithm_stream(self, cell: Cell) -> np.random.Generator:
        """Randomness for an algorithm, independent of the instance."""
        noise_bits = int(np.float64(cell.noise_var or 0).view(np.uint64))
        return self._stream(_ALGORITHM, cell.m, noise_bits)

    def mse(self, estimate: Array) -> float:
        with np.errstate(over="ignore"):
            return float(np.square(estimate - self.x).mean())

    @cached_property
    def A(self) -> Array:
        matrix = self.model.matrix
        if isinstance(matrix, Stack):
            return matrix.for_trial(self.index)[: self.rows]
        require_memory(8 * self.n * self.rows, f"A {self.rows:,} x {self.n:,} matrix")
        rng = self._stream(_MATRIX)
        return protected_array((self.rows, self.n), lambda A: matrix.fill(A, rng))

    @cached_property
    def _clean_and_noise(self) -> tuple[Array, Array]:
        if self.model.measurements is not None:
            return self.model.measurements.for_trial(self.index), np.zeros(self.rows)
        support = np.flatnonzero(self.x)
        clean = reproducible_product(self.A, support, self.x[support])
        return clean, self._stream(_NOISE).standard_normal(self.rows)

    def problem(self, cell: Cell) -> Problem:
        """The cell's problem. All arrays but the protected matrix are its own copies."""
        clean, noise = self._clean_and_noise
        y = clean[: cell.m] + np.sqrt(cell.noise_var or 0) * noise[: cell.m]
        support, components = self.x != 0, self.components
        if components is not None:
            assert self.model.prior is not None
            support = self.model.prior.marginal.support(components)
            components = read_only(components.copy())
        return Problem.trusted(
            A=self.A[: cell.m],
            y=read_only(y),
            noise_var=cell.noise_var,
            prior=self.model.prior,
            support=read_only(support),
            components=components,
        )
