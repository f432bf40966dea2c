"""The generalist's task: find any small object, in crops from many sources under any colours."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from recipes.distillation import Distillation, Teacher
from specks.nets.detector import Targets
from specks.nets.lite import Lite, LiteSettings
from specks.training.hardware import Hardware
from specks.training.images import TrainingImage
from specks.training.plan import Augment, Optimiser, Plan
from specks.training.sampler import Batch, Sampler
from specks.training.task import Task, network_input

PLAN = Plan(
    arch="lite",
    network=asdict(LiteSettings()),
    scale=1,
    crop=128,
    batch=16,
    augment=Augment(
        rotation=180, rotated=0.2, zoom=0.3, stretch=0.1, mosaic=0.1, camera=0.85, brightness=0.2, hue=0.05
    ),
    optimiser=Optimiser(rate=2e-3, schedule="linear", frozen_stride=2),
)
INVERTED, RECOLOURED, ENLARGED, OVERLAID = 0.08, 0.3, 0.15, 0.2
"""Shares of the crops. An overlaid one gets the background of another, which is often a real one."""
TAUGHT, TAUGHT_EVERY, TEACHING_GAIN = 4, 3, 3.0
"""The teacher sees so many crops at one step in so many, and its loss has this weight."""
_AT_A_TIME = 4
"""The crops that are drawn from one source together."""


@dataclass(frozen=True)
class ImageSource:
    """Images of one class at the working scale, and their share of the crops."""

    images: Sequence[TrainingImage]
    share: float
    on_objects: float = 0.3


class GeneralistTask(Task):
    """Learn one class of boxes from several sources, and the features that a larger network sees in them."""

    averaged = True
    network: Any
    _is_taught = True

    def __init__(self, sources: Sequence[ImageSource], teacher: Teacher, hardware: Hardware) -> None:
        detector = Lite(LiteSettings(), 1)
        network = nn.ModuleDict({"detector": detector, "lesson": Distillation(detector, teacher.width)})
        super().__init__("generalist", network, PLAN.optimiser, hardware)
        self.outputs |= set(detector.outputs.parameters())
        self.prefetch, self._teacher = hardware.sampling_threads, teacher.to(hardware.device)
        self._shares = np.array([source.share for source in sources]) / sum(source.share for source in sources)
        self._samplers = [
            Sampler(source.images, PLAN.model_copy(update={"batch": _AT_A_TIME, "on_objects": source.on_objects}), 0)
            for source in sources
        ]

    def before_step(self, step: int, done: float) -> None:
        self._is_taught = step % TAUGHT_EVERY == 0

    def modules(self) -> Sequence[nn.Module]:
        self.network.train().detector.trunk.freeze(self.optimiser.frozen_stride)
        return [self.network]

    def batch(self, number: int) -> Batch:
        rng, draws = np.random.default_rng([0, number, 1]), PLAN.batch // _AT_A_TIME
        chosen = rng.choice(len(self._samplers), draws, p=self._shares)
        parts = [self._samplers[source].batch(number * draws + slot) for slot, source in enumerate(chosen)]

        def joined(column: str, fill: int) -> Tensor:
            return pad_sequence([row for _, labels in parts for row in getattr(labels, column)], True, fill)

        pixels = torch.cat([crops for crops, _ in parts])
        targets = Targets(joined("boxes", 0), joined("classes", -1), joined("ignore", 0))
        bare = pixels[(targets.classes < 0).all(1) & ~targets.ignore.flatten(1).any(1)].numpy()
        for crop in pixels.numpy():
            if rng.random() < OVERLAID and len(bare):
                background = bare[rng.integers(len(bare))]
                cv2.addWeighted(crop, 1, background, 1, -background.mean(), crop)
            if rng.random() < INVERTED:
                crop[:] = 255 - crop
            if rng.random() < RECOLOURED:
                crop[:] = crop[..., rng.permutation(3)]
            if rng.random() < ENLARGED:  # as tiny objects are, with their noise
                small = cv2.resize(crop, (round(PLAN.crop / rng.uniform(1.4, 3)),) * 2, interpolation=cv2.INTER_AREA)
                noisy = small + rng.normal(0, rng.uniform(0, 4), (*small.shape[:2], 1))
                crop[:] = cv2.resize(noisy.clip(0, 255).astype(np.uint8), crop.shape[:2])
        return pixels, targets

    def loss(self, batch: Batch) -> Tensor:
        images, targets = network_input(batch[0].to(self.hardware.device)), batch[1].to(self.hardware.device)
        detector, taught_loss = self.network.detector, 0
        with self.hardware.autocast():
            trunk = detector.trunk(images)
            (tower,) = detector.neck(trunk)
            found = detector.outputs[0](tower)
            if self._is_taught:
                maps = [one[:TAUGHT] for one in (tower, *trunk)]
                taught_loss = self.network.lesson(maps, self._teacher(images[:TAUGHT]), targets.boxes[:TAUGHT])
        return detector.loss([found.float()], targets) + TEACHING_GAIN * taught_loss
