"""What a prior's own samples show of it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from csbench.errors import InputError
from csbench.kernels.arrays import Array
from csbench.model.histogram import most_noise_for_a_histogram_to_win
from csbench.model.moments import rounded
from csbench.model.priors.mixture import Mixture
from csbench.model.truth import Truth

_ENTRIES = 2**20  # in all. They give the power of a sparse signal to about 0.03 dB
_FEWEST, _MOST = 8, 4096
_BINS = 128


def examples(draw: Callable[[int, np.random.Generator], Truth], n: int) -> Array:
    """Signals in rows. None of them is ever scored."""
    count = int(np.clip(_ENTRIES // n, _FEWEST, _MOST))
    return np.array([draw(n, rng).x for rng in np.random.default_rng(0).spawn(count)])


class Sampled(NamedTuple):
    mean: float
    variance: float
    histogram: Mixture
    """Zero is one component, and equal shares of the other values are the rest."""
    most_noise_for_a_histogram_to_win: float

    @classmethod
    def of(cls, name: str, signals: Array) -> "Sampled":
        if signals.min() == signals.max():
            raise InputError(f"The {name} prior drew one value only, so there is nothing to find.")
        active = np.sort(signals[signals != 0])
        groups = np.array_split(active, min(_BINS, active.size))
        histogram = Mixture(
            np.array([signals.size - active.size, *(each.size for each in groups)]) / signals.size,
            [0, *(each.mean() for each in groups)],
            [0, *(each.var() for each in groups)],
        )
        moments = rounded(signals.mean()), rounded(signals.var())
        return cls(*moments, histogram, most_noise_for_a_histogram_to_win(signals))
