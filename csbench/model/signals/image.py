"""A picture from a file as the signal."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from csbench.errors import InputError, whole_number
from csbench.files.images import read_image, resized
from csbench.kernels.arrays import Array
from csbench.model.registry import register_part
from csbench.model.signals import wavelets
from csbench.model.signals.real import Photograph, Sampled
from csbench.text import plain_name

_PIXELS = "none"


@register_part("image")
@dataclass(frozen=True)
class Image(Sampled):
    """A picture's file, in grey levels from 0 to 1. The matrix measures its pixels, row after row.

    The unknowns are its coefficients in `wavelet`, or with "none" the pixels themselves. `size`
    averages its central square down to that many pixels a side.
    """

    file: Path
    wavelet: str = "db2"
    size: int | None = None

    def __post_init__(self) -> None:
        self._set(file=Path(self.file), wavelet=plain_name(self.wavelet))
        if self.size is not None:
            self._set(size=whole_number("size", self.size))
        if self.wavelet != _PIXELS and not self._levels:
            raise InputError(
                "A picture of {} x {} pixels has no orthogonal {} transform, which halves its "
                'sides. Give a size, such as 256, or wavelet = "none".'.format(
                    *self._pixels.shape, self.wavelet
                )
            )

    @cached_property
    def _pixels(self) -> Array:
        pixels = read_image(self.file)
        if self.size is None:
            return pixels
        side = min(pixels.shape)
        whole_number("size", self.size, most=side)
        top, left = ((length - side) // 2 for length in pixels.shape)
        return resized(pixels[top : top + side, left : left + side], (self.size, self.size))

    @property
    def _levels(self) -> int:
        return wavelets.most_levels(self._pixels.shape, self.wavelet)

    @property
    def parameters(self) -> dict[str, Any]:
        return {name: value for name, value in super().parameters.items() if name != "file"}

    @cached_property
    def coefficients(self) -> Array:
        if self.wavelet == _PIXELS:
            return self._pixels.ravel()
        return self._transformed(self._pixels)

    def _transformed(self, pixels: Array) -> Array:
        # Rounded, so that every CPU has the same numbers, and a flat area has zeros.
        return np.round(wavelets.analysis(pixels, self.wavelet, self._levels), 9) + 0.0

    def training_coefficients(self) -> Array | None:
        if self.wavelet == _PIXELS:
            return None
        data = wavelets.pywavelets(self.wavelet).data
        others = (resized(each / 255, self._pixels.shape) for each in (data.ascent(), data.aero()))
        return np.concatenate([self._transformed(pixels) for pixels in others])

    @property
    def belief_is_fitted_to(self) -> str:
        return Photograph.training

    @property
    def basis(self) -> Any:
        if self.wavelet == _PIXELS:
            return None
        return wavelets.synthesis(self._pixels.shape, self.wavelet, self._levels)

    @cached_property
    def as_measured(self) -> "Image":
        return self if self.wavelet == _PIXELS else replace(self, wavelet=_PIXELS)

    @property
    def peak(self) -> float:
        return 1.0

    @property
    def notes(self) -> Sequence[str]:
        if self.wavelet == _PIXELS:
            return []
        return [
            f"The matrix measures the pixels, and the unknowns are {self.wavelet} coefficients."
        ]

    @property
    def what_was_read(self) -> str:
        return "Read a picture of {:,} x {:,} pixels from {}.".format(
            *self._pixels.shape, self.file.name
        )
