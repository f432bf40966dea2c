"""A model's misses, false alarms and confusions in validation, as its card stores them for reports."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import NonNegativeInt, PositiveInt, model_validator

from specks.core.dataset import Sample
from specks.core.objects import Objects
from specks.core.stored import Stored
from specks.metrics.confusion import cases, confusion_matrix


@dataclass(frozen=True)
class ClassErrors:
    """What validation showed of one class, or of several taken as one."""

    images: int
    labelled: int
    found: int
    hits: int

    @property
    def recall(self) -> float | None:
        return self.hits / self.labelled if self.labelled else None


class ModelErrors(Stored):
    """What became of validation's objects at the model's thresholds."""

    images: PositiveInt
    confusion: tuple[tuple[NonNegativeInt, ...], ...]
    """Objects by labelled class (rows) and found class (columns). The last of each is the background."""
    specimens: tuple["ModelErrors", ...] = ()
    """The same for each specimen that training did not see."""

    @model_validator(mode="after")
    def _one_entry_for_each_class(self) -> Self:
        if {*map(len, self.confusion), *(len(one.confusion) for one in self.specimens)} != {len(self.confusion)}:
            raise ValueError("errors must have one entry for each class")
        return self

    def of(self, labels: Sequence[int]) -> ClassErrors:
        """Return the errors of some classes taken as one, so that confusing them with each other is no error."""
        table, chosen = np.array(self.confusion), list(labels)
        labelled, found, hits = table[chosen].sum(), table[:, chosen].sum(), table[np.ix_(chosen, chosen)].sum()
        return ClassErrors(self.images, int(labelled), int(found), int(hits))


def measure_errors(
    samples: Sequence[Sample],
    found: Sequence[Objects],
    classes: Sequence[str],
    cutoffs: np.ndarray,
    trained_on: Sequence[Sample] | None = None,
) -> ModelErrors:
    """Compare what a model found in validation images with their labels.

    Args:
        samples: The labelled images, of which there is at least one.
        found: The objects that the whole pipeline found in each, with calibrated scores.
        classes: The names that both sides' class indices stand for.
        cutoffs: The score that each class must reach to be counted.
        trained_on: The samples of training. Given these, the errors of the other specimens are kept one by one.

    Returns:
        What the model's card stores as `errors`.

    Example:
        >>> measure_errors(samples, found, card.classes, card.cutoffs()).of([0]).recall
    """
    count, by_image = len(classes), defaultdict(list)
    for case in cases(samples, found, np.broadcast_to(cutoffs, (len(samples), count))):
        by_image[case.image].append(case)

    def errors_of(chosen: list[int], *specimens: ModelErrors) -> ModelErrors:
        confusion = confusion_matrix([case for image in chosen for case in by_image[image]], count)
        return ModelErrors(images=len(chosen), confusion=tuple(map(tuple, confusion.tolist())), specimens=specimens)

    # An image with no patient or folder may be of any specimen, and a group that has an image's name is its copies.
    seen = {None, *(sample.group for sample in trained_on or samples), *(sample.name for sample in samples)}
    groups = sorted({sample.group for sample in samples} - seen, key=str)
    members = ([at for at, sample in enumerate(samples) if sample.group == group] for group in groups)
    return errors_of(list(range(len(samples))), *map(errors_of, members))
