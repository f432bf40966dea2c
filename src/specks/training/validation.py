"""Calibrate a detector and choose its thresholds on some images, and measure its errors on others."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from specks.core.dataset import Sample
from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.core.parallel import share_cores
from specks.core.progress import Progress
from specks.evaluation.specimens import by_specimen, describe_counts, specimen_counts
from specks.images import ImageReader
from specks.inference.detection import calibrated
from specks.inference.pipeline import Pipeline, PipelineOptions
from specks.metrics.bootstrap import memberships
from specks.metrics.boxes import BoxMetrics
from specks.metrics.calibration import Calibration, ClassCalibration, fit_calibration, fit_class_calibration
from specks.metrics.errors import measure_errors
from specks.metrics.matching import Matches, match, match_image
from specks.metrics.thresholds import choose_thresholds
from specks.model.card import Card
from specks.model.folder import INT8_GRAPH, Model
from specks.training.second_look import SecondLook

VALIDATION_FLOOR = 0.04
"""The lowest raw score that calibration sees. Background starts at 0.01, and suppressing all its cells is slow."""
FEWEST_IMAGES = 10
"""A pass takes this many, however late it is."""
CALIBRATION_IMAGES, CALIBRATION_OBJECTS = 150, 3000
"""Calibration takes training images until it has either."""
STEPS_AN_IMAGE = 12


@dataclass(frozen=True)
class Validation:
    """Runs exported graphs on whole images, as `predict` will, for as long as `deadline` allows."""

    train: Sequence[Sample]
    val: Sequence[Sample]
    rejoined: bool
    """Whether the final weights have learnt from `val` too, which then cannot calibrate them."""
    reader: ImageReader
    deadline: float
    progress: Progress

    def measure(self, model: Model, prior_offsets: np.ndarray, look: SecondLook | None) -> Card:
        """Return the calibrated card, with scores and errors, of a detector that has not learnt from `val`.

        No image is counted by thresholds that it helped to choose.

        Args:
            model: The detector.
            prior_offsets: The log of each class's true share over its share in training.
            look: A crop classifier to train, and to add unless `val` contradicts it.
        """
        samples, raw = self._predict(model, self.val, 1 / 4 if look else 1 / 2 if self.rejoined else 1)
        card = _with_temperature(model.card, samples, raw, prior_offsets)
        on_train = self.rejoined or len(samples) == 1
        # A longer run has the time to search more images for the false alarms that a classifier learns from.
        some = for_calibration(self.train, look.detector_steps // STEPS_AN_IMAGE if look else 0)
        searched = self._predict(model, some, 1 / 4 if look else 1 / 2) if on_train or look else ([], [])
        card = _with_thresholds(card, *(searched if on_train else (samples, raw)))
        cutoffs = np.tile(card.cutoffs(), (len(samples), 1)) if on_train else _cross_fitted(card, samples, raw)
        found = [calibrated(objects, card) for objects in raw]
        if look:
            alarms = searched[0], [calibrated(objects, card) for objects in searched[1]]
            card, found = look.add(card, self.train, alarms, (samples, found), rejoined=self.rejoined) or (card, found)
        boxes = BoxMetrics(samples, card.classes, found, cutoffs)
        if specimens := specimen_counts(boxes):
            self.progress.say(describe_counts(specimens))
        thresholds = {
            name: replace(
                card.thresholds[name],
                validation_objects=scores.objects,
                false_per_field=scores.false_per_image,
                false_per_empty_field=scores.false_per_empty_image,
            )
            for name, scores in zip(card.classes, boxes.scores, strict=False)
        }
        errors = measure_errors(samples, found, card.classes, cutoffs, self.train)
        return card.model_copy(update={"thresholds": thresholds, "validation": boxes.scores[-1], "errors": errors})

    def calibrate(self, model: Model, prior_offsets: np.ndarray) -> Card:
        """Fit the calibration and thresholds of final weights that have learnt from every image.

        What `measure` found of the earlier weights stays in the card.
        """
        card = model.card
        slope = card.class_calibration.slope if card.class_calibration else 1
        card = card.model_copy(update={"class_calibration": ClassCalibration.of(prior_offsets, slope)})
        new = _with_thresholds(card, *self._predict(model, for_calibration([*self.train, *self.val]), 1))
        if not card.errors:
            return new
        kept = {n: replace(card.thresholds[n], score=t.score, pooled=t.pooled) for n, t in new.thresholds.items()}
        return new.model_copy(update={"thresholds": kept})

    def _predict(self, model: Model, every: Sequence[Sample], share: float) -> tuple[list[Sample], list[Objects]]:
        """Return the images of a fixed shuffle that `share` of the time left allowed, and their raw detections."""
        samples = [every[index] for index in np.random.default_rng(0).permutation(len(every))]
        deadline = (1 - share) * time.monotonic() + share * self.deadline
        runtime = "onnx-int8" if (model.folder / INT8_GRAPH).exists() else "onnx"
        bare = {"calibration": Calibration(), "class_calibration": ClassCalibration((0,) * len(model.card.classes))}
        pipeline = Pipeline(
            Model(model.folder, model.card.without_stages().model_copy(update=bare)),
            PipelineOptions(runtime=runtime, min_score=VALIDATION_FLOOR, scale=1),
            *share_cores(len(samples), max((one.width * one.height for one in samples), default=0)),
        )
        found, task = [], "Measuring errors" if every is self.val else "Choosing thresholds"
        for prediction in pipeline.run_samples(samples, self.reader):
            if isinstance(prediction, SpecksError):
                raise prediction
            found.append(prediction.objects)
            self.progress.update(task, len(found) / len(samples))
            if FEWEST_IMAGES <= len(found) < len(samples) and time.monotonic() > deadline:
                self.progress.say(f"{task}: time allowed {len(found)} of {len(samples)} images.")
                break
        return samples[: len(found)], found


def for_calibration(samples: Sequence[Sample], least: int = 0) -> list[Sample]:
    """Return a fixed random choice of training images that is large enough to calibrate on, and has `least`."""
    chosen = [samples[index] for index in np.random.default_rng(0).permutation(len(samples))]
    enough = np.cumsum([len(sample.objects) for sample in chosen]).searchsorted(CALIBRATION_OBJECTS) + 1
    return chosen[: max(min(int(enough), CALIBRATION_IMAGES), FEWEST_IMAGES, least)]


def _with_temperature(card: Card, samples: list[Sample], raw: list[Objects], priors: np.ndarray) -> Card:
    """Calibrate how sure the naming is. That changes no object's class."""
    probabilities, classes = [np.zeros((0, len(card.classes)))], [np.zeros(0, int)]
    for sample, objects in zip(samples, raw, strict=True):
        if objects.probabilities.size:
            partners = match_image(_one_class(sample), objects.with_columns(classes=None))[2]
            probabilities.append(objects.probabilities[partners >= 0])
            classes.append(sample.objects.classes[partners[partners >= 0]])
    naming = fit_class_calibration(np.concatenate(probabilities), np.concatenate(classes), priors)
    return card.model_copy(update={"class_calibration": naming})


