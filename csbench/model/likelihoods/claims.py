"""Whether a channel's log-likelihood is that of its sampler.

Take two nearby inputs, and draw y from the first. The likelihood gives the probability q that y
came from the second. If it is right, `E[q h] = 0` for any h that changes sign when the two swap.
This needs no integral, and holds for densities, point masses and any mixture of them.
"""

import math
from functools import lru_cache

import numpy as np

from csbench.errors import InputError
from csbench.kernels.arrays import Array
from csbench.model.likelihoods.law import Law

_PAIRS = 2**17
_CHANCE = 5.5  # standard errors
_SCALE_RATIO = 3


@lru_cache(maxsize=1024)
def require_agreement(law: Law) -> None:
    """It raises `NotApplicable` if a noiseless channel has no density, and else `InputError`."""
    rng = np.random.default_rng(0)
    y, z = law.draw(_PAIRS, rng)
    own = law.log_likelihood(y, z)
    if not np.isfinite(own).all():
        if law.noise_var == 0:
            raise law.no_density()
        raise _disagreement(law, "it is not finite for some of the sampler's own values")
    finest = max(min(math.sqrt(law.noise_var), law.deviation) / _SCALE_RATIO, 1e-9 * law.deviation)
    distance = law.deviation
    while distance >= finest:
        # A turn in the plane keeps both inputs N(0, power), and the pair symmetric.
        sine = distance / law.deviation
        other = math.sqrt(1 - sine**2) * z + distance * rng.standard_normal(z.size)
        doubt = 0.5 + 0.5 * np.tanh((law.log_likelihood(y, other) - own) / 2)
        tests = {
            "it is too narrow or too wide": 1 - 2 * doubt,
            "it is shifted": np.sign(other - z),
            "it has another gain": np.sign(np.abs(other) - np.abs(z)),
            "its tails are too light or too heavy": np.sign(0.5 - doubt),
        }
        for fault, weights in tests.items():
            if _is_biased(doubt * weights):
                raise _disagreement(law, fault)
        distance /= _SCALE_RATIO


def _is_biased(terms: Array) -> bool:
    """The terms are at most 1, and the 1 that is added allows for rare ones that were not drawn."""
    return bool(abs(terms.sum()) > _CHANCE * (math.sqrt(np.square(terms).sum()) + 1))


def _disagreement(law: Law, how: str) -> InputError:
    return InputError(
        f"The {law.channel.name} channel's log_likelihood disagrees with its sample at noise_var = "
        f"{law.noise_var:g}: {how}."
    )
