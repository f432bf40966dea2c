"""Compute the ORB keypoints and perceptual hash by which an image's copies are found."""

from dataclasses import dataclass

import cv2
import numpy as np

AREA = 256 * 256
"""Images are compared at about this many pixels."""
KEYPOINTS = 256
PATCH = 31


@dataclass(frozen=True, eq=False)
class Fingerprint:
    size: tuple[int, int]
    """Width and height of the thumbnail that it was taken from."""
    points: np.ndarray
    """(N, 2) keypoints in the thumbnail."""
    angles: np.ndarray
    """(N,) their directions in degrees."""
    descriptors: np.ndarray
    """(2, N, 32) uint8: ORB's 256 bits for each keypoint, as it is and as it looks in a mirror."""
    phash: np.ndarray
    """(32,) uint8: a perceptual hash of 256 bits, which survives stretching and needs no keypoints."""


def thumbnail_size(width: int, height: int, area: float) -> tuple[int, int]:
    """Return an image's size at the scale that suits images of `area` pixels."""
    scale = min((AREA / area) ** 0.5, 1.5)
    return max(round(width * scale), PATCH), max(round(height * scale), PATCH)


def fingerprint(grey: np.ndarray) -> Fingerprint:
    height, width = grey.shape
    even = _even_contrast(grey)
    orb = cv2.ORB.create(KEYPOINTS, 1.2, 7, edgeThreshold=PATCH // 2, patchSize=PATCH, fastThreshold=20)
    keypoints, plain = orb.detectAndCompute(even, None)
    descriptors = np.zeros((2, 0, 32), np.uint8)
    if keypoints:
        flipped = [
            cv2.KeyPoint(width - 1 - k.pt[0], k.pt[1], k.size, (180 - k.angle) % 360, 0, k.octave) for k in keypoints
        ]
        orb.setEdgeThreshold(0)  # Rounding at the border must not drop a keypoint from one list alone.
        descriptors = np.stack([plain, orb.compute(cv2.flip(even, 1), flipped)[1]])
    poses = np.array([(*k.pt, k.angle) for k in keypoints], np.float32).reshape(-1, 3)
    waves = cv2.dct(cv2.resize(grey, (32, 32), interpolation=cv2.INTER_AREA).astype(np.float32))
    return Fingerprint((width, height), poses[:, :2], poses[:, 2], descriptors, np.packbits(waves[1:17, 1:17] > 0))


def _even_contrast(grey: np.ndarray) -> np.ndarray:
    """Spread keypoints over faint specimens, which burnt-in text and frame edges would otherwise take."""
    pixels = grey.astype(np.float32)
    detail = cv2.GaussianBlur(pixels, (5, 5), 1) - cv2.blur(pixels, (15, 15))
    spread = cv2.blur(np.abs(detail), (31, 31))
    return cv2.addWeighted(detail / (spread + 1), 32, detail, 0, 128, dtype=cv2.CV_8U)
