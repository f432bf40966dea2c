"""A head's outline as a polygon (K, 2), and what is measured on it."""

import math
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from specks.labels.outlines import trace

POINTS = 64
FEWEST_PIXELS = 16


def outline_near(mask: np.ndarray, point: np.ndarray) -> np.ndarray | None:
    """The smoothed edge of the piece of a boolean mask that holds `point`, or else is nearest. Crumbs do not count."""
    rings = [ring.astype(np.float32) for ring in trace(mask) if len(ring) > 3]
    areas = [cv2.contourArea(ring) for ring in rings]
    least = max(FEWEST_PIXELS, 0.2 * max(areas, default=0))
    pieces = [ring for ring, area in zip(rings, areas, strict=True) if area >= least]
    if not pieces:
        return None
    ring = max(pieces, key=lambda piece: cv2.pointPolygonTest(piece, point.tolist(), True))
    # The steps of pixel edges would add a quarter to the perimeter.
    return resampled(gaussian_filter1d(resampled(ring, 4 * POINTS), 2.5, axis=0, mode="wrap"), POINTS)


def resampled(ring: np.ndarray, count: int) -> np.ndarray:
    closed = np.vstack([ring, ring[:1]]).astype(np.float64)
    travelled = np.concatenate([[0], np.hypot(*np.diff(closed, axis=0).T).cumsum()])
    stops = np.linspace(0, travelled[-1], count, endpoint=False)
    return np.column_stack([np.interp(stops, travelled, column) for column in closed.T])


def bounds(outline: np.ndarray) -> np.ndarray:
    return np.concatenate([outline.min(0), outline.max(0)])


def frame(axis: np.ndarray) -> np.ndarray:
    """Rows along and across a unit vector."""
    return np.array([axis, [-axis[1], axis[0]]])


@dataclass(frozen=True, eq=False)
class Measures:
    """In the outline's own pixels. Length and width are its extents along and across the long axis of its moments."""

    centroid: np.ndarray
    centre: np.ndarray
    """Halfway along the length and the width."""
    axis: np.ndarray
    """A unit vector."""
    length: float
    width: float
    area: float
    perimeter: float

    @classmethod
    def of(cls, outline: np.ndarray, towards: np.ndarray | None = None) -> Self:
        """The axis takes the sign that agrees with `towards`."""
        origin = outline.mean(0)
        ring = (outline - origin).astype(np.float32)
        m = cv2.moments(ring)
        angle = math.atan2(2 * m["mu11"], m["mu20"] - m["mu02"]) / 2
        axis = np.array([math.cos(angle), math.sin(angle)])
        axis = -axis if towards is not None and axis @ towards < 0 else axis
        low, high = bounds(ring @ frame(axis).T).reshape(2, 2)
        centroid = origin + np.array([m["m10"], m["m01"]]) / max(m["m00"], 1e-9)
        length, width = (high - low).tolist()
        return cls(
            centroid, origin + (low + high) / 2 @ frame(axis), axis, length, width, m["m00"], cv2.arcLength(ring, True)
        )

    @property
    def square(self) -> np.ndarray:
        """What DNet is to give: (x, y, half the side) of the square that holds the head once it is turned level."""
        return np.array([*self.centre, max(self.length, self.width) / 2])

    @property
    def degrees(self) -> float:
        """Clockwise from +x, as the picture is shown."""
        return math.degrees(math.atan2(self.axis[1], self.axis[0])) % 360