def _with_thresholds(card: Card, samples: list[Sample], raw: list[Objects]) -> Card:
    """Calibrate whether an object exists, and choose each class's threshold."""
    card = card.model_copy(update={"calibration": fit_calibration(_match_any_class(samples, raw))})
    found = [calibrated(objects, card) for objects in raw]
    named, class_blind = match(samples, found, len(card.classes)), _match_any_class(samples, found)
    thresholds = choose_thresholds(named, class_blind, list(by_specimen(samples).values()))
    return card.model_copy(update={"thresholds": dict(zip(card.classes, thresholds, strict=True))})


def _cross_fitted(card: Card, samples: list[Sample], raw: list[Objects]) -> np.ndarray:
    """Return cutoffs (images, classes), on the card's scale, that the other half of the specimens chose."""
    groups = memberships([sample.group for sample in samples])
    odd = (groups if groups.any() else np.arange(len(samples))) % 2 == 1
    cutoffs = np.zeros((len(samples), len(card.classes)))
    for half in (odd, ~odd):
        other = _with_thresholds(card, list(compress(samples, ~half)), list(compress(raw, ~half)))
        cutoffs[half] = card.calibration(np.array([other.calibration.raw(score) for score in other.cutoffs()]))
    return cutoffs


def _one_class(sample: Sample) -> Sample:
    return replace(sample, objects=sample.objects.with_columns(classes=None))


def _match_any_class(samples: list[Sample], found: list[Objects]) -> Matches:
    return match(list(map(_one_class, samples)), [objects.with_columns(classes=None) for objects in found], 1)
