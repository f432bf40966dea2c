"""The figures by which a classifier is judged."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from specks.metrics.bootstrap import Figures, Metrics

CLASS_FIGURES = ("accuracy", "precision", "recall", "f1", "specificity")


@dataclass(frozen=True)
class Classification:
    """Precision, recall, F1 and specificity are means over the classes that occur in the truth."""

    count: int
    correct: int
    accuracy: float
    precision: float
    recall: float
    f1: float
    specificity: float | None
    """None where the truth has one class."""
    confusion: list[list[int]]
    """A row for each true class and a column for each answer. The last column is no answer, which counts as wrong."""


@dataclass(frozen=True, eq=False)
class ClassMetrics(Metrics):
    """A classifier's answers for labelled objects."""

    classes: tuple[str, ...]
    confusions: list[np.ndarray]
    """For each image, as `count_answers` gives it."""

    @property
    def scores(self) -> Classification:
        return _scores(np.sum(self.confusions, 0))

    def weighted(self, weights: np.ndarray) -> Figures:
        rows = [vars(_scores(one)) if one.any() else {} for one in np.tensordot(weights, self.confusions, 1)]
        return {name: np.array([[row.get(name)] for row in rows], float) for name in CLASS_FIGURES}

    def details(self) -> dict[str, Any]:
        """Return the counts behind the figures."""
        scores = self.scores
        return {
            "objects": scores.count,
            "correct": scores.correct,
            "classes": self.classes,
            "confusion": scores.confusion,
        }


def count_answers(true: ArrayLike, answers: ArrayLike, class_count: int) -> np.ndarray:
    """Return the confusion matrix (classes, classes + 1). An answer of `class_count` is no answer."""
    confusion = np.zeros((class_count, class_count + 1), int)
    np.add.at(confusion, (np.asarray(true, int), np.asarray(answers, int)), 1)
    return confusion


def score_classes(true: ArrayLike, answers: ArrayLike, class_count: int) -> Classification:
    """Score at least one answer. An answer of `class_count` is no answer."""
    return _scores(count_answers(true, answers, class_count))


def _scores(confusion: np.ndarray) -> Classification:
    present = confusion.sum(1) > 0
    hits, labelled, given = (row[present] for row in (confusion.diagonal(), confusion.sum(1), confusion.sum(0)[:-1]))
    total = int(labelled.sum())
    return Classification(
        count=total,
        correct=int(hits.sum()),
        accuracy=float(hits.sum() / total),
        precision=float((hits / given.clip(1)).mean()),
        recall=float((hits / labelled).mean()),
        f1=float((2 * hits / (labelled + given)).mean()),
        specificity=float((1 - (given - hits) / (total - labelled)).mean()) if len(hits) > 1 else None,
        confusion=confusion.tolist(),
    )
