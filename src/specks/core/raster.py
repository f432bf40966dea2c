"""Rasterise outlines. A pixel belongs to an outline if its centre lies inside it."""

from collections.abc import Sequence

import cv2
import numpy as np

from specks.core.geometry import areas, bounds
from specks.core.objects import Objects

Window = tuple[int, int, int, int]
"""(x_min, y_min, x_max, y_max) in whole pixels, with exclusive maxima."""


class Rings:
    """The (K, 2) polygons of some outlines, end to end, so that all are measured or drawn at once."""

    def __init__(self, outlines: Sequence[Sequence[np.ndarray]] | np.ndarray) -> None:
        pieces = [piece for outline in outlines for piece in outline]
        self.owners = np.repeat(np.arange(len(outlines)), [len(outline) for outline in outlines])
        """The outline that each polygon belongs to."""
        lengths = np.array([len(piece) for piece in pieces], int)
        self.starts = lengths.cumsum() - lengths
        self.ring = np.repeat(np.arange(len(pieces)), lengths)
        """The polygon that each vertex belongs to."""
        self.x, self.y = np.concatenate([np.zeros((0, 2)), *pieces]).T
        self.next = np.arange(1, len(self.ring) + 1)
        self.next[self.starts + lengths - 1] = self.starts

    def spans(self, region: Window) -> tuple[np.ndarray, ...]:
        """Return the outline, row, first column and exclusive last column of each run of inside pixels in a region."""
        left, top, right, bottom = region
        x, y = self.x - 0.5, self.y - 0.5
        below = np.ceil(y).clip(top, bottom).astype(int)
        lows, crossed = np.minimum(below, below[self.next]), np.abs(below - below[self.next])
        edges = np.repeat(np.arange(len(x)), crossed)
        rows, ends = (lows - crossed.cumsum() + crossed)[edges] + np.arange(len(edges)), self.next[edges]
        places = x[edges] + (rows - y[edges]) * (x[ends] - x[edges]) / (y[ends] - y[edges])
        columns = np.ceil(places).clip(left, right).astype(int)
        order = np.lexsort((columns, rows, self.ring[edges]))
        enter, leave = order[::2], order[1::2]
        spans = np.array([self.owners[self.ring[edges[enter]]], rows[enter], columns[enter], columns[leave]])
        return tuple(spans[:, spans[3] > spans[2]])


def outline_mask(outline: Sequence[np.ndarray], region: Window) -> np.ndarray:
    """Return the boolean (H, W) mask of the pixels of `region` that lie in any of an outline's (K, 2) polygons."""
    left, top, right, bottom = region
    mask = np.zeros((bottom - top, right - left), bool)
    for _, row, first, last in np.transpose(Rings([outline]).spans(region)).tolist():
        mask[row - top, first - left : last - left] = True
    return mask


def coverage(ring: np.ndarray, side: int) -> np.ndarray:
    """Return the share of each pixel of a square that a polygon covers. Its places run from -1 to 1 across it."""
    fine = outline_mask([(ring + 1) * 2 * side], (0, 0, 4 * side, 4 * side))
    return cv2.resize(fine.astype(np.float32), (side, side), interpolation=cv2.INTER_AREA)


def label_dtype(count: int) -> type[np.unsignedinteger]:
    """Return the type of a label image of `count` objects."""
    return np.uint16 if count < 2**16 else np.uint32


def drawn_bounds(objects: Objects) -> np.ndarray:
    """Return the (N, 4) bounds of each outline, which may pass its box, or the box where there is none."""
    pairs = zip(objects.outlines, objects.boxes, strict=True)
    return np.reshape([bounds(np.concatenate(outline)) if len(outline) else box for outline, box in pairs], (-1, 4))


def _drawing_order(objects: Objects) -> np.ndarray:
    return np.lexsort((-areas(objects.boxes.round(2)), objects.scores.round(5)))  # as the tables hold them


def visible_spans(spans: tuple[np.ndarray, ...], objects: Objects) -> tuple[np.ndarray, ...]:
    """Cut the objects' `Rings.spans` to what a label image shows of each. One that is wholly hidden keeps its own."""
    owners, rows, first, last = spans
    width = last.max(initial=0) + 1
    cuts, places = np.unique(rows * width + [first, last], return_inverse=True)
    starts, ends = places.reshape(2, -1)
    lengths = ends - starts
    pieces, owners = np.repeat(ends - lengths.cumsum(), lengths) + np.arange(lengths.sum()), np.repeat(owners, lengths)
    ranks, top = _drawing_order(objects).argsort()[owners], np.zeros(len(cuts), int)
    np.maximum.at(top, pieces, ranks)
    kept = ranks == top[pieces]
    kept |= np.bincount(owners, kept)[owners] == 0
    return owners[kept], *np.divmod(cuts[pieces[kept]], width), cuts[pieces[kept] + 1] % width


def label_image(objects: Objects, size: tuple[int, int], region: Window | None = None) -> np.ndarray:
    """Return the (H, W) label image of objects in a frame of `size` (width, height), or of a region of it.

    The background is 0 and object i has the value i + 1. An object with no outline fills its box. Where objects
    overlap, the higher score wins, and then the smaller box.
    """
    left, top, right, bottom = region or (0, 0, *size)
    labels = np.zeros((bottom - top, right - left), label_dtype(len(objects)))
    windows = np.ceil(drawn_bounds(objects) - 0.5).clip((left, top) * 2, (right, bottom) * 2).astype(int)
    order = _drawing_order(objects)
    for index in order[(windows[order, 2:] > windows[order, :2]).all(1)]:
        x0, y0, x1, y1 = windows[index].tolist()
        inside = outline_mask(objects.outlines[index], (x0, y0, x1, y1)) if len(objects.outlines[index]) else ...
        labels[y0 - top : y1 - top, x0 - left : x1 - left][inside] = index + 1
    return labels
