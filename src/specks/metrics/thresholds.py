"""Choose the score above which a detection is counted."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from specks.metrics.matching import FALSE, HIT, Matches
from specks.metrics.scores import outcome_counts

FEWEST_OBJECTS = 20
PULL = 10
"""A threshold must save one error for each tenth that it lies from 0.5, so that a few objects cannot move it far."""
LOWEST_SCORE = 0.25
CANDIDATES = np.arange(100 * LOWEST_SCORE, 81) / 100
"""Scores are calibrated. Under 0.25 a detection is wrong three times in four, and over 0.8 it surely is an object."""
EMPTY_FIELD_COST = 2
"""What a false alarm on an empty field costs beyond an ordinary one: it turns a negative sample positive."""


@dataclass(frozen=True)
class Threshold:
    score: float
    pooled: bool
    """Whether it was chosen on so few of the class that it rests mostly on the calibration, which pools them all."""
    validation_objects: int
    false_per_field: float
    false_per_empty_field: float | None
    """None where validation had no empty field."""


def choose_thresholds(matches: Matches, class_blind: Matches, specimens: Sequence[list[int]] = ()) -> list[Threshold]:
    """Choose each class's threshold.

    Args:
        matches: The detections, matched to labels of their own class.
        class_blind: The same detections, matched to labels of any class.
        specimens: The images of each specimen. By default, all are of one.
    """
    counts = matches.true_counts
    totals, empty, specimens = counts.sum(0), counts.sum(1) == 0, specimens or [list(range(len(counts)))]
    scores = [_best(class_blind, matches.classes == at, own, empty, specimens) for at, own in enumerate(counts.T)]
    _, false = outcome_counts(matches, np.array(scores))
    return [
        Threshold(
            score=score,
            pooled=bool(total < FEWEST_OBJECTS),
            validation_objects=int(total),
            false_per_field=float(alarms.mean()),
            false_per_empty_field=float(alarms[empty].mean()) if empty.any() else None,
        )
        for score, total, alarms in zip(scores, totals, false.T, strict=True)
    ]


def _best(
    matches: Matches, chosen: np.ndarray, labelled: np.ndarray, empty: np.ndarray, specimens: Sequence[list[int]]
) -> float:
    """Minimise misses + false alarms + the error of each specimen's count + the cost of alarms on empty fields.

    False alarms in one specimen do not make up for misses in another, as each is reported alone.
    """

    def above(which: np.ndarray) -> np.ndarray:
        return (matches.scores[chosen & which] >= CANDIDATES[:, None]).sum(1)

    hit, alarm = matches.outcome == HIT, matches.outcome == FALSE
    cost = PULL * np.abs(CANDIDATES - 0.5) + EMPTY_FIELD_COST * above(alarm & empty[matches.images])
    for images in specimens:
        own = np.isin(matches.images, images)
        missed, false = labelled[images].sum() - above(hit & own), above(alarm & own)
        cost += missed + false + np.abs(missed - false)
    return float(CANDIDATES[cost.argmin()])
