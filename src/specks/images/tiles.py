"""Read regions of a TIFF page from only the tiles or strips that they touch."""

from collections import OrderedDict
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
from tifffile import PHOTOMETRIC

from specks.images.source import Region

_CACHE_BYTES = 64 * 2**20
_MOSAIC_PATCHES = 16
_PATCH_SIDE = 64


class TileCache:
    """Keeps the latest tiles, since neighbouring regions overlap."""

    def __init__(self) -> None:
        self._tiles: OrderedDict[tuple[int, int], np.ndarray] = OrderedDict()
        self._bytes = 0

    def read(self, page: Any, region: Region) -> np.ndarray:
        """Return (H, W, samples) of a region that lies inside the page."""
        layout = page.keyframe
        planes, _, height, width, samples = layout.shaped
        tall, wide = (layout.tilelength, layout.tilewidth) if layout.is_tiled else (layout.rowsperstrip, width)
        rows, columns = -(-height // tall), -(-width // wide)
        x0, y0, x1, y1 = region
        # Scanners leave out tiles of bare glass.
        glass = layout.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR) and layout.dtype.kind == "u"
        blank = np.iinfo(layout.dtype).max if glass else 0
        pixels = np.full((y1 - y0, x1 - x0, planes * samples), blank, layout.dtype.newbyteorder("="))
        touched = range(y0 // tall, (y1 - 1) // tall + 1), range(x0 // wide, (x1 - 1) // wide + 1)
        for plane, row, column in product(range(planes), *touched):
            index = (plane * rows + row) * columns + column
            if not page.databytecounts[index]:
                continue
            x, y = column * wide, row * tall
            left, top, right, bottom = max(x0, x), max(y0, y), min(x1, x + wide), min(y1, y + tall)
            pixels[top - y0 : bottom - y0, left - x0 : right - x0, plane * samples : (plane + 1) * samples] = (
                self._tile(page, index)[top - y : bottom - y, left - x : right - x]
            )
        return pixels

    def _tile(self, page: Any, index: int) -> np.ndarray:
        key = page.offset, index
        if key in self._tiles:
            self._tiles.move_to_end(key)
            return self._tiles[key]
        file, start, length = page.parent.filehandle, page.dataoffsets[index], page.databytecounts[index]
        if start + length > file.size:
            raise ValueError("its tiles run past its end")
        file.seek(start)
        data = file.read(length)  # Before `decode`, whose first use moves the file's position.
        tile = page.keyframe.decode(data, index, jpegtables=page.jpegtables)[0][0]
        self._tiles[key] = tile
        self._bytes += tile.nbytes
        while self._bytes > _CACHE_BYTES and len(self._tiles) > 1:
            self._bytes -= self._tiles.popitem(last=False)[1].nbytes
        return tile


def sampled_mosaic(read: Callable[[Region], np.ndarray], width: int, height: int) -> np.ndarray:
    """Return patches from an even grid, side by side, as the overview of a slide that has no small level."""

    def starts(length: int) -> list[int]:
        return [max(0, int((index + 0.5) * length / _MOSAIC_PATCHES) - _PATCH_SIDE) for index in range(_MOSAIC_PATCHES)]

    return np.vstack(
        [np.hstack([read((x, y, x + _PATCH_SIDE, y + _PATCH_SIDE)) for x in starts(width)]) for y in starts(height)]
    )
