"""A second opinion from the outline alone, which no stain can sway, and the test of whether a shape is familiar."""

import math
from collections.abc import Sequence
from typing import Self

import cv2
import numpy as np
from pydantic import PositiveFloat, model_validator
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp, softmax

from specks.core.geometry import axis_frame
from specks.core.measure import Shape
from specks.core.stored import Stored
from specks.inference.sperm.outline import resampled

STATIONS = np.array([-0.9, -0.75, -0.55, -0.3, 0, 0.3, 0.55, 0.75, 0.9])
"""Where the width is taken, from the neck at -1 to the tip at 1."""
FEATURES = len(STATIONS) + 5
PENALTY = 1.0
FAR = 1.5
"""A shape is unfamiliar this many times further out than nearly all those of training."""


def shape_features(outline: np.ndarray, head: Shape) -> np.ndarray:
    """Numbers that do not change with size, place, turn or mirror image."""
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


class ShapeClassifier(Stored):
    """Logistic regression on the traits, and their Mahalanobis distance from those of training."""

    mean: tuple[float, ...]
    weights: tuple[tuple[float, ...], ...]
    """A row for each class: one weight a trait, then the bias."""
    whitening: tuple[tuple[float, ...], ...]
    limit: PositiveFloat

    @model_validator(mode="after")
    def _sized_for_the_traits(self) -> Self:
        sizes = {len(self.mean), len(self.whitening), *map(len, self.whitening), *(len(w) - 1 for w in self.weights)}
        if sizes != {FEATURES}:
            raise ValueError(f"shapes must describe {FEATURES} features")
        return self

    @classmethod
    def fit(cls, table: np.ndarray, allowed: np.ndarray, shares: Sequence[float] | np.ndarray) -> Self:
        """From traits (N, TRAITS), the classes (N, classes) that each label allows, and each head's weight."""
        mean, deviation = table.mean(0), table.std(0) + 0.01
        x = np.column_stack([(table - mean) / deviation, np.ones(len(table))])
        weight = np.asarray(shares) / np.mean(shares)

        def cost(flat: np.ndarray) -> tuple[float, np.ndarray]:
            logs = log_softmax(x @ flat.reshape(-1, x.shape[1]).T, 1)
            within = np.where(allowed, logs, -np.inf)
            slope = ((np.exp(logs) - softmax(within, 1)) * weight[:, None]).T @ x
            return PENALTY * flat @ flat / 2 - weight @ logsumexp(within, 1), PENALTY * flat + slope.ravel()

        found = minimize(cost, np.zeros(allowed.shape[1] * x.shape[1]), jac=True, method="L-BFGS-B").x
        # The ridge stops a direction in which few heads happened not to vary from making every new head strange.
        spread = x[:, :-1].T @ x[:, :-1] / len(x) + (0.1 + FEATURES / len(x)) * np.eye(FEATURES)
        whitening = np.linalg.inv(np.linalg.cholesky(spread)) / deviation
        distances = np.linalg.norm((table - mean) @ whitening.T, axis=1)
        return cls(
            mean=mean.round(6).tolist(),
            weights=(found.reshape(-1, x.shape[1]) / [*deviation, 1]).round(6).tolist(),
            whitening=whitening.round(6).tolist(),
            limit=round(FAR * max(float(np.quantile(distances, 0.99)), math.sqrt(FEATURES)), 3),
        )

    def logs(self, shape: np.ndarray) -> np.ndarray:
        return log_softmax(np.array(self.weights) @ [*(shape - self.mean), 1])

    def is_familiar(self, shape: np.ndarray) -> bool:
        return bool(np.linalg.norm(np.array(self.whitening) @ (shape - self.mean)) <= self.limit)
