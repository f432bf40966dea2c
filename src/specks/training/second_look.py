"""Train the crop classifier that takes a second look at what a detector is unsure of.

A step on small crops shows many more objects than a detector's step does, so a larger trunk is within the budget. It
also learns the detector's false alarms as background. The two networks err differently, and are averaged. On new
patients that gains about twice what four times the detector's steps do. Distilling a large detector gained nothing.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from specks.core import geometry
from specks.core.dataset import Sample
from specks.core.objects import Objects
from specks.core.stored import write_stored
from specks.images import ImageReader, View
from specks.inference.crop_classifier import (
    CLASSIFIER,
    CROP_CLASSIFIER,
    LEAST_PROBABILITY,
    CropClassifier,
    CropClassifierStage,
)
from specks.inference.crop_encoder import ENCODER_GRAPH, ORIENTATIONS, SIZES, CropEncoder, cut_crops, log_sizes
from specks.inference.probe import LinearProbe
from specks.metrics.matching import FALSE, is_dot, match_image, overlapping
from specks.model.card import Card
from specks.nets.crop_namer import CropNamer
from specks.nets.detector import send
from specks.training.augment import moved, random_affines
from specks.training.camera import random_camera
from specks.training.crop_probe import JITTER, Rows, draw_rows
from specks.training.export import write_graph
from specks.training.fit import Length, fit
from specks.training.hardware import Hardware
from specks.training.plan import Optimiser, Plan
from specks.training.run import Training
from specks.training.sampler import balanced
from specks.training.task import HoldoutTask, network_input
from specks.training.weights import BUNDLED_TRUNK

Searched = tuple[Sequence[Sample], Sequence[Objects]]
"""Some images, and a detector's calibrated objects in each."""
SIDES = {0: 32, 2500: 48, 12_000: 64}
"""The side of a crop, after a detector of at least so many steps. Larger ones gain a little, and cost by the square."""
BATCH = 32
FEWEST_STEPS = 100
"""After a shorter run of the detector, there is no time to learn more than it knows."""
OPTIMISER = Optimiser(rate=3e-3, trunk_share=0.25, frozen_stride=4)
SMOOTHING = 0.03
"""Of the labels. It keeps the classifier from overruling the detector with a certainty that it has only memorised."""
BACKGROUND_SHARE = 0.25
"""Of the crops in training."""
MOST_PATCHES = 12_000
PATCH = 1.5
"""A stored patch is this much wider than a crop, which leaves room to turn and to move it."""
LOWEST_ALARM, APART_IOU = 0.02, 0.3
"""A detection teaches background if it scores this much, and overlaps no label by that much."""
FLOOR = 0.2
"""The lowest score that gets a second look."""
DOUBT = 0.2
"""An object of the commonest class gets a second look if it is this likely to be wrong. A rarer class's count suffers
more from each error, so its limit is lower in proportion."""
DETECTOR_WEIGHT = 0.5
MOST_HARM = 1.5
"""The classifier is left out if it multiplies the log loss in val by this. A smaller rise says nothing of new
specimens, as one specimen can cause it: a classifier that raised the loss by 7% still gained 0.1 AP50 on those."""


