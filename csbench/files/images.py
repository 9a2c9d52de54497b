"""Pictures, as grey levels from 0 to 1."""

from pathlib import Path

import numpy as np

from csbench.errors import InputError
from csbench.kernels.arrays import Array

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".pgm", ".gif", ".webp")
_MOST_PIXELS = 2**26
_WHITE = {"I;16": 65535, "I;16B": 65535, "I": 65535, "F": 1}  # by Pillow's mode, beyond 8 bits


def read_image(path: Path) -> Array:
    """Upright, as a viewer shows it. Colours become their luma."""
    try:
        from PIL import Image, ImageOps
    except ImportError:
        raise InputError("Reading a picture needs Pillow: pip install Pillow") from None
    try:
        with Image.open(path) as image:
            if image.width * image.height > _MOST_PIXELS:
                raise InputError(f"it has over {_MOST_PIXELS:,} pixels")
            upright = ImageOps.exif_transpose(image)
            if upright.mode in _WHITE:
                return np.asarray(upright, float) / _WHITE[upright.mode]
            return np.asarray(upright.convert("L"), float) / 255
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"Cannot read {path}: {str(error).rstrip('.')}.") from None


def resized(pixels: Array, shape: tuple[int, ...]) -> Array:
    """Each new pixel is the mean of the area that it covers."""
    from PIL import Image

    image = Image.fromarray(pixels.astype(np.float32))
    return np.asarray(image.resize((shape[1], shape[0]), Image.Resampling.BOX), float)
