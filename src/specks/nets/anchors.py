"""Anchors: the widths and heights, in input pixels, from which a network regresses its boxes."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field
from scipy.cluster.vq import kmeans2

from specks.nets.detector import Positive

Anchors = Annotated[tuple[tuple[Positive, Positive], ...], Field(min_length=1)]

GENERIC_ANCHORS: Anchors = tuple((side, side) for side in (8.0, 13.0, 20.0, 32.0, 50.0, 80.0, 128.0, 200.0, 320.0))
SAMPLES = 8192
JITTER = 0.1
"""The deviation of each side's logarithm: about what scale augmentation adds."""


def fit_anchors(extents: np.ndarray, count: int) -> Anchors:
    """Fit anchors by k-means on the logarithms of (N, 2) widths and heights. The smallest area comes first.

    The boxes are resampled with jitter, so that few or identical boxes still give `count` different anchors.
    """
    random = np.random.default_rng(0)
    points = random.choice(np.log(np.maximum(extents, 1.0)), SAMPLES) + random.normal(0, JITTER, (SAMPLES, 2))
    means, _ = kmeans2(points, count, iter=30, minit="++", seed=random)
    anchors = ((round(math.exp(width), 2), round(math.exp(height), 2)) for width, height in means)
    return tuple(sorted(anchors, key=math.prod))
