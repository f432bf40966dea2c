"""Find the scattered examples that mark bare background, as a slip of the hand does.

Among a few examples, one such mark would teach that background is an object. What a person leaves in a finished part
has been looked at twice, and is always believed.
"""

from collections.abc import Hashable, Sequence

import numpy as np

from specks.core import geometry
from specks.core.dataset import Sample
from specks.core.objects import Objects
from specks.images import ImageReader
from specks.inference.outliner import OutlinerStage
from specks.training.examples.features import image_key
from specks.training.examples.layers import finished_parts

LEAST_OUTLINE_SCORE = 0.5
"""About one true box in fifty scores less, and nine in ten boxes on background."""


class StrayFinder:
    """Asks the outliner once about each box."""

    def __init__(self, reader: ImageReader, outliner: OutlinerStage) -> None:
        self._reader, self._outliner, self._scores = reader, outliner, dict[Hashable, float]()

    def __call__(self, marked: Sequence[Sample]) -> list[np.ndarray]:
        """Tell which of each image's examples are strays. If most of a class seem so, it is just hard to outline."""
        is_bare, classes = list(map(self._is_bare, marked)), [sample.objects.classes for sample in marked]
        every = np.concatenate(classes)
        is_plain = 2 * np.bincount(every, np.concatenate(is_bare)) <= np.bincount(every)
        return [bare & is_plain[own] for bare, own in zip(is_bare, classes, strict=True)]

    def _is_bare(self, sample: Sample) -> np.ndarray:
        boxes = sample.objects.boxes
        scattered = np.flatnonzero(~geometry.contains(finished_parts(sample), geometry.centres(boxes)).any(0))
        keys = [(image_key(sample), *box) for box in boxes[scattered].tolist()]
        if new := [at for at, key in enumerate(keys) if key not in self._scores]:
            with self._reader.view_sample(sample) as view:
                scores = self._outliner(view, Objects.of(boxes[scattered[new]])).outline_scores
            self._scores |= {keys[at]: score for at, score in zip(new, scores, strict=True)}
        is_bare = np.zeros(len(boxes), bool)
        is_bare[scattered] = [self._scores[key] < LEAST_OUTLINE_SCORE for key in keys]
        return is_bare
