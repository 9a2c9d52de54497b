"""The solver that `csbench new` writes takes every prior."""

import numpy as np
import pytest
from support import BINARY, SKEWED, SPARSE, TERNARY, draw

import csbench as cs
from csbench.model.registry import built_in
from csbench.template.my_solver import htp

SPARSE_PRIORS = [
    SPARSE,
    TERNARY,
    cs.GaussianMixture([0.9, 0.1], [0, 0], [1e-6, 1]),
    cs.BlockBernoulliGaussian(0.1, 4),
    cs.KBlockSparse(20, 2, 1e-6),
    cs.Sparse(0.1, amplitudes="laplace"),
    cs.Sparse(k=30, amplitudes="ones"),
    cs.Sparse(k_over_m=0.1, amplitudes="uniform"),
]


class Bursts(cs.Prior):
    def sample(self, n, rng):
        return np.roll(np.arange(n) < 20, rng.integers(n)) * rng.standard_normal(n)


def test_every_kind_of_prior_is_tried():
    assert {prior.name for prior in SPARSE_PRIORS} == set(built_in("prior"))


@pytest.mark.parametrize("prior", [*SPARSE_PRIORS, Bursts()], ids=lambda prior: prior.name)
def test_it_recovers_a_sparse_signal(prior):
    problem, x = draw(400, 0.6, 60, prior)
    assert np.mean((cs.solve(htp, problem).x - x) ** 2) < 1e-3 * np.mean(x**2)


@pytest.mark.parametrize("prior", [BINARY, SKEWED, cs.BernoulliGaussian(1)], ids=str)
def test_it_recovers_a_dense_signal_from_enough_measurements(prior):
    problem, x = draw(100, 2, 60, prior)
    assert np.mean((cs.solve(htp, problem).x - x) ** 2) < 1e-3 * np.mean(x**2)
    assert np.isfinite(cs.solve(htp, draw(100, 0.5, 60, prior)[0]).x).all()
