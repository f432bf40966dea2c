"""How much each score and box moves over varied passes: Monte Carlo dropout, or flips where there is no dropout."""

from collections.abc import Iterator
from contextlib import ExitStack
from itertools import cycle, islice, product

import numpy as np
import torch
from torch import Tensor, nn

from specks.core import geometry
from specks.core.progress import SILENT, Progress
from specks.inference.detection import SCORE_DECIMALS
from specks.inference.nms import nms_with_voting
from specks.inference.pipeline import Pipeline
from specks.inference.runtime import Network
from specks.inference.tiling import FILL, pad
from specks.nets.detector import Detector
from specks.results.explanation import Spread
from specks.training.explain.scene import Scene
from specks.training.plan import Augment
from specks.training.task import network_input

DROPOUT_PASSES, FLIP_PASSES = 20, 8
CONTEXT = 96
"""The working pixels round a detection that its passes see, where that is cheaper than its whole tile."""
FLOOR = 1e-4
"""A raw score below this counts as none."""

Candidates = tuple[np.ndarray, np.ndarray]
"""Boxes (N, 4) and raw scores (N, classes) of one pass."""


def dropout_layers(network: nn.Module) -> list[nn.Dropout]:
    return [layer for layer in network.modules() if isinstance(layer, nn.Dropout) and layer.p > 0]


def spreads(
    network: Detector, pipeline: Pipeline, scene: Scene, augment: Augment, progress: Progress = SILENT
) -> list[Spread]:
    """Return the spread of each of the scene's objects. `augment` is that of training."""
    card, cutoffs, result = scene.card, pipeline.cutoffs, {}
    parts = scene.parts()
    if card.arch == "lite":  # the other networks read their whole input
        parts = (window for part in parts for window in part.windows(CONTEXT, card.stride))
    for part in parts:
        scores: list[list[float]] = [[] for _ in part.indices]
        places: list[list[np.ndarray]] = [[] for _ in part.indices]
        if dropout_layers(network):
            passes = dropout_passes(network, part.pixels)
        else:
            passes = flip_passes(pipeline.network, card.stride, part.pixels, augment)
        for boxes, raw in passes:
            heard = raw.max(1) >= FLOOR
            boxes, raw = geometry.clip(boxes[heard], *part.tile.size), raw[heard]
            for slot, (box, label) in enumerate(zip(part.boxes, part.classes, strict=True)):
                near = geometry.ious(box[None], boxes)[0] >= card.nms_iou
                # With a class calibration a score is the chance that the object exists, whatever its class.
                own = raw[near].sum(1, keepdims=True) if card.class_calibration else raw[near, label, None]
                best = nms_with_voting(boxes[near], own, card.nms_iou, FLOOR)[:1]
                scores[slot].append(round(float(card.calibration(best.scores).sum()), SCORE_DECIMALS))
                places[slot].extend(part.tile.to_image(best.boxes))
        for index, label, series, placed in zip(part.indices.tolist(), part.classes, scores, places, strict=True):
            result[index] = Spread(
                scores=tuple(series),
                score_deviation=round(float(np.std(series, ddof=1)), SCORE_DECIMALS),
                reached=int((np.array(series) >= cutoffs[label]).sum()),
                box_deviation=tuple(np.std(placed, 0, ddof=1).round(2).tolist()) if len(placed) > 1 else None,
            )
        progress.update("Varying the passes", len(result) / len(scene.objects))
    return [result[index] for index in sorted(result)]


@torch.no_grad()
def dropout_passes(network: Detector, pixels: np.ndarray) -> Iterator[Candidates]:
    """Run with dropout on. The batch is widened at the first dropout, so that the layers before it run once."""

    def drop(layer: nn.Dropout, inputs: tuple[Tensor], _output: Tensor) -> Tensor:
        return nn.functional.dropout(inputs[0].expand(DROPOUT_PASSES, *inputs[0].shape[1:]), layer.p)

    with ExitStack() as hooks, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        for layer in dropout_layers(network):
            hooks.enter_context(layer.register_forward_hook(drop))
        boxes, scores = network.decode(network(network_input(torch.from_numpy(pad(pixels, network.stride)[None]))))
    return zip(boxes.numpy(), scores.numpy(), strict=True)


def flip_passes(network: Network, stride: int, pixels: np.ndarray, augment: Augment) -> Iterator[Candidates]:
    """Run the flips that training used, each also shifted against the network's grid. The first is unchanged."""
    height, width = pixels.shape[:2]
    flips = product(*(range(1 + used) for used in (augment.mirror, augment.flip, augment.transpose)))
    for number, (mirror, flip, transpose) in enumerate(islice(cycle(flips), FLIP_PASSES)):
        turned = pixels[:: -1 if flip else 1, :: -1 if mirror else 1]
        turned = turned.swapaxes(0, 1) if transpose else turned
        # Odd steps visit every offset of a grid whose stride is a power of two.
        x, y = 5 * number % stride, 11 * number % stride
        boxes, scores = network(pad(np.pad(turned, ((y, 0), (x, 0), (0, 0)), constant_values=FILL), stride))
        boxes = boxes - [x, y, x, y]
        if transpose:
            boxes = boxes[:, [1, 0, 3, 2]]
        if mirror:
            boxes[:, [0, 2]] = width - boxes[:, [2, 0]]
        if flip:
            boxes[:, [1, 3]] = height - boxes[:, [3, 1]]
        yield boxes, scores
