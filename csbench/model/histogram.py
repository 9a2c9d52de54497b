"""Where knowing a signal's histogram beats knowing its magnitudes, which the genie is told."""

import math

import numpy as np

from csbench.kernels.arrays import Array

MARGIN = 10 ** (-0.5 / 10)  # to count, a rival must win by 0.5 dB
HISTOGRAM_WINS = (
    "Where signals take few values or mostly one sign, their histogram can tell more than "
    "their magnitudes"
)
_MOST_VALUES = 128
_QUADRATURE_NODES = 15
_NOISE_OVER_POWER = np.geomspace(1e-6, 1e3, 37)


def most_noise_for_a_histogram_to_win(signals: Array) -> float:
    """The largest t at which knowing the histogram beats the genie in denoising `x + N(0, t)`.

    It is 0 if there is none. Zero is one value of the histogram, and quantiles stand for the rest.
    """
    distinct = np.array(list({signal.tobytes(): signal for signal in signals}.values()))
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
        if _histogram_mse(values, weights, noise_var) < MARGIN * genie_mse:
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
