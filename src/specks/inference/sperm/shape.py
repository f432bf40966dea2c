"""Features of a head's outline, and the test of whether a shape is like those of training."""

import math
from typing import Self

import cv2
import numpy as np
from pydantic import PositiveFloat, model_validator
from scipy.special import log_softmax

from specks.core.geometry import axis_frame
from specks.core.measure import Shape
from specks.core.stored import Stored
from specks.inference.sperm.outline import resampled

STATIONS = np.array([-0.9, -0.75, -0.55, -0.3, 0, 0.3, 0.55, 0.75, 0.9])
"""Where the width is taken, from the neck at -1 to the tip at 1."""
FEATURES = len(STATIONS) + 5
FAR = 1.5
"""A shape is unfamiliar this many times further out than nearly all those of training."""


def shape_features(outline: np.ndarray, head: Shape) -> np.ndarray:
    """Return features that do not change with size, place, turn or mirror image."""
    ring = (resampled(outline, 128) - head.centre) @ axis_frame(head.axis).T / (head.length / 2, head.width / 2)
    (x, y), (next_x, next_y) = ring.T, np.roll(ring, -1, 0).T
    crosses = (x <= STATIONS[:, None]) != (next_x <= STATIONS[:, None])
    heights = y + (STATIONS[:, None] - x) / np.where(crosses, next_x - x, 1) * (next_y - y)
    upper, lower = np.where(crosses, heights, -1).max(1), np.where(crosses, heights, 1).min(1)
    middle, points = (upper + lower) / 2, ring.astype(np.float32)
    dents = 1 - cv2.contourArea(points) / cv2.contourArea(cv2.convexHull(points))
    ratio = math.log(head.length / head.width)
    lopsided, roughness = math.sqrt(middle.std()), math.sqrt(np.diff(middle, 2).std())
    return np.array([*(upper - lower) / 2, ratio, ratio**2, math.sqrt(max(dents, 0)), lopsided, roughness])


class KnownShapes(Stored):
    """The distribution of the training heads' shape features, for a Mahalanobis distance."""

    mean: tuple[float, ...]
    weights: tuple[tuple[float, ...], ...] = ()
    """A logistic regression, where every class had heads, with a row for each class, whose last entry is the bias."""
    whitening: tuple[tuple[float, ...], ...]
    limit: PositiveFloat

    @model_validator(mode="after")
    def _sized_for_the_features(self) -> Self:
        sizes = {len(self.mean), len(self.whitening), *map(len, self.whitening), *(len(w) - 1 for w in self.weights)}
        if sizes != {FEATURES}:
            raise ValueError(f"shapes must describe {FEATURES} features")
        return self

    @classmethod
    def fit(cls, table: np.ndarray) -> Self:
        """Fit to the features (N, FEATURES) of some heads."""
        mean, deviation = table.mean(0), table.std(0) + 0.01
        x = (table - mean) / deviation
        # The ridge stops a direction in which few heads happened not to vary from making every new head strange.
        spread = x.T @ x / len(x) + (0.1 + FEATURES / len(x)) * np.eye(FEATURES)
        whitening = np.linalg.inv(np.linalg.cholesky(spread)) / deviation
        distances = np.linalg.norm((table - mean) @ whitening.T, axis=1)
        limit = FAR * max(float(np.quantile(distances, 0.99)), math.sqrt(FEATURES))
        return cls(mean=mean.round(6).tolist(), whitening=whitening.round(6).tolist(), limit=round(limit, 3))

    def logs(self, shape: np.ndarray) -> np.ndarray:
        return log_softmax(np.array(self.weights) @ [*(shape - self.mean), 1])

    def is_familiar(self, shape: np.ndarray) -> bool:
        return bool(np.linalg.norm(np.array(self.whitening) @ (shape - self.mean)) <= self.limit)
