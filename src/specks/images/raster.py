"""Everyday pictures: JPEG, PNG, PGM, BMP, WebP, GIF, AVIF and JPEG 2000."""

import math
import warnings
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO

import cv2
import numpy as np
import simplejpeg
from PIL import ExifTags, Image

from specks.images.colour import on_white
from specks.images.limits import Unreadable, check_pixels
from specks.images.orientation import STEPS, upright, viewer_size
from specks.images.source import Source

_LOST_DATA = ("premature end", "bad huffman", "bad arithmetic", "instead of rst")
"""libjpeg's words for a picture that it would finish in grey or in noise."""
_GREY_MODES = {"1": np.uint8, "L": np.uint8, "LA": np.uint8, "I": np.uint16, "I;16": np.uint16, "F": np.float32}


class Raster(Source):
    """Pillow reads the header, and the pixels too unless a subclass knows better."""

    def __init__(self, path: Path, file: BinaryIO, plugin: str) -> None:
        super().__init__(path, file)
        # Going straight to Pillow's plugin spares `Image.open`'s search and its own pixel limit.
        self._image: Any = getattr(import_module(f"PIL.{plugin}ImagePlugin"), f"{plugin}ImageFile")(file)
        check_pixels(*self._image.size)
        self.channels = 1 if self._image.mode in _GREY_MODES else 3
        self.dtype = np.dtype(_GREY_MODES.get(self._image.mode, np.uint8))
        self.orientation = self._orientation()
        self._read_header()
        self.width, self.height = viewer_size(self.orientation, *self._image.size)

    def _read_header(self) -> None:
        self.frames = getattr(self._image, "n_frames", 1)

    def _orientation(self) -> int:
        if not (block := self._image.info.get("exif")):
            return 1
        exif = Image.Exif()
        # A viewer shows a picture with a damaged EXIF block as it is stored.
        warnings.filterwarnings("ignore", module=r"PIL\.TiffImagePlugin")
        try:
            exif.load(block)
            value = exif.get(ExifTags.Base.Orientation)
        except Exception:
            return 1
        return int(value) if value in STEPS else 1

    def _decode(self, frame: int, level: int) -> np.ndarray:
        return upright(self._stored(frame, level), self.orientation)

    def _stored(self, frame: int, level: int) -> np.ndarray:
        self._image.seek(frame)
        return pillow_pixels(self._image).astype(self.dtype, copy=False)

    def _bytes(self) -> bytes:
        self._file.seek(0)
        return self._file.read()


class Jpeg(Raster):
    shrinks: tuple[tuple[float, float], ...] = ((1, 1), (2, 2), (4, 4), (8, 8))
    _REDUCED = (0, cv2.IMREAD_REDUCED_GRAYSCALE_2, cv2.IMREAD_REDUCED_GRAYSCALE_4, cv2.IMREAD_REDUCED_GRAYSCALE_8)

    def _read_header(self) -> None:
        self._scan_start = self._file.tell()
        if self._image.mode == "CMYK" or min(self._image.size) < 64:
            self.shrinks = self.shrinks[:1]
        # A reduced picture ends in a part pixel, which mirroring would move to the start and so shift everything.
        if self.orientation != 1:
            width, height = self._image.size
            self.shrinks = tuple(pair for pair in self.shrinks if width % pair[0] == 0 and height % pair[1] == 0)

    def _stored(self, frame: int, level: int) -> np.ndarray:
        data = self._bytes()
        # An end marker before the scan is a thumbnail's.
        if data.rfind(b"\xff\xd9", self._scan_start) < 0:
            raise Unreadable("the JPEG is cut short. Copy or export it again.")
        if self._image.mode == "CMYK":
            return super()._stored(frame, level)
        is_grey = self._image.mode == "L"
        width, height = (math.ceil(side / 2**level) for side in self._image.size)
        try:
            return simplejpeg.decode_jpeg(data, "GRAY" if is_grey else "RGB", min_width=width, min_height=height)
        except ValueError as error:
            if any(words in str(error).lower() for words in _LOST_DATA):
                raise
        # The strict decoder also stops at harmless oddities, such as the padding that some cameras add.
        colour = cv2.IMREAD_GRAYSCALE if is_grey else cv2.IMREAD_COLOR_RGB
        return _opencv(data, colour | self._REDUCED[level] | cv2.IMREAD_IGNORE_ORIENTATION)


class Png(Raster):
    def _read_header(self) -> None:
        super()._read_header()
        self._file.seek(24)
        depth, colour_type = self._file.read(2)
        if depth == 16:
            self.dtype, self.channels, self.frames = np.dtype(np.uint16), 3 if colour_type & 2 else 1, 1

    def _stored(self, frame: int, level: int) -> np.ndarray:
        if self.dtype == np.uint8:
            return super()._stored(frame, level)
        from imagecodecs import png_decode  # Pillow keeps only 8 bits of colour.

        pixels = png_decode(self._bytes())
        return on_white(pixels) if pixels.ndim == 3 and pixels.shape[2] in (2, 4) else pixels


class Netpbm(Raster):
    def _read_header(self) -> None:
        decoder, _, _, arguments = self._image.tile[0]
        top = arguments[-1] if decoder.startswith("ppm") and self._image.mode != "1" else 255
        if 255 < top < 65535:
            self.bits = top.bit_length()
        if top > 255:
            self.dtype = np.dtype(np.uint16)

    def _stored(self, frame: int, level: int) -> np.ndarray:
        if self.dtype != np.uint16:
            return super()._stored(frame, level)
        pixels = _opencv(self._bytes(), cv2.IMREAD_UNCHANGED)  # Pillow would rescale the values.
        return pixels[..., ::-1] if pixels.ndim == 3 else pixels


def pillow_pixels(image: Any) -> np.ndarray:
    """Return a Pillow image as grey or RGB at its full depth, with any transparency laid on white."""
    if image.mode.startswith(("I", "F")):
        pixels = np.asarray(image)
        # Pillow holds some 16-bit files as 32-bit integers.
        is_16_bit = image.mode == "I" and pixels.size and pixels.min() >= 0 and pixels.max() < 2**16
        return pixels.astype(np.uint16) if is_16_bit else pixels
    mode = "L" if image.mode in _GREY_MODES else "RGB"
    if image.has_transparency_data:
        return on_white(np.asarray(image.convert(f"{mode}A")))
    return np.asarray(image if image.mode == mode else image.convert(mode))


def _opencv(data: bytes, flags: int) -> np.ndarray:
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if pixels is None:
        raise ValueError("its pixels do not decode")
    return pixels
