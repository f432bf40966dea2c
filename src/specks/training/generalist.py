"""The generalist's task: find any small object, in crops from many sources under any colours."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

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
        rotation=180,
        rotated=0.25,
        zoom=0.3,
        stretch=0.1,
        mosaic=0.15,
        brightness=0.3,
        contrast=0.6,
        saturation=0.8,
        hue=0.5,
        noise=0.015,
    ),
    optimiser=Optimiser(rate=3e-3, schedule="linear", frozen_stride=4),
)
INVERTED, BLURRED = 0.1, 0.2
"""Shares of the crops."""
_PAIR = 2
"""The crops that are drawn from a source at a time: the fewest that a plan allows."""


@dataclass(frozen=True)
class ImageSource:
    """Images of one class at the working scale, and their share of the crops."""

    images: Sequence[TrainingImage]
    share: float
    on_objects: float = 0.3


class GeneralistTask(Task):
    """Learn one class of boxes from several sources."""

    averaged = True
    network: Lite

    def __init__(self, sources: Sequence[ImageSource], hardware: Hardware, seed: int = 0) -> None:
        super().__init__("generalist", Lite(LiteSettings(), 1), PLAN.optimiser, hardware)
        self.outputs |= set(self.network.outputs.parameters())
        self.prefetch, self._seed = hardware.sampling_threads, seed
        self._shares = np.array([source.share for source in sources]) / sum(source.share for source in sources)
        self._samplers = [
            Sampler(source.images, PLAN.model_copy(update={"batch": _PAIR, "on_objects": source.on_objects}), seed)
            for source in sources
        ]

    def modules(self) -> Sequence[torch.nn.Module]:
        self.network.train().trunk.freeze(self.optimiser.frozen_stride)
        return [self.network]

    def batch(self, number: int) -> Batch:
        rng, draws = np.random.default_rng([self._seed, number, 1]), PLAN.batch // _PAIR
        chosen = rng.choice(len(self._samplers), draws, p=self._shares)
        parts = [self._samplers[source].batch(number * draws + slot) for slot, source in enumerate(chosen)]
        pixels = torch.cat([crops for crops, _ in parts])
        for crop in pixels.numpy():
            if rng.random() < INVERTED:
                crop[:] = 255 - crop
            if rng.random() < BLURRED:  # as tiny objects are, once enlarged
                crop[:] = cv2.GaussianBlur(crop, (0, 0), rng.uniform(0.6, 1.8))

        def joined(column: str, fill: int) -> Tensor:
            return pad_sequence([row for _, labels in parts for row in getattr(labels, column)], True, fill)

        return pixels, Targets(joined("boxes", 0), joined("classes", -1), joined("ignore", 0))

    def loss(self, batch: Batch) -> Tensor:
        with self.hardware.autocast():
            maps = self.network(network_input(batch[0].to(self.hardware.device)))
        return self.network.loss([output.float() for output in maps], batch[1].to(self.hardware.device))
