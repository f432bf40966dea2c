"""The sizes of objects, from their outlines. Every length and area that specks reports comes from here."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from specks.core.geometry import extents
from specks.core.holes import split_holes
from specks.core.objects import Objects
from specks.core.raster import Rings, Window, visible_spans

_CELL = 1024
"""Runs of pixels that start in one square of this side are read together, which bounds the memory."""


@dataclass(frozen=True, eq=False)
class Shape:
    """The position, orientation and size of one polygon, in its own pixels.

    Length and width are its extents along and across the major axis of its second moments.
    """

    centroid: np.ndarray
    centre: np.ndarray
    """Halfway along the length and the width."""
    axis: np.ndarray
    """The major axis, as a unit vector."""
    length: float
    width: float
    area: float
    perimeter: float

    @classmethod
    def of(cls, outline: np.ndarray, towards: np.ndarray | None = None) -> Self:
        """Measure a (K, 2) polygon. The axis takes the sign that agrees with `towards`."""
        centroid, centre, axis, sizes = (table[:, 0] for table in _shapes(Rings([[outline]])))
        return cls(centroid, centre, -axis if towards is not None and axis @ towards < 0 else axis, *sizes.tolist())

    @property
    def square(self) -> np.ndarray:
        """(x, y, half the side) of the square that holds the polygon once its axis is turned level."""
        return np.array([*self.centre, max(self.length, self.width) / 2])

    @property
    def degrees(self) -> float:
        """The axis's angle, clockwise from +x as the image is shown."""
        return math.degrees(math.atan2(self.axis[1], self.axis[0])) % 360


@dataclass(frozen=True, eq=False)
class Measures:
    """(N,) sizes in pixels, with NaN for an object that has no outline."""

    length: np.ndarray
    width: np.ndarray
    area: np.ndarray
    perimeter: np.ndarray

    @property
    def ratio(self) -> np.ndarray:
        """Length over width."""
        return self.length / self.width


def measure(objects: Objects) -> Measures:
    """Measure each object's outline. Area and perimeter sum its pieces; length and width are the largest piece's."""
    table = np.full((4, len(objects)), np.nan)
    if not any(map(len, objects.outlines)):
        return Measures(*table)
    rings = Rings(objects.outlines)
    sizes = _shapes(rings)[-1]
    smallest_first = np.argsort(sizes[2])
    table[:2, rings.owners[smallest_first]] = sizes[:2, smallest_first]
    table[2:] = [np.bincount(rings.owners, values, len(objects)) for values in sizes[2:]]
    return Measures(*np.where(table[2] > 0, table, np.nan))


def _shapes(rings: Rings) -> tuple[np.ndarray, ...]:
    """Return the fields of `Shape`, with a column for each polygon: centroids, centres, axes, and the four sizes."""
    origins = np.array([rings.x[rings.starts], rings.y[rings.starts]])
    x, y = rings.x - origins[0, rings.ring], rings.y - origins[1, rings.ring]
    u, v = x[rings.next], y[rings.next]
    # Green's theorem gives a polygon's moments from its edges.
    terms = [np.full_like(x, 1 / 2), (x + u) / 6, (y + v) / 6, (x * x + x * u + u * u - y * y - y * v - v * v) / 12]
    terms.append((2 * x * y + x * v + u * y + 2 * u * v) / 24)
    moments = np.add.reduceat(np.array(terms) * (x * v - u * y), rings.starts, 1)
    area = np.abs(moments[0])
    mean_x, mean_y, stretch, shear = moments[1:] / np.where(area > 0, moments[0], 1)
    angle = np.arctan2(2 * (shear - mean_x * mean_y), stretch - mean_x**2 + mean_y**2) / 2
    cos, sin = axes = np.array([np.cos(angle), np.sin(angle)])
    turned = np.array([x * cos[rings.ring] + y * sin[rings.ring], y * cos[rings.ring] - x * sin[rings.ring]])
    low, high = np.minimum.reduceat(turned, rings.starts, 1), np.maximum.reduceat(turned, rings.starts, 1)
    along, across = (low + high) / 2
    middles = np.array([along * cos - across * sin, along * sin + across * cos])
    perimeter = np.add.reduceat(np.hypot(u - x, v - y), rings.starts) * (area > 0)
    # A mask's outline follows the edges of pixels, and those stairs are longer than the curve. Each step is cut off.
    is_step = (x == u) != (y == v)
    is_step &= is_step[rings.next] & ((x == u) != (x == u)[rings.next]) & (u % 1 == 0) & (v % 1 == 0)
    steps = np.add.reduceat(is_step, rings.starts, dtype=int)
    perimeter -= np.where(steps > np.maximum(4, np.bincount(rings.ring) / 2), steps * (1 - math.sqrt(0.5)), 0)
    for at in np.flatnonzero(np.add.reduceat((x == 0) & (y == 0), rings.starts, dtype=int) > 1).tolist():
        holes = split_holes(np.column_stack([x, y])[rings.ring == at])[1:]
        perimeter[at] -= sum(2 * math.hypot(*hole[0]) for hole in holes)  # The edge of a hole counts, and its seam not.
    centroids = np.where(area > 0, [mean_x, mean_y], middles)
    return origins + centroids, origins + middles, axes, np.array([*(high - low), area, perimeter])


def diameters(objects: Objects) -> np.ndarray:
    """Return the mean of each outline's length and width or, with no outline, of its box's sides."""
    sizes = measure(objects)
    return np.where(np.isnan(sizes.length), extents(objects.boxes).mean(1), (sizes.length + sizes.width) / 2)


def mean_intensities(
    objects: Objects, size: tuple[int, int], read: Callable[[Window], np.ndarray], *, shared: bool = True
) -> np.ndarray:
    """Return the (N, channels) mean of the pixels inside each outline, or NaN.

    `read` gives a window of the frame, whose `size` is (width, height). Unless they are `shared`, the pixels in which
    objects overlap belong to the one that has them in a label image.
    """
    spans = Rings(objects.outlines).spans((0, 0, *size))
    owners, rows, first, last = spans if shared else visible_spans(spans, objects)
    sums = np.zeros((read((0, 0, 1, 1)).size, len(objects)))
    cells = rows // _CELL * size[0] + first // _CELL
    for cell in np.unique(cells):
        own = cells == cell
        left, right = (0, size[0]) if size[0] <= _CELL else (int(first[own].min()), int(last[own].max()))
        top, lengths = int(rows[own].min()), (last - first)[own]
        values = read((left, top, right, int(rows[own].max()) + 1))  # Whole rows need no copy.
        starts, offsets = (rows[own] - top) * values.shape[1] + first[own] - left, lengths.cumsum() - lengths
        inside = values.reshape(-1, len(sums)).take(np.repeat(starts - offsets, lengths) + np.arange(lengths.sum()), 0)
        for total, channel in zip(sums, inside.T, strict=True):
            total += np.bincount(owners[own], np.add.reduceat(channel, offsets, dtype=np.float64), len(objects))
    counts = np.bincount(owners, last - first, len(objects))
    return (sums / np.where(counts > 0, counts, np.nan)).T


def part_percents(objects: Objects, name: str) -> np.ndarray:
    """Return the percentage of each object's area that one kind of part covers, or NaN where it was not sought."""
    areas = [sum(Shape.of(ring).area for ring in own[name]) if name in own else np.nan for own in objects.parts]
    return 100 * np.array(areas) / measure(objects).area
