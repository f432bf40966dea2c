"""Fit the score of a proposal, which is the chance that it is an object like the examples.

This is positive-unlabelled learning. A fixed mix of three cues ranks the proposals, and the detector's own scores say
how many of them count. Answers then correct both. The constants were chosen once, on the training images of six sets.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from specks.inference.crop_classifier import Rescorer
from specks.inference.probe import LinearProbe, fit_odds
from specks.metrics.calibration import sigmoid
from specks.training.crop_probe import feature_scale

DETECTOR, CONTRAST, DISTANCE = 0.9, 1.1, 1.2
"""The factors of the detector's logit, the contrast probe's, and the log squared distance to the nearest class."""
SLOPE = 1.5
"""Turns the detector's logit into log odds."""
USUAL_EASE, ONE_EXAMPLE_EASE = 0.95, 0.5
"""The examples' usual mean under the contrast probe, and how much higher that is for a single one."""
EASE, EASE_LIMITS = 4, (-0.5, 2.5)
"""How far the threshold rises with that mean, in log odds."""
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


def fit_rescorer(examples: Boxes, classes: np.ndarray, rejected: Boxes, unlabelled: Boxes) -> Rescorer:
    """Fit to examples of `classes`, to boxes that hold no object, and to proposals of which nothing is known."""
    groups = examples, rejected, unlabelled
    rows = np.concatenate([group.rows for group in groups])
    scale = feature_scale(rows)
    # A proposal that the detector rates like an example probably is one, so it is hardly held against them.
    doubts = sigmoid(SLOPE * (np.quantile(examples.logits, 0.25) - unlabelled.logits) - 1)
    targets = [examples.targets(1), rejected.targets(0)]
    weak = unlabelled.targets(0, doubts * len(examples) / max(len(unlabelled), 1))
    contrasted = np.concatenate([targets[0], 0 * targets[1], weak]) / len(examples)
    contrast = fit_odds(rows, contrasted, CONTRAST_PENALTY, scale, np.zeros(len(rows)))
    first = Rescorer(
        probe=LinearProbe(weights=CONTRAST * contrast.weights, bias=CONTRAST * contrast.bias),
        detector_weight=DETECTOR,
        prototypes=np.array([examples.crops[classes == label].mean((0, 1)) for label in np.unique(classes)]),
        scale=scale,
        distance_weight=DISTANCE,
    )

    logits = np.concatenate([group.logits.repeat(group.crops.shape[1]) for group in groups])
    odds, rest = first(rows, logits), slice(-len(unlabelled), None)  # with no proposal, every row serves
    # The crops' cues rise and fall with the number of examples, so their sum is set to give the detector's count.
    expected = sigmoid(SLOPE * logits[rest].astype(float)).mean().clip(0.01, 0.99)
    shift = brentq(lambda shift: sigmoid(odds[rest] + shift).mean() - expected, -odds.max() - 9, 9 - odds.min())
    # Where examples stand out from most proposals, most are debris, of which the detector counts too much.
    ease = contrast(examples.rows).mean() - USUAL_EASE - ONE_EXAMPLE_EASE / len(examples)
    shift -= np.clip(EASE * ease, *EASE_LIMITS)
    odds += shift
    anchors = unlabelled.targets(sigmoid(odds[len(rows) - len(unlabelled) :]), ANCHOR / max(len(unlabelled), 1))
    change = fit_odds(rows, np.concatenate([*targets, anchors]), CORRECTION_PENALTY, scale, odds)
    probe = LinearProbe(weights=first.probe.weights + change.weights, bias=first.probe.bias + shift + change.bias)
    return first.model_copy(update={"probe": probe})
