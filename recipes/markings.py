"""What people and glassware add to a picture: print, ink, rims and scratches. None of it is an object.

Each function returns (H, W) from 0 to 1: how much of each pixel it covers.
"""

import math
import string
from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from recipes.optics import blur, log_uniform
from recipes.shapes import wavy_line
from specks.simulate.drawing import clouds, rotation

_RINGS = "oO0QD"
"""These are left out, as nothing tells them from a cell of which only the wall shows."""
_LETTERS = [
    one for one in string.ascii_letters + string.ascii_uppercase + 4 * string.digits + ":/.-  " if one not in _RINGS
]
_TYPE_HEIGHT = 22
"""Of a capital in OpenCV's fonts at a scale of 1, in pixels."""


def _page(rng: Generator, side: int, height: float, thickness: int) -> np.ndarray:
    """Write a few lines of capitals `height` px high across the middle of a square."""
    page, font = np.zeros((side, side), np.uint8), int(rng.choice([0, 0, 0, 2, 3, 4]))
    lines, spacing = rng.integers(1, 6), height * rng.uniform(1.2, 1.8)
    for line in range(lines):
        text = "".join(rng.choice(_LETTERS, rng.integers(3, 24)))
        start = side / 2 - height * len(text) * rng.uniform(0.2, 0.6), side / 2 + spacing * (line + 0.8 - lines / 2)
        cv2.putText(page, text, np.int32(start), font, height / _TYPE_HEIGHT, 255, thickness, cv2.LINE_AA)
    return page


def _laid(page: np.ndarray, rng: Generator, shape: tuple[int, int], zoom: float = 1) -> np.ndarray:
    """Put a page's middle somewhere in the field, upright or turned, and perhaps seen from behind."""
    matrix = zoom * rotation(rng.choice([0, rng.uniform(0, math.tau)])) * (rng.choice([-1, 1]), 1)
    shift = rng.uniform(0.2, 0.8, 2) * shape[::-1] - matrix @ page.shape / 2
    return cv2.warpAffine(page, np.c_[matrix, shift], shape[::-1]).astype(np.float32) / 255


def _print(rng: Generator, shape: tuple[int, int]) -> np.ndarray:
    height = log_uniform(rng, 8, 90)
    return _laid(_page(rng, 2 * max(shape), height, math.ceil(height * rng.uniform(0.04, 0.16))), rng, shape)


def _dotted_print(rng: Generator, shape: tuple[int, int]) -> np.ndarray:
    """Write as an ink jet does, in dots on a lattice."""
    pitch, fine = log_uniform(rng, 1.5, 22), 8
    dots = _page(rng, min(round(2 * max(shape) / pitch) + 8, 96), rng.uniform(7, 11), 1) > 110
    page = np.zeros((fine * len(dots),) * 2, np.uint8)
    radius = fine * rng.uniform(0.35, 0.7)
    for centre in (np.argwhere(dots.T) + rng.normal(0.5, 0.07, (dots.sum(), 2))) * fine:
        cv2.circle(page, np.int32(8 * centre), round(8 * radius * rng.uniform(0.9, 1.1)), 255, -1, cv2.LINE_AA, 3)
    return _laid(blur(page, max(0.4 * fine / pitch, 0.6)), rng, shape, pitch / fine)


def _strokes(rng: Generator, shape: tuple[int, int]) -> np.ndarray:
    """Draw a pen's strokes, or scratches. They are far longer than an object."""
    lines, thickness = np.zeros(shape, np.uint8), log_uniform(rng, 1, 16)
    for _ in range(rng.integers(1, 4)):
        path = wavy_line(rng, rng.normal(0, 0.1 * thickness), 0.05 * thickness * rng.random())
        path = (path - path.mean(0)) @ rotation(rng.uniform(0, math.tau)) * max(shape) * rng.uniform(1.5, 3)
        corners = np.int32(8 * (path + rng.uniform(0, shape[::-1])))
        cv2.polylines(lines, [corners], False, 255, round(thickness), cv2.LINE_AA, 3)
    return lines / 255 * (1 + rng.uniform(0, 0.4) * clouds(rng, *shape, rng.uniform(2, 12))).clip(0, 1)


def _rim(rng: Generator, shape: tuple[int, int]) -> np.ndarray:
    """Draw the wall of a dish, a well or a tray: bands along an arc, which glints break up."""
    radius, way = log_uniform(rng, 100, 4000), rotation(rng.uniform(0, math.tau))[0]
    x, y = rng.uniform(0, shape[::-1]) - radius * way
    across, down = np.arange(shape[1]) - x, np.arange(shape[0])[:, None] - y
    outward, along = np.hypot(across, down) - radius, np.arctan2(down * way[0] - across * way[1], radius) * radius
    width, cover = log_uniform(rng, 8, 90), np.zeros(shape)
    for _ in range(rng.integers(2, 8)):
        offset, thickness = width * rng.uniform(-0.5, 0.5), width * log_uniform(rng, 0.015, 0.2)
        knots = np.arange(-2 * max(shape), 2 * max(shape), log_uniform(rng, 6, 100))
        strength = np.interp(along, knots, rng.normal(0.6, rng.choice([0.05, 0.4]), len(knots)))
        cover += strength * np.exp(-(np.abs((outward - offset) / max(thickness, 0.6)).clip(max=4) ** 3))
    return cover.clip(0, 1)


MARKINGS: dict[str, Callable[[Generator, tuple[int, int]], np.ndarray]] = {
    "print": _print,
    "dotted print": _dotted_print,
    "strokes": _strokes,
    "rim": _rim,
}
