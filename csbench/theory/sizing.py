"""The inverse question: how many measurements does a target MSE take?"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from csbench.kernels.arrays import Array
from csbench.model.priors import Prior, checked_prior
from csbench.theory.lasso import lasso_prediction
from csbench.theory.points import flatten, shaped
from csbench.theory.replica import replica
from csbench.theory.roots import find_root

_LOG_RATE_LIMIT = np.log(1e30)


@dataclass(frozen=True)
class LeastRate:
    """The least rate that reaches the target: 0 if guessing does, and infinite if none does."""

    optimal: Any
    bp: Any
    lasso: Any


def least_rate(prior: Prior, target_mse: Any, noise_var: Any) -> LeastRate:
    """The least rate for the optimum, for BP and for the LASSO. The arguments broadcast."""
    shape, (target, noise_var) = flatten(target_mse=target_mse, noise_var=noise_var)
    marginal = checked_prior(prior).marginal
    reachable = (target > 0) | (noise_var == 0)

    def search(mse: Callable[[Array, Array], Array], guessing: float, enough: Array) -> Any:
        rates = np.where(reachable, 0.0, np.inf)
        wanted = np.flatnonzero(reachable & (target < guessing))

        def margin(log_rate: Array, which: Array) -> Array:
            point = wanted[which]
            reached = mse(np.exp(log_rate), noise_var[point])
            # An MSE of zero counts as beating any target, zero included.
            return np.log((target[point] + 1e-290) / (reached + 1e-300))

        high = np.minimum(np.log(enough[wanted]), _LOG_RATE_LIMIT)
        rates[wanted] = np.exp(find_root(margin, high - 60, high, guess=high - 1))
        return shaped(rates, shape)

    # Least squares reaches `noise_var / (rate - 1)`, and none of the three does worse.
    enough = 2 * (1 + noise_var / np.maximum(target, 1e-100))
    return LeastRate(
        search(lambda rate, noise: replica(prior, rate, noise).mmse, marginal.variance, enough),
        search(lambda rate, noise: replica(prior, rate, noise).bp_mse, marginal.variance, enough),
        search(lambda r, noise: lasso_prediction(prior, r, noise).mse, marginal.power, enough),
    )
