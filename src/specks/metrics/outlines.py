"""How well one outline agrees with another. Outlines are polygons (K, 2), and nothing is rasterised."""

import numpy as np
import shapely

from specks.core import geometry


def polygon(outline: np.ndarray) -> shapely.Geometry:
    return shapely.make_valid(shapely.Polygon(outline))


def dice(a: np.ndarray, b: np.ndarray) -> float:
    first, second = polygon(a), polygon(b)
    return 2 * first.intersection(second).area / max(first.area + second.area, 1e-12)


def hausdorff(a: np.ndarray, b: np.ndarray) -> float:
    """The furthest that a point of either edge lies from the other edge."""
    return float(shapely.hausdorff_distance(shapely.LinearRing(a), shapely.LinearRing(b), densify=0.25))


def square_iou(a: np.ndarray, b: np.ndarray) -> float:
    """Of two upright squares, each (x, y, half the side)."""
    return float(geometry.ious(*(geometry.squares(square[None, :2], 2 * square[2]) for square in (a, b)))[0, 0])


def axis_error(a: np.ndarray, b: np.ndarray) -> float:
    """Degrees, from 0 to 90, between the lines along two unit vectors."""
    return float(np.degrees(np.arccos(min(abs(a @ b), 1))))
