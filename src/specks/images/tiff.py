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

from specks.images import limits
from specks.images.colour import ends_in_alpha, on_white
from specks.images.limits import Unreadable, check_count, check_pixels
from specks.images.orientation import STEPS, upright, viewer_size
from specks.images.source import Region
from specks.images.stacks import Hyperstack, StackedSource
from specks.images.tiff_metadata import describe, describe_ome, imagej_unit, is_scn_overview
from specks.images.tiles import decode_tile, read_region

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
            stack = describe(self._tiff, series, Hyperstack(_pages(series)[0], _layout(series)))
            if ome:
                stack = describe_ome(ome[min(self._tiff.series.index(series), len(ome) - 1)], stack, path.name)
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
        check_count(len(tiff.pages), limits.MAX_FRAMES * 4, "pages")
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
            or (is_tiny and len(_pages(stack)[1]) == 1)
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
        in_pieces = page.is_tiled or (width * height > limits.LARGEST_WHOLE >= math.prod(piece))
        self.tiled = in_pieces and self.orientation == 1
        check_count(max(width, height) if self.tiled else 0, limits.MAX_SLIDE_SIDE, "pixels a side")
        check_pixels(*(piece if self.tiled else (width, height)))
        if self.tiled:
            sizes = [(level.keyframe.imagewidth, level.keyframe.imagelength) for level in stack.levels]
            self.shrinks = tuple((width / across, height / down) for across, down in sizes)
        # Neighbouring regions overlap, so the latest tiles are kept.
        self._tile = lru_cache(max(1, limits.PIXELS_AT_ONCE // math.prod(piece)))(decode_tile)
        pages = _pages(stack)[1].shape[1]
        check_count(page.samplesperpixel * pages, limits.MAX_CHANNELS, "channels")
        held = math.prod(piece) if self.tiled else width * height
        check_count(held * page.samplesperpixel * pages * page.dtype.itemsize, limits.MAX_BYTES, "bytes of pixels")
        self._photometric = self._meaning(stack, pages)
        pixel = np.atleast_3d(self._coloured(np.zeros((1, 1, page.samplesperpixel), page.dtype), page))
        self.channels, self.dtype = pixel.shape[2] * pages, pixel.dtype.newbyteorder("=")
        self.channel_pages = pages if self._photometric in _COLOUR and self.dtype == np.uint8 else self.channels
        self.inverted = self._photometric == PHOTOMETRIC.MINISWHITE
        self.length_unit = imagej_unit(self._tiff) or 1.0

    def _meaning(self, stack: Any, channel_pages: int) -> int | None:
        """Return the photometric interpretation that fits a series' samples, or None if each is a plain channel."""
        page = stack.keyframe
        if stack.kind == "lsm":  # It calls any two or more channels RGB.
            return None
        if page.photometric == PHOTOMETRIC.PALETTE:
            if channel_pages > 1 or page.bitspersample > 8:
                return None
            if (self._tiff.is_imagej or self._tiff.is_ome or self._tiff.is_stk) and _is_lookup_table(page.colormap):
                is_inverted = page.colormap[:, 0].sum() > page.colormap[:, -1].sum()
                return PHOTOMETRIC.MINISWHITE if is_inverted else None
        # tifffile calls any array of four channels RGBA, and so do other writers of deep ones.
        is_doubtful = self._tiff.is_shaped or page.bitspersample > 8
        if page.photometric == PHOTOMETRIC.RGB and page.samplesperpixel == 4 and is_doubtful:
            middle = 0, page.imagelength // 2, page.imagewidth, page.imagelength // 2 + 1  # A slide's middle row.
            pixels = read_region(page, middle, self._tile) if self.tiled else self._whole(stack, 0)
            return page.photometric if ends_in_alpha(pixels) else None
        return page.photometric

    def _decode(self, frame: int, level: int) -> np.ndarray:
        return upright(self._joined(frame, level, None), self.orientation)

    def _read(self, frame: int, region: Region, level: int) -> np.ndarray:
        if not self.tiled:
            return super()._read(frame, region, level)
        check_pixels(region[2] - region[0], region[3] - region[1])
        return self._select_channel(self._joined(frame, level, region))

    def _joined(self, frame: int, level: int, region: Region | None) -> np.ndarray:
        """Return all the channels of a frame, or of a region of a tiled one."""
        number, frame = self._locate(frame)
        stack, planes = self._series[number].levels[level], []
        for index in _pages(stack)[1][frame].tolist():
            page = stack.keyframe if stack.is_truncated else stack[index]
            if page is None:
                raise ValueError("a plane that its metadata lists is missing")
            pixels = read_region(page, region, self._tile) if region else self._whole(stack, index)
            planes.append(self._coloured(pixels, page))
        return planes[0] if len(planes) == 1 else np.dstack(planes)

    def _whole(self, stack: Any, index: int) -> np.ndarray:
        """Decode one page as (H, W, samples)."""
        page = stack.keyframe
        if stack.is_truncated:  # STK, and ImageJ for a large stack, describe only the first page.
            self._tiff.filehandle.seek(stack.dataoffset + index * page.nbytes)
            pixels = self._tiff.filehandle.read_array(self._tiff.byteorder + page.dtype.char, page.size)
        else:
            own = stack[index]
            if max(map(sum, zip(own.dataoffsets, own.databytecounts, strict=True))) > self._tiff.filehandle.size:
                raise ValueError("its pixels run past its end")
            pixels = own.asarray(maxworkers=1)
        planes, _, height, width, samples = page.shaped
        return np.moveaxis(pixels.reshape(planes, height, width, samples), 0, 2).reshape(height, width, -1)

    def _coloured(self, pixels: np.ndarray, own: Any) -> np.ndarray:
        """Turn the samples of a page into grey, RGB or channels."""
        page, photometric = own.keyframe, self._photometric
        if photometric == PHOTOMETRIC.PALETTE:
            palette = own.aspage().colormap
            colours = palette.T >> (8 if palette.max() > 255 else 0)
            return colours.astype(np.uint8)[pixels[..., 0].astype(np.uint16)]
        if page.bitspersample in (1, 2, 4):
            return pixels.astype(np.uint8) * np.uint8(255 // (2**page.bitspersample - 1))
        if photometric == PHOTOMETRIC.SEPARATED:
            white = np.float32(np.iinfo(pixels.dtype).max)
            return np.rint((white - pixels[..., :3]) * (1 - pixels[..., 3:4] / white)).astype(pixels.dtype)
        is_aperio = page.compression == COMPRESSION.APERIO_JP2000_YCBC
        as_ycbcr = photometric == PHOTOMETRIC.YCBCR and page.compression not in _JPEG and not is_aperio
        if as_ycbcr or (is_aperio and not self._is_subsampled):
            return cv2.cvtColor(np.ascontiguousarray(pixels[..., [0, 2, 1]]), cv2.COLOR_YCrCb2RGB)
        has_alpha = page.extrasamples[-1:] in ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,))
        if has_alpha and photometric is not None and page.samplesperpixel == (4 if photometric in _COLOUR else 2):
            return on_white(pixels, premultiplied=page.extrasamples[-1] == EXTRASAMPLE.ASSOCALPHA)
        return pixels[..., :3] if photometric == PHOTOMETRIC.RGB else pixels


def _is_lookup_table(palette: np.ndarray) -> bool:
    """Return whether a palette tints values, running in a few straight lines, and is no list of a picture's colours."""
    colours = palette.astype(int) >> 8
    bends = np.abs(np.diff(colours, 2)).max(0) > 1
    return bool(bends.mean() < 1 / 4 and np.diff(colours[:, len(bends) // 2 :]).any())


def _pages(stack: Any) -> tuple[list[tuple[str, int]], np.ndarray]:
    """Return the axes along which a series' frames run, and the index of the page of each frame and channel."""
    pages = stack.size // stack.keyframe.size
    count = next(count for count in range(stack.ndim + 1) if math.prod(stack.shape[:count]) == pages)
    names, numbers = stack.axes[:count], np.arange(pages).reshape(stack.shape[:count])
    numbers = np.moveaxis(numbers, names.index("C"), -1) if "C" in names else numbers[..., None]
    axes = list(zip(names.replace("C", "", 1), numbers.shape, strict=False))
    return axes, numbers.reshape(-1, numbers.shape[-1])


def _layout(stack: Any) -> tuple[object, ...]:
    page = stack.keyframe
    channels = page.samplesperpixel * _pages(stack)[1].shape[1]
    return page.imagewidth, page.imagelength, channels, page.dtype, page.shaped, page.photometric
