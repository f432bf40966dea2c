"""TIFF in its kinds: plain, multi-page, OME, ImageJ, LSM and STK, and the slides SVS, NDPI, SCN and QPTIFF."""

import logging
import math
import struct
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, BinaryIO

import cv2
import numpy as np
import tifffile
from defusedxml.ElementTree import fromstring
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
from specks.images.source import Region
from specks.images.stacks import Hyperstack, StackedSource
from specks.images.tiff_metadata import describe, describe_ome, is_scn_overview
from specks.images.tiles import decode_tile, read_region

_WHOLE_STRIPS = 2**26
"""Pixels up to which a page in strips is decoded in one piece."""
_CACHE_BYTES = 64 * 2**20
_CHROMA_STEP = 46
"""Where a JPEG 2000 stream gives the horizontal subsampling of its second component."""
_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.JPEG_LOSSY, COMPRESSION.ALT_JPEG)
_COLOUR = (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR, PHOTOMETRIC.PALETTE, PHOTOMETRIC.SEPARATED)

# tifffile logs what it works round. What matters is raised here.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class Tiff(StackedSource):
    def __init__(self, path: Path, file: BinaryIO) -> None:
        super().__init__(path, file)
        # Each file of a multi-file OME set stands for its own planes, or each would count the whole set.
        self._tiff: Any = tifffile.TiffFile(file, _multifile=False)
        self._tiff.pages.cache = True  # Decoded tiles are kept by page object.
        self._check_pages()
        self._series = [series for series in self._tiff.series if not self._is_extra(series)]
        ome = fromstring(self._tiff.ome_metadata).findall("{*}Image/{*}Pixels") if self._tiff.is_ome else []
        self._stacks = []
        for series in self._series:
            stack = describe(self._tiff, series, Hyperstack(_frame_axes(series), _layout(series)))
            if ome:
                stack = describe_ome(ome[min(self._tiff.series.index(series), len(ome) - 1)], stack)
            self._stacks.append(stack)

    def close(self) -> None:
        super().close()
        self._tiff.close()

    @cached_property
    def _is_subsampled(self) -> bool:
        """Whether JPEG 2000 tiles hold their chroma at a lower resolution. The decoder itself turns those into RGB."""
        page = self._series[0].keyframe
        self._file.seek(next(start for start, size in zip(page.dataoffsets, page.databytecounts, strict=True) if size))
        head = self._file.read(256)
        return head[head.index(b"\xff\x4f\xff\x51") + _CHROMA_STEP] > 1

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
        if stack.kind == "scn":
            return is_scn_overview(self._tiff, stack)
        first = self._tiff.series[0]
        if stack is first:
            return False
        if stack.kind in ("lsm", "qpi"):
            return True
        is_slide = first.keyframe.is_svs or self._tiff.is_ndpi or first.is_pyramidal
        is_tiny = math.prod(stack.keyframe.shaped[2:4]) * 16 <= math.prod(first.keyframe.shaped[2:4])
        return (
            stack.keyframe.is_reduced
            or (is_tiny and _frame_count(stack) == 1)
            or (is_slide and _layout(stack) != _layout(first))
        )

    def _read_header(self, number: int) -> None:
        stack = self._series[number]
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
        if stack.kind == "lsm":  # It calls any two or more channels RGB.
            self._is_indexed = is_colour = self._has_alpha = False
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
        self.channel_pages = _channel_pages(stack) if is_colour and self.dtype == np.uint8 else self.channels
        self.inverted = page.photometric == PHOTOMETRIC.MINISWHITE

    def _page_numbers(self, stack: Any, frame: int) -> list[int]:
        """Return the index in the stack of each channel of a frame."""
        axes, shape = _outer(stack)
        numbers = np.arange(math.prod(shape)).reshape(shape)
        if "C" in axes:
            numbers = np.moveaxis(numbers, axes.index("C"), -1)
        return numbers.reshape(_frame_count(stack), -1)[frame].tolist()

    def _decode(self, frame: int, level: int) -> np.ndarray:
        number, frame = self._locate(frame)
        stack = self._series[number]
        planes = [self._whole(stack, number) for number in self._page_numbers(stack, frame)]
        return upright(_joined(planes), self.orientation)

    def _read(self, frame: int, region: Region, level: int) -> np.ndarray:
        if not self.tiled:
            return super()._read(frame, region, level)
        check_pixels(region[2] - region[0], region[3] - region[1])
        number, frame = self._locate(frame)
        stack = self._series[number].levels[level]
        pages = [_present(stack[number]) for number in self._page_numbers(stack, frame)]
        planes = [self._coloured(read_region(page, region, self._tile), page) for page in pages]
        return self._select_channel(_joined(planes))

    def _whole(self, stack: Any, number: int) -> np.ndarray:
        """Decode one page as (H, W, samples)."""
        page = own = stack.keyframe
        if stack.is_truncated:  # STK, and ImageJ for a large stack, describe only the first page.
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
        is_aperio = page.compression == COMPRESSION.APERIO_JP2000_YCBC
        as_ycbcr = page.photometric == PHOTOMETRIC.YCBCR and page.compression not in _JPEG and not is_aperio
        if as_ycbcr or (is_aperio and not self._is_subsampled):
            return cv2.cvtColor(np.ascontiguousarray(pixels[..., [0, 2, 1]]), cv2.COLOR_YCrCb2RGB)
        if self._has_alpha:
            return on_white(pixels, premultiplied=page.extrasamples[-1] == EXTRASAMPLE.ASSOCALPHA)
        return pixels[..., :3] if page.photometric == PHOTOMETRIC.RGB and not self._tiff.is_lsm else pixels


def _outer(stack: Any) -> tuple[str, tuple[int, ...]]:
    """Return the axes along which a stack's pages are arranged, and their lengths."""
    pages = stack.size // stack.keyframe.size
    count = next(count for count in range(stack.ndim + 1) if math.prod(stack.shape[:count]) == pages)
    return stack.axes[:count], stack.shape[:count]


def _channel_pages(stack: Any) -> int:
    axes, shape = _outer(stack)
    return shape[axes.index("C")] if "C" in axes else 1


def _frame_axes(stack: Any) -> list[tuple[str, int]]:
    return [(name, length) for name, length in zip(*_outer(stack), strict=True) if name != "C"]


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
