"""The figures by which a classifier is judged."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from specks.metrics.bootstrap import Figures, Metrics
from specks.metrics.scores import ratio


@dataclass(frozen=True, eq=False)
class ClassMetrics(Metrics):
    """A classifier's answers for labelled objects. All but accuracy are means over the classes that are labelled."""

    classes: tuple[str, ...]
    confusions: list[np.ndarray]
    """For each image, as `count_answers` gives it."""

    def weighted(self, weights: np.ndarray) -> Figures:
        confusion = np.tensordot(weights, self.confusions, 1)
        hits, labelled, given = confusion.diagonal(axis1=1, axis2=2), confusion.sum(2), confusion.sum(1)[:, :-1]
        total, present = labelled.sum(1, keepdims=True), labelled > 0
        by_class = {
            "precision": hits / given.clip(1),
            "recall": hits / labelled.clip(1),
            "f1": 2 * hits / (labelled + given).clip(1),
            "specificity": 1 - ratio(given - hits, total - labelled),
        }
        means = {name: ratio((rows * present).sum(1), present.sum(1))[:, None] for name, rows in by_class.items()}
        return {"accuracy": ratio(hits.sum(1, keepdims=True), total)} | means

    @property
    def trials(self) -> Figures:
        return dict.fromkeys(self.figures, np.array([np.sum(self.confusions)]))

    def details(self) -> dict[str, Any]:
        """Return the counts behind the figures."""
        confusion = np.sum(self.confusions, 0)
        counts = {"objects": int(confusion.sum()), "correct": int(confusion.trace())}
        return counts | {"classes": self.classes, "confusion": confusion.tolist()}


def count_answers(true: ArrayLike, answers: ArrayLike, class_count: int) -> np.ndarray:
    """Return the confusion matrix (classes, classes + 1). An answer of `class_count` is none, and is wrong."""
    confusion = np.zeros((class_count, class_count + 1), int)
    np.add.at(confusion, (np.asarray(true, int), np.asarray(answers, int)), 1)
    return confusion
