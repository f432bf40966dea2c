"""Calibrate an exported detector, choose its thresholds and try an 8-bit copy, on the validation images."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from specks.core.dataset import Sample
from specks.core.errors import SpecksError
from specks.core.parallel import share_cores
from specks.core.progress import Progress
from specks.images import ImageReader
from specks.inference.card import Card
from specks.inference.detection import SCORE_DECIMALS
from specks.inference.model import GRAPH, INT8_GRAPH, Model
from specks.inference.pipeline import Pipeline, PipelineOptions
from specks.metrics.calibration import Calibration, fit_calibration
from specks.metrics.matching import Matches, match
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

    def settle(self, model: Model, crops: Sequence[np.ndarray]) -> Card:
        """Return the card with its calibration, thresholds and scores. `crops` are training crops."""
        card, folder = model.card, model.folder
        pipeline = Pipeline(model, _options("onnx"), *share_cores(len(self.samples)))
        matches = self._match(pipeline, len(self.samples), "Choosing thresholds")
        if len(matches.truth) < len(self.samples):
            self.progress.say(f"Time allowed {len(matches.truth)} of the {len(self.samples)} validation images.")
        calibration = fit_calibration(matches)
        thresholds = choose_thresholds(_calibrated(matches, calibration))
        cutoffs = np.array([threshold.score for threshold in thresholds])

        def scored(raw: Matches) -> Scores:
            return score(_calibrated(raw, calibration), cutoffs)[0]

        exact = scored(matches)
        if card.arch == "lite" and exact.objects >= quantise.FEWEST_OBJECTS and find_spec("openvino"):
            tries = self._int8_copies(card, folder, crops, len(matches.truth))
            if not any(quantise.holds(exact, scored(rounded)) for rounded in tries):
                (folder / INT8_GRAPH).unlink(missing_ok=True)
                self.progress.say("Validation could not vouch for an 8-bit copy, so prediction will use float32.")
        named = dict(zip(card.classes, thresholds, strict=True))
        return card.model_copy(update={"calibration": calibration, "thresholds": named, "validation": exact})

    def _int8_copies(self, card: Card, folder: Path, crops: Sequence[np.ndarray], count: int) -> Iterator[Matches]:
        """Writes one copy after another, the fastest first, and gives the matches of each."""
        for exact_layers in quantise.EXACT_LAYERS:
            if time.monotonic() > self.deadline:
                return
            quantise.quantise(folder / GRAPH, folder / INT8_GRAPH, crops, exact_layers)
            pipeline = Pipeline(Model(folder, card), _options("openvino-int8"), *share_cores(count))
            matches = self._match(pipeline, count, "Checking the 8-bit copy")
            if len(matches.truth) == count:
                yield matches

    def _match(self, pipeline: Pipeline, count: int, task: str) -> Matches:
        """With raw scores, on the first `count` images of a fixed shuffle."""
        samples = [self.samples[index] for index in np.random.default_rng(0).permutation(len(self.samples))[:count]]
        found = []
        for prediction in pipeline.run_samples(samples, self.reader):
            if isinstance(prediction, SpecksError):
                raise prediction
            found.append(prediction.objects)
            self.progress.update(task, len(found) / count)
            if len(found) >= FEWEST_IMAGES and time.monotonic() > self.deadline:
                break
        return match(samples[: len(found)], found, len(pipeline.card.classes))


def _options(runtime: str) -> PipelineOptions:
    return PipelineOptions(runtime=runtime, min_score=VALIDATION_FLOOR)


def _calibrated(matches: Matches, calibration: Calibration) -> Matches:
    return replace(matches, scores=calibration(matches.scores).round(SCORE_DECIMALS))
