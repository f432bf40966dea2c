"""Find the lit field of an image that has a black surround: an eyepiece's field stop, or an added border."""

import math

import cv2
import numpy as np

from specks.images.view import View

_SMALLEST_SIDE = 128
"""A smaller image with a bright disc on black is a crop of one object."""
_LARGEST_TILED = 2**25
_GRID = 32
_HAIRLINE = 2
"""Many cameras leave a black line this wide along an edge, which is not worth a search."""
_SMALLEST_FIELD = 0.1
"""As a fraction of the frame."""
_EDGE_LEVEL = 0.35
"""Where between black and the field's brightness its edge lies."""
_RIM = 0.03
"""How far a field's edge may stray from an ellipse, as a fraction of its radius."""


def lit_field(view: View, scale: float = 1.0) -> np.ndarray | None:
    """Return the (N, 2) convex polygon of a frame's lit field, or None if the whole frame shows specimen.

    The polygon is in full-size pixels, and does not depend on the view's intensity rule. `scale` is the factor at which
    the caller reads the whole frame, so that an ordinary field is decoded only once. Scans and slides give None.
    """
    source = view.source
    if source.from_scanner or source.inverted or (source.tiled and math.prod(view.size) > _LARGEST_TILED):
        return None
    level = view.level_for(1 / scale)
    if level and not _thresholds(source.read(view.frame, level=level)):
        return None
    return find_lit_field(source.read(view.frame))


def find_lit_field(pixels: np.ndarray) -> np.ndarray | None:
    """Return the (N, 2) convex polygon of the lit field in (H, W) or (H, W, channels) pixels, or None.

    A lit field is an ellipse, which the frame may cut, or an upright rectangle. It is lit right up to a sharp edge, and
    is near black beyond it. Bright objects on a dark background are neither.
    """
    if min(pixels.shape[:2]) < _SMALLEST_SIDE or not (thresholds := _thresholds(pixels)):
        return None
    brightness = _brightness(pixels)
    for threshold in thresholds:
        if (polygon := _outline(brightness, threshold)) is not None:
            return polygon
    return None


def _brightness(pixels: np.ndarray) -> np.ndarray:
    """Return the brightest channel of each pixel."""
    if pixels.ndim == 2:
        return pixels
    brightest = pixels[..., 0]
    for channel in range(1, pixels.shape[2]):
        brightest = np.maximum(brightest, pixels[..., channel])
    return brightest


