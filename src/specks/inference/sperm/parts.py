"""Outline a head's acrosome and vacuoles from its stain: every usual dye leaves them paler than the nucleus."""

from itertools import product

import cv2
import numpy as np
import shapely

from specks.core.measure import Shape
from specks.core.raster import coverage
from specks.inference.sperm.outline import outline_near
from specks.inference.sperm.spots import Window
from specks.metrics.outlines import polygon
from specks.model.card import ACROSOME, VACUOLE

SIDE, SHARE = 80, 0.8
"""A head is looked at in a square of this many pixels, and its length is this share of that."""
CLEAR_STAIN = 0.1
"""An acrosome is paler than the nucleus by this share of the nucleus's contrast with the background."""
GLARE = 60
"""Grey levels that are added before taking logarithms, so that the darkest parts do not draw the border back."""
VACUOLE_STAIN = 0.2
"""A vacuole is paler than what surrounds it by this share of the same contrast."""
VACUOLE_SCALES = (2, 3, 4.5, 6.5)
"""The deviations, in pixels of the square, of the spots that are looked for."""

_STEPS = (np.arange(SIDE) + 0.5) * 2 / SIDE - 1
_BORDERS = np.array(list(product(np.linspace(-0.4, 0.4, 5), np.linspace(-0.8, 0.8, 5))))
"""The slopes and bends that the acrosome's border may have."""
_RIM = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))
_VACUOLE_SIZE = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (15, 15))


def outline_parts(pixels: np.ndarray, outline: np.ndarray, direction: np.ndarray) -> dict[str, tuple[np.ndarray, ...]]:
    """Return the outlines of the acrosome, if one shows, and of each vacuole.

    Args:
        pixels: RGB round the head.
        outline: The head's (K, 2) polygon, in those pixels.
        direction: A vector towards its front.
    """
    window = Window.on(Shape.of(outline, direction), SHARE)
    ring, colours = window.inward(outline), window.cut(pixels, SIDE).astype(np.float32)
    grey = colours.mean(2)
    head = (coverage(ring, SIDE) >= 0.5).astype(np.uint8)
    inner = cv2.erode(head, _RIM) > 0  # blur makes the rim pale all round
    if not inner.any() or (dark := np.quantile(grey[inner], 0.25)) >= (light := np.median(grey[head == 0])):
        return {}
    density = _density(colours, head, inner)
    parts = {ACROSOME: _acrosome(-density, inner, ring), VACUOLE: _vacuoles(grey / (light - dark), inner)}
    return {name: tuple(map(window.outward, rings)) for name, rings in parts.items()}


def _density(colours: np.ndarray, head: np.ndarray, inner: np.ndarray) -> np.ndarray:
    """Return the density of the colour that the stain absorbs most, without vacuoles: 0 on glass, 1 in the nucleus."""
    light, dark = np.median(colours[head == 0], 0) + GLARE, np.quantile(colours[inner], 0.25, 0) + GLARE
    colour = int((light / dark).argmax())
    opened = cv2.morphologyEx(colours[..., colour] + GLARE, cv2.MORPH_OPEN, _VACUOLE_SIZE)
    return np.log(light[colour] / opened) / max(np.log(light[colour] / dark[colour]), 1e-3)


def _acrosome(grey: np.ndarray, inner: np.ndarray, ring: np.ndarray) -> list[np.ndarray]:
    """Find the parabola across the head that best parts it into a dark back and a pale front, by Otsu's criterion."""
    rows, columns = np.nonzero(inner)
    x, y, values = _STEPS[columns], _STEPS[rows], grey[inner] - grey[inner].mean()
    along = x - _BORDERS @ [y, y**2]
    order = along.argsort(1)
    behind, sums = np.arange(1, len(x)), values[order].cumsum(1)[:, :-1]
    steps = -sums * len(x) / (behind * (len(x) - behind))
    if not steps.size:
        return []
    best = np.unravel_index((steps * np.abs(sums)).argmax(), steps.shape)
    if steps[best] < CLEAR_STAIN:
        return []
    across = np.linspace(-1, 1, 33)
    border = np.column_stack([along[best[0], order[best]] + _BORDERS[best[0]] @ [across, across**2], across])
    front = polygon(ring).intersection(shapely.Polygon([*border, (3, 1), (3, -1)]))
    return [np.array(piece.exterior.coords[:-1]) for piece in shapely.get_parts(front) if piece.area > 0.01]


def _vacuoles(grey: np.ndarray, inner: np.ndarray) -> list[np.ndarray]:
    """Outline the spots that are paler than their surroundings in every direction, at about half their height."""
    heights = []
    for scale in VACUOLE_SCALES:
        smooth = cv2.GaussianBlur(grey, (0, 0), scale)
        xx, yy, xy = (cv2.Sobel(smooth, cv2.CV_32F, *order, scale=0.25) for order in ((2, 0), (0, 2), (1, 1)))
        # The weaker of the Hessian's curvatures, scaled so that it is the height of a Gaussian spot of this size.
        heights.append(-4 * scale**2 * ((xx + yy) / 2 + np.hypot((xx - yy) / 2, xy)))
    height = np.max(heights, 0) * inner
    count, spots = cv2.connectedComponents((height > VACUOLE_STAIN / 3).astype(np.uint8))
    each = (height * (spots == number) for number in range(1, count))
    rings = (outline_near(own > own.max() / 3, np.full(2, SIDE / 2)) for own in each if own.max() >= VACUOLE_STAIN)
    return [2 * ring[::4] / SIDE - 1 for ring in rings if ring is not None]
