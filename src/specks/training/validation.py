"""On the validation images: calibrate a detector, try a classifier, and measure the errors."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from specks.core.dataset import Sample
from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.core.parallel import share_cores
from specks.core.progress import Progress
from specks.images import ImageReader
from specks.inference.detection import calibrated
from specks.inference.pipeline import Pipeline, PipelineOptions
from specks.metrics.calibration import fit_calibration, fit_class_calibration
from specks.metrics.errors import measure_errors
from specks.metrics.matching import Matches, match, match_image, under_every_class
from specks.metrics.scores import score
from specks.metrics.thresholds import choose_thresholds
from specks.model.card import Card
from specks.model.folder import INT8_GRAPH, Model
from specks.training.classifier import add_classifier

VALIDATION_FLOOR = 0.04
"""The lowest raw score that calibration sees. Background starts at 0.01, and suppressing all its cells is slow."""
FEWEST_IMAGES = 10


@dataclass(frozen=True)
class Validation:
    """Runs exported graphs on whole images, as `predict` will, for as long as `deadline` allows."""

    train: Sequence[Sample]
    val: Sequence[Sample]
    """Without any, the training images set the calibration and thresholds, and the model stays unvalidated."""
    reader: ImageReader
    deadline: float
    progress: Progress

    def settle(self, model: Model, prior_offsets: np.ndarray, seconds: float) -> Card:
        """Return the card with its calibration, thresholds, scores and errors, and a classifier if one helps.

        `prior_offsets` are the log of each class's true share over its share in training.
        The classifier may take `seconds`.
        """
        model = Model(model.folder, model.card.model_copy(update={"channel": self.reader.channel}))
        samples, raw = self._predict(model)
        card = _with_calibration(model.card, samples, raw, prior_offsets)
        found = [calibrated(objects, card) for objects in raw]
        if self.val:
            detector = Model(model.folder, card)
            added = add_classifier(detector, self.train, samples, found, self.reader, seconds, self.progress)
            card, found = added or (card, found)
        matches = match(samples, found, len(card.classes))
        thresholds = choose_thresholds(matches, _match_any_class(samples, found))
        card = card.model_copy(update={"thresholds": dict(zip(card.classes, thresholds, strict=True))})
        if not self.val:
            return card
        ranking = match(samples, list(map(under_every_class, found)), len(card.classes))
        scores = score(matches, card.cutoffs(), ranking)[0]
        errors = measure_errors(samples, found, card.classes, card.cutoffs(), self.train)
        return card.model_copy(update={"validation": scores, "errors": errors})

    def _predict(self, model: Model) -> tuple[list[Sample], list[Objects]]:
        """Return the images of a fixed shuffle that time allowed, and the raw detections in each."""
        every = self.val or self.train
        samples = [every[index] for index in np.random.default_rng(0).permutation(len(every))]
        runtime = "onnx-int8" if (model.folder / INT8_GRAPH).exists() else "onnx"
        pipeline = Pipeline(
            model, PipelineOptions(runtime=runtime, min_score=VALIDATION_FLOOR, scale=1), *share_cores(len(every))
        )
        found = []
        for prediction in pipeline.run_samples(samples, self.reader):
            if isinstance(prediction, SpecksError):
                raise prediction
            found.append(prediction.objects)
            self.progress.update("Choosing thresholds", len(found) / len(every))
            if FEWEST_IMAGES <= len(found) < len(every) and time.monotonic() > self.deadline:
                self.progress.say(f"Time allowed {len(found)} of the {len(every)} validation images.")
                break
        return samples[: len(found)], found


def _with_calibration(card: Card, samples: list[Sample], raw: list[Objects], prior_offsets: np.ndarray) -> Card:
    """Calibrate whether an object exists and, apart from that, what it is."""
    probabilities, classes = [np.zeros((0, len(card.classes)))], [np.zeros(0, int)]
    for sample, objects in zip(samples, raw, strict=True):
        if objects.probabilities.size:
            partners = match_image(_one_class(sample), objects.with_columns(classes=None))[2]
            probabilities.append(objects.probabilities[partners >= 0])
            classes.append(sample.objects.classes[partners[partners >= 0]])
    naming = fit_class_calibration(np.concatenate(probabilities), np.concatenate(classes), prior_offsets)
    finding = fit_calibration(_match_any_class(samples, raw))
    return card.model_copy(update={"calibration": finding, "class_calibration": naming})


def _one_class(sample: Sample) -> Sample:
    return replace(sample, objects=sample.objects.with_columns(classes=None))


def _match_any_class(samples: list[Sample], found: list[Objects]) -> Matches:
    return match(list(map(_one_class, samples)), [objects.with_columns(classes=None) for objects in found], 1)
