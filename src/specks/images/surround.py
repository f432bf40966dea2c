"""Find where the specimen ends and its surround begins: at an eyepiece's field stop, a dish's rim or a black border.

A rim is found by fitting an ellipse to edge points, with RANSAC. It is told from a cell, a breast or a shadow by being
machined: a sharp edge follows the ellipse nearly all the way round. An ellipse is held as the (2, 3) affine map that
takes the unit circle to it.
"""

import math
from functools import reduce

import cv2
import numpy as np

from specks.images.source import Region

_SMALLEST_SIDE = 200
"""In pixels. A smaller disc is one object, and a smaller image is a crop."""
_HAIRLINE = 6
"""In pixels. A black line this wide along a side is a camera's or a chamber's, and not a border."""
_FAINTEST = 0.01
"""The least step that is an edge, as a share of the brightest value."""
_CLEAR = 3
"""A difference is clear if it is this many times the usual one."""
_DECISIVE = 0.75
"""The share of an outline that must follow an edge, where it lies in the frame."""
_ON_DARK, _ON_LIGHT = (1 / 3, 0.75), (2 / 3, 0.88)
"""A rim's least width, as a share of the frame's shorter side, and the least ratio of its axes. A large egg or cell
has a light surround too, so on one the rim must be rounder and nearly fill the frame."""
_WALL = 0.03
"""The share of a Petri dish's radius that is left out as lid and wall. Colonies grow to within 0.04 of the rim."""


