"""Simulated fluorescent cells on a grid."""

import cv2
import numpy as np

PITCH = 52


def cells(levels, radii=11, columns=4, ground=10, hole=0, seed=0, dtype=np.uint8):
    """Return an image with a disc at each of `levels`, and a noise of 2."""
    rows = -(-len(levels) // columns)
    image = np.full(((rows + 1) * PITCH, (columns + 1) * PITCH), ground, np.float32)
    y, x = np.indices(image.shape)
    for at, (level, radius) in enumerate(zip(levels, np.broadcast_to(radii, len(levels)), strict=True)):
        window = np.s_[(at // columns) * PITCH : (at // columns + 2) * PITCH]
        distance = np.hypot(x[window] - (at % columns + 1) * PITCH, y[window] - (at // columns + 1) * PITCH)
        image[window][(distance <= radius) & (distance >= hole)] = level
    noisy = cv2.GaussianBlur(image, (0, 0), 0.5) + np.random.default_rng(seed).normal(0, 2, image.shape)
    return noisy.clip(0, np.iinfo(dtype).max).astype(dtype)


def three_stains(seed=0):
    """Return (3, H, W): twelve nuclei, of which two have the second stain and three the third."""
    stains = [[180] * 12, [130] * 2 + [10] * 10, [10] * 9 + [130] * 3]
    return np.array([cells(levels, seed=seed + at) for at, levels in enumerate(stains)])