class CropTask(HoldoutTask):
    """Learn classes and background from patches, each turned, moved and seen through a random camera."""

    network: CropNamer
    tested: CropNamer

    def __init__(self, rows: Rows, scales: np.ndarray, late: np.ndarray, look: "SecondLook", class_count: int) -> None:
        network = CropNamer(look.side, SIZES, class_count)
        network.trunk.load(BUNDLED_TRUNK)
        holdout = look.plan.holdout if late.any() else 1
        super().__init__("classifier", network, OPTIMISER, look.hardware, holdout, class_count + 1)
        self._rows, self._late, self._look, self._background = rows, late, look, rows.classes == class_count
        self._sizes = log_sizes(rows.boxes * scales[:, None])
        self._weigh(0)

    def rejoin(self) -> None:
        self._weigh(1 / (1 - self.holdout))

    def _weigh(self, late_weight: float) -> None:
        weights = balanced(self._rows.classes, np.where(self._late, late_weight, 1.0), self._look.plan.balance)
        for own, share in ((self._background, BACKGROUND_SHARE), (~self._background, 1 - BACKGROUND_SHARE)):
            weights[own] *= share / (weights[own].sum() or 1)
        self._odds = weights / weights.sum()

    def batch(self, number: int) -> tuple[Tensor, Tensor, Tensor]:
        rng, side = np.random.default_rng([self._look.training.seed, number]), self._look.side
        chosen, augment = rng.choice(len(self._odds), BATCH, p=self._odds), self._look.plan.augment
        # A crop follows its box, so a zoom changes only the sizes. A box that is drawn too large changes both.
        poses, looseness = random_affines(augment, BATCH, rng), np.exp(rng.normal(0, 1.5 * JITTER, (BATCH, 1)))
        zooms = np.sqrt(np.abs(np.linalg.det(poses)))[:, None]
        poses *= (looseness / zooms)[..., None]
        centres = (PATCH * side - 1) / 2 + rng.normal(0, 0.7 * JITTER * side, (BATCH, 2))
        warps = np.dstack([poses, centres - moved(poses, np.full((BATCH, 2), (side - 1) / 2))])
        crops, flags = np.empty((BATCH, side, side, 3), np.uint8), cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        for crop, patch, warp in zip(crops, self._rows.features[chosen], warps, strict=True):
            cv2.warpAffine(patch, warp, (side, side), crop, flags, cv2.BORDER_REPLICATE)
        sizes = (self._sizes[chosen] + np.log(zooms * looseness)).astype(np.float32)
        pixels, classes = random_camera(crops, augment, rng), self._rows.classes[chosen].astype(np.int64)
        return torch.from_numpy(pixels), torch.from_numpy(sizes), torch.from_numpy(classes)

    def loss(self, batch: tuple[Tensor, Tensor, Tensor]) -> Tensor:
        self.note_drawn(batch[2])
        crops, sizes, classes = (send(one, self.hardware.device) for one in batch)
        with self.hardware.autocast():
            features = self.network.features(network_input(crops))
        return functional.cross_entropy(self.network(features, sizes), classes, label_smoothing=SMOOTHING)


class _EncoderGraph(nn.Module):
    def __init__(self, network: CropNamer) -> None:
        super().__init__()
        self.network = network.cpu()

    def forward(self, crops: Tensor) -> Tensor:
        return self.network.features(network_input(crops))