def _thresholds(pixels: np.ndarray) -> list[float]:
    """Return the levels that could part a field from a surround, highest first, from a coarse grid of pixels.

    There are none unless a corner is far darker than one solid region. This quick test settles ordinary images.
    """
    if min(pixels.shape[:2]) < _GRID:
        return []
    pixels = pixels[_HAIRLINE:-_HAIRLINE, _HAIRLINE:-_HAIRLINE]
    height, width = pixels.shape[:2]
    black = min(
        max(float(pixels[row, columns].max()), float(pixels[rows, column].max()))
        for row, rows in ((0, np.s_[:8]), (-1, np.s_[-8:]))
        for column, columns in ((0, np.s_[:8]), (-1, np.s_[-8:]))
    )
    down, across = max(1, height // _GRID), max(1, width // _GRID)
    grid = _brightness(pixels[down // 2 :: down, across // 2 :: across])
    lit = np.sort(grid[grid > 3 * black])
    if not black >= 0 or lit.size < _SMALLEST_FIELD * grid.size:
        return []
    # The field is as bright as the brightest part of the image, or is the dim background of brighter objects.
    levels = float(lit[-1 - grid.size // 20]), float(lit[lit.size // 2]), black
    thresholds = dict.fromkeys(black + _EDGE_LEVEL * (level - black) for level in levels)
    sides = pixels[0, ::across], pixels[-1, ::across], pixels[::down, 0], pixels[::down, -1]
    darkest_side = min(float(side.max()) for side in sides)
    return [threshold for threshold in thresholds if _is_solid(grid, threshold, darkest_side <= threshold)]


def _is_solid(grid: np.ndarray, threshold: float, has_dark_side: bool) -> bool:
    """Return whether the bright part of a grid is one region, which does not just fade into a shadow."""
    lit = (grid > threshold).astype(np.uint8)
    points = cv2.findNonZero(lit)
    if points is None or len(points) < 0.75 * cv2.contourArea(cv2.convexHull(points)):
        return False
    edge = grid[lit > cv2.erode(lit, np.ones((3, 3), np.uint8))]
    return bool(2 * np.count_nonzero(edge > 1.6 * threshold) > edge.size) if edge.size else has_dark_side


def _outline(brightness: np.ndarray, threshold: float) -> np.ndarray | None:
    """Return the polygon round what is brighter than `threshold`, if it has the shape of a lit field."""
    lit = (brightness > threshold).view(np.uint8)
    contours = cv2.findContours(lit, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    # Dark rulings may cut a field into parts. What is smaller than those is noise, or text on the surround.
    parts = [contour for contour in contours if cv2.contourArea(contour) > 0.003 * lit.size]
    if not parts:
        return None
    centres = cv2.convexHull(np.concatenate(parts)).reshape(-1, 1, 2)
    hull = cv2.convexHull((centres + np.array([(0, 0), (1, 0), (0, 1), (1, 1)], np.int32)).reshape(-1, 2))[:, 0]
    (x0, y0), (x1, y1) = hull.min(0), hull.max(0)
    area = cv2.contourArea(hull)
    stray = cv2.countNonZero(cv2.fillConvexPoly(lit.copy(), hull, 0))
    if area < _SMALLEST_FIELD * lit.size or stray > 0.01 * lit.size:
        return None
    if area < 0.995 * (x1 - x0) * (y1 - y0) and _is_ellipse(brightness[y0:y1, x0:x1], threshold, hull - (x0, y0)):
        return cv2.approxPolyDP(hull, math.sqrt(area) / 2000, True)[:, 0].astype(np.float64)
    return _rectangle(lit, x0, y0, x1, y1)


def _is_ellipse(brightness: np.ndarray, threshold: float, hull: np.ndarray) -> bool:
    """Return whether a hull follows a sharp elliptical edge wherever it leaves the sides of `brightness`, its box."""
    size = np.array(brightness.shape[::-1])
    closed = np.vstack([hull, hull[:1]])
    along = np.append(0, np.hypot(*np.diff(closed, axis=0).T).cumsum())
    points = np.column_stack([np.interp(np.linspace(0, along[-1], 720), along, axis) for axis in closed.T])
    points = points[((points > 2) & (points < size - 2)).all(1)]
    if len(points) < 20:
        return False
    centre, axes, degrees = cv2.fitEllipseDirect(points.astype(np.float32))
    if not min(axes) > 0.5 * max(axes) or min(axes) < 0.8 * size.min():
        return False
    angles = np.linspace(0, 2 * np.pi, 720)
    rim = (axes[0] * np.cos(angles) + 1j * axes[1] * np.sin(angles)) / 2 * np.exp(1j * np.radians(degrees))

    def ring(radius: float) -> np.ndarray:
        places = np.floor(np.column_stack([rim.real, rim.imag]) * radius + centre).astype(int)
        x, y = places[((places >= 0) & (places < size)).all(1)].T
        return brightness[y, x]

    inner, outer = ring(1 - _RIM), ring(1 + _RIM)
    if not (inner.size and outer.size):
        return False
    is_sharp = np.median(outer) < 0.3 * np.median(inner)  # What merely fades, as under vignetting, is still specimen.
    return bool(is_sharp and (inner > threshold).mean() > 0.8 and (outer > threshold).mean() < 0.05)


def _rectangle(lit: np.ndarray, x0: int, y0: int, x1: int, y1: int) -> np.ndarray | None:
    """Return a box's corners if it is smaller than the frame, and is lit along each side that borders on black."""
    height, width = lit.shape
    inside = lit[y0:y1, x0:x1]
    sides = (inside.T, x0), (inside, y0), (inside.T[::-1], width - x1), (inside[::-1], height - y1)
    insets = []
    for lines, border in sides:
        # JPEG's ringing can light a few pixels of the border.
        is_edge = lines[:3].mean(1) > 0.6
        if border and not is_edge.any():
            return None
        insets.append(int(is_edge.argmax()) if border else 0)
    if inside.size == lit.size:
        return None
    x0, y0, x1, y1 = x0 + insets[0], y0 + insets[1], x1 - insets[2], y1 - insets[3]
    return np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1)], np.float64)
