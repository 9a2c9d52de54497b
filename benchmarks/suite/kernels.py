"""Each kernel, through the thinnest wrapper that sets it up.

Those of the update rules and of the walk over patterns are timed inside their algorithms. A
kernel that older commits lack is imported where it is used, so that the rest still run on those.
"""

import numpy as np

from csbench.kernels.soft_threshold import soft_threshold_risk
from csbench.linear.maps import products_of

from .common import BLOCKS, SIZES, SPARSE, THREADS, Timed, instance, use_threads


def scalar_mmse(n):
    snr = np.geomspace(0.1, 1e8, 4 * n)
    return lambda: SPARSE.mmse(snr)


def mutual_information(n):
    snr = np.geomspace(0.1, 1e8, 4 * n)
    return lambda: SPARSE.mutual_information(snr)


def soft_threshold(n):
    table, tau, out = SPARSE.marginal.table, np.geomspace(1e-4, 1, n), np.empty((3, n))
    arguments = np.tile(table[0], (n, 1)), table, 1, tau, np.full(n, 1.2), out
    return lambda: soft_threshold_risk(*arguments, microseconds=n)


def denoise_entries(n, prior=SPARSE):
    arrays = np.full((4, 1, 20 * n), 100.0)
    arrays[0] = prior.sample(20 * n, np.random.default_rng(0))
    return prior.denoiser(*arrays)


def denoise_blocks(n):
    return denoise_entries(n, BLOCKS)


def sweep(n, count=1):
    products = products_of([instance(n).problem] * count)
    sweeper, x = products.sweeper(), np.ones((count, n))
    arguments = (
        x,
        np.zeros_like(products.y),
        products.tallest_first,
        np.zeros_like(x),
        np.full((count, 1), np.inf),
    )
    return lambda: sweeper.sweep(*arguments)


def sweep_batch(n):
    return sweep(n, 32)


def measure_and_pack(n):
    problems = [instance(n).problem]
    return lambda: products_of(problems)


def residual_and_gradient(n):
    products, x = products_of([instance(n).problem]), np.ones(n)
    return lambda: products.residual_and_gradient(0, x)


def take_columns(n):
    products, columns = products_of([instance(n).problem]), np.arange(0, n, 4)
    return lambda: products.restricted(0, columns, 1.0, exact=False)


def denoise_and_count(n):
    from csbench.model.priors.learning import LearnedMixture

    arrays = np.full((4, 1, 20 * n), 100.0)
    arrays[0] = SPARSE.sample(20 * n, np.random.default_rng(0))
    return lambda: LearnedMixture(*SPARSE.marginal.table[:3]).denoise_into(*arrays)


def combine(n):
    from csbench.kernels.combine import add_and_project

    rows = np.ones((40, 20 * n))
    return lambda: add_and_project(rows[2:], np.zeros(38), rows[0], rows[1])


def evolve(n):
    from csbench.model.matrices.coupling import Coupling

    coupling, hardness = Coupling(0.19, 12, 0.25, 0.1, 2, 0.5), np.ones((n // 100, 12))
    return lambda: coupling.evolved(SPARSE, 1e-6, hardness)


def ordered_products(n, count=8):
    from csbench.kernels.dense import reproducible_products

    A, columns = instance(n).problem.A, np.tile(np.arange(0, n, 4), count)
    rows, starts = np.full(count, len(A)), np.arange(count + 1) * (columns.size // count)
    values = np.ones(columns.size)
    return lambda: reproducible_products(A, rows, starts, columns, values)


def gather_columns(n):
    from csbench.kernels.dense import gather_columns

    A, columns = instance(n).problem.A, np.arange(0, n, 10)
    out = np.empty((len(A), columns.size))
    return lambda: gather_columns(A, columns, out, microseconds=out.size / 400)


_KERNELS = {
    make.__name__: make
    for make in (
        *(scalar_mmse, mutual_information, soft_threshold, denoise_entries, denoise_blocks, sweep),
        *(sweep_batch, measure_and_pack, residual_and_gradient, take_columns, ordered_products),
        *(denoise_and_count, combine, evolve, gather_columns),
    )
}


class Kernel(Timed):
    params, param_names = (list(_KERNELS), SIZES, THREADS), ["kernel", "size", "threads"]

    def setup(self, kernel, size, threads):
        use_threads(threads)
        self.call = _KERNELS[kernel]({"small": 500, "large": 4000}[size])
        self.call()

    def time_call(self, *_):
        self.call()
