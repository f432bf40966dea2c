"""The figures by which a classifier is judged."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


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


def score_classes(true: ArrayLike, answers: ArrayLike, class_count: int) -> Classification:
    """An answer of `class_count` is no answer. There must be at least one item."""
    confusion = np.zeros((class_count, class_count + 1), int)
    np.add.at(confusion, (np.asarray(true), np.asarray(answers)), 1)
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
