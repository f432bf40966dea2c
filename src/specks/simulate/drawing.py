"""What the simulators draw with."""

import math

import cv2
import numpy as np
from numpy.random import Generator


def clouds(rng: Generator, height: int, width: int, grain: float) -> np.ndarray:
    """Return smooth noise with a deviation of about 1, whose features are `grain` pixels wide."""
    coarse = rng.standard_normal((int(height / grain) + 2, int(width / grain) + 2))
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def rotation(angle: float) -> np.ndarray:
    """Return the matrix that turns row vectors. Its first row points along `angle`."""
    return np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
