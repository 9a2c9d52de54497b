"""A matrix that is stored and multiplied as a band."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from csbench.kernels.arrays import Array
from csbench.kernels.combine import add_combination, project
from csbench.model.operators import Operator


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


def _forward(strips: Sequence[Strip], x: Array) -> Array:
    return np.concatenate([project(strip.entries, x[strip.columns]) for strip in strips])


def _backward(strips: Sequence[Strip], n: int, z: Array) -> Array:
    total = np.zeros(n)
    for strip in strips:
        add_combination(strip.entries, z[strip.rows], total[strip.columns])
    return total
