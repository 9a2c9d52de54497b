"""Drawing the instances that all algorithms share.

An instance depends on the seed, the trial and the model, and on nothing else. Each of the signal,
the matrix and the noise has its own random stream, and fewer measurements are the first of more.
"""

import hashlib
import json
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import groupby
from operator import attrgetter
from typing import Any

import numpy as np

from csbench.errors import InputError
from csbench.files import DataFile, digest
from csbench.kernels.arrays import Array, read_only
from csbench.kernels.dense import reproducible_product
from csbench.machine import require_memory
from csbench.model import catalog
from csbench.model.cell import Cell
from csbench.model.channels import Channel, GaussianChannel
from csbench.model.matrices import Ensemble, LazyGaussianMatrix
from csbench.model.priors import Prior
from csbench.model.problem import Problem, quantized_fields
from csbench.model.protected import protected_array
from csbench.model.real_signals import RealSignal
from csbench.model.standing import why_no_bound

_SIGNAL, _MATRIX, _NOISE, _ALGORITHM = range(4)


@dataclass(frozen=True)
class Stack:
    """Given matrices or vectors, one for each trial in turn, as they were when a run began."""

    source: DataFile | RealSignal
    shape: tuple[int, ...]
    digest: str
    power: float
    """The mean square of an entry."""

    @classmethod
    def of(cls, source: DataFile | RealSignal, array: Array) -> "Stack":
        power = float(np.mean([np.square(each).mean() for each in array]))
        return cls(source, array.shape, digest(array), power)

    def for_trial(self, trial: int) -> Array:
        return _contents(self)[trial % self.shape[0]]

    def row_energy(self, n: int) -> float:
        return n * self.power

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


@dataclass(frozen=True)
class Model:
    """Where an experiment's signals, matrices and measurements come from."""

    seed: int
    prior: Prior | None
    matrix: Ensemble | Stack
    channel: Channel = field(default_factory=GaussianChannel)
    signals: Stack | None = None
    measurements: Stack | None = None

    @property
    def why_no_bound(self) -> str | None:
        """None if the replica theory covers these instances."""
        if self.signals is not None and isinstance(self.signals.source, RealSignal):
            return "Real signals follow no prior"
        if isinstance(self.matrix, Stack) or self.signals is not None or self.prior is None:
            return "No theory covers data from a file"
        return why_no_bound(self.prior, self.matrix, self.channel)

    @property
    def signal_power(self) -> float:
        if self.signals is not None:
            return self.signals.power
        assert self.prior is not None
        return self.prior.marginal.power

    def by_matrix(self, cells: Iterable[Cell]) -> list[list[Cell]]:
        """Sorted cells, in groups that share a trial's matrix. The last of each is its tallest."""
        depends_on = self.matrix.depends_on if isinstance(self.matrix, Ensemble) else ("n",)
        return [list(group) for _, group in groupby(cells, key=attrgetter(*depends_on))]

    def matrix_bytes(self, cell: Cell) -> float:
        if isinstance(self.matrix, Stack):
            return 10 * cell.m * cell.n
        return self.matrix.bytes(cell, self.prior)

    def describe(self) -> dict[str, Any]:
        names = "prior", "matrix", "channel", "signals", "measurements"
        return {"seed": self.seed} | {
            name: part.describe() if isinstance(part, Stack) else catalog.describe(part)
            for name in names
            if (part := getattr(self, name)) not in (None, GaussianChannel())
        }

    @cached_property
    def key(self) -> str:
        """A name for these instances. It includes a small draw, in case drawing ever changes."""
        described = self.describe()
        if isinstance(self.matrix, LazyGaussianMatrix):  # its budgets change no draw
            described["matrix"] = self.matrix.name
        hashed = hashlib.sha256(json.dumps(described, sort_keys=True).encode())
        rng = np.random.default_rng(0)
        if self.prior is not None:
            hashed.update(self.prior.sample(self.prior.least_length * 16, rng).tobytes())
        if isinstance(self.matrix, Ensemble):
            hashed.update(self.matrix.probe(rng).tobytes())
        if (edges := self.channel.edges) is not None:
            hashed.update(edges.tobytes())
        hashed.update(rng.standard_normal(16).tobytes())
        return hashed.hexdigest()[:16]


