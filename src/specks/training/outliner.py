"""Fit the outliner to a data set's own outlines."""

import math
import shutil
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from specks.core.dataset import Sample
from specks.images import ImageReader
from specks.inference.outliner import GENERAL, OUTLINER_GRAPH, OUTLINER_WEIGHTS, outliner_file
from specks.nets.outliner import OutlinerNetwork, mask_ious, outliner_loss
from specks.training.camera import random_camera
from specks.training.checkpoint import load_tensors, save_tensors
from specks.training.export import check_graph, write_graph
from specks.training.fit import Length
from specks.training.hardware import Hardware
from specks.training.outliner_batches import OutlinedObject, draw_crops, read_outlined, teaching_rings
from specks.training.plan import Augment, Optimiser
from specks.training.run import Training
from specks.training.task import Task

BATCH = 64
CLICKS = 0.15
"""The share of crops whose prompt is a click."""
TURNED = 0.7
"""The share of crops that are turned by any angle."""
STRAYS = 0.06
"""The share of boxes, and of clicks, that are wrong."""
FINE_TUNING = Optimiser(rate=1.5e-3, weight_decay=0)
_CAMERA = Augment()
FEWEST_OUTLINES = 10
VALIDATION_CROPS = 768
READING_SHARE = 0.25
"""The most of a time budget that goes on reading images."""
FINISH_SECONDS = 1.5
"""For validation and export."""


class OutlineSource:
    """Draws outlined objects. An image counts as the root of its objects, so that crowded ones do not fill a batch."""

    def __init__(self, images: Sequence[Sequence[OutlinedObject]]) -> None:
        self._objects = list(chain(*images))
        self._odds = np.cumsum([len(image) ** -0.5 for image in images for _ in image])

    def draw(self, rng: np.random.Generator, count: int) -> list[OutlinedObject]:
        return [self._objects[index] for index in self._odds.searchsorted(rng.uniform(0, self._odds[-1], count))]


@dataclass(frozen=True)
class OutlinerScores:
    """Mean mask IoU on the validation objects, given jittered boxes."""

    general: float
    fitted: float

    @property
    def kept(self) -> bool:
        return self.fitted > self.general


class OutlinerTask(Task):
    """Learn masks from boxes and clicks."""

    averaged = True

    def __init__(self, source: OutlineSource, optimiser: Optimiser, hardware: Hardware, seed: int) -> None:
        super().__init__("outliner", OutlinerNetwork(), optimiser, hardware)
        self.prefetch, self.seed, self._source = hardware.sampling_threads, seed, source

    def batch(self, number: int) -> tuple[Tensor, Tensor]:
        rng = np.random.default_rng([self.seed, number])
        crops, masks = draw_crops(self._source.draw(rng, BATCH), rng, CLICKS, TURNED, STRAYS)
        crops[..., :3] = random_camera(crops[..., :3], _CAMERA, rng)
        return torch.from_numpy(crops), torch.from_numpy(masks)

    def loss(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        crops, masks = (tensor.to(self.hardware.device) for tensor in batch)
        with self.hardware.autocast():
            logits, iou_logits = self.network(crops)
        return outliner_loss(logits, iou_logits, masks)


def has_outlines(samples: Sequence[Sample]) -> bool:
    """Tell whether some samples hold enough outlines to fit the outliner to."""
    return any(count >= FEWEST_OUTLINES for count in accumulate(len(teaching_rings(s.objects)) for s in samples))


def fit_outliner(
    training: Training,
    train: Sequence[Sample],
    val: Sequence[Sample],
    reader: ImageReader,
    hardware: Hardware,
    length: Length,
) -> OutlinerScores | None:
    """Fit the outliner to labelled outlines, and write it to the model's folder if it beats the general one.

    Args:
        training: The run. Its parent's outliner is the start, or else the general one.
        train: The images to learn from.
        val: The images that choose between the two outliners. If they have no outlines, `train` does.
        reader: Under the model's intensity rule.
        hardware: Where to train.
        length: Steps, or seconds that cover reading and export too.

    Returns:
        Both outliners' scores, or None if `train` has too few outlines. A parent's outliner is then kept.
    """
    began, start = time.monotonic(), outliner_file(training.parent, OUTLINER_WEIGHTS)
    if not has_outlines(train):
        for name in (OUTLINER_GRAPH, OUTLINER_WEIGHTS) if start.parent != GENERAL else ():
            shutil.copyfile(outliner_file(training.parent, name), training.folder / name)
        return None
    reading = math.inf if length.steps else READING_SHARE * length.seconds
    checked = _read_until(read_outlined(val, reader), began + reading / 4, 4 * VALIDATION_CROPS)
    images = _read_until(read_outlined(train, reader), began + reading, math.inf)
    task = OutlinerTask(OutlineSource(images), FINE_TUNING, hardware, training.seed)
    task.network.load_state_dict(load_tensors(start))
    training.fit(task, replace(length, seconds=length.seconds - FINISH_SECONDS - (time.monotonic() - began)))

    rng, general, objects = np.random.default_rng(0), OutlinerNetwork(), list(chain(*(checked or images)))
    crops, masks = draw_crops([objects[index] for index in rng.choice(len(objects), VALIDATION_CROPS)], rng)
    general.load_state_dict(load_tensors(GENERAL / OUTLINER_WEIGHTS))
    scores = OutlinerScores(_mean_iou(general, crops, masks), _mean_iou(task.network, crops, masks))
    if scores.kept and training.distributed.is_main:
        write_outliner(task.network, training.folder, crops)
    return scores


def write_outliner(network: nn.Module, folder: Path, crops: np.ndarray) -> None:
    """Write the weights in half precision, and their graph, which is checked on some crops."""
    weights = {key: value.half() if value.ndim > 1 else value for key, value in network.state_dict().items()}
    save_tensors(weights, folder / OUTLINER_WEIGHTS)
    graph = _OutlinerGraph()
    graph.load_state_dict(weights)
    write_graph(graph, crops[:2], folder / OUTLINER_GRAPH, {name: {0: "n"} for name in ("crops", "logits", "iou")})
    check_graph(graph, crops[:5], folder / OUTLINER_GRAPH, tolerances=(0.02, 2e-3))


class _OutlinerGraph(OutlinerNetwork):
    def forward(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        logits, iou_logits = super().forward(crops)
        return logits, iou_logits.sigmoid()


def _read_until(images: Iterable[list[OutlinedObject]], deadline: float, enough: float) -> list[list[OutlinedObject]]:
    read = []
    for image in images:
        read.append(image)
        enough -= len(image)
        if enough <= 0 or time.monotonic() > deadline:
            break
    return read


@torch.no_grad()
def _mean_iou(network: nn.Module, crops: np.ndarray, masks: np.ndarray) -> float:
    logits = torch.cat([network.cpu().eval()(part)[0] for part in torch.from_numpy(crops).split(BATCH)])
    return float(mask_ious(logits, torch.from_numpy(masks)).mean())