class _Rays:
    """Evenly spaced places along rays from the centre of the unit circle."""

    def __init__(self, count: int, first: float, last: float, places: int) -> None:
        angles, radii = (np.arange(count) + 0.5) * 2 * np.pi / count, np.linspace(first, last, places)
        x, y = np.outer(np.cos(angles), radii), np.outer(np.sin(angles), radii)
        self._places = np.array([x, y, np.ones_like(x)], np.float32)
        x, y = ((axis[:, 1:] + axis[:, :-1]).ravel() / 2 for axis in (x, y))
        # At the steps that lie on an ellipse, the last term is a weighted sum of the others. They are scaled so that
        # what is left over elsewhere is the distance from the ellipse, in steps.
        terms = np.array([x, y, np.ones_like(x), x * x - y * y, 2 * x * y, x * x + y * y])
        self._terms = (terms / (2 * np.hypot(x, y) * (radii[1] - radii[0]))).T.copy()
        # RANSAC's draws of five points are spread round the circle, and fixed so that an image always gives one result.
        draws = np.random.default_rng(0).random((count**2 // 40, 6))
        self._draws = ((draws[:, :5] + np.arange(5)) / 5 + draws[:, 5:]) % 1

    def sample(self, pixels: np.ndarray, ellipse: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the (rays, places, channels) values along an ellipse's rays, and which places lie in the frame."""
        x, y = (ellipse.astype(np.float32) @ self._places.reshape(3, -1) - 0.5).reshape(2, *self._places.shape[1:])
        values = cv2.remap(pixels, x, y, cv2.INTER_LINEAR).astype(np.float32).reshape(*x.shape, -1)
        return values, (np.minimum(x, y) > 1) & (x < pixels.shape[1] - 2) & (y < pixels.shape[0] - 2)

    def fit(self, pixels: np.ndarray, start: np.ndarray, support: float, refits: int = 1) -> np.ndarray | None:
        """Return the ellipse that best follows the edges on the rays of `start`, if a share `support` of it does."""
        values, seen = self.sample(pixels, start)
        seen = seen[:, 1:] & seen[:, :-1]
        every_channel = np.ones(values.shape[2], np.float32)
        steps = np.abs(values[:, 1:] - values[:, :-1]) @ every_channel * seen
        usual = np.sort(steps[seen])[seen.sum() // 6] if seen.any() else 0
        faintest = _FAINTEST * values.max() * values.shape[2]
        is_edge = steps > _CLEAR * usual + faintest
        is_peak = is_edge & (steps == cv2.dilate(steps, np.ones((1, 5), np.uint8)))
        if np.count_nonzero(is_peak) < len(seen) / 6:
            return None
        # A surround is plain, so an edge counts for less the more edges lie further out on its ray.
        outer = (steps * is_peak)[:, ::-1].cumsum(1)[:, ::-1]
        # It is also unlike the field, so a ray that leaves the frame without crossing the rim counts for little.
        ends = values[np.arange(len(seen)), seen.sum(1)]
        unlike = np.abs(ends - np.sort(values[:, 0], 0)[len(seen) // 2]) @ every_channel
        terms, unlike = self._terms[is_peak.ravel()], unlike.clip(faintest / 2, 10 * faintest)
        weights = steps[is_peak] ** 2.5 / outer[is_peak] ** 2 * unlike[is_peak.nonzero()[0]]
        drawn = terms[np.searchsorted(total := weights.cumsum(), self._draws * total[-1])]
        drawn[::2, 1::2] = 0  # Half of the guesses are circles, which need only three true points.
        conics = _conics(drawn.transpose(0, 2, 1) @ drawn)
        inliers = np.abs(conics @ terms[:, :5].T - terms[:, 5]) < 1
        near = inliers[(inliers @ weights * (np.hypot(*conics.T[3:]) < 1 / 3)).argmax()]
        for _ in range(refits):
            conic = _conics((terms.T * (weights / total[-1] * near)) @ terms)
            on_it = (np.abs(self._terms @ np.append(conic, -1)) < 1).reshape(seen.shape) & seen
            near = on_it[is_peak]
        followed = (on_it & is_edge & (_CLEAR * steps > outer - steps)).any(1).sum()
        # A short arc is less evidence than a whole circle, so more of it must follow an edge.
        needed = max(support * on_it.any(1).sum() + len(seen) / 32, len(seen) / 6)
        if followed < needed or math.hypot(*conic[3:]) > 1 / 3:
            return None
        form = np.array([[1 - conic[3], -conic[4]], [-conic[4], 1 + conic[3]]])
        centre = np.linalg.solve(form, conic[:2] / 2)
        squares, axes = np.linalg.eigh(form / max(conic[2] + centre @ form @ centre, 1e-9))
        return start @ np.vstack([np.column_stack([axes / np.sqrt(squares) @ axes.T, centre]), (0, 0, 1)])


def _conics(sums: np.ndarray) -> np.ndarray:
    """Return the least-squares weights of the first five terms, from the (..., 6, 6) sums of the terms' products."""
    # A slight pull towards a circle steadies the fit to short arcs, and gives a draw that repeats a point a solution.
    pull = np.diag([1e-9, 1e-9, 1e-9, 1e-4, 1e-4]) * (sums[..., 2:3, 2:3] + 1)
    return np.linalg.solve(sums[..., :5, :5] + pull, sums[..., :5, 5:])[..., 0]


_ACROSS_FRAME, _NEAR_RIM, _ACROSS_RIM = _Rays(48, 0.1, 1, 36), _Rays(96, 0.7, 1.3, 41), _Rays(128, 0.75, 1.2, 91)
_INSIDE, _AT_WALL, _OUTSIDE = _Rays(64, 0.62, 0.78, 33), _Rays(64, 0.8, 1 - _WALL, 33), _Rays(128, 1.08, 1.1, 2)


def may_have_surround(pixels: np.ndarray, shrink: float) -> bool:
    """Return whether a frame is worth searching at full size, from a picture that is `shrink` times smaller."""
    if not _is_searchable(pixels, shrink):
        return False
    pixels = _as_numbers(pixels)
    depth = max(0, int(_HAIRLINE / shrink) - 1)
    return _black_and_lit(pixels, depth) is not None or _rough_rim(pixels) is not None


def find_field_of_view(pixels: np.ndarray) -> np.ndarray | None:
    """Return the (N, 2) convex polygon round the specimen in (H, W) or (H, W, channels) pixels, or None for all."""
    if not _is_searchable(pixels):
        return None
    pixels = _as_numbers(pixels)
    box, border = (0, 0, *pixels.shape[1::-1]), None
    if levels := _black_and_lit(pixels, _HAIRLINE):
        # The rim is sought in what is not black, so that an added border changes nothing.
        brightness = _brightness(pixels)
        x, y, width, height = cv2.boundingRect((brightness > 2 * levels[0]).view(np.uint8))
        box, border = (x, y, x + width, y + height), _inside_border(brightness, *levels)
    x0, y0, x1, y1 = box
    if min(x1 - x0, y1 - y0) < _SMALLEST_SIDE or (rim := _rim(pixels[y0:y1, x0:x1])) is None:
        return None if border is None else _corners(border)
    angles = np.linspace(0, 2 * np.pi, 96, endpoint=False)
    outline = (rim @ [np.cos(angles), np.sin(angles), np.ones_like(angles)]).T.astype(np.float32)
    cut = cv2.intersectConvexConvex(outline, _corners((0, 0, x1 - x0, y1 - y0)).astype(np.float32))[1]
    return cv2.convexHull(cut.round())[:, 0].astype(np.float64) + np.array([x0, y0])


def _is_searchable(pixels: np.ndarray, shrink: float = 1) -> bool:
    """Return whether a picture is more than a crop, and no longer than OpenCV can sample."""
    return min(pixels.shape[:2]) * shrink >= _SMALLEST_SIDE and max(pixels.shape[:2]) < np.iinfo(np.int16).max


def _as_numbers(pixels: np.ndarray) -> np.ndarray:
    """Return finite values of a type that OpenCV takes, in at most three channels."""
    if pixels.ndim == 3 and pixels.shape[2] > 3:
        pixels = _brightness(pixels)
    return pixels if pixels.dtype in (np.uint8, np.uint16) else np.nan_to_num(pixels.astype(np.float32), False, 0, 0, 0)


def _brightness(pixels: np.ndarray) -> np.ndarray:
    """Return the brightest channel of each pixel."""
    return pixels if pixels.ndim == 2 else reduce(np.maximum, np.moveaxis(pixels, 2, 0))


def _corners(box: Region) -> np.ndarray:
    x0, y0, x1, y1 = box
    return np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1)], np.float64)


def _rough_rim(pixels: np.ndarray) -> np.ndarray | None:
    """Return an ellipse that is near the rim, from a few rays across the frame."""
    height, width = pixels.shape[:2]
    # A sparse field ends here, since without its small objects it has hardly a step in it.
    ground = cv2.medianBlur(pixels[height // 64 :: max(1, height // 32), width // 64 :: max(1, width // 32)], 5)
    steps = _brightness(cv2.morphologyEx(ground, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)))
    if np.count_nonzero(steps > 2 * _CLEAR * _FAINTEST * ground.max()) < steps.size / 20:
        return None
    reach = math.hypot(width, height) / 2
    rim = _ACROSS_FRAME.fit(pixels, np.array([(reach, 0, width / 2), (0, reach, height / 2)]), _DECISIVE / 2)
    return rim if rim is not None and _has_surround(pixels, rim, slack=1.15) else None


def _radius(ellipse: np.ndarray) -> float:
    return math.sqrt(np.linalg.det(ellipse[:, :2]))


def _has_surround(pixels: np.ndarray, rim: np.ndarray, slack: float = 1.0) -> bool:
    """Return whether what lies outside an ellipse is plain, and unlike what lies inside. Round a bubble it is not.

    `slack` is the factor by which a rough ellipse's size and shape may be off.
    """
    field, texture = _level_and_variation(*_INSIDE.sample(pixels, rim))
    surround, variation = _level_and_variation(*_OUTSIDE.sample(pixels, rim))
    is_dark = 2 * surround.max() < field.max()
    # On a light surround the field must be plain as well, as agar is and an egg is not.
    usual = (variation if is_dark else max(variation, texture)) + _FAINTEST * field.max()
    if np.abs(field - surround).max() < _CLEAR * usual:
        return False
    least_width, least_aspect = _ON_DARK if is_dark else _ON_LIGHT
    longer, shorter = np.linalg.svd(rim[:, :2], compute_uv=False)
    return bool(2 * longer * slack > least_width * min(pixels.shape[:2]) and shorter * slack > least_aspect * longer)


def _level_and_variation(values: np.ndarray, seen: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the median colour at the middle of the rays, and the median difference from one ray to the next."""
    middle = (seen.shape[1] - 1) // 2
    ring = values[seen[:, middle], middle]
    if len(ring) < 2:
        return np.zeros(1), math.inf
    return np.sort(ring, 0)[len(ring) // 2], np.sort(np.abs(ring[1:] - ring[:-1]).max(1))[len(ring) // 2 - 1]


def _rim(pixels: np.ndarray) -> np.ndarray | None:
    """Return the ellipse round an eyepiece's field, or round the inside of a dish."""
    if (rim := _rough_rim(pixels)) is None or 2 * _radius(rim) < _SMALLEST_SIDE:
        return None
    # A step along a ray is then a pixel or two, and the blur evens out noise over one step.
    shrink = max(1, int(_radius(rim) / _SMALLEST_SIDE))
    small = cv2.resize(pixels, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
    rim = rim / shrink
    small = cv2.GaussianBlur(small.astype(np.float32), (0, 0), max(1, _radius(rim) / _SMALLEST_SIDE))
    for rays, support in (_NEAR_RIM, _DECISIVE / 2), (_ACROSS_RIM, _DECISIVE / 2), (_ACROSS_RIM, _DECISIVE):
        if (rim := rays.fit(small, rim, support, refits=4)) is None:
            return None
    if not _has_surround(small, rim):
        return None
    # A dish's wall shows as rings, so that the brightness swings to and fro along a ray.
    inside, at_wall = (_swing(*rays.sample(small, rim)) for rays in (_INSIDE, _AT_WALL))
    return rim * shrink * ([1 - _WALL, 1 - _WALL, 1] if at_wall > _CLEAR * (inside + _FAINTEST * small.max()) else 1)


def _swing(values: np.ndarray, seen: np.ndarray) -> float:
    """Return how much the brightness rises and falls along the usual ray, beyond what it gains or loses overall."""
    steps = np.diff(values[seen.all(1)].mean(2))
    return float(np.quantile(np.abs(steps).sum(1) - np.abs(steps.sum(1)), 0.25)) if len(steps) else 0.0


def _black_and_lit(pixels: np.ndarray, depth: int) -> tuple[float, float] | None:
    """Return the levels of the darkest side, `depth` pixels in, and of what is lit, if that side is far darker."""
    height, width = pixels.shape[:2]
    rows, columns = (np.linspace(depth, side - 1 - depth, 16, dtype=int) for side in (height, width))
    grid = _brightness(pixels[rows[:, None], columns])
    black = float(np.array([grid[0], grid[-1], grid[:, 0], grid[:, -1]]).mean(1).min())
    lit = grid[grid > 2 * _CLEAR * black]
    return (black, float(np.median(lit))) if black >= 0 and lit.size > grid.size / 10 else None


def _inside_border(brightness: np.ndarray, black: float, lit: float) -> Region | None:
    """Return the box that a black border leaves, if it is lit all the way round and ends sharply."""
    is_lit = brightness > black + (lit - black) / _CLEAR
    # Half of the fullest line passes over captions and JPEG's ringing.
    columns, rows = (np.flatnonzero(counts > counts.max() / 2) for counts in (is_lit.sum(0), is_lit.sum(1)))
    x0, y0, x1, y1 = int(columns[0]), int(rows[0]), int(columns[-1]) + 1, int(rows[-1]) + 1
    inside = brightness[y0:y1, x0:x1]
    sides = *inside[[0, -1]], *inside.T[[0, -1]]
    # A mammogram's film is padded with black too, but is far brighter along the chest wall than elsewhere.
    least = black + (max(lit, *map(np.median, sides)) - black) / _CLEAR
    widest = max(x0, y0, is_lit.shape[1] - x1, is_lit.shape[0] - y1)
    if widest <= _HAIRLINE or min((side > least).mean() for side in sides) < _DECISIVE:
        return None
    across, down = brightness[y0:y1].T, brightness[:, x0:x1]
    beyond = across[:x0][-3:], across[x1:][:3], down[:y0][-3:], down[y1:][:3]
    is_sharp = all(np.median(lines) < black + (lit - black) / _CLEAR / 2 for lines in beyond if lines.size)
    return (x0, y0, x1, y1) if is_sharp else None
