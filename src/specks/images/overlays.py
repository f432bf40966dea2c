"""Find burnt-in overlays, such as time stamps and scale bars, as what stays put while the specimen changes."""

import math
from collections.abc import Iterable, Sequence
from itertools import zip_longest

import cv2
import numpy as np

from specks.images.field_of_view import FieldOfView, is_slide
from specks.images.intensity import Intensity
from specks.images.view import View

_LONGEST_SIDE = 640
"""Fields are compared at no more than this size, in pixels."""
_FEWEST_FIELDS = 3
"""In two, level structures of the specimen coincide too often."""
_LEAST_STEP = 24
"""In grey levels. Dust on the optics stays put too, but is out of focus and has gentler edges."""
_MOST = 0.75
"""The share of the fields that must have an edge in one place, and of a line's length that must be level."""
_WORD_GAP = 0.03
"""As a share of the frame's width. Marks that are nearer than this belong together."""
_LEAST_ASPECT = 2.5
"""A line of text or a bar is at least this many times as wide as it is tall."""
_MOST_STILL = 0.15
"""The edges that stay put outside the overlays, against all others. With more, these are frames of one field."""


def find_overlays(views: Iterable[View], known: Sequence[FieldOfView] = ()) -> np.ndarray:
    """Return the (N, 4) boxes of the overlays in a few whole frames of one size, in their pixels.

    An overlay is a level line of edges that most of the fields share. There are none in under three fields, in scans,
    mosaics and slides, or where the specimen stays put as well. Each view is finished with before the next is taken, so
    a generator may open them in turn. Eight are plenty. Their fields of view may be `known` already.
    """
    fields, size = [], np.ones(2)
    for view, field in zip_longest(views, known):
        size = np.array(view.size)
        is_camera = not (view.source.from_scanner or is_slide(view) or view.source.scanned())
        if is_camera and (edges := _edges(view, field)):
            fields.append(edges)
    if len(fields) < _FEWEST_FIELDS:
        return np.empty((0, 4))
    signed, insides = zip(*fields, strict=True)
    most = math.ceil(_MOST * len(fields))
    inside = sum(insides) >= most
    # An edge must also rise or fall alike in each field, which those of a changing specimen seldom do.
    fixed = _in_any_colour(np.abs(sum(signed)) >= most) & inside
    marks = _overlaid(fixed, [_in_any_colour(edges != 0) & inside for edges in signed])
    x, y, wide, tall, _ = cv2.connectedComponentsWithStats(marks.view(np.uint8))[2][1:].T
    return (np.column_stack([x, y, x + wide, y + tall]) * np.tile(size / marks.shape[::-1], 2)).round()


def _edges(view: View, field: FieldOfView | None) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the sign of each colour's edges across and down, as (2, H, W, 3), and the mask of the field of view."""
    shrink = math.ceil(max(view.size) / _LONGEST_SIDE)
    if (field := field or FieldOfView.of(view, 1 / shrink)).is_blank:
        return None
    width, height = (math.ceil(side / shrink) for side in view.size)
    pixels = View(view.source, Intensity(), view.frame).read(size=(width, height))
    steps = np.array([cv2.Sobel(pixels, cv2.CV_16S, *way, ksize=1) for way in ((1, 0), (0, 1))])
    # In a crowded or noisy field only the strongest edges are taken, so that few coincide by chance.
    least = max(_LEAST_STEP, int(np.percentile(np.abs(steps[:, ::8, ::8]), 90)))
    inside: np.ndarray = np.ones((height, width), np.uint8)
    if field.polygon is not None:
        inside = cv2.fillConvexPoly(0 * inside, (field.polygon / shrink).round().astype(np.int32), (1,))
    inside = cv2.erode(inside, np.ones((5, 5), np.uint8), borderValue=(0,))
    return (steps > least).view(np.int8) - (steps < -least).view(np.int8), inside


def _in_any_colour(edges: np.ndarray) -> np.ndarray:
    either = edges[0] | edges[1]
    return either[..., 0] | either[..., 1] | either[..., 2]


def _morph(mask: np.ndarray, operation: int, wide: int, tall: int) -> np.ndarray:
    kernel = np.ones((tall | 1, wide | 1), np.uint8)
    return cv2.morphologyEx(mask.view(np.uint8), operation, kernel, borderValue=(0,)).view(bool)


def _overlaid(fixed: np.ndarray, edges: list[np.ndarray]) -> np.ndarray:
    """Return the mask of the overlays, from the edges that stay put and from each field's own."""
    height, width = fixed.shape
    gap = math.ceil(_WORD_GAP * width)
    changing = sum(np.count_nonzero(own & ~fixed) for own in edges) / len(edges)
    # What runs over half of the frame without a break is a chamber's ruling: neither an overlay nor the specimen.
    rulings = _morph(fixed, cv2.MORPH_OPEN, width // 2, 1) | _morph(fixed, cv2.MORPH_OPEN, 1, height // 2)
    fixed = fixed & ~_morph(rulings, cv2.MORPH_DILATE, 3, 3)
    _, groups, extents, _ = cv2.connectedComponentsWithStats(_morph(fixed, cv2.MORPH_CLOSE, gap, 1).view(np.uint8))
    lines = np.zeros_like(fixed)
    for group in np.flatnonzero(extents[1:, 2] > np.maximum(_LEAST_ASPECT * extents[1:, 3], 1.5 * gap)) + 1:
        x, y, wide, tall, _ = extents[group]
        box = np.s_[y : y + tall, x : x + wide]
        is_level = (groups[box] == group).mean(1).max() > _MOST
        # A bar has an edge above and below, and text is full of them. Edges that coincide by chance are sparser.
        if is_level and np.count_nonzero(fixed[box]) > wide * max(2, tall / 6):
            lines[y : y + tall, _with_digits([own[y : y + tall] for own in edges], x, x + wide)] = True
    # A bar's label belongs to it.
    attached = fixed & np.isin(groups, groups[fixed & _morph(lines, cv2.MORPH_DILATE, gap, 2 * gap)])
    if np.count_nonzero(fixed & ~attached) > _MOST_STILL * (changing + np.count_nonzero(fixed & lines)):
        return np.zeros_like(fixed)
    return _morph(lines | attached, cv2.MORPH_DILATE, gap, gap // 2)


def _with_digits(bands: list[np.ndarray], start: int, end: int) -> slice:
    """Widen a line over digits that change, which leave no fixed edge, for as far as most fields have marks in it."""
    tall = len(bands[0])
    marked = np.mean([_morph(band.max(0, keepdims=True), cv2.MORPH_DILATE, tall, 1)[0] for band in bands], 0) >= _MOST
    stops = np.flatnonzero(~marked)
    return slice(
        stops[stops < start].max(initial=max(0, start - 3 * tall)), stops[stops >= end].min(initial=end + 3 * tall)
    )
