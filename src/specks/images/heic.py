"""HEIC, as phones save it, through pi-heif. The wheels of its sibling pillow-heif hold a GPL encoder."""

from pathlib import Path
from typing import BinaryIO

import numpy as np
import pi_heif

from specks.images.colour import on_white
from specks.images.limits import check_pixels
from specks.images.source import Source


class Heic(Source):
    """The primary picture, which the library turns upright. Any others are its depth maps and stereo views."""

    def __init__(self, path: Path, file: BinaryIO) -> None:
        super().__init__(path, file)
        self._heif = pi_heif.open_heif(file)
        self.width, self.height = self._heif.size
        check_pixels(self.width, self.height)
        self.channels = 3 if self._heif.mode.startswith("RGB") else 1
        self.dtype = np.dtype(np.uint16 if ";" in self._heif.mode else np.uint8)

    def _decode(self, frame: int, level: int) -> np.ndarray:
        pixels = np.array(self._heif)[:, : self.width]
        return on_white(pixels, premultiplied=self._heif.premultiplied_alpha) if self._heif.has_alpha else pixels
