"""Zeiss CZI, through the czifile library. The tiles of a mosaic are joined, and read region by region."""

import math
from collections import defaultdict
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

import czifile
import imagecodecs
import numpy as np
from defusedxml.ElementTree import fromstring

from specks.images.limits import MAX_SLIDE_SIDE, Unreadable, check_count, check_pixels
from specks.images.source import Region
from specks.images.stacks import Hyperstack, StackedSource

_NOT_FRAME_AXES = "SMCYX0"
_ZSTD, _PACKED_ZSTD = 5, 6
_COMPRESSIONS = (0, 4, _ZSTD, _PACKED_ZSTD)
"""None, JPEG XR and two kinds of Zstandard."""
_CACHED_TILES = 12


class _Scene:
    """The full-resolution subblocks of one scene, by frame."""

    def __init__(self, blocks: list[Any]) -> None:
        starts = [dict(zip(block.axes, block.start, strict=True)) for block in blocks]
        names = [name for name in blocks[0].axes if name not in _NOT_FRAME_AXES]
        values = {name: sorted({start.get(name, 0) for start in starts}) for name in (*names, "C", "X", "Y")}
        self.axes = [(name, len(values[name])) for name in names]
        self.pixel = np.dtype(blocks[0].dtype)
        self.samples = min(3, math.prod(self.pixel.shape))
        self.channels = self.samples * len(values["C"])
        self.tiles: dict[tuple[int, ...], list[tuple[Region, int, Any]]] = defaultdict(list)
        self.width = self.height = 0
        for block, start in zip(blocks, starts, strict=True):
            height, width = (block.shape[block.axes.index(name)] for name in "YX")
            check_pixels(width, height)
            if block.compression not in _COMPRESSIONS or np.dtype(block.dtype) != self.pixel or block.file_part:
                raise Unreadable("specks does not read the way that its pixels are stored. Export it as OME-TIFF.")
            x, y = start["X"] - values["X"][0], start["Y"] - values["Y"][0]
            self.width, self.height = max(self.width, x + width), max(self.height, y + height)
            frame = tuple(values[name].index(start.get(name, 0)) for name in names)
            self.tiles[frame].append(((x, y, x + width, y + height), values["C"].index(start.get("C", 0)), block))
        self.origin = values["X"][0], values["Y"][0]
        self.is_mosaic = len(values["X"]) > 1 or len(values["Y"]) > 1


class Czi(StackedSource):
    def __init__(self, path: Path, file: BinaryIO) -> None:
        super().__init__(path, file)
        self._tile = lru_cache(_CACHED_TILES)(_decode_block)
        czi = czifile.CziFile(file)
        header = czi.header
        _check_segment(file, header.directory_position, "directory")
        # A copy that stopped early may have its full length, and end in zeros. Any of these segments can be the last.
        last_block = max((block.file_position for block in czi.subblock_directory if not block.file_part), default=0)
        for position in filter(None, (header.metadata_position, header.attachment_directory_position, last_block)):
            _check_segment(file, position, "end")
        by_scene = defaultdict(list)
        # Where tiles overlap, the one with the higher index lies on top.
        for block in sorted(czi.subblock_directory, key=lambda block: block.mosaic_index or 0):
            if block.stored_shape == block.shape:
                by_scene[block.start[block.axes.index("S")] if "S" in block.axes else 0].append(block)
        self._scenes = [_Scene(by_scene[number]) for number in sorted(by_scene)]
        xml = fromstring(czi.metadata() or "<none/>")
        across, down = (float(xml.findtext(f"*/Scaling/*/Distance[@Id='{axis}']/Value") or 0) * 1e6 for axis in "XY")
        bits = int(xml.findtext("*/Information/Image/ComponentBitCount") or 0)
        names = [channel.get("Name", "") for channel in xml.iterfind("*/Information/Image/Dimensions/Channels/Channel")]
        # Scenes share one grid of pixels. The place of a lone scene on that grid says nothing of the stage.
        is_placed = len(self._scenes) > 1 and across and down
        self._stacks = [
            Hyperstack(
                scene.axes,
                (scene.width, scene.height, scene.channels, scene.pixel.base, scene.pixel),
                (across, down),
                bits,
                names,
                stages=[(scene.origin[0] * across, scene.origin[1] * down)] if is_placed else [],
            )
            for scene in self._scenes
        ]

    def _read_header(self, number: int) -> None:
        self.tiled = self._scenes[number].is_mosaic
        super()._read_header(number)
        check_count(max(self.width, self.height), MAX_SLIDE_SIDE, "pixels a side")

    def scanned(self, frame: int = 0) -> list[Region]:
        number, indices = self._indices(self._in_file(frame))
        tiles = self._scenes[number].tiles.get(tuple(indices.values()), [])
        return list({region for region, _, _ in tiles}) if self.tiled else []

    def _decode(self, frame: int, level: int) -> np.ndarray:
        return self._compose(frame, (0, 0, self.width, self.height))

    def _read(self, frame: int, region: Region, level: int) -> np.ndarray:
        return self._select_channel(self._compose(frame, region)) if self.tiled else super()._read(frame, region, level)

    def _compose(self, frame: int, region: Region) -> np.ndarray:
        """Return (H, W, channels) of a region. What no tile covers is bare glass in colour, and otherwise dark."""
        number, indices = self._indices(frame)
        scene = self._scenes[number]
        if not (tiles := scene.tiles.get(tuple(indices.values()))):
            raise Unreadable("its acquisition stopped before the last frame. Export the others as OME-TIFF.")
        x0, y0, x1, y1 = region
        check_pixels(x1 - x0, y1 - y0)
        blank = 2 ** (self.bits or 8 * self.dtype.itemsize) - 1 if scene.samples == 3 and self.dtype.kind == "u" else 0
        pixels = np.full((y1 - y0, x1 - x0, scene.channels), blank, self.dtype)
        for (x, y, x_end, y_end), channel, block in tiles:
            left, top, right, bottom = max(x0, x), max(y0, y), min(x1, x_end), min(y1, y_end)
            if left < right and top < bottom:
                tile = self._tile(block).reshape(y_end - y, x_end - x, -1)[top - y : bottom - y, left - x : right - x]
                channels = np.s_[channel * scene.samples : (channel + 1) * scene.samples]
                pixels[top - y0 : bottom - y0, left - x0 : right - x0, channels] = tile[..., : scene.samples]
        return pixels


def _check_segment(file: BinaryIO, position: int, part: str) -> None:
    file.seek(max(position, 0))
    if position <= 0 or file.read(6) != b"ZISRAW":
        raise ValueError(f"its {part} is missing")


def _decode_block(block: Any) -> np.ndarray:
    """Return a subblock's values, as grey or RGB. The library predates Zstandard, which ZEN now writes."""
    segment = block.data_segment()
    if block.compression not in (_ZSTD, _PACKED_ZSTD):
        return segment.data()
    data, pixel = segment.data(raw=True), np.dtype(block.dtype)
    header = data[: data[0]] if block.compression == _PACKED_ZSTD else b""
    size = math.prod(block.shape) * pixel.base.itemsize
    raw = np.frombuffer(imagecodecs.zstd_decode(data[len(header) :], out=size), np.uint8)
    if header[1:3] == b"\x01\x01":  # All the low bytes come first, and then all the high ones.
        raw = raw.reshape(2, -1).T.ravel()
    values = raw.view(pixel.base).reshape(block.shape)
    return values[..., 2::-1] if pixel.shape else values
