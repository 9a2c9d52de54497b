"""The LASSO's large-system MSE at its best penalty, and the group LASSO's.

The LASSO acts like soft thresholding `x + N(0, tau^2)` at `alpha tau`, where

    rate tau^2 = noise_var + mse,    penalty = alpha tau (rate - mean derivative of the threshold)
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from csbench.errors import NotApplicable, whole_number
from csbench.kernels.arrays import Array
from csbench.kernels.soft_threshold import soft_threshold_risk
from csbench.model.priors.base import Prior, checked_prior
from csbench.model.priors.blocks import BlockBernoulliGaussian
from csbench.theory.points import flatten, shaped
from csbench.theory.roots import find_root

_NOISELESS = 1e-18  # tau over the signal's deviation at which the limit has been reached
_LARGER_PENALTIES = np.geomspace(1e-7, 1e-2, 21)
_AS_GOOD_DB = 0.002
_PENALTY_GRID = np.linspace(0, 1, 17)


@dataclass(frozen=True)
class LassoPrediction:
    """The least MSE of any penalty, for a matrix with entries of variance 1/N."""

    mse: Any
    penalty: Any


class SoftThreshold:
    """Soft thresholding of a prior. Methods take the index of one of its cases for each point."""

    def __init__(self, prior: Prior, block_length: int) -> None:
        marginal = checked_prior(prior).marginal
        self.block_length = whole_number("block_length", block_length)
        if block_length > 1 and not (
            marginal.block_length == block_length or prior.has_long_blocks
        ):
            raise NotApplicable(
                f"{prior} does not come in blocks of {block_length} entries, "
                f"so theory has no best penalty for them."
            )
        cases = prior.cases if prior.has_long_blocks else [(1.0, marginal)]
        self.probabilities = np.array([probability for probability, _ in cases])
        self.weights = np.array([case.as_mixture.weights for _, case in cases])
        self.weights /= self.weights.sum(axis=1, keepdims=True)
        self.components = np.array([marginal.weights, marginal.means, marginal.variances])
        self.powers = self.weights @ (self.components[1] ** 2 + self.components[2])
        self.least_tau = _NOISELESS * np.sqrt(marginal.power)

    def evaluate(self, case: Array, tau: Array, alpha: Array) -> Array:
        return self._evaluate(self.weights.take(case, axis=0), tau, alpha)

    def evaluate_marginal(self, tau: Array, alpha: Array) -> Array:
        """`evaluate` for the mean of the cases."""
        return self._evaluate(np.tile(self.components[0], (tau.size, 1)), tau, alpha)

    def _evaluate(self, weights: Array, tau: Array, alpha: Array) -> Array:
        out = np.empty((3, tau.size))
        arguments = weights, self.components, self.block_length, tau, alpha, out
        soft_threshold_risk(*arguments, microseconds=0.01 * tau.size)
        return out

    def best_alpha(self, case: Array, tau: Array, guess: Array | None = None) -> Array:
        # Noise alone has a block norm near this, and never passes 8 above it.
        centre = np.full(tau.size, np.sqrt(self.block_length))
        return find_root(
            lambda alpha, which: self.evaluate(case[which], tau[which], alpha)[2],
            np.zeros(tau.size),
            centre + 8,
            guess=centre if guess is None else guess,
            slope=1.0,
            tolerance=1e-9,
        )

    def transition(self, case: Array) -> Array:
        """The rate above which the signal is recovered exactly without noise."""
        tau = np.full(case.size, self.least_tau)
        return self.evaluate(case, tau, self.best_alpha(case, tau))[0] / tau**2

    def solve(
        self, case: Array, rate: Array, noise_var: Array, penalty: Array | None = None
    ) -> tuple[Array, Array]:
        """The MSE and penalty at the fixed point: for a given penalty, or for the best."""

        best = np.full(case.size, np.sqrt(self.block_length))

        def alpha_at(tau: Array, which: Array) -> Array:
            if penalty is None:
                best[which] = self.best_alpha(case[which], tau, guess=best[which])
                return best[which]
            cases, rates, wanted = case[which], rate[which], penalty[which] / tau
            return find_root(
                lambda a, i: a * (rates[i] - self.evaluate(cases[i], tau[i], a)[1]) - wanted[i],
                wanted / rates,
                2 * wanted / rates + np.sqrt(self.block_length) + 8 + self.reach / tau,
                guess=wanted / rates + np.sqrt(self.block_length),
                tolerance=1e-7,
            )

        def surplus(log_tau: Array, which: Array) -> Array:
            tau = np.exp(log_tau)
            risk = self.evaluate(case[which], tau, alpha_at(tau, which))[0]
            return np.log(rate[which] * tau**2 / (noise_var[which] + risk + 1e-300))

        low = np.maximum(np.sqrt(noise_var / rate), self.least_tau)
        high = np.sqrt((noise_var + self.powers[case]) / rate)
        tau = np.exp(find_root(surplus, np.log(low), np.log(np.maximum(low, high)), slope=1.0))
        alpha = alpha_at(tau, np.arange(tau.size))
        risk, derivative, _ = self.evaluate(case, tau, alpha)
        exact = tau < 2 * self.least_tau
        return np.where(exact, 0, risk), np.where(exact, 0, alpha * tau * (rate - derivative))

    @property
    def reach(self) -> float:
        """A norm that no block of the signal exceeds."""
        _, means, variances = self.components
        return float(np.max(np.abs(means) + np.sqrt(variances) * (9 + np.sqrt(self.block_length))))

    def solve_cases(
        self, rate: Array, noise_var: Array, penalty: Array | None = None
    ) -> tuple[Array, Array]:
        """`solve` for every case at every point, with the cases along a new last axis."""
        case = np.arange(self.probabilities.size)
        points = [rate, noise_var] if penalty is None else [rate, noise_var, penalty]
        spread = np.broadcast_arrays(case, *(values[..., None] for values in points))
        mse, penalty = self.solve(*(array.flatten() for array in spread))
        return mse.reshape(spread[0].shape), penalty.reshape(spread[0].shape)

    def compromise(self, rate: Array, noise_var: Array, favourites: Array) -> tuple[Array, Array]:
        """The one penalty that is best on average. It lies between the cases' own favourites."""
        floor = 1e-9 * favourites.max(axis=1) + 1e6 * self.least_tau
        low, high = (np.log(np.maximum(end(favourites, axis=1), floor)) for end in (np.min, np.max))
        point = np.arange(rate.size)
        for _ in range(3):
            grid = low[:, None] + (high - low)[:, None] * _PENALTY_GRID
            mse = self.solve_cases(rate[:, None], noise_var[:, None], np.exp(grid))[0]
            mse = mse @ self.probabilities
            best = mse.argmin(axis=1)
            low = grid[point, np.maximum(best - 1, 0)]
            high = grid[point, np.minimum(best + 1, _PENALTY_GRID.size - 1)]
        exact = ~favourites.any(axis=1)
        return np.where(exact, 0, mse[point, best]), np.where(exact, 0, np.exp(grid[point, best]))


