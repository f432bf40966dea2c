"""Fit the score of a proposal: the chance that it is an object like the examples.

Examples alone cannot calibrate it, as nothing says what is not an object. So it starts from a fixed mix of three cues,
whose factors were fitted once, to the training images of six sets. Answers then correct that.
"""

from dataclasses import dataclass

import numpy as np

from specks.inference.crop_classifier import Existence
from specks.inference.probe import LinearProbe, fit_odds
from specks.metrics.calibration import sigmoid
from specks.training.crop_probe import feature_scale

DETECTOR, CONTRAST, DISTANCE = 0.8, 1.4, 1.1
"""The factors of the detector's logit, of the contrast probe's, and of the log squared distance to the nearest class."""
EASE, EASE_RANGE, BIAS = 8.4, (0.8, 1.6), 8.1
"""Where the examples stand out easily under the contrast probe, so must a proposal."""
CONTRAST_PENALTY, CORRECTION_PENALTY = 0.03, 0.025
ANCHOR = 5
"""In the correction, the unlabelled proposals together weigh as much as this many answers, and hold their scores."""


@dataclass(frozen=True, eq=False)
class Boxes:
    """Crop features (N, views, D) of some boxes, and the detector's (N,) logits for them."""

    crops: np.ndarray
    logits: np.ndarray

    def __len__(self) -> int:
        return len(self.logits)

    @property
    def rows(self) -> np.ndarray:
        return self.crops.reshape(-1, self.crops.shape[2])

    def targets(self, right: np.ndarray | float, weight: np.ndarray | float = 1.0) -> np.ndarray:
        """Return a probe's targets for `rows`, where each box has a chance of being `right` and a `weight`."""
        views, ones = self.crops.shape[1], np.ones(len(self))
        return (np.c_[ones * right, ones - right] * (ones * weight)[:, None] / views).repeat(views, 0)


def fit_existence(examples: Boxes, classes: np.ndarray, rejected: Boxes, unlabelled: Boxes) -> Existence:
    """Fit to examples of `classes`, to boxes that hold no object, and to proposals of which nothing is known."""
    groups = examples, rejected, unlabelled
    rows = np.concatenate([group.rows for group in groups])
    scale = feature_scale(rows)
    # A proposal that the detector rates like an example probably is one, so it is hardly held against them.
    doubts = sigmoid(1.5 * (np.quantile(examples.logits, 0.25) - unlabelled.logits) - 1)
    targets = [examples.targets(1), rejected.targets(0)]
    weak = unlabelled.targets(0, doubts * len(examples) / max(len(unlabelled), 1))
    contrasted = np.concatenate([targets[0], 0 * targets[1], weak]) / len(examples)
    contrast = fit_odds(rows, contrasted, CONTRAST_PENALTY, scale, np.zeros(len(rows)))
    bias = BIAS - EASE * contrast(examples.rows).mean().clip(*EASE_RANGE)
    first = Existence(
        probe=LinearProbe(weights=CONTRAST * contrast.weights, bias=CONTRAST * contrast.bias + bias),
        detector_weight=DETECTOR,
        prototypes=[examples.crops[classes == label].mean((0, 1)) for label in np.unique(classes)],
        scale=scale,
        distance_weight=DISTANCE,
    )

    odds = first(rows, np.concatenate([group.logits.repeat(group.crops.shape[1]) for group in groups]))
    anchors = unlabelled.targets(sigmoid(odds[len(rows) - len(unlabelled) :]), ANCHOR / max(len(unlabelled), 1))
    change = fit_odds(rows, np.concatenate([*targets, anchors]), CORRECTION_PENALTY, scale, odds)
    probe = LinearProbe(weights=first.probe.weights + change.weights, bias=first.probe.bias + change.bias)
    return first.model_copy(update={"probe": probe})
