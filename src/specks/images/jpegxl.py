"""JPEG XL, through imagecodecs."""

from pathlib import Path
from typing import BinaryIO

import numpy as np
from imagecodecs import jpegxl_decode

from specks.images.colour import on_white
from specks.images.limits import check_pixels
from specks.images.source import Source

_SIGNATURE = b"\xff\x0a"
_ASPECTS = ((1, 1), (12, 10), (4, 3), (3, 2), (16, 9), (5, 4), (2, 1))


class JpegXl(Source):
    """The decoder cannot give a header alone, so the pixels are decoded on opening."""

    def __init__(self, path: Path, file: BinaryIO) -> None:
        super().__init__(path, file)
        data = file.read()
        size = _stored_size(data)
        check_pixels(*size)
        pixels = jpegxl_decode(data, numthreads=1)
        is_still = sorted(pixels.shape[:2]) == sorted(size) and pixels.ndim < 4
        frames = pixels[None] if is_still else pixels
        self._frames = [on_white(frame) if frame.shape[2:] in ((2,), (4,)) else frame for frame in frames]
        self.frames, self.dtype = len(frames), pixels.dtype
        self.height, self.width, self.channels = np.atleast_3d(self._frames[0]).shape

    def _decode(self, frame: int, level: int) -> np.ndarray:
        return self._frames[frame]


def _stored_size(data: bytes) -> tuple[int, int]:
    """Return the width and height from the SizeHeader of a bare codestream, or of one in a container."""
    start = 0
    while not data.startswith(_SIGNATURE, start):
        length, kind = int.from_bytes(data[start : start + 4]), data[start + 4 : start + 8]
        if kind in (b"jxlc", b"jxlp"):
            start += (16 if length == 1 else 8) + (4 if kind == b"jxlp" else 0)
        elif length >= 8:
            start += length
        else:
            raise ValueError("it holds no codestream")
    bits = int.from_bytes(data[start + 2 : start + 12], "little")

    def take(count: int) -> int:
        nonlocal bits
        bits, value = divmod(bits, 2**count)
        return value

    is_small = take(1)

    def side() -> int:
        return 8 * (take(5) + 1) if is_small else take((9, 13, 18, 30)[take(2)]) + 1

    height = side()
    if aspect := take(3):
        return height * _ASPECTS[aspect - 1][0] // _ASPECTS[aspect - 1][1], height
    return side(), height
