"""Whether a prior is what its scalar channel says. Each test gives the disagreement, or None."""

from collections.abc import Callable

import numpy as np

from csbench.kernels.arrays import Array
from csbench.model.priors.scalar_channel import ScalarChannel

_DEVIATIONS = 6.0  # so that a true claim is as good as never refused
_STRAYS = 10  # counts, for events too rare to be Gaussian
_TAILS = np.geomspace(1e-5, 1e-2, 7)
_LEVELS = np.concatenate([_TAILS, np.linspace(0, 1, 41), 1 - _TAILS])
_MOST_CORRELATION = 0.01
_DENOISED_ENTRIES = 4096
_SNRS = (0.1, 3.0, 100.0, 1e4)  # over the inverse of the variance


def in_histogram(channel: ScalarChannel, signals: Array) -> str | None:
    x = np.sort(signals, axis=None)
    # Quantiles of the distinct values reach the density, however much of the mass is in points.
    places = np.append(np.quantile(x, _LEVELS), np.quantile(np.unique(x), _LEVELS))
    nudge = 1e-7 * np.sqrt(channel.power)
    places = np.append(places - nudge, places + nudge)
    drawn, claimed = x.searchsorted(places) / x.size, np.clip(channel.cdf(places), 0, 1)
    allowed = _DEVIATIONS * np.sqrt(claimed * (1 - claimed) / x.size) + _STRAYS / x.size
    worst = np.argmax(np.abs(drawn - claimed) / allowed)
    if abs(drawn[worst] - claimed[worst]) > allowed[worst]:
        return (
            f"a share of {drawn[worst]:.4g} of the entries from sample is under "
            f"{places[worst]:.3g}, and it claims {claimed[worst]:.4g}"
        )
    squares = np.square(x - channel.mean)
    scatter = _DEVIATIONS * squares.std() / np.sqrt(x.size)
    if abs(squares.mean() - channel.variance) > scatter + 0.05 * channel.variance:
        return f"sample has a variance of {x.var():.4g}, and it claims {channel.variance:.4g}"
    return None


def in_independence(signals: Array) -> str | None:
    """Of whether entries are high, and of whether they are large. A fixed count passes."""
    count, n = signals.shape
    centred = signals - np.median(signals)
    for marked in (centred > 0, np.abs(centred) > np.median(np.abs(centred))):
        share = marked.mean()
        if not 0 < share < 1:
            continue
        variance, lags = share * (1 - share), np.arange(1, n // 2 + 1)
        spectrum = np.square(np.abs(np.fft.rfft(marked - share, 2 * n))).sum(axis=0)
        pairs = count * (n - lags)
        correlations = np.fft.irfft(spectrum)[lags] / (pairs * variance)
        chance = _DEVIATIONS / np.sqrt(pairs) + _STRAYS / (pairs * variance)
        if (wrong := lags[np.abs(correlations) > chance + _MOST_CORRELATION + 2 / n]).size:
            return f"entries from sample that are {wrong[0]} apart are not independent"
        if marked.sum(axis=1).var() > n * variance * (1.2 + _DEVIATIONS * np.sqrt(2 / count)):
            return "signals from sample differ from each other more than independent entries would"
    return None


def in_denoising(
    channel: ScalarChannel, signals: Array, denoiser: Callable[..., Callable[[], None]]
) -> str | None:
    x = signals[: -(-_DENOISED_ENTRIES // signals.shape[1])]
    noise = np.random.default_rng(1).standard_normal(x.shape)
    for snr in np.array(_SNRS) / channel.variance:
        observed = x + noise / np.sqrt(snr), np.full_like(x, snr)
        own, claimed = np.empty((2, 2, *x.shape))
        denoiser(*observed, *own)()
        channel.denoiser(*observed, *claimed)()
        mse = claimed[1].mean() + 1e-6 / snr
        if not np.square(own[0] - claimed[0]).mean() < 1e-3 * mse:
            return f"denoise gives other means than its posterior has at an SNR of {snr:.3g}"
        if not abs(own[1].mean() - claimed[1].mean()) < 0.02 * mse:
            return f"denoise gives other variances than its posterior has at an SNR of {snr:.3g}"
    return None