def lasso_prediction(
    prior: Prior, rate: Any, noise_var: Any, *, block_length: int = 1
) -> LassoPrediction:
    """The LASSO's MSE at its best penalty; with `block_length`, the group LASSO's."""
    shape, (rate, noise_var) = flatten(rate=rate, noise_var=noise_var)
    threshold = SoftThreshold(prior, block_length)
    mse, penalty = threshold.solve_cases(rate, noise_var)
    if threshold.probabilities.size > 1:
        mse, penalty = threshold.compromise(rate, noise_var, penalty)
    return LassoPrediction(shaped(mse, shape), shaped(np.maximum(penalty, 0), shape))


@lru_cache(maxsize=4096)
def practical_penalty(prior: Prior, rate: float, noise_var: float, block_length: int) -> float:
    """The best penalty; for blocks, a much larger one if it is predicted to be as good.

    With long blocks the MSE can stay flat as the penalty vanishes, while solving gets ever slower.
    """
    best = lasso_prediction(prior, rate, noise_var, block_length=block_length)
    if block_length == 1 or best.mse == 0:
        return best.penalty
    threshold = SoftThreshold(prior, block_length)
    larger = np.sqrt(prior.power * block_length) * _LARGER_PENALTIES
    mse = threshold.solve_cases(np.array([rate]), np.array([noise_var]), larger)[0]
    as_good = 10 * np.log10(mse @ threshold.probabilities / best.mse) < _AS_GOOD_DB
    return float(larger[as_good & (larger > 2 * best.penalty)].max(initial=best.penalty))


def donoho_tanner(prior: Prior, *, block_length: int = 1) -> float:
    """The rate above which the LASSO recovers the signal exactly when there is no noise."""
    threshold = SoftThreshold(prior, block_length)
    return float(threshold.transition(np.arange(threshold.probabilities.size)).max())


@lru_cache(maxsize=1024)
def noise_threshold(derivative: float, block_length: int) -> float:
    """The alpha at which soft thresholding pure noise has the given mean derivative."""
    threshold = SoftThreshold(BlockBernoulliGaussian(1.0, block_length), block_length)
    tau, centre = np.array([1e9]), np.sqrt([block_length])  # noise that drowns any signal
    return find_root(
        lambda alpha, case: derivative - threshold.evaluate(case, tau, alpha)[1],
        np.zeros(1),
        centre + 8,
        guess=centre,
        tolerance=1e-4,
    ).item()
