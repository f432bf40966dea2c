"""One model on one image at a time, through the same pipeline and runtime as `specks predict`."""

from collections.abc import Sequence
from functools import cached_property
from hashlib import blake2b
from itertools import count
from pathlib import Path

import numpy as np

from specks.core.objects import Objects
from specks.core.parallel import core_count
from specks.images import ImageReader
from specks.inference.model import Model, model_digest
from specks.inference.pipeline import Pipeline, Prediction
from specks.labels.edits.items import to_items
from specks.labels.edits.records import Item

FLOOR = 0.1
"""Detections from this score up count as doubt, also those too weak to be proposed."""


class Predictor:
    """A model whose graphs load at the first image, so that the page does not wait for them."""

    def __init__(self, model: Model) -> None:
        self.model, self.classes = model, model.card.classes

    @cached_property
    def _pipeline(self) -> Pipeline:
        return Pipeline(self.model, threads=max(1, core_count() - 1))  # One core is left to the viewer.

    @cached_property
    def _content(self) -> bytes:
        return model_digest(self.model.folder).encode()

    def stamp(self, pixel_size: float | None) -> str:
        """Return the model's name, with a hash of all that its proposals depend on."""
        content = self._content + str(self.model.card.pixel_size and pixel_size).encode()
        return f"{self.model.name} ({blake2b(content, digest_size=4).hexdigest()})"

    def predict(self, path: Path, page: int, reader: ImageReader) -> Prediction:
        """Run the model on one frame, and keep the faint detections too, which tell of its uncertainty."""
        with reader.under(self.model.card.intensity).view(path, page) as view:
            return self._pipeline.run(view, FLOOR)

    def proposals(self, prediction: Prediction) -> list[Item]:
        return to_items(prediction.objects, self.classes, map(str, count()), "model")


def usefulness(found: Objects, labels: Sequence[float]) -> float:
    """Return the model's doubt in one image, weighted to the classes that have few `labels` so far.

    This is uncertainty sampling. Doubt is the variance of being right, p(1 - p). Each class's sum enters by its root,
    so that a few doubts about several classes outrank a crowd of one.
    """
    doubt = np.bincount(found.classes, found.scores * (1 - found.scores), len(labels))
    return round(float(np.sqrt(doubt / (1 + np.asarray(labels))).sum()), 5)
