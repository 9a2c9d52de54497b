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
    training: ClassVar[str]
    """What the prior that algorithms are told is fitted to, with its credit."""
    wavelet: str

    @abstractmethod
    def _samples(self, data: Any) -> Array:
        """The signal itself, from `pywt.data`."""

    @abstractmethod
    def _training_samples(self, data: Any) -> list[Array]:
        """Other signals of as many dimensions, which are never scored."""

    def __str__(self) -> str:
        return f"the {self.name}"

    def vectors(self, length: int | None = None) -> Array:
        """One row: the coefficients, without the signal's mean and scaled to a power of 1."""
        return self._coefficients(self._samples(self._pywt().data))[None]

    def training_coefficients(self) -> Array:
        """Those of the other signals, each treated in the same way, end to end."""
        others = self._training_samples(self._pywt().data)
        return np.concatenate([self._coefficients(samples) for samples in others])

    def _pywt(self) -> Any:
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
        return pywt

    def _coefficients(self, samples: Array) -> Array:
        pywt, samples = self._pywt(), samples.astype(float)
        levels = pywt.wavedecn(samples - samples.mean(), self.wavelet, mode="periodization")
        x = pywt.ravel_coeffs(levels)[0]
        # Rounded, so that every CPU has the same numbers.
        return np.round(x / np.sqrt(np.mean(x**2)), 6)


@dataclass(frozen=True)
class Photograph(RealSignal):
    """A photograph of a man with a camera, averaged down to `size` by `size` pixels."""

    name: ClassVar[str] = "photograph"
    credit: ClassVar[str] = "The photograph is by Lav Varshney (CC0), as PyWavelets ships it."
    training: ClassVar[str] = (
        "two other photographs that PyWavelets ships, ascent (from public-domain-image.com) "
        "and aero"
    )
    size: int = 64
    wavelet: str = "db2"

    def __post_init__(self) -> None:
        wanted, sizes = "a power of 2 from 16 to 512", (16, 32, 64, 128, 256, 512)
        self.__dict__["size"] = int(real_number("size", self.size, wanted, sizes.__contains__))

    def _samples(self, data: Any) -> Array:
        return self._averaged_down(data.camera())

    def _training_samples(self, data: Any) -> list[Array]:
        return [self._averaged_down(data.ascent()), self._averaged_down(data.aero())]

    def _averaged_down(self, image: Array) -> Array:
        pixels = 512 // self.size
        return image.reshape(self.size, pixels, self.size, pixels).mean(axis=(1, 3))


@dataclass(frozen=True)
class Ecg(RealSignal):
    """An electrocardiogram of 1,024 samples."""

    name: ClassVar[str] = "ecg"
    credit: ClassVar[str] = "The ECG is from the sample data of PyWavelets (MIT licence)."
    training: ClassVar[str] = (
        "other signals that PyWavelets ships: NOAA's Nino 3 sea temperatures (public domain), and "
        "Donoho and Johnstone's Blocks, Bumps, HeaviSine and Doppler"
    )
    wavelet: str = "db4"

    def _samples(self, data: Any) -> Array:
        return data.ecg()

    def _training_samples(self, data: Any) -> list[Array]:
        names = "Blocks", "Bumps", "HeaviSine", "Doppler"
        temperatures = data.nino()[1][:256]  # a power of 2 keeps the transform orthogonal
        return [temperatures, *(data.demo_signal(name, 1024) for name in names)]
