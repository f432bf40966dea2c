"""Trace masks into polygons that run along the pixels' edges."""

from collections.abc import Sequence

import cv2
import numpy as np

from specks.core.holes import join_holes
from specks.images.limits import MAX_PIXELS
from specks.labels.marks import Mark, polygon


def trace(mask: np.ndarray, left: float = 0, top: float = 0, *, holes: bool = False) -> list[np.ndarray]:
    """Trace each piece of a boolean mask whose corner is at (`left`, `top`): its outer edge, or its `holes` too."""
    # OpenCV goes through pixels' centres. At twice the size, each of those lies beside one corner of a real pixel.
    doubled = mask.astype(np.uint8).repeat(2, 0).repeat(2, 1)
    contours, tree = cv2.findContours(doubled, cv2.RETR_CCOMP if holes else cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    pieces: dict[int, list[np.ndarray]] = {}
    for at, contour in enumerate(contours):  # A piece's outer edge comes before its holes.
        ring = (contour[:, 0] + 1) // 2
        ring = ring[(ring != np.concatenate([ring[-1:], ring[:-1]])).any(1)] + np.array([left, top], np.float64)
        pieces.setdefault(at if tree[0, at, 3] < 0 else tree[0, at, 3], []).append(ring)
    return [join_holes(outer, inner) for outer, *inner in pieces.values()]


def decode_runs(runs: Sequence[int], rows: int, columns: int) -> np.ndarray:
    """Decode a run-length mask, row by row. The first run is background."""
    if rows * columns > MAX_PIXELS:
        raise ValueError(f"a run-length mask covers more than the limit of {MAX_PIXELS:,} pixels")
    if min(runs, default=0) < 0 or sum(runs) != rows * columns:
        raise ValueError("the runs of a mask do not add up to its size")
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(rows, columns)


def from_mask(name: str, mask: np.ndarray, left: float = 0, top: float = 0) -> Mark:
    """Build one object from all the pixels of a boolean mask."""
    x, y, width, height = cv2.boundingRect(np.ascontiguousarray(mask, np.uint8))
    if not width:
        return Mark(name)
    return polygon(name, trace(mask[y : y + height, x : x + width], left + x, top + y, holes=True))
