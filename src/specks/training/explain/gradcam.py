"""Grad-CAM (Selvaraju et al. 2017) for the score of one detection."""

from collections.abc import Iterator
from contextlib import ExitStack

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from specks.core import geometry
from specks.inference.tiling import pad
from specks.metrics.matching import HIT_IOU
from specks.nets.detector import Detector
from specks.training.task import network_input


def grad_cams(network: Detector, pixels: np.ndarray, boxes: np.ndarray, classes: np.ndarray) -> Iterator[np.ndarray]:
    """For each box, a map of the size of `pixels`: ReLU(sum over channels k of w_k * (A_k - its mean)), over all heads.

    A is a head's input, and w_k the gradient of the detection's score, summed over A_k. A mean would favour coarse
    heads. A_k's mean is taken off because a head's bias can offset any constant, which would warm the whole map.
    Each map is scaled to a peak of 1, unless it is all zero.
    """
    height, width = pixels.shape[:2]
    padded = pad(pixels, network.stride)
    features, candidates, scores = _trace(network, padded)
    candidates = geometry.clip(candidates, width, height)
    for box, label in zip(boxes, classes.tolist(), strict=True):
        overlap = geometry.ious(box[None], candidates)[0]
        voters = torch.from_numpy(overlap >= min(HIT_IOU, overlap.max()))
        with torch.enable_grad():
            gradients = torch.autograd.grad(scores[voters, label].sum(), features, retain_graph=True)
        heat = np.zeros((height, width), np.float32)
        for feature, gradient in zip(features, gradients, strict=True):
            level = torch.einsum("khw,k->hw", feature.detach()[0], gradient[0].sum((1, 2)))
            level = (level - level.mean()).relu()
            heat += cv2.resize(level.numpy(), padded.shape[1::-1])[:height, :width]
        yield with_peak_one(heat)


def with_peak_one(heat: np.ndarray) -> np.ndarray:
    return heat / (heat.max() or 1)


@torch.enable_grad()
def _trace(network: Detector, pixels: np.ndarray) -> tuple[list[Tensor], np.ndarray, Tensor]:
    """Return the heads' inputs, the candidate boxes, and scores whose gradients reach back only to those inputs."""
    features: list[Tensor] = []

    def cut(_module: nn.Module, _inputs: object, output: Tensor) -> Tensor:
        features.append(output.detach().requires_grad_())
        return features[-1]

    with ExitStack() as hooks:
        for module in network.head_inputs():
            hooks.enter_context(module.register_forward_hook(cut))
        boxes, scores = network.decode(network.requires_grad_(False)(network_input(torch.from_numpy(pixels[None]))))
    return features, boxes[0].detach().numpy(), scores[0]
