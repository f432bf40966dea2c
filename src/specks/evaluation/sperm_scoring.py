"""What is particular to scoring sperm heads: labels drawn in parts, the names of classes, and the paper's figures."""

from collections.abc import Sequence

import numpy as np

from specks.core.dataset import Dataset, Sample
from specks.core.measure import Shape
from specks.core.objects import Objects
from specks.evaluation.sperm_labels import class_names, labels_of
from specks.evaluation.stages import ImageTerms, StageScorer
from specks.images import View
from specks.inference.pipeline import Pipeline
from specks.inference.sperm.analyser import NO_OUTLINE, NOT_A_HEAD
from specks.inference.sperm.spots import spot_at
from specks.inference.sperm.stages import ClassifierStage, OverlapStage
from specks.labels import sperm_names
from specks.metrics.classification import count_answers
from specks.metrics.outlines import square_iou


class SpermScorer(StageScorer):
    """Adds normal against abnormal, and the IoU of DNet's square."""

    label_names = staticmethod(class_names)

    def __init__(self, pipeline: Pipeline, part: Dataset, classes_only: bool = False) -> None:
        super().__init__(pipeline, part, classes_only)
        if not self.crops:  # a labelled head's neighbours must not change its class
            self.stages = [stage for stage in self.stages if not isinstance(stage, OverlapStage)]

    def labels(self, sample: Sample) -> tuple[Objects, list[str]]:
        if self.crops:
            return super().labels(sample)
        heads = labels_of(sample, self.part.classes)
        rings = (None if sperm_names.is_not_a_head(one.name) else one.outline for one in heads)
        outlines = [[] if ring is None else [ring] for ring in rings]
        directions = [np.nan if (d := one.direction) is None else np.degrees(np.arctan2(d[1], d[0])) for one in heads]
        objects = Objects.of([one.box for one in heads], outlines=outlines, directions=directions)
        return objects, [one.name or "" for one in heads]

    def agrees(self, name: str) -> np.ndarray:
        return sperm_names.allowed(name, self.known)

    def answers(self, found: Objects) -> np.ndarray:
        return np.where(np.isin(found.reasons, (NO_OUTLINE, NOT_A_HEAD)), len(self.known), super().answers(found))

    def section_classes(self, kind: str) -> tuple[str, ...]:
        return ("normal", "abnormal") if kind == "normal" else super().section_classes(kind)

    def class_terms(self, names: Sequence[str], found: Objects) -> ImageTerms:
        """The section `classes` judges the classifier, and `normal` its verdict after the measured criteria."""
        normal, classified = self.agrees("normal"), found.classes
        if sperm_names.OTHER_ABNORMAL in set(self.known) - set(self.names):
            demoted = classified == self.known.index(sperm_names.OTHER_ABNORMAL)
            classified = np.where(demoted, normal.argmax(), classified)
        terms = super().class_terms(names, found.with_columns(classes=classified))
        if normal.any():
            heads = np.array([not sperm_names.is_not_a_head(name) for name in names], bool)
            true = np.array([sperm_names.key(name) != "normal" for name in names])
            given = np.array([*~normal[:-1], 2, 2])[self.answers(found)]
            terms["normal"] = count_answers(true[heads], given[heads], 2)
        return terms

    def outline_terms(self, view: View, labels: Objects, found: Objects) -> dict[str, np.ndarray]:
        """DNet's square has no part in a prediction, so it is read from the stage's network."""
        (analyser,) = (stage.analyser for stage in self.pipeline.stages if isinstance(stage, ClassifierStage))
        ious = []
        for box, (outline,) in zip(labels.boxes, labels.outlines, strict=True):
            spot = spot_at(view, box, analyser.windowing.window)
            (head,) = analyser.analyse([spot])
            ious.append(square_iou(head.square, Shape.of(spot.from_image(outline)).square) if head else 0)
        return super().outline_terms(view, labels, found) | {"box_iou": np.array(ious, float)}
