"""State evolution for a matrix whose variance differs from block to block."""

import math

import numpy as np

from csbench.kernels.arrays import Array
from csbench.kernels.jit import strict_kernel

_SETTLED = 1e-3  # relative fall of every block's MSE in one iteration


@strict_kernel
def evolve(
    shares: Array,
    reach: Array,
    rates: Array,
    noise_var: float,
    log_snrs: Array,
    mmses: Array,
    hardness: Array,
    max_iter: int,
) -> Array:
    """The mean MSE that BP reaches, for each row of `hardness`. One iteration is

        snr[c] = sum_r shares[r, c] rates[r] / (noise_var + sum_c' shares[r, c'] mse[c'])
        mse[c] = hardness[c] mmse(snr[c])

    Strip r touches the blocks `reach[r, 0]:reach[r, 1]`. `mmses` is tabulated at the evenly
    spaced `log_snrs`.
    """
    signals, blocks = hardness.shape
    reached, mse, snr = np.zeros(signals), np.empty(blocks), np.empty(blocks)
    per_step = (log_snrs.size - 1) / (log_snrs[-1] - log_snrs[0])
    for signal in range(signals):
        for c in range(blocks):
            mse[c] = hardness[signal, c] * mmses[0]
        for _ in range(max_iter):
            snr.fill(0)
            for r in range(rates.size):
                level = noise_var
                for c in range(reach[r, 0], reach[r, 1]):
                    level += shares[r, c] * mse[c]
                precision = rates[r] / level
                for c in range(reach[r, 0], reach[r, 1]):
                    snr[c] += shares[r, c] * precision
            settled = True
            for c in range(blocks):
                place = (math.log(snr[c]) - log_snrs[0]) * per_step
                place = min(max(place, 0.0), log_snrs.size - 1.001)
                low = int(place)
                new = mmses[low] + (place - low) * (mmses[low + 1] - mmses[low])
                new *= hardness[signal, c]
                settled &= new >= (1 - _SETTLED) * mse[c]
                mse[c] = new
            if settled:
                break
        for c in range(blocks):
            reached[signal] += mse[c] / blocks
    return reached
