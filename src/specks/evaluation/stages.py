"""Score a model's stages on labelled objects. A stage is told where an object is, and nothing else about it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from specks.core import geometry
from specks.core.dataset import Dataset, Sample
from specks.core.errors import SpecksError
from specks.core.objects import UNCLASSIFIED, Objects
from specks.core.parallel import in_order
from specks.evaluation.results import Section
from specks.images import ImageReader, Intensity, View, open_image
from specks.inference.pipeline import Pipeline
from specks.inference.sperm.spots import Window, whole_spot
from specks.metrics.classification import ClassMetrics, count_answers
from specks.metrics.outlines import OutlineMetrics, compare_outlines

TURNS = 20
SHIFT = 0.1
"""A turned crop is also moved by up to this share of its side."""

ImageTerms = dict[str, Any]
"""One image's part in each section, by the section's kind."""


class StageScorer:
    """Scores outlines and classes on one DATA, as far as its labels allow."""

    def __init__(self, pipeline: Pipeline, part: Dataset, classes_only: bool = False) -> None:
        self.pipeline, self.part, self.crops, self.classes_only = pipeline, part, part.is_crops, classes_only
        self.stages = pipeline.stages
        self.known = [name for name in pipeline.card.classes if name != UNCLASSIFIED]
        self.names = self.label_names(part) if pipeline.card.renames else []
        self.fits = np.array([self.agrees(name) for name in self.names]).reshape(-1, len(self.known) + 1)
        self.unknown = [name for name, row in zip(self.names, self.fits, strict=True) if not row.any()]

    @staticmethod
    def label_names(dataset: Dataset) -> list[str]:
        """Return the classes that the labels use, in the data set's order."""
        samples = dataset.labelled()
        used = {dataset.classes[label] for sample in samples for label in sample.objects.classes}
        return [name for name in dataset.classes if name in (used or {sample.tag or "" for sample in samples})]

    def labels(self, sample: Sample) -> tuple[Objects, list[str]]:
        """Return an image's labelled objects and their class names. A crop is one object."""
        if self.crops:
            return Objects.of([0, 0, sample.width, sample.height]), [sample.tag or ""]
        return sample.objects, [self.part.classes[label] for label in sample.objects.classes]

    def agrees(self, name: str) -> np.ndarray:
        """Tell which answers are right for a label: each of the model's classes, then "not an object"."""
        return np.array([*(name.casefold() == other.casefold() for other in self.known), False])

    def answers(self, found: Objects) -> np.ndarray:
        """Return each object's column in `agrees`, or -1 where it is unclassified."""
        return np.where(found.classes < len(self.known), found.classes, -1)

    def check_names(self) -> list[str]:
        """Return a warning if the model lacks some of the labels' classes. Refuse crops of which it has none."""
        message = f"The model has no class {', '.join(self.unknown)}; it has {', '.join(self.known)}."
        if self.crops and self.unknown == self.names:
            raise SpecksError(f"{message} Match them with --rename OLD=NEW.")
        return [f"{message} Those objects' classes are not scored."] if self.unknown else []

    def run(self, samples: Sequence[Sample], reader: ImageReader) -> Iterator[ImageTerms | SpecksError]:
        """Yield each image's terms in order, or why it could not be read."""

        def work(item: tuple[int, Sample]) -> ImageTerms | SpecksError:
            try:
                with self.pipeline.card.reader(reader).view_sample(item[1]) as view:
                    return self._terms(view, item[1], seed=item[0])
            except SpecksError as error:
                return error

        return in_order(work, enumerate(samples), self.pipeline.streams)

    def sections(self, terms: dict[Sample, ImageTerms]) -> dict[str, Section]:
        """Gather the images' terms into sections."""
        sections: dict[str, Section] = {}
        for kind in next(iter(terms.values()), ()):
            rows = [one[kind] for one in terms.values()]
            if kind == "outlines":
                sections[kind] = OutlineMetrics(list(terms), rows)
            else:
                sections[kind] = ClassMetrics(list(terms), self.section_classes(kind), rows)
        return {kind: section for kind, section in sections.items() if section.details()["objects"]}

    def section_classes(self, kind: str) -> tuple[str, ...]:
        return tuple(self.names)

    def outline_terms(self, view: View, labels: Objects, found: Objects) -> dict[str, np.ndarray]:
        return compare_outlines(labels, found)

    def class_terms(self, names: Sequence[str], found: Objects) -> ImageTerms:
        """Count the answers in the labels' own classes, which may be coarser than the model's."""
        narrowest = np.argsort(self.fits.sum(1), kind="stable")
        rows = [next((row for row in narrowest if column[row]), len(self.names)) for column in self.fits.T]
        given = np.array([*rows, len(self.names)])[self.answers(found)]
        return {"classes": count_answers([self.names.index(name) for name in names], given, len(self.names))}

    def _terms(self, view: View, sample: Sample, seed: int) -> ImageTerms:
        labels, called = self.labels(sample)
        names = np.array(called, object)
        outlined = np.array([bool(pieces) and not self.classes_only for pieces in labels.outlines], bool)
        named = np.array([name in self.names and name not in self.unknown for name in names], bool)
        wanted = outlined | named
        if not self.crops:
            wanted &= ~geometry.cut_sides(labels.boxes, view.size).any(1)
        labels, names, outlined, named = labels[wanted], names[wanted], outlined[wanted], named[wanted]
        found = self._staged(view, labels.boxes)
        terms = {"outlines": self.outline_terms(view, labels[outlined], found[outlined])}
        if self.names:
            terms |= self.class_terms(names[named].tolist(), found[named])
        if self.names and self.crops and not self.classes_only:
            poses = turned(whole_spot(view).pixels, seed) if named.any() else []
            copies = [View(open_image(pixels), Intensity()) for pixels in poses]
            found = Objects.join([self._staged(copy, np.array([[0, 0, *copy.size]])) for copy in copies])
            terms["turned"] = self.class_terms(names.tolist() * len(copies), found)["classes"]
        return terms

    def _staged(self, view: View, boxes: np.ndarray) -> Objects:
        """Run the stages on labelled boxes. A box that a stage drops comes back unclassified, with no outline."""
        bare, scale = Objects.of(boxes, ids=np.arange(len(boxes))), 1 if self.crops else self.pipeline.scale_of(view)
        objects = bare
        for stage in self.stages:
            objects = stage(view, objects, scale)
        objects = Objects.join([objects, replace(bare, classes=np.full(len(bare), len(self.known)))])
        return objects[np.unique(objects.ids, return_index=True)[1]]


def turned(pixels: np.ndarray, seed: int) -> list[np.ndarray]:
    """Return copies of a crop at random angles and shifts, with reflection padding."""
    rng, side, copies = np.random.default_rng(seed), max(pixels.shape[:2]), []
    for angle in rng.uniform(0, 2 * math.pi, TURNS):
        centre = np.array(pixels.shape[1::-1]) / 2 + rng.uniform(-SHIFT, SHIFT, 2) * side
        copies.append(Window(centre, side, np.array([math.cos(angle), math.sin(angle)])).cut(pixels, side, "reflect"))
    return copies
