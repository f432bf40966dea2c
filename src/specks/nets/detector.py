"""What every detector offers to the shared loop, exporter and predictor."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor, nn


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
        return Targets(self.boxes.to(device), self.classes.to(device), self.ignore.to(device))

    def ignored(self, points: Tensor) -> Tensor:
        """Which of the (N, 2) points lie in an ignore region, (B, N)."""
        low, high = self.ignore[:, :, None, :2], self.ignore[:, :, None, 2:]
        return ((points > low) & (points < high)).all(-1).any(1)


class Detector(nn.Module, ABC):
    """A network, an assigner and a loss."""

    stride: int
    """The sides of an input must be multiples of this."""

    @abstractmethod
    def forward(self, images: Tensor) -> list[Tensor]:
        """Raw output maps for (B, 3, H, W) RGB in 0 to 1. May run under autocast."""

    @abstractmethod
    def decode(self, maps: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Boxes (B, N, 4) in input pixels and scores (B, N, classes) in 0 to 1, from float32 maps."""

    @abstractmethod
    def loss(self, maps: list[Tensor], targets: Targets) -> Tensor:
        """A scalar from float32 maps, finite also for a batch with no objects."""

    @abstractmethod
    def head_inputs(self) -> list[nn.Module]:
        """The modules whose outputs feed the heads: where Grad-CAM looks."""

    @abstractmethod
    def class_layers(self) -> list[tuple[nn.Conv2d, Tensor]]:
        """The output layers that depend on the classes, each with the class of every channel (-1 for none)."""


def cell_centres(feature: Tensor, stride: int) -> Tensor:
    """The centre of each cell of a (B, C, H, W) map in input pixels, (H * W, 2), row by row."""
    rows = torch.arange(feature.shape[2], device=feature.device)
    columns = torch.arange(feature.shape[3], device=feature.device)
    y, x = torch.meshgrid(rows, columns, indexing="ij")
    return (torch.stack([x, y], -1).reshape(-1, 2).float() + 0.5) * stride
