"""Choose the score above which a detection is counted."""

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


def choose_thresholds(matches: Matches, class_blind: Matches) -> list[Threshold]:
    """Choose each class's threshold. `class_blind` holds the same detections, matched to labels of any class."""
    totals = matches.true_counts.sum(0)
    empty = matches.true_counts.sum(1) == 0
    scores = [_best(class_blind, matches.classes == label, total, empty) for label, total in enumerate(totals)]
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


def _best(matches: Matches, chosen: np.ndarray, total: int, empty: np.ndarray) -> float:
    """Minimise misses + false alarms + the error of the total count + the cost of alarms on empty fields."""

    def above(which: np.ndarray) -> np.ndarray:
        return (matches.scores[chosen & which] >= CANDIDATES[:, None]).sum(1)

    alarm = matches.outcome == FALSE
    missed, false = total - above(matches.outcome == HIT), above(alarm)
    cost = missed + false + np.abs(missed - false) + EMPTY_FIELD_COST * above(alarm & empty[matches.images])
    return float(CANDIDATES[(cost + PULL * np.abs(CANDIDATES - 0.5)).argmin()])
