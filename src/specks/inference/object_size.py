"""Estimate how large the objects in some images are, with a detector that finds objects of any kind."""

from collections.abc import Iterable

import numpy as np

from specks.core import geometry
from specks.core.geometry import working_size
from specks.images import View
from specks.inference.detection import TiledDetector
from specks.inference.tiling import Tile

SIZES = (7, 14, 28, 56, 112, 224)
"""In pixels of the image. The detector runs once for each, and sees objects within a factor of two of it."""
PROBE_SIDE = 448
"""In working pixels. Only the middle of an image is tried, which bounds the cost."""
MOST_IMAGES = 6
SURE = 0.5
"""The raw score above which a detection votes."""
BANDWIDTH = 0.3
"""Of the kernel that finds the commonest size, in octaves."""


def size_in(detector: TiledDetector, views: Iterable[View]) -> float | None:
    """Return the commonest size of the objects that are found surely, in pixels, or None if there are none."""
    return _mode(*np.hstack([np.zeros((2, 0)), *(_votes(detector, view) for view in views)]))


def _votes(detector: TiledDetector, view: View) -> np.ndarray:
    """Return (2, N): the base 2 logarithm of each sure detection's size, and its weight."""
    usual, votes = np.median(list(detector.card.object_sizes.values())), [np.zeros((2, 0))]
    for size in (size for size in SIZES if size <= min(view.size)):
        width, height = (min(side, round(PROBE_SIDE * size / usual)) for side in view.size)
        left, top = (view.size[0] - width) // 2, (view.size[1] - height) // 2
        everything = (-np.inf, -np.inf, np.inf, np.inf)
        tile = Tile((left, top, left + width, top + height), working_size(width, height, usual / size), everything)
        found = detector.find_in_tile(tile, view.read(tile.region, tile.size), SURE)
        sizes = geometry.sizes(found.boxes)
        nearness = (1 - np.abs(np.log2(sizes / size))).clip(0)
        # By number the dust would win, and by area a few large lumps.
        votes.append(np.array([np.log2(sizes), (found.scores - SURE).clip(0) ** 2 * nearness * sizes]))
    return np.hstack(votes)


def _mode(octaves: np.ndarray, weights: np.ndarray) -> float | None:
    if not weights.any():
        return None
    grid = np.arange(1, 9, 1 / 8)
    peak = grid[(np.exp(-0.5 * ((grid[:, None] - octaves) / BANDWIDTH) ** 2) @ weights).argmax()]
    return float(f"{2 ** np.average(octaves, weights=weights * (np.abs(octaves - peak) < 0.5) + 1e-12):.2g}")
