"""Adaptive Gauss-Legendre quadrature of many integrals at once."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import legendre

from csbench.kernels.arrays import Array

NODES, WEIGHTS = legendre.leggauss(12)
_TO_LAST_TERMS = np.linalg.inv(legendre.legvander(NODES, 11))[-2:]
_MOST_HALVINGS = 40
_MOST_GROWTH = 200


class NotConverged(ArithmeticError):
    pass


@dataclass(frozen=True)
class Rule:
    """Panels, each with the integral that it belongs to, and `terms[function, panel, node]`."""

    rows: Array
    nodes: Array
    weights: Array
    terms: Array


def roughness(terms: Array) -> Array:
    """The size of each panel's last Legendre terms.

    For a smooth function, the relative error of the sum is about the square of the relative size.
    """
    return np.abs(np.einsum("...n,cn->c...", terms / WEIGHTS, _TO_LAST_TERMS)).sum(axis=0)


def refined(
    functions: Callable[[Array, Array], Array],
    rows: Array,
    left: Array,
    right: Array,
    tolerance: float,
) -> Rule:
    """Halve each panel until its roughness is under `tolerance` times its row's integral.

    `functions(rows, x)` gives some non-negative functions, along a new first axis. A row that adds
    next to nothing to the sum over rows is held to less.
    """
    done, count, most = [], rows.max() + 1, _MOST_GROWTH * rows.size
    totals: Array | float = 0.0
    for _ in range(_MOST_HALVINGS):
        half = (right - left)[:, None] / 2
        nodes, weights = left[:, None] + half * (1 + NODES), half * WEIGHTS
        values = functions(np.repeat(rows, NODES.size), nodes.ravel())
        terms = weights * values.reshape(-1, *nodes.shape)
        sums = terms.sum(axis=2)
        so_far = totals + _by_row(rows, sums, count)
        scale = np.maximum(so_far, 0.1 * so_far.mean(axis=1, keepdims=True))[:, rows]
        rough = (roughness(terms) > tolerance * scale + 1e-20).any(axis=0)
        totals = totals + _by_row(rows[~rough], sums[:, ~rough], count)
        done.append(Rule(rows[~rough], nodes[~rough], weights[~rough], terms[:, ~rough]))
        if not rough.any():
            return Rule(
                np.concatenate([each.rows for each in done]),
                np.concatenate([each.nodes for each in done]),
                np.concatenate([each.weights for each in done]),
                np.concatenate([each.terms for each in done], axis=1),
            )
        if rough.sum() > most:
            break
        rows, left, right = np.tile(rows[rough], 2), left[rough], right[rough]
        left, right = np.append(left, (left + right) / 2), np.append((left + right) / 2, right)
    raise NotConverged


def _by_row(rows: Array, sums: Array, count: int) -> Array:
    return np.array([np.bincount(rows, each, count) for each in sums])
