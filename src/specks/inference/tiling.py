"""Cut an image of any size into overlapping tiles that each own a part of it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from specks.core import geometry
from specks.core.geometry import working_size

SIDE = 1024
"""Of a tile in working pixels, unless large objects need more."""
CONTEXT = 48
FILL = 114
"""The grey beyond an image's edge, in training and in prediction."""


@dataclass(frozen=True)
class Tile:
    region: tuple[int, int, int, int]
    """In pixels of the full-size image."""
    size: tuple[int, int]
    """Width and height in working pixels."""
    core: tuple[float, float, float, float]
    """The part that it answers for, in its own working pixels."""

    def owns(self, boxes: np.ndarray) -> np.ndarray:
        return geometry.contains(np.array([self.core]), geometry.centres(boxes))[0]

    def to_image(self, boxes: np.ndarray) -> np.ndarray:
        x0, y0, x1, y1 = self.region
        return boxes * ([(x1 - x0) / self.size[0], (y1 - y0) / self.size[1]] * 2) + [x0, y0, x0, y0]


def tiles(
    width: int, height: int, factor: float, longest: float, stride: int, side: int = SIDE, part: slice = slice(None)
) -> Iterator[Tile]:
    """Yield the tiles, or a `part` of them. They begin on the network's grid, and hold whole what their cores own.

    Two tiles never place a centre exactly alike, so an object on a seam could fall outside both cores. Cores therefore
    overlap slightly. Such an object comes whole from both tiles, and the caller keeps the better of the two boxes.
    """
    slack = 4 + longest / 10
    margin = math.ceil((longest / 2 + slack + CONTEXT) / stride) * stride
    side = max(side // stride * stride, 4 * margin)

    def spans(full: int, working: int) -> Iterator[tuple[int, int, int, float, float]]:
        for start in range(0, max(working - 2 * margin, 1), side - 2 * margin):
            stop = min(start + side, working)
            first = min(round(start * full / working), full - 1)
            low = margin - slack if start else -math.inf
            high = side - margin + slack if stop < working else math.inf
            yield first, max(round(stop * full / working), first + 1), stop - start, low, high

    across, down = working_size(width, height, factor)
    rows, columns = list(spans(height, down)), list(spans(width, across))
    for at in range(len(rows) * len(columns))[part]:
        (y0, y1, tall, top, bottom), (x0, x1, wide, left, right) = rows[at // len(columns)], columns[at % len(columns)]
        yield Tile((x0, y0, x1, y1), (wide, tall), (left, top, right, bottom))


def pyramid(pixels: np.ndarray, coarser: float) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return a tile and any copy `coarser` times smaller, each with the (4,) factors from its boxes to the tile's."""
    size = np.array(pixels.shape[1::-1])
    small = working_size(size[0], size[1], 1 / coarser)
    shrunk = (
        [(cv2.resize(pixels, small, interpolation=cv2.INTER_AREA), np.tile(size / small, 2))] if coarser > 1 else []
    )
    return [(pixels, np.ones(4, np.float32)), *shrunk]


def pad(pixels: np.ndarray, stride: int) -> np.ndarray:
    """Extend the right and bottom to multiples of `stride`."""
    height, width = pixels.shape[:2]
    return cv2.copyMakeBorder(pixels, 0, -height % stride, 0, -width % stride, cv2.BORDER_CONSTANT, value=(FILL,) * 3)
