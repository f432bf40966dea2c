"""Trace a sperm head's outline from a mask, as a smooth polygon (K, 2)."""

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
