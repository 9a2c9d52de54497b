"""The kernels that make a run repeatable: products summed in order, and Numba's generators."""

import random

import numba
import numpy as np
import pytest

from csbench.kernels.arrays import read_only
from csbench.kernels.dense import reproducible_products
from csbench.kernels.seeding import seed_numba


def naive_products(A, rows, starts, columns, values):
    products = np.zeros((len(rows), max(rows, default=0)))
    for k, height in enumerate(rows):
        for j in range(starts[k], starts[k + 1]):
            products[k, :height] += A[:height, columns[j]] * values[j]
    return products


@pytest.mark.parametrize("rows", [[], [0], [1], [13, 2, 7, 0, 8], [3, 11, 11, 4], [12, 10]])
def test_products_have_the_bits_of_a_sum_in_order(rows):
    rng = np.random.default_rng(0)
    A = read_only(rng.normal(size=(13, 50)))
    sizes = [40, 0, 17, 5, 50][: len(rows)]
    starts = np.cumsum([0, *sizes])
    columns, values = rng.integers(50, size=starts[-1]), rng.normal(size=starts[-1])
    arguments = (A, np.array(rows, np.int64), starts, columns, values)
    assert np.array_equal(reproducible_products(*arguments), naive_products(*arguments))


@numba.njit
def draw():
    return np.random.random(), random.random()  # noqa: NPY002


@pytest.mark.parametrize("seed", [0, 7, 2**32 - 1, 2**62 + 5])
def test_compiled_code_draws_from_the_seed(seed):
    seed_numba(seed)
    first = draw()
    assert first[0] == np.random.RandomState(seed % 2**32).random()
    assert draw() != first
    seed_numba(seed)
    assert draw() == first
