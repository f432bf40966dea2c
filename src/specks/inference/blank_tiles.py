"""Skip blank tiles: those with no edge as steep as the faintest training object's."""

from collections.abc import Iterable

import cv2
import numpy as np

from specks.core.geometry import working_size
from specks.images import View
from specks.inference.tiling import Tile

SHRINK = 4
"""Edges are measured at this fraction of the working scale, which averages noise away and is cheap on a pyramid."""
HIGHEST_LIMIT = 12
"""In grey levels. A tile with a steeper edge is always searched."""


def blank_tile_limit(labelled: Iterable[tuple[np.ndarray, np.ndarray]]) -> float:
    """Return half the edge strength of the faintest objects in (pixels, boxes) pairs at the working scale."""
    steepest = []
    for pixels, boxes in labelled:
        for x0, y0, x1, y1 in (boxes + np.array([-1, -1, 1, 1]) * SHRINK).clip(0).astype(int)[:50].tolist():
            if (part := pixels[y0:y1, x0:x1]).size:
                size = working_size(part.shape[1], part.shape[0], 1 / SHRINK)
                steepest.append(_steepest_edge(cv2.resize(part, size, interpolation=cv2.INTER_AREA)))
    return min(HIGHEST_LIMIT, round(float(np.quantile(steepest or [0], 0.01)) / 2, 1))


def is_blank_tile(view: View, tile: Tile, limit: float) -> bool:
    return limit > 0 and _steepest_edge(view.read(tile.region, working_size(*tile.size, 1 / SHRINK))) < limit


def _steepest_edge(pixels: np.ndarray) -> int:
    return int(cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)).max())
