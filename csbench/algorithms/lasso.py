"""The LASSO and the group LASSO, at the penalty that theory says is best."""

from collections.abc import Sequence

from csbench.algorithms.lasso_penalty import penalties_for
from csbench.algorithms.lasso_solver import minimise
from csbench.algorithms.registry import register, required
from csbench.algorithms.spectrum import Likeness
from csbench.errors import InputError, positive, whole_number
from csbench.linear.maps import products_of
from csbench.model.estimate import Estimate
from csbench.model.problem import Problem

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

    likeness = Likeness(products_of(problems))
    penalties = penalties_for(problems, likeness, penalty, block_length)
    return minimise(likeness, penalties, block_length, tol, max_iter)
