"""What the genie is told, and where that does not make it a reference.

It is linear. So it is the best estimator only if the noise, and what it is not told about the
signal, are about Gaussian.
"""

import math
from functools import lru_cache

import numpy as np

from csbench.kernels.arrays import Array
from csbench.model.cell import Cell
from csbench.model.instances import Model
from csbench.model.stack import Stack

_MARGIN = 10 ** (-0.5 / 10)  # to count, a rival must win by 0.5 dB
_MOST_VALUES = 128
_QUADRATURE_NODES = 15
_NOISE_OVER_POWER = np.geomspace(1e-6, 1e3, 37)
_ROUNDING = 1e-10  # of the measurements' power
_DEVIATIONS = 8  # of a statistic, so that Gaussian noise does not reach it by chance


def oracles_are_told(model: Model) -> str:
    if model.measurements is not None:
        return "each entry's magnitude and the true noise level"
    if model.signals is not None:
        return "each entry's magnitude"
    assert model.prior is not None
    marginal = model.prior.marginal
    is_active = marginal.support(np.arange(len(marginal.weights)))
    if is_active.sum() > 1 or (~is_active).sum() > 1:
        return "each entry's mixture component"
    return "the support"


def why_no_genie(model: Model, cell: Cell) -> str | None:
    """None if gaps in this cell can be measured from the genie."""
    if model.channel.edges is not None:
        return "With quantised measurements, an algorithm that uses the bins can beat a linear one"
    if model.signals is None:
        assert model.prior is not None
        if model.prior.marginal.continuous_weight == 0:
            return "With a prior of point masses, each entry's component is the signal itself"
        return None
    if model.signals.power == 0:
        return "With signals that are all zero, the magnitudes are the signal itself"
    noise_var = cell.noise_var or 0
    if model.measurements is not None:
        assert isinstance(model.matrix, Stack)
        noise_var, is_gaussian = _given_noise(model.matrix, model.signals, model.measurements)
        if not is_gaussian:
            return "The given measurements have outliers, or errors that follow A x"
    # No estimator sees an entry through less noise than if all the others were known.
    column_energy = cell.m / cell.n * model.measured_power(cell) / model.signals.power
    if noise_var < column_energy * _most_noise_for_a_histogram_to_win(model.signals):
        return (
            "Where signals take few values or mostly one sign, their histogram can tell more than "
            "their magnitudes"
        )
    return None


@lru_cache(maxsize=32)
def _most_noise_for_a_histogram_to_win(signals: Stack) -> float:
    """The largest t at which knowing the histogram beats the genie in denoising `x + N(0, t)`.

    It is 0 if there is none. Zero is one value of the histogram, and quantiles stand for the rest.
    """
    trials = {signals.member_digest(trial): trial for trial in range(signals.shape[0])}
    distinct = signals.members[list(trials.values())]
    active = np.sort(distinct[distinct != 0])
    count, share = min(active.size, _MOST_VALUES), active.size / distinct.size
    if count < 2:
        return 0.0
    quantiles = active[((np.arange(count) + 0.5) * active.size / count).astype(int)]
    power = float(np.square(quantiles).mean())
    values = np.append(0.0, quantiles / math.sqrt(power))
    weights = np.append(1 - share, np.full(count, share / count))
    for noise_var in _NOISE_OVER_POWER[::-1]:
        genie_mse = weights @ (values**2 * noise_var / (values**2 + noise_var))
        if _histogram_mse(values, weights, noise_var) < _MARGIN * genie_mse:
            return math.inf if noise_var == _NOISE_OVER_POWER[-1] else power * noise_var
    return 0.0


def _histogram_mse(values: Array, weights: Array, noise_var: float) -> float:
    """Of the posterior mean. Each value but the first, 0, is left out of its own prior."""
    nodes, node_weights = np.polynomial.hermite_e.hermegauss(_QUADRATURE_NODES)
    observed = values[:, None] + math.sqrt(noise_var) * nodes
    with np.errstate(divide="ignore"):
        log_odds = np.log(weights) - (observed[..., None] - values) ** 2 / (2 * noise_var)
    own = np.arange(1, values.size)
    log_odds[own, :, own] = -np.inf
    odds = np.exp(log_odds - log_odds.max(axis=2, keepdims=True))
    errors = odds @ values / odds.sum(axis=2) - values[:, None]
    return float(weights @ errors**2 @ node_weights / node_weights.sum())


@lru_cache(maxsize=32)
def _given_noise(matrices: Stack, signals: Stack, measurements: Stack) -> tuple[float, bool]:
    """The mean square of `y - A x`, and whether it could be Gaussian and independent of `A x`."""
    trials = range(signals.shape[0])
    clean = np.array([matrices.for_trial(trial) @ signals.for_trial(trial) for trial in trials])
    noise = measurements.members - clean
    powers = np.square(noise).mean(axis=1)
    is_noisy = powers > _ROUNDING * measurements.power
    if not is_noisy.any():
        return 0.0, True
    # The genie is told each trial's own level.
    deviations = np.sqrt(powers[is_noisy, None])
    noise, clean = noise[is_noisy] / deviations, clean[is_noisy] / deviations
    chance = _DEVIATIONS / math.sqrt(noise.size)
    has_outliers = np.mean(noise**4) - 3 > max(1, chance * math.sqrt(24))
    explained = np.mean(noise * clean) ** 2 / (np.mean(clean**2) or 1)
    follows_signal = explained > max(1 - _MARGIN, chance**2)
    return float(powers.mean()), not (has_outliers or follows_signal)
