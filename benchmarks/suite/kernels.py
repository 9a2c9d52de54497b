"""Each kernel, through the thinnest wrapper that sets it up."""

import numpy as np

import csbench as cs
from csbench.algorithms.products import products_of
from csbench.kernels.dense import reproducible_product
from csbench.kernels.soft_threshold import soft_threshold_risk

from .common import SPARSE, one_problem

PRIORS = {
    "bernoulli-gaussian": SPARSE,
    "ternary": cs.GaussianMixture([0.05, 0.9, 0.05], [-1, 0, 1], [0, 0, 0]),
    "block-bernoulli-gaussian": cs.BlockBernoulliGaussian(0.1, 4),
}


class ScalarChannel:
    params, param_names = list(PRIORS), ["prior"]

    def setup(self, name):
        self.prior, self.snr = PRIORS[name], np.geomspace(0.1, 1e8, 20_000)
        self.prior.mmse(self.snr)

    def time_mmse(self, name):
        self.prior.mmse(self.snr)

    def time_mutual_information(self, name):
        self.prior.mutual_information(self.snr)


class SoftThreshold:
    def setup(self):
        table, tau = SPARSE.marginal.table, np.geomspace(1e-4, 1, 5000)
        weights = np.tile(table[0], (tau.size, 1))
        self.arguments = weights, table, 1, tau, np.full(tau.size, 1.2), np.empty((3, tau.size))
        self.time_risk()

    def time_risk(self):
        soft_threshold_risk.serial(*self.arguments)


class Denoise:
    params, param_names = [*PRIORS, "k-block-sparse"], ["prior"]

    def setup(self, name):
        self.prior = PRIORS.get(name) or cs.KBlockSparse(20, 5, 1e-6)
        self.arrays = np.full((4, 1, 100_000), 100.0)
        self.arrays[0] = self.prior.sample(100_000, np.random.default_rng(0))
        self.time_denoise(name)

    def time_denoise(self, name):
        self.prior.denoise_into(*self.arrays)


class Sweep:
    params, param_names = ([1000, 8000], [1, 32]), ["n", "problems"]

    def setup(self, n, count):
        products = products_of([one_problem(n)] * count)
        self.sweeper, x = products.sweeper(), np.ones((count, n))
        self.arguments = (
            x,
            np.zeros_like(products.y),
            products.tallest_first,
            np.zeros_like(x),
            None,
        )
        self.time_sweep(n, count)

    def time_sweep(self, n, count):
        self.sweeper.sweep(*self.arguments)


class DensePasses:
    params, param_names = [1000, 8000], ["n"]

    def setup(self, n):
        self.problem = one_problem(n)
        self.products, self.x, self.columns = (
            products_of([self.problem]),
            np.ones(n),
            np.arange(0, n, 4),
        )
        self.time_residual_and_gradient(n)
        self.time_take_columns(n)
        self.time_reproducible_product(n)

    def time_measure_and_pack(self, n):
        products_of([self.problem])

    def time_residual_and_gradient(self, n):
        self.products.residual_and_gradient(0, self.x)

    def time_take_columns(self, n):
        self.products.restricted(0, self.columns, 1.0, exact=False)

    def time_reproducible_product(self, n):
        reproducible_product(self.problem.A, self.columns, self.x[self.columns])
