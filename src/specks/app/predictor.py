"""One model on one picture at a time, from the same parts as `specks predict`."""

from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import blake2b
from pathlib import Path

import numpy as np

from specks.app.originals import as_box, as_outline
from specks.app.usefulness import FLOOR
from specks.core.objects import Objects
from specks.core.parallel import core_count
from specks.images import ImageReader
from specks.inference.model import Model, model_digest
from specks.inference.pipeline import Pipeline
from specks.labels.edits.records import Item


@dataclass(frozen=True, eq=False)
class Found:
    items: list[Item]
    """What reaches the model's thresholds."""
    candidates: Objects
    """Of the detector, down to scores that only tell of its doubt."""
    flags: tuple[str, ...]


class Predictor:
    """The graphs load at the first picture, so that the page does not wait for them."""

    def __init__(self, model: Model) -> None:
        self.model, self.classes = model, model.card.classes
        self._threads = max(1, core_count() - 1)  # One core is left to the viewer.

    @cached_property
    def _pipeline(self) -> Pipeline:
        return Pipeline(self.model, threads=self._threads)

    @cached_property
    def _content(self) -> bytes:
        return model_digest(self.model.folder).encode()

    def stamp(self, pixel_size: float | None) -> str:
        """The model's name, and a mark of all that its proposals depend on."""
        content = self._content + str(self.model.card.pixel_size and pixel_size).encode()
        return f"{self.model.name} ({blake2b(content, digest_size=4).hexdigest()})"

    def find(self, path: Path, page: int, reader: ImageReader) -> Found:
        with reader.under(self.model.card.intensity).view(path, page) as view:
            prediction = self._pipeline.run(view, FLOOR)
        found, items = prediction.objects, []
        for index, (label, box, score) in enumerate(zip(found.classes, found.boxes, found.scores, strict=True)):
            item = Item(str(index), self.classes[label], as_box(box), "proposed", "model", score=float(score))
            if outline := found.outlines[index]:
                chance = float(np.nan_to_num(found.probabilities[index]).max())
                direction = round(float(found.directions[index]), 1)
                item = replace(item, outline=as_outline(outline), direction=direction, class_score=chance)
            items.append(item)
        return Found(items, prediction.ranked, prediction.flags)
