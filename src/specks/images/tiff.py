"""TIFF in its kinds: plain, multi-page, OME, ImageJ, and pyramids such as SVS."""

import logging
import math
import struct
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

import cv2
import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from specks.images.colour import from_cmyk, on_white
from specks.images.limits import (
    MAX_BYTES,
    MAX_CHANNELS,
    MAX_FRAMES,
    MAX_SLIDE_SIDE,
    Unreadable,
    check_count,
    check_pixels,
)
from specks.images.orientation import STEPS, upright, viewer_size
from specks.images.source import Region, Source
from specks.images.tiff_metadata import describe
from specks.images.tiles import decode_tile, read_region, sampled_mosaic

_WHOLE_STRIPS = 2**26
"""Pixels up to which a page in strips is decoded in one piece."""
_CACHE_BYTES = 64 * 2**20
_OVERVIEW_PIXELS = 2**24
_OVERVIEW_SIDE = 1024
_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.JPEG_LOSSY, COMPRESSION.ALT_JPEG)
_COLOUR = (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR, PHOTOMETRIC.PALETTE, PHOTOMETRIC.SEPARATED)

# tifffile logs what it works round. What matters is raised here.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class Tiff(Source):
    def __init__(self, path: Path, file: BinaryIO) -> None:
        super().__init__(path, file)
        self._overviews: dict[int, np.ndarray] = {}
        # Each file of a multi-file OME set stands for its own planes, or each would count the whole set.
        self._tiff: Any = tifffile.TiffFile(file, _multifile=False)
        self._tiff.pages.cache = True  # Decoded tiles are kept by page object.
        self._check_pages()
        self._stacks = [stack for stack in self._tiff.series if not self._is_extra(stack)]
        self.frames = sum(map(_frame_count, self._stacks))

    def select(self, channel: int | None, plane: int | None) -> None:
        check_count(self.frames, MAX_FRAMES, "frames")
        if plane is None and len({_layout(stack) for stack in self._stacks}) > 1:
            raise Unreadable(
                f"its {self.frames} pages differ in size or type. Choose one as the plane, or save each as a file."
            )
        self._read_header(self._locate(plane if plane and 0 < plane < self.frames else 0)[0])
        super().select(channel, plane)

    def close(self) -> None:
        super().close()
        self._tiff.close()

    def overview(self, frame: int = 0) -> np.ndarray:
        if not self.tiled:
            return self.read(frame)
        if frame not in self._overviews:
            sizes = [self.level_size(level) for level in range(len(self.shrinks))]
            level = max((level for level, size in enumerate(sizes) if max(size) >= _OVERVIEW_SIDE), default=0)
            if math.prod(sizes[level]) <= _OVERVIEW_PIXELS:
                pixels = self.read(frame, level=level)
            else:
                pixels = sampled_mosaic(lambda region: self.read(frame, region, level), *sizes[level])
            self._overviews = {frame: pixels}
        return self._overviews[frame]

    def _check_pages(self) -> None:
        """Refuse a broken chain of pages, which tifffile takes for a shorter one."""
        tiff = self._tiff
        check_count(len(tiff.pages), MAX_FRAMES * 4, "pages")
        if not len(tiff.pages):
            raise ValueError("it has no pages")
        tiff.filehandle.seek(tiff.pages.next_page_offset)
        (following,) = struct.unpack(tiff.tiff.offsetformat, tiff.filehandle.read(tiff.tiff.offsetsize))
        if following + 16 > tiff.filehandle.size:
            raise ValueError(f"the pages after page {len(tiff.pages)} are missing")

    def _is_extra(self, stack: Any) -> bool:
        """Return whether a series is a thumbnail, or a slide's label or photograph."""
        first = self._tiff.series[0]
        if stack is first:
            return False
        is_slide = self._tiff.is_svs or first.is_pyramidal
        is_tiny = math.prod(stack.keyframe.shaped[2:4]) * 16 <= math.prod(first.keyframe.shaped[2:4])
        return (
            stack.keyframe.is_reduced
            or (is_tiny and _frame_count(stack) == 1)
            or (is_slide and _layout(stack) != _layout(first))
        )

    def _read_header(self, stack: Any) -> None:
        page = stack.keyframe
        if page.photometric not in (*_COLOUR, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE):
            raise Unreadable("its colours are in a space that specks does not read. Export it as RGB or grey.")
        if page.dtype is None or page.dtype.kind not in "buif" or page.imagedepth > 1:
            raise Unreadable("its pixels are of a kind that specks does not read. Export it as a plain TIFF or stack.")
        width, height = page.imagewidth, page.imagelength
        tag = page.tags.valueof("Orientation")
        self.orientation = int(tag) if tag in STEPS else 1
        self.width, self.height = viewer_size(self.orientation, width, height)
        piece = (page.tilewidth, page.tilelength) if page.is_tiled else (width, min(page.rowsperstrip, height))
        in_pieces = page.is_tiled or (width * height > _WHOLE_STRIPS >= math.prod(piece))
        self.tiled = in_pieces and self.orientation == 1
        if self.tiled and max(width, height) > MAX_SLIDE_SIDE:
            raise Unreadable(f"{width} x {height} pixels is over the limit of {MAX_SLIDE_SIDE:,} a side. Split it.")
        check_pixels(*(piece if self.tiled else (width, height)))
        if self.tiled:
            sizes = [(level.keyframe.imagewidth, level.keyframe.imagelength) for level in stack.levels]
            self.shrinks = tuple((width / across, height / down) for across, down in sizes)
        alpha = page.extrasamples[-1:] in ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,))
        self._has_alpha = alpha and page.samplesperpixel == (4 if page.photometric in _COLOUR else 2)
        # On a channel of several, or on 16-bit values, a palette is only the tint in which they were last shown.
        is_palette = page.photometric == PHOTOMETRIC.PALETTE
        self._is_indexed = is_palette and _channel_pages(stack) == 1 and page.bitspersample <= 8
        is_colour = self._is_indexed if is_palette else page.photometric in _COLOUR
        samples = 3 if is_colour else page.samplesperpixel - self._has_alpha
        self.channels = samples * _channel_pages(stack)
        check_count(page.samplesperpixel * _channel_pages(stack), MAX_CHANNELS, "channels")
        held = math.prod(piece) if self.tiled else width * height
        check_count(held * self.channels * page.dtype.itemsize, MAX_BYTES, "bytes of pixels")
        # Neighbouring regions overlap, so the latest tiles are kept.
        tile_bytes = math.prod(piece) * page.samplesperpixel * page.dtype.itemsize
        self._tile = lru_cache(max(1, _CACHE_BYTES // max(1, tile_bytes)))(decode_tile)
        narrow = self._is_indexed or page.dtype.kind == "b"
        self.dtype = np.dtype(np.uint8) if narrow else page.dtype.newbyteorder("=")
        self.inverted = page.photometric == PHOTOMETRIC.MINISWHITE
        self.is_volume = "Z" in stack.axes
        self.spacing, bits = describe(self._tiff, stack)
        self.bits = bits if self.dtype == np.uint16 and bits in range(8, 16) else None

    def _locate(self, frame: int) -> tuple[Any, int]:
        for stack in self._stacks:
            if frame < (count := _frame_count(stack)):
                break
            frame -= count
        return stack, frame

    def _page_numbers(self, stack: Any, frame: int) -> list[int]:
        """Return the index in the stack of each channel of a frame."""
        axes, shape = _outer(stack)
        numbers = np.arange(math.prod(shape)).reshape(shape)
        if "C" in axes:
            numbers = np.moveaxis(numbers, axes.index("C"), -1)
        return numbers.reshape(_frame_count(stack), -1)[frame].tolist()

    def _decode(self, frame: int, level: int) -> np.ndarray:
        stack, frame = self._locate(frame)
        planes = [self._whole(stack, number) for number in self._page_numbers(stack, frame)]
        return upright(_joined(planes), self.orientation)

    def _read(self, frame: int, region: Region, level: int) -> np.ndarray:
        if not self.tiled:
            return super()._read(frame, region, level)
        check_pixels(region[2] - region[0], region[3] - region[1])
        stack, frame = self._locate(frame)
        stack = stack.levels[level]
        pages = [_present(stack[number]) for number in self._page_numbers(stack, frame)]
        planes = [self._coloured(read_region(page, region, self._tile), page) for page in pages]
        return self._select_channel(_joined(planes))

    def _whole(self, stack: Any, number: int) -> np.ndarray:
        """Decode one page as (H, W, samples)."""
        page = own = stack.keyframe
        if stack.is_truncated:  # ImageJ describes only the first page of a large stack.
            self._tiff.filehandle.seek(stack.dataoffset + number * page.nbytes)
            pixels = self._tiff.filehandle.read_array(self._tiff.byteorder + page.dtype.char, page.size)
        else:
            own = _present(stack[number])
            if max(map(sum, zip(own.dataoffsets, own.databytecounts, strict=True))) > self._tiff.filehandle.size:
                raise ValueError("its pixels run past its end")
            pixels = own.asarray(maxworkers=1)
        planes, _, height, width, samples = page.shaped
        pixels = np.moveaxis(pixels.reshape(planes, height, width, samples), 0, 2).reshape(height, width, -1)
        return self._coloured(pixels, own)

    def _coloured(self, pixels: np.ndarray, own: Any) -> np.ndarray:
        page = own.keyframe
        if self._is_indexed:
            palette = own.aspage().colormap
            colours = palette.T >> (8 if palette.max() > 255 else 0)
            return colours.astype(np.uint8)[pixels[..., 0].astype(np.uint16)]
        if page.bitspersample in (1, 2, 4):
            return pixels.astype(np.uint8) * np.uint8(255 // (2**page.bitspersample - 1))
        if page.photometric == PHOTOMETRIC.SEPARATED:
            return from_cmyk(pixels)
        as_ycbcr = page.photometric == PHOTOMETRIC.YCBCR and page.compression not in _JPEG
        if as_ycbcr or page.compression == COMPRESSION.APERIO_JP2000_YCBC:
            return cv2.cvtColor(np.ascontiguousarray(pixels[..., [0, 2, 1]]), cv2.COLOR_YCrCb2RGB)
        if self._has_alpha:
            return on_white(pixels, premultiplied=page.extrasamples[-1] == EXTRASAMPLE.ASSOCALPHA)
        return pixels[..., :3] if page.photometric == PHOTOMETRIC.RGB else pixels


def _outer(stack: Any) -> tuple[str, tuple[int, ...]]:
    """Return the axes along which a stack's pages are arranged, and their lengths."""
    pages = stack.size // stack.keyframe.size
    count = next(count for count in range(stack.ndim + 1) if math.prod(stack.shape[:count]) == pages)
    return stack.axes[:count], stack.shape[:count]


def _channel_pages(stack: Any) -> int:
    axes, shape = _outer(stack)
    return shape[axes.index("C")] if "C" in axes else 1


def _frame_count(stack: Any) -> int:
    return math.prod(_outer(stack)[1]) // _channel_pages(stack)


def _layout(stack: Any) -> tuple[object, ...]:
    return stack.keyframe.shaped, stack.keyframe.dtype, stack.keyframe.photometric, _channel_pages(stack)


def _joined(planes: list[np.ndarray]) -> np.ndarray:
    return planes[0] if len(planes) == 1 else np.dstack(planes)


def _present(page: Any) -> Any:
    if page is None:
        raise ValueError("a plane that its metadata lists is missing")
    return page
