"""Orthogonal wavelets, from PyWavelets."""

from typing import Any

import numpy as np

from csbench.errors import InputError
from csbench.kernels.arrays import Array


def pywavelets(wavelet: str) -> Any:
    """The library, once the wavelet is known to be orthogonal."""
    try:
        import pywt
    except ImportError:
        raise InputError("Wavelets need PyWavelets: pip install PyWavelets") from None
    known = pywt.wavelist(kind="discrete")
    if wavelet not in known or not _is_orthogonal(pywt.Wavelet(wavelet)):
        raise InputError(
            f"wavelet must name an orthogonal one, such as haar, db4 or sym8, not {wavelet!r}."
        )
    return pywt


def _is_orthogonal(wavelet: Any) -> bool:
    """Its filter must be orthonormal to its even shifts. `dmey` claims that, and is 0.2% off."""
    taps = np.array(wavelet.dec_lo)
    overlaps = np.correlate(taps, taps, "full")[taps.size - 1 :: 2]
    overlaps[0] -= 1
    return bool(wavelet.orthogonal and np.abs(overlaps).max() < 1e-8)


def analysis(samples: Array, wavelet: str, levels: int | None = None) -> Array:
    """The coefficients of a signal or a picture, end to end from the coarsest."""
    pywt = pywavelets(wavelet)
    return pywt.ravel_coeffs(pywt.wavedecn(samples, wavelet, "periodization", levels))[0]


def most_levels(shape: tuple[int, ...], wavelet: str) -> int:
    """The transform stays orthogonal only while it can halve every side."""
    halvings = min((side & -side).bit_length() - 1 for side in shape)
    return min(halvings, pywavelets(wavelet).dwtn_max_level(shape, wavelet))


def synthesis(shape: tuple[int, ...], wavelet: str, levels: int) -> Any:
    """The operator from coefficients to samples, row after row."""
    from csbench.linear.operator import Operator

    pywt = pywavelets(wavelet)
    flat, *layout = pywt.ravel_coeffs(
        pywt.wavedecn(np.zeros(shape), wavelet, "periodization", levels)
    )

    def forward(x: Array) -> Array:
        return pywt.waverecn(pywt.unravel_coeffs(x, *layout), wavelet, "periodization").ravel()

    def backward(samples: Array) -> Array:
        return analysis(samples.reshape(shape), wavelet, levels)

    return Operator((flat.size, flat.size), forward, backward)
