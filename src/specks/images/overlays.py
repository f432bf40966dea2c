"""Find burnt-in overlays: time stamps, captions and scale bars.

They are known by how they are drawn, as level rows of glyphs and level bars in a pure colour, and by recurring in one
place. Standing still is no evidence, as real objects do so in repeated fields and time series.
"""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from specks.images.intensity import Intensity
from specks.images.view import View

_LONGEST_SIDE = 2048
_MARGIN = 0.25
"""Overlays lie within this fraction of the frame from its top or bottom."""
_CORNER = 0.06
_FEWEST_GLYPHS = 4
_MOST_MARKS = 1500


def find_overlays(views: Iterable[View]) -> np.ndarray:
    """Return the (N, 4) boxes of the overlays in a few fields of one size, in full-size pixels.

    Each view is finished with before the next is taken, so a generator may open them in turn. Eight are plenty. An
    overlay must be seen in half of the fields, and its box covers it in all of them. In a single field, only what lies
    in a corner is taken. Scans and slides have none.
    """
    fields, size = [], np.zeros(2)
    for view in views:
        size = np.array(view.size)
        fields.append(_candidates(view))
    boxes = np.concatenate([np.empty((0, 4)), *fields])
    votes = sum((_touching(boxes, own).any(1) for own in fields), np.zeros(len(boxes)))
    in_corner = (np.minimum(boxes[:, :2], size - boxes[:, 2:]) < _CORNER * size).all(1)
    return _merged(boxes[(2 * votes >= len(fields)) & ((votes > 1) | in_corner)])


def _candidates(view: View) -> np.ndarray:
    """Return the boxes of one field's text and scale bars."""
    source = view.source
    if source.from_scanner or (source.tiled and max(view.size) > 4 * _LONGEST_SIDE):
        return np.empty((0, 4))
    shrink = max(1, max(view.size) / _LONGEST_SIDE)
    width, height = (max(1, round(side / shrink)) for side in view.size)
    pixels = View(source, Intensity(), view.frame).read(size=(width, height))
    boxes = [box for ink in _inks(pixels) for box in _drawn(ink)]
    return (np.reshape(boxes, (-1, 4)) * shrink).clip(0, view.size * 2)


def _inks(pixels: np.ndarray) -> Iterator[np.ndarray]:
    """Yield masks of the pixels that are black, white, or of a saturated colour."""
    red, green, blue = cv2.split(pixels)
    highest, lowest = np.maximum(np.maximum(red, green), blue), np.minimum(np.minimum(red, green), blue)
    # Thin strokes are blended with what is under them, so each level is taken halfway from the background's.
    yield highest < np.median(highest[::8, ::8]) / 2
    yield lowest > (np.median(lowest[::8, ::8]) + 255) / 2
    yield lowest > 245
    saturation = highest - lowest
    yield saturation > (np.median(saturation[::8, ::8]) + 200) / 2


def _drawn(ink: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the boxes of text and of scale bars in a mask, with room for their blurred edges and changing digits."""
    height, width = ink.shape
    _, labels, stats, _ = cv2.connectedComponentsWithStats(ink.view(np.uint8))
    x, y, wide, tall, area = stats.T
    boxes = np.column_stack([x, y, x + wide, y + tall]).astype(np.float64)
    placed = (y + tall < _MARGIN * height) | (y > (1 - _MARGIN) * height)
    placed &= (x > 0) & (y > 0) & (x + wide < width) & (y + tall < height)
    bars = [
        boxes[mark]
        for mark in np.flatnonzero(placed & (wide >= 5 * tall) & (wide > 0.025 * width) & (tall > 1))
        if _is_bar(labels[y[mark] : y[mark] + tall[mark], x[mark] : x[mark] + wide[mark]] == mark)
    ]
    yield from (bar + np.array([-3, -3, 3, 3]) for bar in bars)
    marks = np.flatnonzero(placed & (tall >= 6) & (tall < 0.15 * height) & (wide < 4 * tall))[:_MOST_MARKS]
    # Cells are solid or round, whereas most glyphs are thin strokes and taller than wide.
    is_glyph = (area < 0.7 * wide * tall) & (wide < 0.9 * tall)
    for row in _rows(boxes[marks]):
        glyphs = marks[row]
        line = np.append(boxes[glyphs, :2].min(0), boxes[glyphs, 2:].max(0))
        box = line + np.array([-0.6, -0.35, 0.6, 0.35]) * (line[3] - line[1])
        reach = box + np.array([0, -2, 0, 2]) * (line[3] - line[1])
        is_label = is_glyph[glyphs].any() and _touching(reach[None], np.reshape(bars, (-1, 4))).any()
        is_level = np.abs(boxes[glyphs, 1::2] - np.median(boxes[glyphs, 1::2], 0)).max(1) <= _slack(line[3] - line[1])
        if is_label or (is_glyph[glyphs] & is_level).sum() >= max(_FEWEST_GLYPHS, len(glyphs) / 3):
            yield box


def _is_bar(mask: np.ndarray) -> bool:
    """Return whether a mark is a level line of even thickness, leaving aside any ticks."""
    filled = mask.mean(1)
    return bool((filled > 0.97).sum() >= 2 and ((filled > 0.97) | (filled < 0.15)).mean() > 0.7)


def _slack(height: np.ndarray | float) -> np.ndarray:
    return np.maximum(1, 0.05 * height)


def _rows(boxes: np.ndarray) -> Iterator[list[int]]:
    """Yield the indices of each run of two or more marks that stand side by side on one baseline."""
    tall = boxes[:, 3] - boxes[:, 1]
    free = np.ones(len(boxes), bool)
    for first in np.argsort(boxes[:, 0]):
        if not free[first]:
            continue
        alike = (np.abs(boxes[:, 3] - boxes[first, 3]) <= _slack(tall[first])) & (tall < 1.6 * tall[first])
        alike &= tall > 0.6 * tall[first]
        row = [int(first)]
        free[first] = False
        while True:
            gaps = boxes[:, 0] - boxes[row[-1], 2]
            following = np.flatnonzero(free & alike & (gaps > -0.2 * tall[first]) & (gaps < 1.8 * tall[first]))
            if not following.size:
                break
            row.append(int(following[gaps[following].argmin()]))
            free[row[-1]] = False
        if len(row) > 1:
            yield row


def _touching(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the (N, M) matrix of which boxes overlap which."""
    return ((boxes[:, None, :2] < others[:, 2:]) & (boxes[:, None, 2:] > others[:, :2])).sum(2) == 2


def _merged(boxes: np.ndarray) -> np.ndarray:
    """Return whole-pixel boxes that do not overlap, each round a group that did."""
    boxes = np.hstack([np.floor(boxes[:, :2]), np.ceil(boxes[:, 2:])])
    while (touching := _touching(boxes, boxes)).sum() > len(boxes):
        boxes = np.unique([[*boxes[row, :2].min(0), *boxes[row, 2:].max(0)] for row in touching], axis=0)
    return boxes
