"""Drawing the instances that all algorithms share.

An instance depends on the seed, the model, the trial and the cell, and on nothing else. Each has
its own signal and noise. The cells of a trial share a matrix, and fewer rows are the first of more.
"""

import hashlib
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, groupby
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from csbench.files import DataFile
from csbench.kernels.arrays import Array, read_only
from csbench.kernels.dense import reproducible_products
from csbench.machine import require_memory
from csbench.model import catalog
from csbench.model.cell import Cell
from csbench.model.channels import Channel, GaussianChannel
from csbench.model.matrices import Ensemble, GaussianMatrix, LazyGaussianMatrix
from csbench.model.mixture import Mixture
from csbench.model.moments import Moments, rounded
from csbench.model.priors import BernoulliGaussian, Prior
from csbench.model.problem import Problem, quantized_fields
from csbench.model.real_signals import RealSignal
from csbench.model.stack import Stack, moments_of, row_powers
from csbench.model.standing import why_no_bound

_WAY_OF_DRAWING = 2  # part of every key, to be raised when the streams are laid out anew
_MOST_KEPT_MEASUREMENTS = 1024


@dataclass(frozen=True)
class Model:
    """Where an experiment's signals, matrices and measurements come from."""

    seed: int
    prior: Prior | None
    matrix: Ensemble | Stack
    channel: Channel = field(default_factory=GaussianChannel)
    signals: Stack | None = None
    measurements: Stack | None = None
    purpose: str = "scoring"
    """Models with different purposes share no draw."""

    def for_warming_up(self, run: str) -> "Model":
        """Problems of the same shapes that have nothing in common with these, given data or not."""
        return replace(
            self,
            prior=self.prior or BernoulliGaussian(0.1),
            matrix=GaussianMatrix() if isinstance(self.matrix, Stack) else self.matrix,
            signals=None,
            measurements=None,
            purpose=f"warming up {run}",
        )

    @property
    def is_timed(self) -> bool:
        """On the lazy matrix, time goes on drawing it, and products are counted instead."""
        return not isinstance(self.matrix, LazyGaussianMatrix)

    @property
    def matrix_is_given(self) -> bool:
        return isinstance(self.matrix, Stack)

    @property
    def matrix_depends_on(self) -> tuple[str, ...]:
        return self.matrix.depends_on if isinstance(self.matrix, Ensemble) else ("n",)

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

    def measured_power(self, cell: Cell) -> float:
        """The mean square of an entry of `A x`, over signals, matrices and the cell's rows."""
        if self.signals is not None:
            source: Stack | Mixture = self.signals
            moments = moments_of(self.signals)
        else:
            assert self.prior is not None
            source = self.prior.marginal
            moments = Moments.of_prior(source, cell.n)
        if isinstance(self.matrix, Stack):
            return rounded(row_powers(self.matrix, source)[: cell.m].mean())
        return self.matrix.measured_power(cell, self.prior, moments)

    def by_matrix(self, cells: Iterable[Cell]) -> list[list[Cell]]:
        """Sorted cells, in groups that share a trial's matrix. The last of each is its tallest."""
        return [list(group) for _, group in groupby(cells, key=attrgetter(*self.matrix_depends_on))]

    def matrix_bytes(self, cell: Cell) -> float:
        if isinstance(self.matrix, Stack):
            return 10 * cell.m * cell.n
        return self.matrix.bytes(cell, self.prior)

    def what_was_read(self) -> Iterator[str]:
        """The shape of each array from a file, so that a misreading shows."""
        nouns = {
            ("matrix", "matrices"): self.matrix,
            ("signal", "signals"): self.signals,
            ("measurement vector", "measurement vectors"): self.measurements,
        }
        for (one, several), part in nouns.items():
            if isinstance(part, Stack) and isinstance(part.source, DataFile):
                count, *shape = part.shape
                what = f"a {one}" if count == 1 else f"{count:,} {several}"
                size = " x ".join(f"{length:,}" for length in shape)
                yield f"Read {what} of {size} entries from {part.source.file.name}."

    def describe(self) -> dict[str, Any]:
        names = "prior", "matrix", "channel", "signals", "measurements"
        return {"seed": self.seed} | {
            name: part.describe() if isinstance(part, Stack) else catalog.describe(part)
            for name in names
            if (part := getattr(self, name)) not in (None, GaussianChannel())
        }

    @cached_property
    def _name(self) -> str:
        described = self.describe()
        if isinstance(self.matrix, LazyGaussianMatrix):  # its budgets change no draw
            described["matrix"] = self.matrix.name
        return json.dumps([_WAY_OF_DRAWING, self.purpose, described], sort_keys=True)

    def seed_of(self, *place: Any) -> int:
        """The seed of a random stream, which no other model or place has."""
        return int.from_bytes(hashlib.sha256(f"{self._name}{place}".encode()).digest()[:16])

    @cached_property
    def key(self) -> str:
        """A name for these instances. It includes a small draw, in case drawing ever changes."""
        hashed = hashlib.sha256(self._name.encode())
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


class Truth(NamedTuple):
    """A signal, and what an oracle is told about it."""

    x: Array
    support: Array
    components: Array | None

    def mse(self, estimate: Array | float) -> float:
        with np.errstate(over="ignore"):
            return float(np.square(estimate - self.x).sum()) / self.x.size


