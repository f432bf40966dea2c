"""Read regions of a TIFF page from only the tiles or strips that they touch."""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
from tifffile import PHOTOMETRIC

from specks.images.source import Region


def read_region(page: Any, region: Region, tile: Callable[[Any, int], np.ndarray]) -> np.ndarray:
    """Return (H, W, samples) of a region that lies inside the page. `tile` is `decode_tile`, with a cache."""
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
        part = tile(page, index)[top - y : bottom - y, left - x : right - x]
        pixels[top - y0 : bottom - y0, left - x0 : right - x0, plane * samples : (plane + 1) * samples] = part
    return pixels


def decode_tile(page: Any, index: int) -> np.ndarray:
    """Return (H, W, samples) of one tile or strip."""
    file, start, length = page.parent.filehandle, page.dataoffsets[index], page.databytecounts[index]
    if start + length > file.size:
        raise ValueError("its tiles run past its end")
    file.seek(start)
    data = file.read(length)  # Before `decode`, whose first use moves the file's position.
    return page.keyframe.decode(data, index, jpegtables=page.jpegtables, jpegheader=page.keyframe.jpegheader)[0][0]
