"""Part the touching cells of a binary mask, where its other regions show what one cell looks like."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from specks.core.holes import split_holes
from specks.core.raster import outline_mask
from specks.labels.formats.mask_pixels import Component
from specks.labels.marks import Mark
from specks.labels.outlines import from_mask

_FEWEST_CELLS = 5
_SMALLEST_CELL = 40
"""Pixels. The shape of a smaller region says little."""


def cell_area(planes: Sequence[Sequence[Component]]) -> float | None:
    """Return the median area of one cell, or None unless images hold several convex regions of about one size."""
    components = [component for plane in planes for component in plane]
    if len(components) < max(_FEWEST_CELLS, 2 * sum(map(bool, planes))):
        return None
    sampled = components[:: math.ceil(len(components) / 1000)]
    areas = [component.area for component in sampled if not _is_notched(component.outline, component.area)]
    if len(areas) < max(_FEWEST_CELLS, len(sampled) / 2):
        return None
    small, median, large = np.percentile(areas, (10, 50, 90))
    return float(median) if median >= _SMALLEST_CELL and large < 4 * small else None


def is_clump(component: Component, cell: float) -> bool:
    """Return whether a region is larger than a cell of area `cell`, and has a notch where cells would meet."""
    return component.area > 1.4 * cell and _is_notched(component.outline, cell)


def part(component: Component, name: str, cell: float) -> list[Mark]:
    """Return a clump's cells, or none if it does not part into convex ones of about the usual area.

    Each peak of the distance transform is the centre of an inscribed disc, and a pixel goes to the nearest disc.
    """
    left, top = component.box[:2]
    mask = outline_mask([component.outline], component.box)
    radius = math.sqrt(cell / math.pi)
    distance = cv2.distanceTransform(np.pad(mask, 1).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)[1:-1, 1:-1]
    peaks = np.argwhere((distance >= cv2.dilate(distance, np.ones((3, 3), np.uint8))) & (distance > 0.4 * radius))
    discs: list[tuple[int, int, float]] = []
    for y, x in sorted(peaks.tolist(), key=lambda peak: -distance[peak[0], peak[1]]):
        if all(math.hypot(y - row, x - column) > reach + 0.3 * distance[y, x] for row, column, reach in discs):
            discs.append((y, x, float(distance[y, x])))
        if len(discs) > 100:
            return []
    rows, columns = np.ogrid[: mask.shape[0], : mask.shape[1]]
    nearest, owner = np.full(mask.shape, np.inf), np.zeros(mask.shape, int)
    for index, (y, x, reach) in enumerate(discs):
        power = (rows - y) ** 2 + (columns - x) ** 2 - reach**2
        owner[power < nearest] = index
        nearest = np.minimum(nearest, power)
    cells = []
    for own in (mask & (owner == index) for index in range(len(discs))):
        mark, area = from_mask(name, own, left, top), int(own.sum())
        if not 0.25 * cell < area < 2.5 * cell or _is_notched(max(mark.outline, key=len), 2 * max(area, cell)):
            return []
        cells.append(mark)
    return cells if len(cells) > 1 else []


def _is_notched(outline: np.ndarray, area: float) -> bool:
    """Return whether an outline leaves its convex hull by a pixel and a fifth of the radius of a disc of that area."""
    outline = split_holes(outline)[0]
    hull = cv2.convexHull(outline.astype(np.float32))
    depth = max(cv2.pointPolygonTest(hull, vertex, True) for vertex in outline.tolist())
    return depth > 1 + 0.2 * math.sqrt(area / math.pi)
