"""The LASSO and the group LASSO, at the penalty that theory says is best."""

from collections.abc import Sequence

import numpy as np

from csbench.algorithms.lasso_solver import minimise
from csbench.algorithms.products import products_of
from csbench.algorithms.products.base import Products
from csbench.algorithms.registry import Estimate, register, required
from csbench.errors import InputError, non_negative, positive, whole_number
from csbench.kernels.arrays import Array
from csbench.model.problem import Problem
from csbench.theory.lasso import practical_penalty

_MAX_ITER = 100_000


@register("lasso", batched=True)
def lasso(
    problems: Sequence[Problem],
    *,
    penalty: float | None = None,
    tol: float | None = None,
    max_iter: int = _MAX_ITER,
) -> list[Estimate]:
    """The minimiser of 0.5 |y - A x|^2 + penalty |x|_1.

    `tol` is a relative duality gap. Without it, the MSE is within 0.02 dB of the minimiser's.
    """
    return group_lasso(problems, block_length=1, penalty=penalty, tol=tol, max_iter=max_iter)


@register("group-lasso", batched=True)
def group_lasso(
    problems: Sequence[Problem],
    *,
    block_length: int | None = None,
    penalty: float | None = None,
    tol: float | None = None,
    max_iter: int = _MAX_ITER,
) -> list[Estimate]:
    """The LASSO with the sum of the blocks' Euclidean norms as its penalty.

    The blocks are the prior's unless `block_length` is given.
    """
    n = problems[0].n
    if block_length is None:
        prior = required(problems, "prior", "sets the blocks unless you give block_length")[0]
        block_length = prior.entries_per_block(n)
    block_length = whole_number("block_length", block_length)
    if n % block_length:
        raise InputError(f"n = {n} is not a multiple of block_length = {block_length}.")
    tol = None if tol is None else positive("tol", tol)
    max_iter = whole_number("max_iter", max_iter)

    products = products_of(problems)
    penalties = penalties_for(problems, products, penalty, block_length)
    return minimise(products, penalties, block_length, tol, max_iter)


def penalties_for(
    problems: Sequence[Problem], products: Products, given: float | None, block_length: int
) -> Array:
    """The given penalty, or else theory's best for each problem."""
    if given is not None:
        return np.full(len(problems), non_negative("penalty", given))
    reason = "sets the penalty unless you give one"
    prior = required(problems, "prior", reason)[0]
    noise_vars = np.array(required(problems, "noise_var", reason))
    # Theory is for entries of variance 1/N; this matrix has `power` times that.
    # A mean takes up energy, and tells no more than one measurement does.
    mean = products.mean_energy[products.height] * products.has_mean
    power = products.row_energy - mean / products.rows
    # To 0.1 dB, so that the trials of a cell share one calculation.
    with np.errstate(divide="ignore"):
        levels = np.round(np.log10(noise_vars / np.where(power > 0, power, 1)), 2)
    cells = zip((products.rows / products.n).tolist(), (10**levels).tolist(), strict=True)
    return power * [practical_penalty(prior, *cell, block_length) for cell in cells]
