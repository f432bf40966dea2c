"""Proposals from a model that is fitted again to the examples after every answer."""

import secrets
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING

import numpy as np

from specks.app.originals import Original
from specks.app.predictor import Predictor, place_ids
from specks.app.workspace import Offer, Workspace
from specks.core.dataset import Sample
from specks.labels.edits.areas import outside
from specks.labels.edits.items import to_objects
from specks.labels.edits.records import ImageState
from specks.model.folder import Model

if TYPE_CHECKING:
    from specks.training.examples.learner import Learner

EXAMPLES = "examples"

_MOST_LABELLED = 10
"""Of the images that only label files have marked. A set with many is better served by training."""
_MOST_FAINT = 10
"""In an image."""


class ExamplesPredictor(Predictor):
    name, is_live = EXAMPLES, True

    def __init__(self, workspace: Workspace, folder: Path) -> None:
        super().__init__(workspace)
        self._folder, self._lock = folder, Lock()
        self._answers: int | None = None
        self._fit: tuple[str | None, list[str]] = None, []
        """A mark of the latest fit, and its classes. With no example there are none."""

    @cached_property
    def _learner(self) -> "Learner":
        from specks.training.examples.learner import Learner  # The first view must not wait for its libraries.

        return Learner(self.workspace.reader)

    def load(self) -> None:
        with self._lock:
            self._learner.load()  # A person looks at the first image for longer than this takes.

    def prepare(self) -> None:
        """Fit to the answers, if there are new ones."""
        workspace = self.workspace
        with self._lock:
            with workspace.lock:
                if (answers := workspace.answers) == self._answers:
                    return
                known, usable = workspace.classes, workspace.originals.by_key
                pictures = [
                    p for key, p in workspace.pictures.items() if usable[key].path and usable[key].split != "test"
                ]
            pictures = [picture for picture in pictures if picture.key not in workspace.outdated]
            marked = [picture for picture in pictures if picture.edited]
            marked += [picture for picture in pictures if picture.labelled and not picture.edited][:_MOST_LABELLED]
            shown = {item.label for picture in marked for item in picture.items if item.is_counted and item.is_label}
            if classes := [name for name in known if name in shown]:
                pool = [workspace.sample(usable[picture.key]) for picture in pictures[:: 1 + len(pictures) // 50]]
                self._learner.fit(classes, [self._marked(picture, classes) for picture in marked], pool=pool)
            self._answers, self._fit = answers, (f"{EXAMPLES} ({secrets.token_hex(4)})" if classes else None, classes)

    def model(self) -> Model | None:
        self.prepare()
        with self._lock:
            return self._learner.save(self._folder, overwrite=True) if self._fit[0] else None

    def stamp(self, original: Original | None = None) -> str | None:
        return self._fit[0]

    def offer(self, original: Original, quick: bool) -> Offer:
        from specks.training.examples.learner import uncertainty

        with self._lock:  # which waits for a fit in hand
            stamp, classes = self._fit
        if stamp is None:
            return Offer(None)
        found = self._learner.propose(self.workspace.sample(original), quick=quick)
        with self._lock:
            if stamp != self._fit[0]:
                return Offer(stamp)  # Its classes may be the newer fit's, and nobody takes up an outdated offer.
        faint = found.faint[np.argsort(-uncertainty(found.faint))[:_MOST_FAINT]]
        counted, asked = self.items(found.objects, classes), self.items(faint, classes)
        doubts = dict(zip(place_ids(faint), uncertainty(faint).tolist(), strict=True))
        doubts |= zip(place_ids(found.objects), uncertainty(found.objects).tolist(), strict=True)
        return Offer(stamp, counted, self.usefulness(original, found.ranked, classes), asked, doubts)

    def _marked(self, picture: ImageState, classes: list[str]) -> Sample:
        workspace, objects = self.workspace, [item for item in picture.items if item.kind == "object"]
        areas = picture.boxes("part") if picture.is_finished else (), workspace.regions(picture)
        ignore = [
            *picture.boxes("ignore"),
            *(b for area in areas for b in outside(area, picture.width, picture.height)),
        ]
        return replace(
            workspace.sample(workspace.originals.by_key[picture.key]),
            objects=to_objects([item for item in objects if item.is_label], classes),
            labelled=picture.is_finished,
            ignore=np.reshape(ignore, (-1, 4)),
            rejected=np.reshape([item.box for item in objects if item.state == "rejected"], (-1, 4)),
        )
