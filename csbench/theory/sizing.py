"""The inverse question: how many measurements does a target MSE take?"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from csbench.kernels.arrays import Array
from csbench.model.priors.base import Prior
from csbench.theory.lasso import lasso_prediction
from csbench.theory.points import flatten, shaped
from csbench.theory.replica import replica
from csbench.theory.roots import find_root
from csbench.theory.system import System

_LOG_RATE_LIMIT = np.log(1e30)
_MOST_LOSS = 1e12  # in rate, from a bad spectrum or a coarse quantiser


@dataclass(frozen=True)
class LeastRate:
    """The least rate that reaches the target: 0 if guessing does, and infinite if none does.

    The LASSO's is NaN where theory does not predict it.
    """

    optimal: Any
    bp: Any
    lasso: Any


def least_rate(
    prior: Prior,
    target_mse: Any,
    noise_var: Any,
    matrix: Any = "gaussian",
    channel: Any = "gaussian",
) -> LeastRate:
    """The least rate for the optimum, for BP and for the LASSO. Targets and noise broadcast."""
    system = System.of(prior, matrix, channel)
    shape, (target, noise_var) = flatten(target_mse=target_mse, noise_var=noise_var)
    most = system.matrix.most_rate
    reachable = (target > 0) | ((noise_var == 0) & (system.robust_rate < np.inf))

    def search(mse: Callable[[Array, Array], Array], guessing: float, enough: Array) -> Any:
        within = reachable
        if most < np.inf:
            within = reachable & (mse(np.full(target.size, most), noise_var) <= target)
        rates = np.where(within, 0.0, np.inf)
        wanted = np.flatnonzero(within & (target < guessing))

        def margin(log_rate: Array, which: Array) -> Array:
            point = wanted[which]
            reached = mse(np.minimum(np.exp(log_rate), most), noise_var[point])
            # An MSE of zero counts as beating any target, zero included.
            return np.log((target[point] + 1e-290) / (reached + 1e-300))

        high = np.minimum(np.log(np.minimum(enough[wanted], most)), _LOG_RATE_LIMIT)
        rates[wanted] = np.exp(find_root(margin, high - 120, high, guess=high - 1))
        return shaped(rates, shape)

    # Least squares reaches `noise_var / (rate - 1)`, and none of the three does worse.
    enough = 2 * (1 + noise_var / np.maximum(target, 1e-100))
    if not system.is_iid_with_gaussian_noise:
        enough *= _MOST_LOSS * (1 + prior.power / np.where(target > 0, target, np.inf))
    bounds = partial(replica, prior, matrix=system.matrix, channel=system.channel)
    return LeastRate(
        search(lambda *at: bounds(*at).mmse, prior.variance, enough),
        search(lambda *at: bounds(*at).bp_mse, prior.variance, enough),
        search(lambda *at: lasso_prediction(prior, *at).mse, prior.power, enough)
        if system.predicts_lasso
        else shaped(np.full(target.size, np.nan), shape),
    )
