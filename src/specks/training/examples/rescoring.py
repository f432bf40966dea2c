"""Fit the score of a proposal, which is the chance that it is an object like the examples.

One logistic regression on crop features corrects the detector's logit. Rejected boxes and the unmarked proposals of
finished parts are its true negatives, and they set the threshold. Proposals of which nothing is known are
pseudo-labelled by the detector, which holds the threshold until there are such negatives.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from specks.inference.crop_classifier import Rescorer
from specks.inference.probe import fit_odds
from specks.metrics.calibration import sigmoid
from specks.training.crop_probe import feature_scale

PENALTY = 0.025
PSEUDO_WEIGHT, SHARPENING = 8, 3
"""Pseudo-labels make the true negatives up to this many. Their log odds are the detector's times the second."""
PROPOSALS_PER_OBJECT = 3


@dataclass(frozen=True, eq=False)
class Boxes:
    """The (N, D) crop features of some boxes, the detector's logits, and how many boxes each row stands for."""

    crops: np.ndarray
    logits: np.ndarray
    weights: np.ndarray

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*((one.crops, one.logits, one.weights) for one in parts), strict=True)))


def proposal_floor(rescorer: Rescorer, proposals: Boxes) -> float:
    """Return the detector's score under which proposals are not worth a crop, as few of them would be counted."""
    order = np.argsort(-proposals.logits, kind="stable")
    counted = proposals.weights @ sigmoid(rescorer(proposals.crops, proposals.logits))
    surplus = proposals.logits[order][proposals.weights[order].cumsum() > PROPOSALS_PER_OBJECT * counted]
    return round(float(sigmoid(np.minimum(surplus.max(initial=-np.inf), 0))), 2)


def fit_rescorer(examples: Boxes, negatives: Boxes, unlabelled: Boxes) -> Rescorer:
    """Fit to examples, to boxes that hold no object, and to proposals of which nothing is known."""
    every = Boxes.join([examples, negatives, unlabelled])
    chances = np.r_[np.ones(len(examples.logits)), 0 * negatives.weights, sigmoid(SHARPENING * unlabelled.logits)]
    pseudo = unlabelled.weights * max(PSEUDO_WEIGHT - negatives.weights.sum(), 0) / max(unlabelled.weights.sum(), 1)
    targets = np.c_[chances, 1 - chances] * np.r_[examples.weights, negatives.weights, pseudo][:, None]
    probe = fit_odds(every.crops, targets, PENALTY, feature_scale(every.crops), every.logits)
    return Rescorer(probe=probe, detector_weight=1)
