"""What every detector offers to the shared loop, exporter and predictor."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

OBJECT_PRIOR = 0.01
"""The score with which every cell starts."""

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
"""For a network's settings, whose limits `Architecture.parse` checks."""


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy a tensor to a device, without waiting for the work that CUDA has queued."""
    return tensor.to(device, non_blocking=device.type == "cuda")


@dataclass(frozen=True)
class Targets:
    """The labels of a batch, in pixels of the network's input, padded to one length (at least 1)."""

    boxes: Tensor
    """(B, M, 4)"""
    classes: Tensor
    """(B, M), with -1 for padding."""
    ignore: Tensor
    """(B, K, 4), with empty boxes for padding. A cell inside one is not background."""

    def to(self, device: torch.device) -> "Targets":
        return Targets(send(self.boxes, device), send(self.classes, device), send(self.ignore, device))

    def ignored(self, points: Tensor) -> Tensor:
        """Return which of the (N, 2) points lie in an ignore region, (B, N)."""
        return in_any(self.ignore, points)

    def positives_per_box(self, image: Tensor, box: Tensor) -> Tensor:
        """For each positive, given by the indices of its image and its box, count the positives of that box."""
        index = image * self.classes.shape[1] + box
        return index.bincount()[index].float()


class Detector(nn.Module, ABC):
    """A network, an assigner and a loss."""

    stride: int
    """The sides of an input must be multiples of this."""

    @abstractmethod
    def forward(self, images: Tensor) -> list[Tensor]:
        """Return raw output maps for (B, 3, H, W) RGB in 0 to 1. May run under autocast."""

    @abstractmethod
    def decode(self, maps: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Return boxes (B, N, 4) in input pixels and scores (B, N, classes) in 0 to 1, from float32 maps."""

    @abstractmethod
    def loss(self, maps: list[Tensor], targets: Targets) -> Tensor:
        """Return a scalar from float32 maps, finite also for a batch with no objects."""

    @abstractmethod
    def head_inputs(self) -> list[nn.Module]:
        """Return the modules whose outputs feed the heads: where Grad-CAM looks."""

    @abstractmethod
    def class_layers(self) -> list[tuple[nn.Conv2d, Tensor]]:
        """Return the output layers that depend on the classes, each with the class of every channel (-1 for none)."""


def in_any(boxes: Tensor, points: Tensor) -> Tensor:
    """Return which of the (N, 2) points lie in one of each image's (B, K, 4) boxes, (B, N)."""
    return ((points > boxes[:, :, None, :2]) & (points < boxes[:, :, None, 2:])).all(-1).any(1)


def cell_centres(feature: Tensor, stride: int) -> Tensor:
    """Return the centre of each cell of a (B, C, H, W) map in input pixels, (H * W, 2), row by row."""
    rows = torch.arange(feature.shape[2], device=feature.device)
    columns = torch.arange(feature.shape[3], device=feature.device)
    y, x = torch.meshgrid(rows, columns, indexing="ij")
    return (torch.stack([x, y], -1).reshape(-1, 2).float() + 0.5) * stride
