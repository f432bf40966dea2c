"""Arithmetic on boxes. A box is (x_min, y_min, x_max, y_max) in pixels, with exclusive maxima."""

from typing import Any, TypeVar

import numpy as np

Array = TypeVar("Array", bound=Any)
"""A NumPy array or a torch tensor."""

EDGE_SHARE = 0.04
"""A box this close to the frame, as a share of its own size, counts as cut by it."""
SAME_OBJECT = 0.3
"""The least IoU at which two boxes are taken for one object."""


def extents(boxes: Array) -> Array:
    """Width and height, (N, 2)."""
    return boxes[..., 2:] - boxes[..., :2]


def areas(boxes: np.ndarray) -> np.ndarray:
    return extents(boxes).clip(0).prod(-1)


def sizes(boxes: np.ndarray) -> np.ndarray:
    """An object's size throughout specks: the side of the square with its box's area."""
    return np.sqrt(areas(boxes))


def centres(boxes: Array) -> Array:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def corners(boxes: np.ndarray) -> np.ndarray:
    """Return each box as a polygon, (N, 4, 2)."""
    return boxes[..., [[0, 1], [2, 1], [2, 3], [0, 3]]]


def clip(boxes: np.ndarray, width: float, height: float) -> np.ndarray:
    return boxes.clip(0, [width, height, width, height])


def cut_sides(boxes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Whether the left, top, right and bottom of a frame of `size` (width, height) cut each box, (N, 4)."""
    gaps = np.hstack([boxes[:, :2], size - boxes[:, 2:]])
    return gaps <= np.maximum(1, EDGE_SHARE * sizes(boxes))[:, None]


def squares(points: np.ndarray, side: float | np.ndarray) -> np.ndarray:
    return np.concatenate([points - side / 2, points + side / 2], -1)


def intersections(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Shared area of every pair, (len(a), len(b))."""
    width = np.minimum(a[:, None, 2], b[:, 2]) - np.maximum(a[:, None, 0], b[:, 0])
    height = np.minimum(a[:, None, 3], b[:, 3]) - np.maximum(a[:, None, 1], b[:, 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def ious(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Intersection over union of every pair, (len(a), len(b))."""
    shared = intersections(a, b)
    return shared / np.maximum(areas(a)[:, None] + areas(b) - shared, 1e-12)


def contains(boxes: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Whether each box holds each point, (len(boxes), len(points))."""
    within = (points >= boxes[:, None, :2]) & (points < boxes[:, None, 2:])
    return within[..., 0] & within[..., 1]


def bounds(points: np.ndarray) -> np.ndarray:
    """Return the box round (K, 2) points."""
    return np.concatenate([points.min(0), points.max(0)])


def axis_frame(axis: np.ndarray) -> np.ndarray:
    """Return the (2, 2) rotation whose rows run along and across a unit vector."""
    return np.array([axis, [-axis[1], axis[0]]])


def working_size(width: int, height: int, factor: float) -> tuple[int, int]:
    """Return the width and height of an image that is resized by `factor`."""
    return max(1, round(width * factor)), max(1, round(height * factor))