@dataclass(frozen=True, eq=False)
class Instance:
    """A problem, with everything that any algorithm may be told, and its true signal."""

    problem: Problem
    x: Array


class Trial:
    """One signal, one unit noise vector and the `tallest` cell's matrix, drawn on first use."""

    def __init__(self, model: Model, tallest: Cell, index: int) -> None:
        self.model, self.tallest, self.index = model, tallest, index
        self.lazy: Any = None
        """The `LazyMatrix` of the last problem, if it had one."""
        prior = model.prior
        if model.signals is not None:
            self.x = model.signals.for_trial(index)
            self.support = self.x != 0
            # Every coefficient of a real signal is non-zero, so the genie is told their sizes.
            is_real = isinstance(model.signals.source, RealSignal)
            self.components = prior.marginal.likeliest(self.x) if prior and is_real else None
        else:
            assert prior is not None
            self.x, self.components = prior.sample_with_components(tallest.n, self._stream(_SIGNAL))
            self.support = prior.marginal.support(self.components)
        self.guess_mse = self.mse(np.full(tallest.n, 0.0 if prior is None else prior.marginal.mean))

    def _stream(self, *purpose: int) -> np.random.Generator:
        key = (self.tallest.n, self.index, *purpose)
        return np.random.default_rng(np.random.SeedSequence(self.model.seed, spawn_key=key))

    def algorithm_stream(self, cell: Cell) -> np.random.Generator:
        """Randomness for an algorithm, independent of the instance."""
        noise_bits = int(np.float64(cell.noise_var or 0).view(np.uint64))
        return self._stream(_ALGORITHM, cell.m, noise_bits)

    def mse(self, estimate: Array) -> float:
        with np.errstate(over="ignore"):
            return float(np.square(estimate - self.x).mean())

    @cached_property
    def A(self) -> Any:
        matrix, (n, m, _) = self.model.matrix, self.tallest
        if isinstance(matrix, Stack):
            return matrix.for_trial(self.index)[:m]
        require_memory(self.model.matrix_bytes(self.tallest), f"A {m:,} x {n:,} matrix")
        return matrix.draw(self.tallest, self.model.prior, self._stream(_MATRIX))

    @cached_property
    def _clean(self) -> Array:
        if self.model.measurements is not None:
            return self.model.measurements.for_trial(self.index)
        if not isinstance(self.A, np.ndarray):
            return self.A @ self.x
        support = np.flatnonzero(self.x)
        return reproducible_product(self.A, support, self.x[support])

    @cached_property
    def _noise(self) -> Array:
        if self.model.measurements is not None:
            return np.zeros(self.tallest.m)
        return self._stream(_NOISE).standard_normal(self.tallest.m)

    def _matrix_and_clean(self, cell: Cell) -> tuple[Any, Array]:
        if not isinstance(self.model.matrix, LazyGaussianMatrix):
            return self.A if cell.m == self.tallest.m else self.A[: cell.m], self._clean[: cell.m]
        # Each solve continues the matrix by itself, from the one product that all share.
        self.lazy = self.model.matrix.start(cell, self._stream(_MATRIX))
        clean, self.lazy.products = self.lazy.operator @ self.x, 0
        return self.lazy.operator, clean

    def problem(self, cell: Cell) -> Problem:
        """The cell's problem. All arrays but the protected matrix are its own copies."""
        model, noise_var = self.model, cell.noise_var or 0
        A, clean = self._matrix_and_clean(cell)
        y = clean + np.sqrt(noise_var) * self._noise[: cell.m]
        measured = {"y": read_only(y), "noise_var": cell.noise_var}
        power = model.signal_power * model.matrix.row_energy(cell.n)
        if (bins := model.channel.bins(y, math.sqrt(power + noise_var))) is not None:
            measured = quantized_fields(bins, power, noise_var)
        return Problem.trusted(
            A=A,
            **measured,
            prior=model.prior,
            support=read_only(self.support.copy()),
            components=None if self.components is None else read_only(self.components.copy()),
        )
