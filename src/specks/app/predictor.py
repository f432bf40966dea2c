"""Where proposals come from: a trained model, or the counts that the folder came with."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from hashlib import blake2b

import numpy as np

from specks.app.originals import Original
from specks.app.workspace import Offer, Workspace
from specks.core.objects import Objects
from specks.core.parallel import core_count
from specks.inference.pipeline import Pipeline
from specks.labels.edits.items import to_items
from specks.labels.edits.records import Item
from specks.model.folder import Model, model_digest

FLOOR = 0.1
"""Detections from this score up count as doubt, also those too weak to be proposed."""


class Predictor:
    """No model: it gives back the counts of a results folder, or else nothing. Its subclasses run one."""

    name = ""
    is_live = False
    """Whether its proposals change with every answer."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace

    def load(self) -> None:
        """Load its libraries ahead of need."""

    def prepare(self) -> None:
        """Do what must precede `stamp` and `offer`."""

    def model(self) -> Model | None:
        """Return the model as a folder that `predict` can run."""
        return None

    def stamp(self, original: Original | None = None) -> str | None:
        """Return the model's name, with a mark of all that its proposals for an image depend on."""
        return None

    def offer(self, original: Original, quick: bool) -> Offer:
        """Propose an image's objects. With `quick`, outlines may be left out."""
        return Offer(None, [item for item in original.picture.items if item.state == "proposed"])

    def items(self, objects: Objects, classes: Sequence[str]) -> list[Item]:
        """Return objects as proposals."""
        return to_items(objects, list(map(self.workspace.class_name, classes)), place_ids(objects), "model")

    def usefulness(self, original: Original, found: Objects, classes: Sequence[str]) -> float:
        with self.workspace.lock:
            labels = [self.workspace.totals[self.workspace.class_name(name)]["labels"] for name in classes]
        return 0 if original.split == "test" else usefulness(found, labels)  # Nothing is learnt from a test image.


class ModelPredictor(Predictor):
    """A trained model, run as `specks predict` runs it. Its graphs load at the first image."""

    def __init__(self, workspace: Workspace, name: str, model: Model) -> None:
        super().__init__(workspace)
        self.name, self._model = name, model

    @cached_property
    def pipeline(self) -> Pipeline:
        return Pipeline(self._model, threads=max(1, core_count() - 1))  # One core is left to the viewer.

    @cached_property
    def _content(self) -> bytes:
        return model_digest(self._model.folder).encode()

    def model(self) -> Model:
        return self._model

    def stamp(self, original: Original | None = None) -> str:
        pixel_size = self.workspace.pixel_size(original) if original else self.workspace.settings.pixel_size
        content = self._content + str(self._model.card.pixel_size and pixel_size).encode()
        return f"{self._model.name} ({blake2b(content, digest_size=4).hexdigest()})"

    def offer(self, original: Original, quick: bool) -> Offer:
        card, stamp = self._model.card, self.stamp(original)
        with self.workspace.reader.under(card.intensity).view_sample(self.workspace.sample(original)) as view:
            found = self.pipeline.run(view, floor=FLOOR)
        return Offer(
            stamp, self.items(found.objects, card.classes), self.usefulness(original, found.ranked, card.classes)
        )


def place_ids(objects: Objects) -> list[str]:
    """Name objects by their place, so that one keeps its id when a model finds it again."""
    ids, seen = [], Counter[str]()
    for box in objects.boxes.round().astype(int).tolist():
        name = "m{}_{}_{}_{}".format(*box)
        ids.append(name + "+" * seen[name])
        seen[name] += 1
    return ids


def usefulness(found: Objects, labels: Sequence[float]) -> float:
    """Return the model's doubt in one image, weighted to the classes that have few `labels` so far.

    This is uncertainty sampling. Doubt is the variance of being right, p(1 - p). Each class's sum enters by its root,
    so that a few doubts about several classes outrank a crowd of one.
    """
    doubt = np.bincount(found.classes, found.scores * (1 - found.scores), len(labels))
    return round(float(np.sqrt(doubt / (1 + np.asarray(labels))).sum()), 5)