@dataclass(frozen=True)
class SecondLook:
    """A crop classifier that is yet to be trained, after `detector_steps`. Seconds in `length` cover reading too."""

    training: Training
    plan: Plan
    hardware: Hardware
    reader: ImageReader
    detector_steps: int
    length: Length

    @property
    def side(self) -> int:
        return max(side for steps, side in SIDES.items() if steps <= self.detector_steps)

    def add(
        self, card: Card, train: Sequence[Sample], searched: Searched, val: Searched, *, rejoined: bool
    ) -> tuple[Card, list[Objects]] | None:
        """Train the classifier, and write it into the model's folder unless the labels of `val` contradict it.

        Args:
            card: The detector's, calibrated.
            train: The images whose labels it learns.
            searched: Some of those, whose false alarms it learns.
            val: The images that decide whether it stays.
            rejoined: Whether it learns from `val` too, once a copy has been kept to be judged.

        Returns:
            The card with the stage first, and `val`'s objects after that copy's second look. None if it is left out.
        """
        began, progress, background = time.monotonic(), self.training.progress, len(card.classes)
        alarms = {one: _false_alarms(one, found) for own in (searched, val) for one, found in zip(*own, strict=True)}
        sources = [*train, *val[0]] if rejoined else train
        samples = [_with_background(one, alarms.get(one), background) for one in sources]
        rows = draw_rows(samples, background + 1, self.reader, self._patches, MOST_PATCHES, 1, progress)
        scales = np.array([card.factor(one.width, one.height, one.pixel_size) for one in samples])
        torch.manual_seed(self.training.seed)
        task = CropTask(rows, scales[rows.images], rows.images >= len(train), self, background)
        length = replace(self.length, seconds=self.length.seconds - (time.monotonic() - began))
        fit(task, length, progress, self.training.checkpoint(task.name))

        def write(folder: Path, learnt: list[Sample], *, tested: bool) -> CropClassifier:
            counts = Objects.join([one.objects for one in learnt]).counts(background + 1).astype(float)
            counts[-1] *= len(learnt) / sum(one in alarms for one in sources[: len(learnt)])  # not all were searched
            network = task.tested if tested else task.network
            return self._write(folder, network, counts, task.prior_offsets(counts, tested=tested))

        with TemporaryDirectory(dir=self.training.folder) as scratch:
            classifier = write(Path(scratch), samples[: len(train)], tested=True)
            stage, looked = CropClassifierStage(classifier, CropEncoder(Path(scratch) / ENCODER_GRAPH)), []
            for sample, found in zip(*val, strict=True):
                with self.reader.view_sample(sample) as view:
                    looked.append(stage(view, found, card.factor(*view.size, view.pixel_size)))
        before, after = (sum(map(_log_loss, val[0], own)) for own in (val[1], looked))
        if after >= MOST_HARM * before:
            progress.say("A crop classifier did much worse than the detector in val, so none is added.")
            return None
        progress.say(f"Added a crop classifier, which changes the log loss in val by {after / before - 1:+.0%}.")
        write(self.training.folder, samples, tested=False)
        return card.model_copy(update={"stages": (CROP_CLASSIFIER, *card.stages)}), looked

    def _patches(self, view: View, boxes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        wider = geometry.squares(geometry.centres(boxes), PATCH * geometry.extents(boxes).max(1, keepdims=True))
        return cut_crops(view, wider, ORIENTATIONS[[0] * len(boxes)], round(PATCH * self.side))

    def _write(self, folder: Path, network: CropNamer, counts: np.ndarray, offsets: np.ndarray) -> CropClassifier:
        axes = {"crops": {0: "objects"}, "features": {0: "objects"}}
        example = np.zeros((2, self.side, self.side, 3), np.uint8)
        write_graph(_EncoderGraph(network), example, folder / ENCODER_GRAPH, axes)
        weights, bias = network.as_linear()
        classifier = CropClassifier(
            probe=LinearProbe(weights=weights.numpy(), bias=bias.numpy() + offsets),
            detector_weight=DETECTOR_WEIGHT,
            sure=tuple((1 - DOUBT * counts[:-1] / counts[:-1].max()).round(4).tolist()),
            floor=FLOOR,
        )
        write_stored(folder / CLASSIFIER, classifier)
        return classifier


def _class_blind(sample: Sample, found: Objects) -> tuple[np.ndarray, np.ndarray]:
    """Return whether each detection is false, and its label or -1, whatever their classes."""
    plain = replace(sample, objects=Objects.of(sample.objects.boxes))
    outcomes, _, partners = match_image(plain, Objects.of(found.boxes))
    return outcomes[:, 0, 0] == FALSE, partners


def _false_alarms(sample: Sample, found: Objects) -> np.ndarray:
    alarms = _class_blind(sample, found)[0] & (found.scores >= LOWEST_ALARM)
    rows, _, ious = overlapping(found.boxes, sample.objects.boxes)
    alarms[rows[ious >= APART_IOU]] = False
    return found.boxes[alarms]


def _with_background(sample: Sample, alarms: np.ndarray | None, background: int) -> Sample:
    """Return an image whose objects are its labelled boxes, and its false alarms in the class `background`."""
    labels = sample.objects[~is_dot(sample.objects.boxes)]
    false = Objects.of() if alarms is None else Objects.of(alarms, [background] * len(alarms))
    return replace(sample, objects=Objects.join([Objects.of(labels.boxes, labels.classes), false]))


def _log_loss(sample: Sample, found: Objects) -> float:
    """Sum, over the detections that can be judged, the negative log of the chance that they gave to the truth."""
    false, partners = _class_blind(sample, found)
    hit = np.flatnonzero(partners >= 0)
    named = found.probabilities[hit, sample.objects.classes[partners[hit]]] if found.probabilities.size else 1
    return float(-np.log(np.r_[1 - found.scores[false], found.scores[hit] * named].clip(LEAST_PROBABILITY)).sum())
