"""Active learning: proposals from a few-shot model that is fitted again after every answer."""

from dataclasses import replace
from pathlib import Path
from threading import Lock

import numpy as np

from specks.app.originals import Original
from specks.app.predictor import Predictor
from specks.app.workspace import Detection, Workspace
from specks.core.dataset import Sample
from specks.core.parallel import one_blas_thread
from specks.labels.edits.areas import outside
from specks.labels.edits.patches import Proposals, to_objects
from specks.labels.edits.records import ImageState
from specks.model.folder import Model
from specks.training.examples.learner import FAINTEST, Learner, uncertainty

EXAMPLES = "examples"

_MOST_LABELLED = 10
"""Of the images that only label files have marked. A set with many is better served by training."""
_MOST_FAINT = 10
"""In an image."""


class ExamplesPredictor(Predictor):
    """A model that is a function of the answers, whatever their order."""

    def __init__(self, workspace: Workspace, folder: Path) -> None:
        super().__init__(workspace, EXAMPLES)
        self._folder, self._learner, self._fitting, self._saving = folder, Learner(workspace.reader), Lock(), Lock()
        self._fitted: object = None
        self._saved: object = None
        self._has_fit = False

    @property
    def folder(self) -> Path | None:
        return super().folder if self._saved == self.stamp() else None

    def model(self) -> Model | None:
        with self._saving:
            if (stamp := self.stamp()) != self._saved:
                self._model = self._learner.save(self._folder, overwrite=True) if self._fit() else None
                self._saved = stamp
            return self._model

    def stamp(self) -> object:
        with self.workspace.lock:
            has_examples = any(sums["labels"] for sums in self.workspace.totals.values())
            return (self, self.workspace.answers) if has_examples else None

    @one_blas_thread
    def detect(self, original: Original, may_preview: bool = False) -> Detection:
        stamp = self.stamp()
        if not self._fit():
            return Detection(stamp)
        pipeline = self._learner.pipeline()
        # An image with examples is all but sure to be at their scale, and settling that takes longer than the search.
        if is_preview := may_preview and self.workspace.pictures[original.picture.key].edited:
            found = self._learner.propose(self.workspace.sample(original))
        else:
            found = self._run(pipeline, stamp, original, FAINTEST)
        classes = pipeline.card.classes
        counted = Proposals(found.objects, classes)
        faint = Proposals(found.faint[np.argsort(-uncertainty(found.faint))[:_MOST_FAINT]], classes)
        doubts = {
            name: doubt
            for one in (faint, counted)
            for name, doubt in zip(one.rows, uncertainty(one.objects).tolist(), strict=True)
        }
        return Detection(stamp, counted, self.usefulness(original, found.ranked, classes), faint, doubts, is_preview)

    def _fit(self) -> bool:
        """Fit to the answers, if there are new ones, and return whether there is a model."""
        workspace, originals = self.workspace, self.workspace.opened.originals
        with self._fitting:
            with workspace.lock:
                if (stamp := self.stamp()) == self._fitted:
                    return self._has_fit
                known, usable = workspace.classes, workspace.pictures.keys() - workspace.outdated
                pictures = [
                    p
                    for key, p in workspace.pictures.items()
                    if key in usable and originals[key].sample and originals[key].split != "test"
                ]
            given = {picture.key for picture in [p for p in pictures if p.labelled and not p.edited][:_MOST_LABELLED]}
            marked = [picture for picture in pictures if picture.edited or picture.key in given]
            shown = {item.label for picture in marked for item in picture.items if item.is_counted and item.is_label}
            if classes := [name for name in known if name in shown]:
                pool = [workspace.sample(originals[picture.key]) for picture in pictures]
                self._learner.fit(classes, [self._marked(picture, classes) for picture in marked], pool=pool)
            self._fitted, self._has_fit = stamp, bool(classes)
            return self._has_fit

    def _marked(self, picture: ImageState, classes: list[str]) -> Sample:
        workspace, objects = self.workspace, [item for item in picture.items if item.kind == "object"]
        areas = picture.boxes("part") if picture.is_finished else (), workspace.regions(picture)
        ignore = [
            *picture.boxes("ignore"),
            *(b for area in areas for b in outside(area, picture.width, picture.height)),
        ]
        return replace(
            workspace.sample(workspace.opened.originals[picture.key]),
            objects=to_objects([item for item in objects if item.is_label], classes),
            labelled=picture.is_finished,
            ignore=np.reshape(ignore, (-1, 4)),
            rejected=np.reshape([item.box for item in objects if item.state == "rejected"], (-1, 4)),
        )
