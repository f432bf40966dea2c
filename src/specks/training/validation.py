"""Calibrate an exported detector, choose its thresholds and try an 8-bit copy, on the validation images."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from specks.core.dataset import Sample
from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.core.parallel import share_cores
from specks.core.progress import Progress
from specks.images import ImageReader
from specks.inference.card import Card
from specks.inference.detection import calibrated
from specks.inference.model import GRAPH, INT8_GRAPH, Model
from specks.inference.pipeline import Pipeline, PipelineOptions
from specks.metrics.calibration import fit_calibration, fit_class_calibration
from specks.metrics.matching import Matches, match, match_image
from specks.metrics.scores import Scores, score
from specks.metrics.thresholds import choose_thresholds
from specks.training import quantise

VALIDATION_FLOOR = 0.04
"""The lowest raw score that calibration sees. Background starts at 0.01, and suppressing all its cells is slow."""
FEWEST_IMAGES = 10


@dataclass(frozen=True)
class Validation:
    """Runs exported graphs on whole validation images, as `predict` will, for as long as `deadline` allows."""

    samples: Sequence[Sample]
    reader: ImageReader
    deadline: float
    progress: Progress

    def settle(self, model: Model, crops: Sequence[np.ndarray], prior_offsets: np.ndarray) -> Card:
        """Return the card with its calibration, thresholds and scores.

        `crops` are training crops, and `prior_offsets` the log of each class's true share over its share in training.
        """
        draft, folder = model.card, model.folder
        pipeline = Pipeline(model, _options("onnx"), *share_cores(len(self.samples)))
        samples, raw = self._predict(pipeline, len(self.samples), "Choosing thresholds")
        if len(samples) < len(self.samples):
            self.progress.say(f"Time allowed {len(samples)} of the {len(self.samples)} validation images.")
        card = _with_calibration(draft, samples, raw, prior_offsets)
        found = [calibrated(objects, card) for objects in raw]
        thresholds = choose_thresholds(match(samples, found, len(card.classes)), _match_any_class(samples, found))
        card = card.model_copy(update={"thresholds": dict(zip(card.classes, thresholds, strict=True))})

        def scored(raw: Sequence[Objects]) -> Scores:
            found = [calibrated(objects, card) for objects in raw]
            return score(match(samples, found, len(card.classes)), card.cutoffs())[0]

        exact = scored(raw)
        if card.arch == "lite" and exact.objects >= quantise.FEWEST_OBJECTS and find_spec("openvino"):
            tries = self._int8_copies(draft, folder, crops, len(samples))
            if not any(quantise.holds(exact, scored(rounded)) for rounded in tries):
                (folder / INT8_GRAPH).unlink(missing_ok=True)
                self.progress.say("Validation could not vouch for an 8-bit copy, so prediction will use float32.")
        return card.model_copy(update={"validation": exact})

    def _int8_copies(
        self, card: Card, folder: Path, crops: Sequence[np.ndarray], count: int
    ) -> Iterator[list[Objects]]:
        """Write one copy after another, the fastest first, and yield what each finds."""
        for exact_layers in quantise.EXACT_LAYERS:
            if time.monotonic() > self.deadline:
                return
            quantise.quantise(folder / GRAPH, folder / INT8_GRAPH, crops, exact_layers)
            pipeline = Pipeline(Model(folder, card), _options("openvino-int8"), *share_cores(count))
            _, found = self._predict(pipeline, count, "Checking the 8-bit copy")
            if len(found) == count:
                yield found

    def _predict(self, pipeline: Pipeline, count: int, task: str) -> tuple[list[Sample], list[Objects]]:
        """Run on the first `count` images of a fixed shuffle, or on as many as time allows."""
        samples = [self.samples[index] for index in np.random.default_rng(0).permutation(len(self.samples))[:count]]
        found = []
        for prediction in pipeline.run_samples(samples, self.reader):
            if isinstance(prediction, SpecksError):
                raise prediction
            found.append(prediction.objects)
            self.progress.update(task, len(found) / count)
            if len(found) >= FEWEST_IMAGES and time.monotonic() > self.deadline:
                break
        return samples[: len(found)], found


def _options(runtime: str) -> PipelineOptions:
    return PipelineOptions(runtime=runtime, min_score=VALIDATION_FLOOR)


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
