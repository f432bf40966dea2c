"""Turn a network's raw scores into chances: that an object exists, and that it is of each class."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from specks.metrics.matching import HIT, UNSCORED, Matches

LOWEST_JUDGED = 0.1
"""Thousands of boxes score near 0 and are rightly wrong. Counting them would make any model look well calibrated."""
LEAST_PROBABILITY = 1e-7


def logit(chance: np.ndarray | float) -> np.ndarray:
    chance = np.clip(np.asarray(chance, np.float64), 1e-9, 1 - 1e-9)
    return np.log(chance / (1 - chance))


def sigmoid(odds: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(odds / 2)) / 2


@dataclass(frozen=True)
class Calibration:
    """Platt's curve: a line in log-odds. It rises, so it changes no ranking and no AP."""

    slope: float = 1.0
    offset: float = 0.0

    def __post_init__(self) -> None:
        if not self.slope > 0:
            raise ValueError("slope must be above 0")

    def __call__(self, raw: np.ndarray) -> np.ndarray:
        return sigmoid(self.slope * logit(raw) + self.offset)

    def raw(self, score: float) -> float:
        """Return the raw score that gives `score`."""
        return float(sigmoid((logit(score) - self.offset) / self.slope))


def fit_calibration(matches: Matches) -> Calibration:
    """Fit Platt scaling. A weak prior on no change keeps a few clean detections from saturating it."""
    from scipy.optimize import minimize

    scored = matches.outcome != UNSCORED
    x, right = logit(matches.scores[scored]), matches.outcome[scored] == HIT

    def cost(line: np.ndarray) -> float:
        z = line[0] * x + line[1]
        return float((np.logaddexp(0, z) - right * z).sum() + 0.5 * (line[0] - 1) ** 2 + 0.1 * line[1] ** 2)

    slope, offset = minimize(cost, [1.0, 0.0], bounds=[(0.5, 6), (-20, 20)]).x
    return Calibration(round(float(slope), 4), round(float(offset), 4))


@dataclass(frozen=True)
class ClassCalibration:
    """Temperature scaling with an offset for each class, which puts back the priors that balanced crops took away."""

    offsets: tuple[float, ...]
    slope: float = 1.0

    @classmethod
    def of(cls, prior_offsets: np.ndarray, slope: float = 1.0) -> Self:
        """Add the log of each class's true share over its share in training, and then apply the temperature."""
        return cls(tuple((slope * prior_offsets).round(4).tolist()), round(slope, 4))

    def __call__(self, raw: np.ndarray) -> np.ndarray:
        logits = self.slope * np.log(raw.clip(LEAST_PROBABILITY)) + self.offsets
        odds = np.exp(logits - logits.max(1, keepdims=True))
        return odds / odds.sum(1, keepdims=True)


def fit_class_calibration(raw: np.ndarray, classes: np.ndarray, prior_offsets: np.ndarray) -> ClassCalibration:
    """Fit the temperature to the (N, C) raw probabilities and true classes of found objects.

    The offsets are not fitted, as they would learn the mix of classes in the few specimens that were held out.
    """
    from scipy.optimize import minimize_scalar

    def cost(slope: float) -> float:
        right = ClassCalibration.of(prior_offsets, slope)(raw)[np.arange(len(raw)), classes]
        return float(-np.log(right).sum() + 4 * (slope - 1) ** 2)

    return ClassCalibration.of(prior_offsets, float(minimize_scalar(cost, bounds=(0.3, 3)).x))


@dataclass(frozen=True)
class Bin:
    detections: int
    score: float
    """Their mean."""
    right: float
    """The share of them that hit a label of their class at IoU 0.5."""


def reliability(matches: Matches, lowest: float = LOWEST_JUDGED) -> list[Bin]:
    """Bin the detections that reach `lowest` by tenths of the score. Empty bins are left out."""
    judged = (matches.outcome != UNSCORED) & (matches.scores >= lowest)
    scores, right = matches.scores[judged], matches.outcome[judged] == HIT
    tenths = (10 * scores).astype(int).clip(max=9)
    members = (tenths == tenth for tenth in np.unique(tenths))
    return [Bin(int(inside.sum()), float(scores[inside].mean()), float(right[inside].mean())) for inside in members]


def calibration_error(bins: Sequence[Bin]) -> float | None:
    """Return the expected calibration error: the mean gap between score and share right."""
    total = sum(part.detections for part in bins)
    return sum(part.detections * abs(part.score - part.right) for part in bins) / total if total else None
