"""Where an algorithm can be expected to stop recovering, and how sharply at a finite size."""

import math
from collections.abc import Sequence

import numpy as np

from csbench.errors import NotApplicable
from csbench.kernels.arrays import Array
from csbench.model.cell import Cell
from csbench.model.priors.base import Prior
from csbench.theory.lasso import donoho_tanner
from csbench.theory.system import System

# Measured on the LASSO and on greedy solvers, against the relative scatter in the sparsity.
_CONVEX_SHARE = 0.8


def transitions(prior: Prior, system: System | None, cells: Sequence[Cell]) -> Array:
    """For each cell: the rate and width of an unknown algorithm's transition, and then of BP's."""
    n, _, noise_var = np.array(cells, float).T
    try:
        rate, width = np.full(n.size, usual_transition(prior)), transition_width(prior, n, False)
    except NotApplicable:
        return np.full((n.size, 4), np.nan)
    if system is None:
        return np.column_stack([rate, width, rate, width])
    levels, level_of_cell = np.unique(noise_var, return_inverse=True)
    bp_rate = bp_transition(system, levels)[level_of_cell]
    return np.column_stack([rate, width, bp_rate, transition_width(prior, n, True)])


def bp_transition(system: System, noise_var: Array) -> Array:
    """The rate under which BP stalls. It is NaN where BP's error changes smoothly."""
    if system.prior.has_long_blocks:
        return np.full(noise_var.size, np.nan)
    turns = system.curve().turns(noise_var)
    return np.fmax.reduce(turns.rate, axis=1, initial=np.nan)


def usual_transition(prior: Prior) -> float:
    """For an algorithm that theory does not know, the LASSO's stands in."""
    rate = donoho_tanner(prior)
    return rate if rate < 1 - 1e-6 else math.nan


def transition_width(prior: Prior, n: Array, is_bp: bool) -> Array:
    """A transition's deviation from one signal to the next, over its rate.

    A signal's difficulty goes with its number of active blocks, which scatters as a count does.
    """
    marginal = prior.marginal
    active = n * (1 - max(marginal.weights)) / marginal.block_length
    return (1 if is_bp else _CONVEX_SHARE) / np.sqrt(np.maximum(active, 1))
