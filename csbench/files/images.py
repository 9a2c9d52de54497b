"""Pictures, as grey levels from 0 to 1."""

from pathlib import Path

import numpy as np

from csbench.errors import InputError
from csbench.kernels.arrays import Array

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".pgm", ".gif", ".webp")
_MOST_PIXELS = 2**26
_WHITE = {"I;16": 65535, "I;16B": 65535, "I": 65535, "F": 1}  # by Pillow's mode, beyond 8 bits


def read_image(path: Path) -> Array:
    """Upright, and over white, as a viewer shows it. Colours become their luma."""
    try:
        from PIL import Image, ImageOps
    except ImportError:
        raise InputError("Reading a picture needs Pillow: pip install Pillow") from None
    try:
        with Image.open(path) as image:
            if image.width * image.height > _MOST_PIXELS:
                raise InputError(f"it has over {_MOST_PIXELS:,} pixels")
            if getattr(image, "n_frames", 1) > 1 and image.format != "MPO":  # a camera's preview
                raise InputError("it holds several pictures. Save the one that you want")
            if image.mode == "I" and image.format == "TIFF":
                raise InputError("its signed or 32-bit integers do not say what is white")
            upright = ImageOps.exif_transpose(image)
            if upright.mode in _WHITE:
                return _in_range(np.asarray(upright, float) / _WHITE[upright.mode])
            paper = Image.new("RGBA", upright.size, "white")
            shown = Image.alpha_composite(paper, upright.convert("RGBA"))
            return np.asarray(shown.convert("L"), float) / 255
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"Cannot read {path}: {str(error).rstrip('.')}.") from None


def _in_range(levels: Array) -> Array:
    """Filtering overshoots a little. More than that is another scale."""
    if not -0.5 <= levels.min() <= levels.max() <= 1.5:
        raise InputError(
            f"its values run from {levels.min():g} to {levels.max():g}. Scale them from 0 to 1"
        )
    return levels


def resized(pixels: Array, shape: tuple[int, ...]) -> Array:
    """Each new pixel is the mean of the area that it covers."""
    from PIL import Image

    image = Image.fromarray(pixels.astype(np.float32))
    return np.asarray(image.resize((shape[1], shape[0]), Image.Resampling.BOX), float)
