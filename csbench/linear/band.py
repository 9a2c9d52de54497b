"""A matrix that is stored and multiplied as a band."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from csbench.kernels.arrays import Array
from csbench.kernels.combine import add_combination, project
from csbench.linear.operator import Operator
from csbench.linear.probed import OperatorProducts
from csbench.linear.products import BACKWARD, BOTH, Measured, Products, Sweeper
from csbench.linear.stored import StoredProducts


class Strip(NamedTuple):
    """Consecutive rows, which are zero outside `columns`."""

    rows: slice
    columns: slice
    entries: Array


class BandMatrix(Operator):
    def __init__(self, strips: Sequence[Strip], n: int) -> None:
        self.strips = strips
        shape = strips[-1].rows.stop, n
        super().__init__(shape, partial(_forward, strips), partial(_backward, strips, n))

    def products(self, problems: Sequence[Measured]) -> Products:
        return BandProducts(problems)


def _forward(strips: Sequence[Strip], x: Array) -> Array:
    return np.concatenate([project(strip.entries, x[strip.columns]) for strip in strips])


def _backward(strips: Sequence[Strip], n: int, z: Array) -> Array:
    total = np.zeros(n)
    for strip in strips:
        add_combination(strip.entries, z[strip.rows], total[strip.columns])
    return total


class BandProducts(OperatorProducts):
    """A band has no first rows to offer, so its problems are all of one height."""

    def _measure(self) -> None:
        self._parts = [
            StoredProducts([Measured(strip.entries, y[strip.rows]) for y in self.y])
            for strip in self.A.strips
        ]
        self.energy, self.mean_energy = np.zeros((1, self.n)), np.zeros(1)
        for strip, part in zip(self.A.strips, self._parts, strict=True):
            self.energy[:, strip.columns] += part.energy

    def strips(self) -> tuple[Array, Array, Sweeper]:
        ends = np.cumsum([0, *(part.n for part in self._parts)]).tolist()
        places = [slice(*ends[index : index + 2]) for index in range(len(self._parts))]
        table = [
            (strip.rows.start, strip.rows.stop, strip.columns.start, place.start, place.stop)
            for strip, place in zip(self.A.strips, places, strict=True)
        ]
        energy = np.hstack([part.energy for part in self._parts])
        return np.array(table), energy, _BandSweeper(self.A.strips, self._sweepers(), places)

    def largest_part(self) -> tuple[Any, Array]:
        tallest = max(self._parts, key=lambda part: len(part.A))
        return tallest.A, tallest.energy[-1]

    def sweeper(self) -> Sweeper:
        strips = self.A.strips
        return _BandSweeper(strips, self._sweepers(), [strip.columns for strip in strips])

    def _sweepers(self) -> list[Sweeper]:
        return [part.sweeper() for part in self._parts]


class _BandSweeper(Sweeper):
    """Adds each strip's back-projection to its place in `out`."""

    def __init__(
        self, strips: Sequence[Strip], sweepers: Sequence[Sweeper], places: Sequence[slice]
    ) -> None:
        self.parts = list(zip(strips, sweepers, places, strict=True))

    def sweep(
        self, x: Array, z: Array, live: Array, out: Array, allowance: Array, halves: int = BOTH
    ) -> None:
        if halves & BACKWARD:
            out[live] = 0
        allowances = np.broadcast_to(allowance, (len(x), len(self.parts))).T[:, :, None]
        for (strip, sweeper, place), allowed in zip(self.parts, allowances, strict=True):
            own_x, own_z = x[:, strip.columns].copy(), z[:, strip.rows].copy()
            back = np.zeros_like(own_x)
            sweeper.sweep(own_x, own_z, live, back, allowed, halves)
            z[:, strip.rows] = own_z
            out[:, place] += back
