"""Register two thumbnails and measure their similarity."""

from dataclasses import dataclass

import cv2
import numpy as np

from specks.images.surround import find_field_of_view
from specks.labels.audit.fingerprint import Fingerprint

LEAST_MATCHES = 6
TILE = 16
FLAT = 0.01
"""A tile whose detail has less variance than this, in grey levels squared, shows nothing."""
STRONG = 4.0
"""No tile weighs more than one with this variance, so a field stop or a film's label cannot decide a comparison."""


@dataclass(frozen=True)
class Similarity:
    """How two aligned pictures compare where they overlap. Correlations are of band-passed grey levels."""

    overlap: float
    """The share of the smaller picture that the other covers."""
    correlation: float
    even: float
    """The mean correlation of small tiles, in which faint detail counts as much as bold."""
    grain: float
    """The correlation of the quietest tiles. Copies share their noise; two exposures do not."""
    area: float
    """The share of the overlap that holds detail and agrees."""
    surround: bool = False
    """Whether both are lit fields on black, as an eyepiece gives."""


def align(a: Fingerprint, b: Fingerprint, mirrored: bool) -> np.ndarray | None:
    """Estimate the (2, 3) similarity transform from a's keypoints to b's, or return None."""
    nearest = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(a.descriptors[int(mirrored)], b.descriptors[0])
    matches = np.array([(m.queryIdx, m.trainIdx) for m in nearest if m.distance <= 56])
    if len(matches) < LEAST_MATCHES:
        return None
    flip = np.array([-1 if mirrored else 1, 1, 1], np.float32)
    matrix, inliers = cv2.estimateAffinePartial2D(
        a.points[matches[:, 0]] * flip[:2], b.points[matches[:, 1]], ransacReprojThreshold=2.5, maxIters=600
    )
    if matrix is None or inliers.sum() < LEAST_MATCHES or not 0.3 < np.hypot(*matrix[0, :2]) < 3.3:
        return None
    return matrix * flip


def stretch(a: tuple[int, int], b: tuple[int, int]) -> np.ndarray:
    """Return the (2, 3) map between the pixel indices of one picture at two sizes."""
    x, y = b[0] / a[0], b[1] / a[1]
    return np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2]])


def refine(a: np.ndarray, b: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Refine an alignment by ECC, from within a pixel or two to a fraction of one."""
    criteria = (cv2.TERM_CRITERIA_COUNT, 4, 0)
    try:
        return cv2.findTransformECC(
            _detail(a, 1), _detail(b, 1), matrix.astype(np.float32), cv2.MOTION_AFFINE, criteria
        )[1].astype(float)
    except cv2.error:  # It did not converge.
        return matrix


def compare(a: np.ndarray, b: np.ndarray, matrix: np.ndarray) -> Similarity:
    """Compare two images at the coarser of their scales. `matrix` maps pixel indices of `a` to those of `b`."""
    if abs(np.linalg.det(matrix[:, :2])) < 1:
        a, b, matrix = b, a, cv2.invertAffineTransform(matrix)
    zoom = abs(np.linalg.det(matrix[:, :2])) ** 0.5
    size, lit_a, lit_b = (a.shape[1], a.shape[0]), _lit(a), _lit(b)
    covered = cv2.warpAffine(lit_b, matrix, size, flags=cv2.WARP_INVERSE_MAP | cv2.INTER_NEAREST)
    covered = cv2.bitwise_and(covered, lit_a)
    overlap = min(1.0, np.count_nonzero(covered) / min(np.count_nonzero(lit_a), np.count_nonzero(lit_b) / zoom**2))
    # Near either picture's edge the filter sees different surroundings.
    inside = cv2.erode(covered, np.ones((9, 9), np.uint8), borderValue=(0,)).astype(np.float32)
    x = _detail(a, 1)
    y = cv2.warpAffine(_detail(b, zoom), matrix, size, flags=cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR)
    share = _tile_means(inside)
    xy, xx, yy = (_tile_means(product * inside)[share > 0.3] / share[share > 0.3] for product in (x * y, x * x, y * y))
    live = np.minimum(xx, yy) > FLAT
    if not live.any():
        return Similarity(overlap, 0, 0, 0, 0)
    tiles = np.where(live, xy / np.sqrt(xx * yy + 1e-12), 0)
    energy = np.maximum(xx, yy)
    quiet = live & (energy <= np.median(energy[live]))
    return Similarity(
        overlap,
        correlation=float(xy.sum() / np.sqrt(xx.sum() * yy.sum())),
        even=float(np.average(tiles, weights=np.minimum(energy, STRONG))),
        # On a blank background the only tiles left are the objects', which say nothing about noise.
        grain=float(np.median(tiles[quiet])) if live.mean() > 0.3 else 0,
        area=float(np.mean(tiles > 0.8)),
        surround=not (lit_a.all() or lit_b.all()),
    )


def _lit(grey: np.ndarray) -> np.ndarray:
    """Return the mask of what shows specimen. An eyepiece's rim is the same in every photograph, so it is left out."""
    if (field := find_field_of_view(grey)) is None:
        return np.ones_like(grey)
    lit = cv2.fillConvexPoly(np.zeros_like(grey), field.round().astype(np.int32), (1,))
    return cv2.erode(lit, np.ones((11, 11), np.uint8))


def _detail(grey: np.ndarray, zoom: float) -> np.ndarray:
    pixels = grey.astype(np.float32)
    return cv2.GaussianBlur(pixels, (0, 0), zoom) - cv2.GaussianBlur(pixels, (0, 0), 3 * zoom)


def _tile_means(values: np.ndarray) -> np.ndarray:
    rows, columns = values.shape[0] // TILE, values.shape[1] // TILE
    return cv2.resize(values[: rows * TILE, : columns * TILE], (columns, rows), interpolation=cv2.INTER_AREA)
