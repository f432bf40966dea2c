"""Name objects from few examples by linear discriminant analysis, which needs fewer than logistic regression."""

import numpy as np

from specks.inference.probe import LinearProbe
from specks.training.crop_probe import feature_scale

SHRINKAGE = 0.5
"""Added to the variance within classes, as a share of the mean variance of a feature."""
SEPARATION = 4.0
"""The usual lead in log odds of a class's mean over the nearest other class. The raw odds are far too sure."""
ABSENT = -30.0
"""The logit of a class with no example."""


def fit_discriminant(features: np.ndarray, classes: np.ndarray, class_count: int) -> LinearProbe:
    """Fit a probe under equal priors, with one covariance for all classes."""
    present, members = np.unique(classes, return_inverse=True)
    weights, bias = np.zeros((features.shape[1], class_count)), np.full(class_count, ABSENT)
    bias[present] = 0
    if len(present) > 1:
        scale, middle = feature_scale(features), features.mean(0)
        rows = ((features - middle) / scale).astype(np.float32)
        means = np.array([rows[members == index].mean(0) for index in range(len(present))])
        spread = rows - means[members]
        # Woodbury's identity inverts a square of the rows' number, which is the smaller.
        gram = spread @ spread.T + SHRINKAGE * len(rows) / len(scale) * np.eye(len(rows), dtype=np.float32)
        slopes = means.T - spread.T @ np.linalg.solve(gram, spread @ means.T)
        offsets = -(means * slopes.T).sum(1) / 2
        ranked = np.sort(means @ slopes + offsets)
        gain = SEPARATION / max(np.median(ranked[:, -1] - ranked[:, -2]), 1e-6)
        weights[:, present] = gain * slopes / scale[:, None]
        bias[present] = gain * offsets - middle @ weights[:, present]
    return LinearProbe(weights=weights, bias=bias)
