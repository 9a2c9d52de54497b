"""Wavelet coefficients of real signals, from the sample data that PyWavelets ships."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from csbench.errors import real_number
from csbench.files import digest
from csbench.kernels.arrays import Array
from csbench.model.cell import Cell
from csbench.model.priors.base import Prior
from csbench.model.priors.learning import fitted_prior
from csbench.model.registry import register_part
from csbench.model.signals.given import Recurring
from csbench.model.signals.wavelets import analysis, pywavelets
from csbench.model.truth import Truth


class Sampled(Recurring, ABC):
    """One signal that was recorded, and follows no prior."""

    @property
    @abstractmethod
    def coefficients(self) -> Array: ...

    @abstractmethod
    def training_coefficients(self) -> Array | None:
        """Those of other signals, each treated in the same way, end to end."""

    @property
    def parameters(self) -> dict[str, Any]:
        return super().parameters | {"data": digest(self.coefficients[None])}

    @property
    def length(self) -> int:
        return self.coefficients.size

    @cached_property
    def belief(self) -> Prior | None:
        others = self.training_coefficients()
        return None if others is None else fitted_prior(others)

    @property
    def why_no_bound(self) -> str:
        return "Real signals follow no prior"

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        return self.coefficients

    def examples(self, cell: Cell) -> Array:
        return self.coefficients[None]

    def oracle_fields(self, truth: Truth, cell: Cell, told: Prior | None) -> dict[str, Any]:
        """Every coefficient is non-zero, so the support alone tells nothing."""
        components = None if told is None else told.likeliest_components(truth.x)
        return super().oracle_fields(truth, cell, told) | {"components": components}


class SampleData(Sampled):
    """Coefficients without the signal's mean, scaled to a power of 1."""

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

    @property
    def notes(self) -> Sequence[str]:
        return [self.credit]

    @property
    def belief_is_fitted_to(self) -> str:
        return self.training

    @cached_property
    def coefficients(self) -> Array:
        return self._transformed(self._samples(pywavelets(self.wavelet).data))

    def training_coefficients(self) -> Array:
        others = self._training_samples(pywavelets(self.wavelet).data)
        return np.concatenate([self._transformed(samples) for samples in others])

    def _transformed(self, samples: Array) -> Array:
        x = analysis(samples - samples.astype(float).mean(), self.wavelet)
        # Rounded, so that every CPU has the same numbers.
        return np.round(x / np.sqrt(np.mean(x**2)), 6)


@register_part("photograph")
@dataclass(frozen=True)
class Photograph(SampleData):
    """A photograph of a man with a camera, averaged down to `size` by `size` pixels."""

    credit: ClassVar[str] = "The photograph is by Lav Varshney (CC0), as PyWavelets ships it."
    training: ClassVar[str] = (
        "two other photographs that PyWavelets ships, ascent (from public-domain-image.com) "
        "and aero"
    )
    size: int = 64
    wavelet: str = "db2"

    def __post_init__(self) -> None:
        wanted, sizes = "a power of 2 from 16 to 512", (16, 32, 64, 128, 256, 512)
        self._set(size=int(real_number("size", self.size, wanted, sizes.__contains__)))

    @cached_property
    def peak(self) -> float:
        """White, on the scale of the coefficients."""
        return float(255 / self._samples(pywavelets(self.wavelet).data).std())

    def _samples(self, data: Any) -> Array:
        return self._averaged_down(data.camera())

    def _training_samples(self, data: Any) -> list[Array]:
        return [self._averaged_down(data.ascent()), self._averaged_down(data.aero())]

    def _averaged_down(self, image: Array) -> Array:
        pixels = 512 // self.size
        return image.reshape(self.size, pixels, self.size, pixels).mean(axis=(1, 3))


@register_part("ecg")
@dataclass(frozen=True)
class Ecg(SampleData):
    """An electrocardiogram of 1,024 samples."""

    credit: ClassVar[str] = "The ECG is from the sample data of PyWavelets (MIT licence)."
    training: ClassVar[str] = (
        "other signals that PyWavelets ships: NOAA's Nino 3 sea temperatures (public domain), and "
        "Donoho and Johnstone's Blocks, Bumps, HeaviSine and Doppler"
    )
    wavelet: str = "db4"

    @cached_property
    def peak(self) -> float:
        samples = self._samples(pywavelets(self.wavelet).data)
        return float(np.ptp(samples) / samples.std())

    def _samples(self, data: Any) -> Array:
        return data.ecg()

    def _training_samples(self, data: Any) -> list[Array]:
        names = "Blocks", "Bumps", "HeaviSine", "Doppler"
        temperatures = data.nino()[1][:256]  # a power of 2 keeps the transform orthogonal
        return [temperatures, *(data.demo_signal(name, 1024) for name in names)]
