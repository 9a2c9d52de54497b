"""Wavelet coefficients of real signals, from the sample data that PyWavelets ships."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from csbench.errors import InputError, real_number
from csbench.kernels.arrays import Array


def _is_orthogonal(wavelet: Any) -> bool:
    """Its filter must be orthonormal to its even shifts. `dmey` claims that, and is 0.2% off."""
    taps = np.array(wavelet.dec_lo)
    overlaps = np.correlate(taps, taps, "full")[taps.size - 1 :: 2]
    overlaps[0] -= 1
    return bool(wavelet.orthogonal and np.abs(overlaps).max() < 1e-8)


class RealSignal(ABC):
    """Subclasses are frozen dataclasses of their parameters."""

    name: ClassVar[str]
    credit: ClassVar[str]
    wavelet: str

    @abstractmethod
    def _samples(self, data: Any) -> Array:
        """The signal itself, from `pywt.data`."""

    def __str__(self) -> str:
        return f"the {self.name}"

    def vectors(self, length: int | None = None) -> Array:
        """One row: the coefficients, without the signal's mean and scaled to a power of 1."""
        try:
            import pywt
        except ImportError:
            raise InputError("Real signals need PyWavelets: pip install PyWavelets") from None
        known = pywt.wavelist(kind="discrete")
        if self.wavelet not in known or not _is_orthogonal(pywt.Wavelet(self.wavelet)):
            raise InputError(
                f"wavelet must name an orthogonal one, such as haar, db4 or sym8, "
                f"not {self.wavelet!r}."
            )
        samples = self._samples(pywt.data).astype(float)
        levels = pywt.wavedecn(samples - samples.mean(), self.wavelet, mode="periodization")
        x = pywt.ravel_coeffs(levels)[0]
        # Rounded, so that every CPU has the same numbers.
        return np.round(x / np.sqrt(np.mean(x**2)), 6)[None]


@dataclass(frozen=True)
class Photograph(RealSignal):
    """A photograph of a man with a camera, averaged down to `size` by `size` pixels."""

    name: ClassVar[str] = "photograph"
    credit: ClassVar[str] = "The photograph is by Lav Varshney (CC0), as PyWavelets ships it."
    size: int = 64
    wavelet: str = "db2"

    def __post_init__(self) -> None:
        wanted, sizes = "a power of 2 from 16 to 512", (16, 32, 64, 128, 256, 512)
        self.__dict__["size"] = int(real_number("size", self.size, wanted, sizes.__contains__))

    def _samples(self, data: Any) -> Array:
        pixels = 512 // self.size
        return data.camera().reshape(self.size, pixels, self.size, pixels).mean(axis=(1, 3))


@dataclass(frozen=True)
class Ecg(RealSignal):
    """An electrocardiogram of 1,024 samples."""

    name: ClassVar[str] = "ecg"
    credit: ClassVar[str] = "The ECG is from the sample data of PyWavelets (MIT licence)."
    wavelet: str = "db4"

    def _samples(self, data: Any) -> Array:
        return data.ecg()
