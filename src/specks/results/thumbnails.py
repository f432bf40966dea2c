"""The small grey copy of each field that a result keeps, so that a report finds overlaps without the images."""

from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
import simplejpeg

from specks.core.errors import SpecksError
from specks.core.geometry import working_size
from specks.core.output import checksum
from specks.images import View

THUMBNAILS = "thumbnails.mjpeg"
"""JPEG files end to end. images.csv says where each lies."""
THUMBNAIL_SIDE = 320


def encode_thumbnail(view: View, scale: float = 0.0) -> bytes:
    """Return a view as a grey JPEG. If it was read at `scale` already, the pixels decoded for that are used."""
    factor = min(1, THUMBNAIL_SIDE / max(view.size))
    size = working_size(*view.size, factor)
    decoded = view.source.level_size(view.level_for(1 / max(scale, factor)))
    grey = cv2.cvtColor(view.read(size=size if view.source.tiled else decoded), cv2.COLOR_RGB2GRAY)
    while grey.shape[1] >= 2 * size[0] and min(grey.shape) > 1:  # Halving is far quicker than any other averaging.
        grey = cv2.resize(grey, (grey.shape[1] // 2, grey.shape[0] // 2), interpolation=cv2.INTER_AREA)
    return simplejpeg.encode_jpeg(cv2.resize(grey, size)[..., None], 90, "GRAY", "Gray", fastdct=True)


def decode_thumbnail(jpeg: bytes) -> np.ndarray:
    """Return (H, W) uint8."""
    return simplejpeg.decode_jpeg(jpeg, "GRAY")[..., 0]


class ThumbnailFile:
    """The thumbnails of a results folder. The file is checked when the first is read."""

    def __init__(self, folder: Path, expected: str | None) -> None:
        self._path, self._expected = folder / THUMBNAILS, expected

    @cached_property
    def _is_whole(self) -> bool:
        return self._path.is_file() and checksum(self._path) == self._expected

    def read(self, start: int, length: int) -> bytes:
        if not self._is_whole:
            raise SpecksError(f"{self._path} is missing, or is not as specks wrote it. Restore it or predict again.")
        with self._path.open("rb") as file:
            file.seek(start)
            return file.read(length)
