"""Images that are already in memory: NumPy arrays and Pillow images."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from specks.images.colour import ends_in_alpha, on_white
from specks.images.limits import Unreadable, check_pixels
from specks.images.raster import pillow_pixels
from specks.images.source import Source

_MOST_CHANNELS = 8
"""A longer last axis is more likely the width of a stack or of a channels-first array."""


class ArraySource(Source):
    """One frame, with the pixels that it would have as a file. The input is never changed."""

    def __init__(self, path: Path, image: object) -> None:
        super().__init__(path)
        pixels = pillow_pixels(ImageOps.exif_transpose(image)) if isinstance(image, Image.Image) else _checked(image)
        self.height, self.width = pixels.shape[:2]
        check_pixels(self.width, self.height)
        self.channels = pixels.shape[2] if pixels.ndim == 3 else 1
        self.dtype = pixels.dtype.newbyteorder("=")
        self._pixels = pixels

    def _decode(self, frame: int, level: int) -> np.ndarray:
        return self._pixels.view()  # The result is made read-only, and the caller's array must not be.


def _checked(image: object) -> np.ndarray:
    """Return an array as grey, RGB or channels of numbers, or refuse it."""
    if not isinstance(image, np.ndarray):
        raise Unreadable(
            f"it is a {type(image).__name__}. Give one path, NumPy array or Pillow image: numpy.asarray makes an array."
        )
    pixels = np.asarray(image)
    if pixels.dtype.kind not in "buif":
        raise Unreadable(f"its type is {pixels.dtype}. Give integers, floats or booleans, as with .astype('float32').")
    if not pixels.size:
        raise Unreadable(f"its shape is {pixels.shape}, which holds no pixels. Check how it was cropped.")
    if pixels.ndim not in (2, 3) or (pixels.ndim == 3 and pixels.shape[2] > _MOST_CHANNELS):
        raise Unreadable(
            f"its shape is {pixels.shape}, not (height, width) or (height, width, up to {_MOST_CHANNELS} channels). "
            "Give the images of a stack one at a time. If channels come first, use numpy.moveaxis(array, 0, -1)."
        )
    if pixels.dtype.kind == "b":
        pixels = np.where(pixels, np.uint8(255), np.uint8(0))
    return on_white(pixels) if pixels.shape[2:] == (4,) and ends_in_alpha(pixels) else pixels
