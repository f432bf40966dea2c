"""Feature distillation: `lite` learns to predict, cell by cell, what a pretrained network sees in an enlarged crop."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from specks.nets.detector import cell_centres, in_any
from specks.nets.lite import Lite
from specks.nets.trunk import Trunk

BACKGROUND_WEIGHT = 0.25
"""Of any cell. One on an object weighs 1 more."""


def _joined(maps: list[Tensor]) -> Tensor:
    """Bring maps to the size of the first, and stack their channels."""
    return torch.cat([functional.interpolate(one, maps[0].shape[2:], mode="bilinear") for one in maps], 1)


class Teacher(nn.Module):
    """A frozen trunk that sees crops at twice their size. It gives its maps at strides 16 and 32, standardised."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.trunk = Trunk(name, (16, 32)).eval()
        self.width = sum(self.trunk.channels)

    @torch.no_grad()
    def forward(self, images: Tensor) -> Tensor:
        features = _joined(self.trunk(functional.interpolate(images, scale_factor=2.0, mode="bilinear")))
        spread, middle = torch.std_mean(features, (0, 2, 3), keepdim=True)
        return (features - middle) / (spread + 0.2 * spread.mean())


class Distillation(nn.Module):
    """Reads a teacher's features linearly from all of a cell's features, and from those that the head sees."""

    def __init__(self, detector: Lite, width: int) -> None:
        super().__init__()
        own = detector.settings.width
        self.from_all, self.from_tower = (
            nn.Conv2d(own + sum(detector.trunk.channels), width, 1),
            nn.Conv2d(own, width, 1),
        )
        self.stride = detector.settings.strides[0]
        for weight in self.parameters():
            nn.init.zeros_(weight)

    def forward(self, maps: list[Tensor], wanted: Tensor, boxes: Tensor) -> Tensor:
        """Return the mean squared error. `maps` are the tower's and then the trunk's, and `boxes` the objects'."""
        weights = BACKGROUND_WEIGHT + in_any(boxes, cell_centres(wanted, self.stride))
        errors = (self.from_all(_joined(maps)) - wanted).square() + (self.from_tower(maps[0]) - wanted).square() / 2
        return (errors.mean(1, dtype=torch.float32).flatten(1) * weights).sum() / weights.sum()
