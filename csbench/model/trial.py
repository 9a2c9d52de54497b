"""Drawing the instances that all algorithms share.

An instance depends on the seed, the model, the trial and the cell, and on nothing else. Each has
its own signal and noise. The cells of a trial share a matrix, and fewer rows are the first of more.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from csbench.kernels.arrays import Array, read_only
from csbench.linear.maps import composed, times_each
from csbench.model.assumption import THE_TRUTH, Assumption
from csbench.model.cell import Cell
from csbench.model.instance import Instance
from csbench.model.matrices.base import Drawn
from csbench.model.model import Model
from csbench.model.problem import Problem
from csbench.model.truth import Truth


class Trial:
    """The cells that share a matrix, which is drawn on first use with the `tallest` cell's rows.

    It keeps no signal, so that none is in memory while an algorithm runs.
    """

    def __init__(
        self, model: Model, tallest: Cell, index: int, before: "Trial | None" = None
    ) -> None:
        self.model, self.tallest, self.index = model, tallest, index
        self._signal, self._channel = model.signal.in_trial(index), model.channel.in_trial(index)
        self._drawn: Drawn | None = None
        if before and model.is_fixed and (before.model, before.tallest) == (model, tallest):
            self._drawn = before._drawn

    @property
    def drawn(self) -> Drawn:
        if self._drawn is None:
            self._drawn = self.model.open_matrix(self.tallest, self.index)
            if self._signal.basis is not None and not self.model.matrix.is_rotation_invariant:
                self._drawn = Drawn(composed(self._drawn.A, self._signal.basis))
        return self._drawn

    @property
    def costs(self) -> tuple[int | None, dict[str, float] | None]:
        """`Drawn.products` and `Drawn.needed`."""
        return (None, None) if self._drawn is None else (self._drawn.products, self._drawn.needed)

    def seed_of(self, what: str, cell: Cell) -> int:
        return self.model.seed_of(what, self.index, *cell)

    def truth(self, cell: Cell) -> Truth:
        return self._draw_truth(cell)[0]

    def _draw_truth(self, cell: Cell) -> tuple[Truth, np.random.Generator]:
        """The cell's noise continues the stream."""
        rng = np.random.default_rng(self.seed_of("instance", cell))
        return self._signal.draw(cell, rng), rng

    def guess(self, cell: Cell) -> float:
        """The estimate of each entry, without the measurements."""
        prior = self.model.prior_at(cell)
        return 0.0 if prior is None else prior.mean

    def instance(self, cell: Cell) -> Instance:
        (problem,), truth = self.problems([cell], for_oracle=True), self.truth(cell)
        return Instance(problem, truth.x.copy(), truth.support, self._signal.peak)

    def problems(
        self, cells: Sequence[Cell], for_oracle: bool = False, assumed: Assumption = THE_TRUTH
    ) -> list[Problem]:
        """All of their arrays but the protected matrix are their own copies."""
        problems, told_prior = [], assumed.told_prior(self.model.prior)
        measured = self.drawn.measured(self.index, cells, self._measure)
        for cell, (A, observed) in zip(cells, measured, strict=True):
            prior = None if told_prior is None else told_prior.at(cell.n, cell.m)
            power = partial(self.model.measured_power, cell)
            fields = self._channel.fields(observed, assumed.told_noise_var(cell.noise_var), power)
            if for_oracle:
                truth = self.truth(cell)
                for name, array in self._signal.oracle_fields(truth, cell, prior).items():
                    fields[name] = None if array is None else read_only(array)
                fields |= self._channel.oracle_fields(A, truth.x, observed)
            problems.append(Problem.trusted(A=A, prior=prior, **fields))
        return problems

    def _measure(self, A: Any, cells: Sequence[Cell]) -> list[Array]:
        drawn = [self._draw_truth(cell) for cell in cells]
        clean = times_each(A, [cell.m for cell in cells], [truth.x for truth, _ in drawn])
        return [
            self._channel.observe(
                z, cell.noise_var or 0, partial(self.model.measured_power, cell), rng
            )
            for cell, z, (_, rng) in zip(cells, clean, drawn, strict=True)
        ]
