"""Active learning: proposals from a few-shot model that is fitted again after every answer."""

import secrets
from dataclasses import replace
from pathlib import Path
from threading import Lock

import numpy as np

from specks.app.guide import OfferedPatch, finished_patches
from specks.app.originals import Original
from specks.app.predictor import Predictor
from specks.app.workspace import Detection, Workspace
from specks.core.dataset import Sample
from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.core.parallel import one_blas_thread
from specks.labels.edits.areas import outside
from specks.labels.edits.patches import Proposals, as_box, to_objects
from specks.labels.edits.records import ImageState, Key
from specks.model.folder import CARD, Model, open_model
from specks.training.examples.learner import FAINTEST, Learner, uncertainty
from specks.training.examples.patches import choose_patch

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
        self._network: Path | None = None
        self._samples: dict[Key, Sample] = {}
        """The images that the latest fit could learn from, with their marks. Empty where there is no model."""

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

    def warm_up(self) -> None:
        """Get ready for the first click, while the person is still looking at the image."""
        with self._fitting:
            self._learner.warm_up()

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
        classes, doubtful = pipeline.card.classes, np.argsort(-uncertainty(found.faint))[:_MOST_FAINT]
        counted, faint = Proposals(found.objects, classes), Proposals(found.faint[doubtful], classes)
        both = Objects.join([faint.objects, counted.objects])
        worth = np.zeros(len(both)) if is_preview else self._learner.worth(self.workspace.sample(original), both)
        doubts = dict(zip([*faint.rows, *counted.rows], worth.tolist(), strict=True))
        return Detection(stamp, counted, self.usefulness(original, found.ranked, classes), faint, doubts, is_preview)

    def samples(self) -> dict[Key, Sample]:
        """Return the images that may teach, with all their marks."""
        if not self._fit():
            raise SpecksError("Click one of the objects first.")
        return self._samples

    def network(self) -> Path | None:
        """Return the fine-tuned network in use. It goes out of use if a patch that it learnt from is taken back."""
        settings, patches = self.workspace.settings, {item.id for _, item in finished_patches(self.workspace)}
        folder = self._folder.parent / Path(settings.network).name
        return folder if patches >= {*settings.network_patches} and (folder / CARD).is_file() else None

    def next_patch(self) -> OfferedPatch | None:
        """Choose the next patch for a person to make right, if any part of the folder is left."""
        keys = {sample: key for key, sample in self.samples().items()}
        if (patch := choose_patch(self._learner, list(keys))) is None:
            return None
        classes = self._learner.pipeline().card.classes
        found, number = patch.predicted, len(finished_patches(self.workspace)) + 1
        predicted = tuple((classes[label], as_box(box)) for label, box in zip(found.classes, found.boxes, strict=True))
        name = f"patch-{number}-{secrets.token_hex(4)}"
        return OfferedPatch(*keys[patch.sample], name, as_box(patch.box), predicted)

    def _originals(self) -> dict[Key, Original]:
        """Return the images that may teach."""
        workspace = self.workspace
        originals = workspace.opened.originals.items()
        return {k: one for k, one in originals if one.sample and one.split != "test" and k not in workspace.outdated}

    def _fit(self) -> bool:
        """Fit to the answers, if there are new ones, and return whether there is a model."""
        workspace = self.workspace
        with self._fitting:
            with workspace.lock:
                if (stamp := self.stamp()) == self._fitted:
                    return bool(self._samples)
                known, originals = workspace.classes, self._originals()
                pictures = [workspace.pictures[key] for key in originals]
            given = [picture for picture in pictures if picture.labelled and not picture.edited][:_MOST_LABELLED]
            taught = [*given, *(picture for picture in pictures if picture.edited)]
            shown = {item.label for picture in taught for item in picture.items if item.is_counted and item.is_label}
            classes = [name for name in known if name in shown]
            marked = {picture.key: self._marked(picture, classes) for picture in taught}
            samples = {one.key: marked.get(one.key) or self._unmarked(one) for one in pictures if classes}
            learner, network = self._learner, self.network()
            if network != self._network:
                learner = Learner(workspace.reader, open_model(network) if network else None)
            if classes:
                learner.fit(classes, [samples[key] for key in samples if key in marked], list(samples.values()))
                self._learner, self._network = learner, network
            self._fitted, self._samples = stamp, samples
            return bool(samples)

    def _unmarked(self, picture: ImageState) -> Sample:
        """Return an image in which all that lies outside its regions to count in is ignored."""
        workspace = self.workspace
        ignore = [*picture.boxes("ignore"), *outside(workspace.regions(picture), picture.width, picture.height)]
        return replace(workspace.sample(workspace.opened.originals[picture.key]), ignore=np.reshape(ignore, (-1, 4)))

    def _marked(self, picture: ImageState, classes: list[str]) -> Sample:
        objects = [item for item in picture.items if item.kind == "object"]
        return replace(
            self._unmarked(picture),
            objects=to_objects([item for item in objects if item.is_label], classes),
            labelled=picture.done,
            finished=np.reshape(picture.finished_parts, (-1, 4)),
            rejected=np.reshape([item.box for item in objects if item.state == "rejected"], (-1, 4)),
        )
