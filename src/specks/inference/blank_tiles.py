"""Tell blank glass, where the network need not look, by its having no edge as steep as the faintest object's."""

from collections.abc import Iterable

import cv2
import numpy as np

from specks.images import View
from specks.inference.tiling import Tile

SHRINK = 4
"""Edges are measured at this fraction of the working scale, which averages noise away and is cheap on a pyramid."""
HIGHEST_LIMIT = 12
"""In grey levels. A tile with a steeper edge is always searched."""


def coarse_size(width: int, height: int) -> tuple[int, int]:
    return max(1, width // SHRINK), max(1, height // SHRINK)


def _edges(coarse: np.ndarray) -> np.ndarray:
    return cv2.morphologyEx(coarse, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))


def blank_tile_limit(labelled: Iterable[tuple[np.ndarray, np.ndarray]]) -> float:
    """Half the edge of the faintest objects in (pixels, boxes) pairs at the working scale."""
    steepest = []
    for pixels, boxes in labelled:
        for x0, y0, x1, y1 in (boxes + np.array([-1, -1, 1, 1]) * SHRINK).clip(0).astype(int)[:50].tolist():
            if (part := pixels[y0:y1, x0:x1]).size:
                steepest.append(
                    _edges(cv2.resize(part, coarse_size(*part.shape[1::-1]), interpolation=cv2.INTER_AREA)).max()
                )
    return min(HIGHEST_LIMIT, round(float(np.quantile(np.array(steepest or [0], float), 0.01)) / 2, 1))


def is_blank_tile(view: View, tile: Tile, limit: float) -> bool:
    return limit > 0 and bool(_edges(view.read(tile.region, coarse_size(*tile.size))).max() < limit)
