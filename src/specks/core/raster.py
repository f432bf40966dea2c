"""Rasterise outlines. A pixel belongs to an outline if its centre lies inside it."""

from collections.abc import Sequence

import numpy as np

from specks.core.geometry import bounds
from specks.core.objects import Objects

Window = tuple[int, int, int, int]
"""(x_min, y_min, x_max, y_max) in whole pixels, with exclusive maxima."""


def outline_mask(outline: Sequence[np.ndarray], region: Window) -> np.ndarray:
    """Return the boolean (H, W) mask of the pixels of `region` that lie in any of an outline's (K, 2) polygons."""
    left, top, right, bottom = region
    mask = np.zeros((bottom - top, right - left), bool)
    for ring in outline:
        starts = np.asarray(ring, np.float64) - (left + 0.5, top + 0.5)
        ends = np.concatenate([starts[1:], starts[:1]])
        centres = np.arange(len(mask))[:, None]
        rows, edges = np.nonzero((starts[:, 1] <= centres) != (ends[:, 1] <= centres))
        (x0, y0), (x1, y1) = starts[edges].T, ends[edges].T
        columns = np.ceil(x0 + (rows - y0) * (x1 - x0) / (y1 - y0)).clip(0, right - left).astype(int)
        # A pixel is inside if an odd number of edges cross its row to its left.
        crossings = np.zeros((len(mask), right - left + 1), bool)
        np.logical_xor.at(crossings, (rows, columns), True)
        mask |= np.logical_xor.accumulate(crossings[:, :-1], axis=1)
    return mask


def label_dtype(count: int) -> type[np.unsignedinteger]:
    """Return the type of a label image of `count` objects."""
    return np.uint16 if count < 2**16 else np.uint32


def drawn_bounds(objects: Objects) -> np.ndarray:
    """Return the (N, 4) bounds of each outline, which may pass its box, or the box where there is none."""
    pairs = zip(objects.outlines, objects.boxes, strict=True)
    return np.reshape([bounds(np.concatenate(outline)) if len(outline) else box for outline, box in pairs], (-1, 4))


def label_image(objects: Objects, size: tuple[int, int], region: Window | None = None) -> np.ndarray:
    """Return the (H, W) label image of objects in a frame of `size` (width, height), or of a region of it.

    The background is 0 and object i has the value i + 1. An object with no outline fills its box. Where objects
    overlap, the higher score wins, and then the smaller box.
    """
    left, top, right, bottom = region or (0, 0, *size)
    labels = np.zeros((bottom - top, right - left), label_dtype(len(objects)))
    windows = np.ceil(drawn_bounds(objects) - 0.5).clip((left, top) * 2, (right, bottom) * 2).astype(int)
    order = np.lexsort((-np.prod(objects.boxes[:, 2:] - objects.boxes[:, :2], axis=1), objects.scores))
    for index in order[(windows[order, 2:] > windows[order, :2]).all(1)]:
        x0, y0, x1, y1 = windows[index].tolist()
        inside = outline_mask(objects.outlines[index], (x0, y0, x1, y1)) if len(objects.outlines[index]) else ...
        labels[y0 - top : y1 - top, x0 - left : x1 - left][inside] = index + 1
    return labels
