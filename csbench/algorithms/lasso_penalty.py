"""The LASSO's default penalty: what state evolution says is best for the matrix in hand."""

from collections.abc import Sequence

import numpy as np

from csbench.algorithms.blas_threads import one_blas_thread
from csbench.algorithms.registry import required
from csbench.algorithms.spectrum import Likeness, column_units, ever_finer_spectra
from csbench.errors import non_negative
from csbench.kernels.arrays import Array
from csbench.linear.products import Products
from csbench.model.priors.base import Prior
from csbench.model.problem import Problem
from csbench.theory.lasso import practical_penalty
from csbench.theory.spectral_lasso import Spectrum, spectral_penalty

_AGREEMENT = 0.02  # of two quadratures, on the degrees of freedom


def penalties_for(
    problems: Sequence[Problem], likeness: Likeness, given: float | None, length: int
) -> Array:
    """The given penalty, or else theory's best for each problem."""
    if given is not None:
        return np.full(len(problems), non_negative("penalty", given))
    reason = "sets the penalty unless you give one"
    prior = required(problems, "prior", reason)[0]
    products, penalties = likeness.products, np.empty(len(problems))
    for k, noise_var in enumerate(required(problems, "noise_var", reason)):
        if likeness.follows_iid_theory(k):
            rate = float(products.rows[k] / products.n)
            penalties[k] = _for_iid(prior, rate, noise_var, likeness.power(k), length)
        else:
            with one_blas_thread():
                penalties[k] = _for_spectrum(prior, products, k, noise_var, length)
    return penalties


def _for_iid(prior: Prior, rate: float, noise_var: float, power: float, length: int) -> float:
    """Theory is for entries of variance 1/N; this matrix has `power` times that."""
    relative = noise_var / power if power > 0 else noise_var
    if relative > 0:  # to 0.1 dB, so that the trials of a cell share one calculation
        relative = float(10 ** np.round(np.log10(relative), 2))
    return max(power, 0) * practical_penalty(prior, rate, relative, length)


def _for_spectrum(prior: Prior, products: Products, k: int, noise_var: float, length: int) -> float:
    units = column_units(products, k, length)
    seen = units > 0
    scales = np.repeat(np.where(seen, 1 / np.where(seen, units, 1), 0), length)
    choice = None
    for finer, coarser in ever_finer_spectra(products.matrices[k], scales):
        # Theory costs more than a few products, so it waits for a spectrum that may be final.
        if choice is None or _agree(finer, coarser, choice.ridge):
            choice = spectral_penalty(prior, length, noise_var, finer, units[seen])
            if _agree(finer, coarser, choice.ridge):
                return choice.penalty
    return spectral_penalty(prior, length, noise_var, finer, units[seen]).penalty


def _agree(finer: Spectrum, coarser: Spectrum, ridge: float) -> bool:
    freedom, rough = (each.moments(np.array([ridge]))[0].item() for each in (finer, coarser))
    return abs(rough - freedom) <= _AGREEMENT * freedom
