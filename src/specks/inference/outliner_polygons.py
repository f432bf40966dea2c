"""From the outliner's mask logits to compact polygons."""

from itertools import compress
from typing import Any, cast

import contourpy
import cv2
import numpy as np
import shapely

from specks.core import geometry

TOLERANCE = 0.04
"""How far a simplified polygon may stray, in cells of the logits: about 0.3% of the object's width."""
_OUTSIDE = -20.0


def trace_logits(logits: np.ndarray, windows: np.ndarray) -> list[np.ndarray | None]:
    """Trace the largest region above 0 in each of (N, S, S) maps, which cover (N, 4) windows of an image."""
    count, side = logits.shape[:2]
    stack = np.full((count, side + 2, side + 2), _OUTSIDE)
    stack[:, 1:-1, 1:-1] = logits
    tracer = contourpy.contour_generator(z=stack.reshape(-1, side + 2), line_type="ChunkCombinedOffset")
    (points,), (offsets,) = cast(tuple[list[Any], list[Any]], tracer.lines(0))
    rings: list[np.ndarray | None] = [None] * count
    if points is None or offsets is None:
        return rings
    owners = (points[offsets[:-1], 1] // (side + 2)).astype(int)
    points[:, 1] %= side + 2
    cells, largest = (points - 0.5).astype(np.float32), [0.0] * count
    origins, steps = windows[:, :2], geometry.extents(windows) / side
    for owner, start, end in zip(owners.tolist(), offsets[:-1].tolist(), offsets[1:].tolist(), strict=True):
        ring = cv2.approxPolyDP(cells[start : end - 1], TOLERANCE, True)
        if (area := cv2.contourArea(ring)) > largest[owner]:
            largest[owner], rings[owner] = area, origins[owner] + ring[:, 0] * steps[owner]
    return rings


def cut_to_frame(rings: list[np.ndarray | None], sizes: np.ndarray) -> list[np.ndarray | None]:
    """Return the largest valid part of each polygon that lies inside its frame, of the (N, 2) `sizes`, or None."""
    drawn = {index: ring for index, ring in enumerate(rings) if ring is not None}
    if not drawn:
        return rings
    owners = np.repeat(np.arange(len(drawn)), [len(ring) for ring in drawn.values()])
    shapes = np.asarray(shapely.polygons(shapely.linearrings(np.concatenate(list(drawn.values())), indices=owners)))
    bounds, cut = shapely.bounds(shapes), list(rings)
    faulty = ~shapely.is_valid(shapes) | (bounds[:, :2] < 0).any(1) | (bounds[:, 2:] > sizes[list(drawn)]).any(1)
    for index, shape in compress(zip(drawn, shapes, strict=True), faulty):
        mended = (shape if shape.is_valid else shape.buffer(0)) & shapely.box(0, 0, *sizes[index])
        cut[index] = _outer_ring(mended) if mended.area else None
    return cut


def _outer_ring(shape: shapely.Geometry) -> np.ndarray:
    piece = shape if isinstance(shape, shapely.Polygon) else max(shapely.get_parts(shape), key=shapely.area)
    return shapely.get_coordinates(piece.exterior)[:-1]
