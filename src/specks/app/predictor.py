"""Where proposals come from: a trained model, or the counts that the folder came with."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from threading import Lock

import numpy as np

from specks.app.originals import Original
from specks.app.workspace import Detection, Workspace
from specks.core.dataset import Sample
from specks.core.objects import Objects
from specks.core.parallel import core_count
from specks.images import ImageReader
from specks.inference.pipeline import Pipeline, PipelineOptions, Prediction
from specks.inference.survey import Header, read_headers
from specks.labels.edits.patches import Proposals
from specks.model.folder import Model
from specks.results.setup import Setup

FLOOR = 0.1
"""Detections from this score up count as doubt, also those too weak to be proposed."""


class Predictor:
    """A trained model, run as `specks predict` runs it, or none. Its graphs load at the first image."""

    def __init__(self, workspace: Workspace, name: str = "", model: Model | None = None) -> None:
        self.workspace, self.name, self._model = workspace, name, model
        self._surveying = Lock()
        self._headers: dict[tuple[Path, float | None], dict[Path, Header]] = {}
        self._setups: tuple[object, dict[Path, Setup]] = None, {}

    @property
    def folder(self) -> Path | None:
        """Where the model is, if it is saved as it now stands."""
        return self._model.folder if self._model else None

    def model(self) -> Model | None:
        """Return the model as a folder that `predict` can run."""
        return self._model

    def stamp(self) -> object:
        """Return all that its proposals depend on, or None if it adds nothing to what the folder holds."""
        results, model = self.workspace.opened.results, self._model
        if model is None or (results and results.run.model == model.card):
            return None
        return self, self.workspace.settings.pixel_size

    @cached_property
    def pipeline(self) -> Pipeline:
        assert self._model
        results = self.workspace.opened.results
        options = PipelineOptions(regions=results.run.regions if results else ())
        return Pipeline(self._model, options, threads=max(1, core_count() - 1))  # One core is left to the viewer.

    def detect(self, original: Original, may_preview: bool = False) -> Detection:
        """Find an image's objects. Only a model that is refitted after every answer gives previews."""
        stamp, classes = self.stamp(), self.pipeline.card.classes
        found = self._run(self.pipeline, stamp, original, FLOOR)
        return Detection(stamp, Proposals(found.objects, classes), self.usefulness(original, found.ranked, classes))

    def _run(self, pipeline: Pipeline, stamp: object, original: Original, floor: float) -> Prediction:
        """Run a pipeline under the setup that `predict` would give this image in its folder."""
        sample, reader = self.workspace.sample(original), pipeline.card.reader(self.workspace.reader)
        with self._surveying:
            if stamp != self._setups[0]:
                self._setups = stamp, {}
            if sample.path not in (setups := self._setups[1]):
                setups |= self._survey(pipeline, sample, replace(reader, plane=self.workspace.opened.options.plane))
        with reader.view_sample(sample) as view:
            return pipeline.run(view, setups.get(sample.path, Setup()), floor)

    def _survey(self, pipeline: Pipeline, sample: Sample, reader: ImageReader) -> dict[Path, Setup]:
        """Survey the files that can share a setup with this one: those of its folder and its size."""
        workspace, folder = self.workspace, sample.path.parent
        if (key := (folder, workspace.settings.pixel_size)) not in self._headers:
            originals = workspace.opened.originals.values()
            sizes = {
                o.sample.path: workspace.pixel_size(o) for o in originals if o.sample and o.sample.path.parent == folder
            }
            self._headers[key] = read_headers(sizes, reader, sizes)
        alike = {path: one for path, one in self._headers[key].items() if one.size == (sample.width, sample.height)}
        return pipeline.survey_headers(alike, reader)

    def usefulness(self, original: Original, found: Objects, classes: Sequence[str]) -> float:
        with self.workspace.lock:
            labels = [self.workspace.totals[self.workspace.class_name(name)]["labels"] for name in classes]
        return 0 if original.split == "test" else usefulness(found, labels)  # Nothing is learnt from a test image.


def usefulness(found: Objects, labels: Sequence[float]) -> float:
    """Return the model's doubt in one image, weighted to the classes that have few `labels` so far.

    This is uncertainty sampling. Doubt is the variance of being right, p(1 - p). Each class's sum enters by its root,
    so that a few doubts about several classes outrank a crowd of one.
    """
    doubt = np.bincount(found.classes, found.scores * (1 - found.scores), len(labels))
    return round(float(np.sqrt(doubt / (1 + np.asarray(labels))).sum()), 5)