class Trial:
    """The cells that share a matrix, which is drawn on first use with the `tallest` cell's rows.

    It keeps no signal, so that none is in memory while an algorithm runs.
    """

    def __init__(self, model: Model, tallest: Cell, index: int) -> None:
        self.model, self.tallest, self.index = model, tallest, index
        self.lazy: Any = None
        """The `LazyMatrix` of the last problem, if it had one."""
        self._measured: dict[Cell, Array] = {}

    def seed_of(self, what: str, cell: Cell) -> int:
        return self.model.seed_of(what, self.index, *cell)

    def _matrix_stream(self, cell: Cell) -> np.random.Generator:
        place = [getattr(cell, name) for name in self.model.matrix_depends_on]
        return np.random.default_rng(self.model.seed_of("matrix", self.index, *place))

    def truth(self, cell: Cell) -> Truth:
        return self._draw_truth(cell)[0]

    def _draw_truth(self, cell: Cell) -> tuple[Truth, np.random.Generator]:
        """The cell's noise continues the stream."""
        prior, signals = self.model.prior, self.model.signals
        rng = np.random.default_rng(self.seed_of("instance", cell))
        if signals is None:
            assert prior is not None
            x, components = prior.sample_with_components(cell.n, rng)
            return Truth(x, prior.marginal.support(components), components), rng
        x = signals.for_trial(self.index)
        # Every coefficient of a real signal is non-zero, so its support alone tells nothing.
        is_real = isinstance(signals.source, RealSignal)
        return Truth(x, x != 0, prior.marginal.likeliest(x) if prior and is_real else None), rng

    def guess_mse(self, truth: Truth) -> float:
        prior = self.model.prior
        return truth.mse(0.0 if prior is None else prior.marginal.mean)

    @cached_property
    def A(self) -> Any:
        matrix, (n, m, _) = self.model.matrix, self.tallest
        if isinstance(matrix, Stack):
            return matrix.for_trial(self.index)[:m]
        require_memory(self.model.matrix_bytes(self.tallest), f"A {m:,} x {n:,} matrix")
        return matrix.draw(self.tallest, self.model.prior, self._matrix_stream(self.tallest))

    def instance(self, cell: Cell) -> Instance:
        return Instance(self.problems([cell], for_oracle=True)[0], self.truth(cell).x)

    def problems(self, cells: Sequence[Cell], for_oracle: bool = False) -> list[Problem]:
        """All of their arrays but the protected matrix are their own copies."""
        if isinstance(self.model.matrix, LazyGaussianMatrix):
            return [self._lazy_problem(self.model.matrix, cell, for_oracle) for cell in cells]
        if len(self._measured) > _MOST_KEPT_MEASUREMENTS:
            self._measured.clear()
        if new := [cell for cell in cells if cell not in self._measured]:
            self._measured.update(zip(new, self._measure(self.A, new), strict=True))
        problems = []
        for cell in cells:
            A = self.A if cell.m == self.tallest.m else self.A[: cell.m]
            problems.append(self._problem(cell, A, self._measured[cell].copy(), for_oracle))
        return problems

    def _lazy_problem(self, matrix: LazyGaussianMatrix, cell: Cell, for_oracle: bool) -> Problem:
        """Each solve continues the matrix by itself, from the one product that all share."""
        self.lazy = matrix.start(cell, self._matrix_stream(cell))
        (y,) = self._measure(self.lazy.operator, [cell])
        self.lazy.products = 0
        return self._problem(cell, self.lazy.operator, y, for_oracle)

    def _measure(self, A: Any, cells: Sequence[Cell]) -> list[Array]:
        """`A x + noise` for each cell."""
        if self.model.measurements is not None:
            return [self.model.measurements.for_trial(self.index)[: cell.m] for cell in cells]
        drawn = [self._draw_truth(cell) for cell in cells]
        clean = _products(A, [cell.m for cell in cells], [truth.x for truth, _ in drawn])
        return [
            product[: cell.m] + math.sqrt(cell.noise_var or 0) * rng.standard_normal(cell.m)
            for cell, product, (_, rng) in zip(cells, clean, drawn, strict=True)
        ]

    def _problem(self, cell: Cell, A: Any, y: Array, for_oracle: bool) -> Problem:
        model, noise_var = self.model, cell.noise_var or 0
        fields = {"y": read_only(y), "noise_var": cell.noise_var}
        if model.channel.edges is not None:
            power = model.measured_power(cell)
            bins = model.channel.bins(y, math.sqrt(power + noise_var))
            fields = quantized_fields(bins, power, noise_var)
        if for_oracle:
            fields |= self._oracle_fields(cell, A, y)
        return Problem.trusted(A=A, prior=model.prior, **fields)

    def _oracle_fields(self, cell: Cell, A: Any, y: Array) -> dict[str, Any]:
        x, support, components = self.truth(cell)
        fields: dict[str, Any] = {"support": read_only(support)}
        if components is not None:
            fields["components"] = read_only(components)
        if self.model.signals is not None:
            fields["magnitudes"] = read_only(np.abs(x))
        if self.model.measurements is not None:
            fields["true_noise_var"] = float(np.square(y - A @ x).mean())
        return fields


def _products(A: Any, rows: list[int], signals: list[Array]) -> Sequence[Array]:
    """Each signal times the first `rows` rows at least. A stored matrix is read once for all."""
    if not isinstance(A, np.ndarray):
        return [A @ x for x in signals]
    supports = [x.nonzero()[0] for x in signals]
    starts = np.array([0, *accumulate(support.size for support in supports)])
    values = np.concatenate([x[support] for x, support in zip(signals, supports, strict=True)])
    return reproducible_products(A, np.array(rows), starts, np.concatenate(supports), values)
