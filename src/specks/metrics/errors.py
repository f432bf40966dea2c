"""A model's misses, false alarms and confusions in validation, as its card stores them for reports."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from specks.core.dataset import Sample
from specks.core.objects import Objects
from specks.core.stored import Stored
from specks.metrics.confusion import cases


@dataclass(frozen=True)
class ClassErrors:
    """What validation showed of one class, or of several taken as one."""

    images: int
    labelled: int
    found: int
    hits: int
    found_in_all: int
    """Of every class."""
    recall_variation: float
    false_variation: float

    @property
    def recall(self) -> float | None:
        return self.hits / self.labelled if self.labelled else None


class ModelErrors(Stored):
    """What became of validation's objects at the model's thresholds."""

    images: PositiveInt
    confusion: tuple[tuple[NonNegativeInt, ...], ...]
    """Objects by labelled class (rows) and found class (columns). The last of each is the background."""
    recall_variation: tuple[NonNegativeFloat, ...]
    """For each class, the intraclass correlation of hits within an image: 0 where all images are equally hard."""
    false_variation: tuple[NonNegativeFloat, ...]
    """For each class, the squared coefficient of variation between images of the rate of false positives."""

    @model_validator(mode="after")
    def _one_entry_for_each_class(self) -> Self:
        sides = {len(self.confusion), *map(len, self.confusion)}
        if sides != {len(self.recall_variation) + 1} or sides != {len(self.false_variation) + 1}:
            raise ValueError("errors must have one entry for each class")
        return self

    def of(self, labels: Sequence[int]) -> ClassErrors:
        """Return the errors of some classes taken as one, so that confusing them with each other is no error."""
        table, chosen = np.array(self.confusion), list(labels)
        labelled, found = table[chosen].sum(1), table[:, chosen].sum(0)
        return ClassErrors(
            self.images,
            int(labelled.sum()),
            int(found.sum()),
            int(table[np.ix_(chosen, chosen)].sum()),
            int(table[:, :-1].sum()),
            float(np.take(self.recall_variation, chosen) @ labelled / max(labelled.sum(), 1)),
            float(np.take(self.false_variation, chosen) @ found / max(found.sum(), 1)),
        )


def measure_errors(
    samples: Sequence[Sample], found: Sequence[Objects], classes: Sequence[str], cutoffs: np.ndarray
) -> ModelErrors:
    """Compare what a model found in validation images with their labels.

    Args:
        samples: The labelled images, of which there is at least one.
        found: The objects that the whole pipeline found in each, with calibrated scores.
        classes: The names that both sides' class indices stand for.
        cutoffs: The score that each class must reach to be counted.

    Returns:
        What the model's card stores as `errors`.

    Example:
        >>> measure_errors(samples, found, card.classes, card.cutoffs()).of([0]).recall
    """
    count = len(classes)
    every = cases(samples, found, np.broadcast_to(cutoffs, (len(samples), count)))
    image, truth, guess = np.array([(one.image, one.labelled, one.found) for one in every], int).reshape(-1, 3).T
    confusion = np.zeros((count + 1, count + 1), int)
    np.add.at(confusion, (truth, guess), 1)
    labelled, hits, false = np.zeros((3, len(samples), count + 1))
    np.add.at(labelled, (image, truth), 1)
    np.add.at(hits, (image, truth), truth == guess)
    np.add.at(false, (image, guess), truth != guess)
    # Both by the method of moments: the variance that is left after the binomial's, or the Poisson's.
    recall = hits.sum(0) / labelled.sum(0).clip(1)
    excess = ((hits - recall * labelled) ** 2).sum(0) / (recall * (1 - recall)).clip(1e-9) - labelled.sum(0)
    correlation = excess / (labelled * (labelled - 1)).sum(0).clip(1)
    variation = (false.var(0) - false.mean(0)) / (false.mean(0) ** 2).clip(1e-9)
    return ModelErrors(
        images=len(samples),
        confusion=tuple(map(tuple, confusion.tolist())),
        recall_variation=correlation[:-1].clip(0, 1).round(4).tolist(),
        false_variation=variation[:-1].clip(0).round(4).tolist(),
    )
