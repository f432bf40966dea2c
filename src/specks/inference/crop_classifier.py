"""The stage that names objects by a linear probe on a network's features of their crops."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, NonNegativeInt

from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.core.stored import FORMAT_VERSION, Stored, read_stored
from specks.images import View
from specks.inference.crop_encoder import ENCODER_GRAPH, ORIENTATIONS, CropEncoder, snapped
from specks.inference.detection import SCORE_DECIMALS
from specks.inference.probe import Floats, LinearProbe, log_softmax
from specks.inference.runtime import Device
from specks.metrics.calibration import logit, sigmoid
from specks.model.card import StageCard
from specks.model.folder import Model

CLASSIFIER = "classifier.json"
CROP_CLASSIFIER = StageCard(kind="crop-classifier")
LEAST_PROBABILITY = 1e-6
NEAREST = 0.1
"""A smaller squared distance from a class counts as this. Unrelated objects lie at about 1."""
Chance = Annotated[float, Field(gt=0, le=1)]


class Rescorer(Stored):
    """Scores objects anew in a model from examples, by their features and the detector's own score."""

    probe: LinearProbe
    detector_weight: float
    prototypes: Floats | None = None
    """(K, D): the mean features of each class's examples, where the distance from those lowers a score."""
    scale: Floats | None = None
    """(D,): features are divided by these before their distance is taken."""
    distance_weight: float = 0

    def __call__(self, features: np.ndarray, detector_logits: np.ndarray) -> np.ndarray:
        """Return the log odds that each object exists."""
        odds = self.probe(features)[:, 0] + self.detector_weight * detector_logits
        if self.prototypes is None:
            return odds
        own, known = features / self.scale, self.prototypes / self.scale
        distances = np.square(own).sum(1, keepdims=True) - 2 * own @ known.T + np.square(known).sum(1)
        return odds - self.distance_weight * np.log(distances.min(1).clip(NEAREST))

    def fits(self, width: int) -> bool:
        """Tell whether it can read features of this width."""
        if self.prototypes is None or self.scale is None:
            return self.probe.weights.shape == (width, 1) and self.prototypes is None
        shapes = self.probe.weights.shape, self.prototypes.shape[1:], self.scale.shape
        return shapes == ((width, 1), (width,), (width,)) and bool((self.scale > 0).all())


class CropClassifier(Stored):
    """The content of `classifier.json`."""

    format_version: int = FORMAT_VERSION
    probe: LinearProbe
    """Gives a logit for each of the model's classes."""
    detector_weight: Annotated[float, Field(ge=0)] = 0
    """The factor by which the detector's log probabilities are added to those logits."""
    sure: Chance | tuple[Chance, ...] = 1
    """An object to which the detector gives a class with more than this probability, or that class's, is left alone."""
    floor: Chance | None = None
    """If set, the probe has a last logit for background, and takes a second look at objects from this score up. Its
    log odds and the detector's are averaged, with `detector_weight` as the detector's share."""
    among: tuple[NonNegativeInt, ...] = ()
    """If any, the probe sees only what the detector names as one of these classes, and chooses only among them."""
    views: Annotated[int, Field(ge=1, le=len(ORIENTATIONS))] = 1
    """The orientations in which each object is seen."""
    snaps: bool = False
    """Whether crops are cut round snapped boxes, which lets a learner keep their features from one fit to the next."""
    existence: Rescorer | None = None

    @property
    def class_count(self) -> int:
        return len(self.probe.bias) - bool(self.floor)

    def unsure(self, objects: Objects) -> np.ndarray:
        """Tell which objects the probe has to see."""
        if not self._combines(objects):
            return np.ones(len(objects), bool)
        if self.among:
            return np.isin(objects.classes, self.among)
        limits = np.broadcast_to(self.sure, self.class_count)[objects.classes]
        sureness = objects.probabilities.max(1) * (objects.scores if self.floor else 1)
        return (sureness <= limits) & (objects.scores >= (self.floor or 0))

    def rename(self, objects: Objects, features: np.ndarray) -> Objects:
        """Set the classes and their probabilities, and any new scores. `features` are those of the unsure objects."""
        unsure = self.unsure(objects)
        if self.existence:
            odds = self.existence(features, logit(objects.scores))
            objects = replace(objects, scores=sigmoid(odds).round(SCORE_DECIMALS))
        logits = self.probe(features).astype(float)
        if self.floor:
            share, scores = 1 - self.detector_weight, objects.scores.copy()
            odds = np.logaddexp.reduce(logits[:, :-1], 1) - logits[:, -1]
            scores[unsure] = sigmoid(share * odds + self.detector_weight * logit(scores[unsure])).round(SCORE_DECIMALS)
            objects, logits = replace(objects, scores=scores), share * logits[:, :-1]
        if self._combines(objects):
            probabilities = objects.probabilities.copy()
            logits += self.detector_weight * np.log(probabilities[unsure].clip(LEAST_PROBABILITY))
            choices = np.array(self.among or range(logits.shape[1]))
            cells = np.ix_(unsure, choices)
            probabilities[cells] = probabilities[cells].sum(1, keepdims=True) * np.exp(log_softmax(logits[:, choices]))
            if self.among:  # Sharing out its chance must not hand an object to a common class.
                classes = objects.classes.copy()
                classes[unsure] = choices[logits[:, choices].argmax(1)]
                return replace(objects, classes=classes, probabilities=probabilities)
        else:
            probabilities = np.exp(log_softmax(logits))
        return replace(objects, classes=probabilities.argmax(1), probabilities=probabilities)

    def _combines(self, objects: Objects) -> bool:
        return self.detector_weight > 0 and objects.probabilities.shape[1] == self.class_count


class CropClassifierStage:
    """Sets `classes` and `probabilities`. Several threads may call it at once."""

    def __init__(self, classifier: CropClassifier, encoder: CropEncoder) -> None:
        self.classifier, self.encoder, self.floor = classifier, encoder, classifier.floor

    @classmethod
    def open(cls, model: Model, settings: dict[str, Any], device: Device) -> Self:
        encoder = CropEncoder(model.file(ENCODER_GRAPH), device)
        stage = cls(read_stored(model.file(CLASSIFIER), CropClassifier), encoder)
        naming, existence = stage.classifier.probe, stage.classifier.existence
        if (
            (len(naming.weights), stage.classifier.class_count) != (encoder.width, len(model.card.classes))
            or np.size(stage.classifier.sure) not in (1, len(model.card.classes))
            or max(stage.classifier.among, default=0) >= len(model.card.classes)
            or (existence and (not existence.fits(encoder.width) or stage.classifier.detector_weight))
        ):
            raise SpecksError(f"{model.folder / CLASSIFIER} does not fit the model. Restore a copy of the model.")
        return stage

    def __call__(self, view: View, objects: Objects, scale: float) -> Objects:
        return self.batch([view], [objects], [scale])[0]

    def batch(self, views: Sequence[View], objects: Sequence[Objects], scales: Sequence[float]) -> list[Objects]:
        boxes = [own.boxes[self.classifier.unsure(own)] for own in objects]
        boxes = list(map(snapped, boxes)) if self.classifier.snaps else boxes
        named = map(self.classifier.rename, objects, self.encoder.batch(views, boxes, scales, self.classifier.views))
        return [own[np.argsort(-own.scores, kind="stable")] for own in named]
