"""Pose correction: DNet's square, the angle from moments, PNet's polarity, and rotated RoI align.

Places run from -1 to 1 across a map. A square is (x, y, half its side), and an axis is (cos, sin) of an angle.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from specks.nets.blocks import ConvUnit

POLARITY_CONTEXT = 1.5
"""PNet sees this many head lengths, and so the root of the tail."""


def places(side: int, like: Tensor) -> Tensor:
    """The centres of `side` cells."""
    return (torch.arange(side, device=like.device, dtype=torch.float32) * 2 + 1) / side - 1


def moments(confidence: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Of maps (B, 1, S, S): the centroid (B, 2), the long axis (B, 2), and half the length of the like ellipse (B,)."""
    weight = confidence[:, 0] + 1e-8
    weight = weight / weight.sum((1, 2), keepdim=True)
    x = places(int(weight.shape[2]), weight)
    centre_x, centre_y = (weight.sum(1) * x).sum(1), (weight.sum(2) * x).sum(1)
    dx, dy = (x - centre_x[:, None])[:, None], (x - centre_y[:, None])[:, :, None]
    mu20, mu02, mu11 = ((weight * term).sum((1, 2)) for term in (dx * dx, dy * dy, dx * dy))
    angle = torch.atan2(2 * mu11 + 1e-12, mu20 - mu02 + 1e-12) / 2
    along = (mu20 + mu02) / 2 + ((mu20 - mu02) ** 2 / 4 + mu11**2).sqrt()
    return torch.stack([centre_x, centre_y], 1), torch.stack([angle.cos(), angle.sin()], 1), 2 * along.sqrt()


def rotated_roi_align(maps: Tensor, squares: Tensor, axes: Tensor, side: int, context: float = 1.0) -> Tensor:
    """Sample each map's square, `context` times as wide, turned so that its axis points right.

    The opposite axis gives the same cells flipped both ways, which is the paper's polarity flip.
    """
    steps = places(side, maps) * context
    across = torch.stack([-axes[:, 1], axes[:, 0]], 1)
    turned = steps[:, None] * axes[:, None, None] + steps[:, None, None] * across[:, None, None]
    grid = squares[:, None, None, :2] + squares[:, None, None, 2:] * turned
    return functional.grid_sample(maps.float(), grid, padding_mode="border", align_corners=False)


def _small_network(inputs: int, outputs: int, side: int, width: int) -> nn.Sequential:
    """Two 3x3 convolutions, two poolings and two full layers."""
    last = nn.Linear(4 * width, outputs)
    nn.init.zeros_(last.weight)
    nn.init.zeros_(last.bias)
    return nn.Sequential(
        ConvUnit(inputs, width, 3, activation=nn.ReLU),
        nn.MaxPool2d(2),
        ConvUnit(width, 2 * width, 3, activation=nn.ReLU),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(2 * width * (side // 4) ** 2, 4 * width),
        nn.ReLU(),
        last,
    )


class DNet(nn.Module):
    """The head's square from its confidence map, as a correction to the square that the moments give."""

    def __init__(self, side: int, width: int) -> None:
        super().__init__()
        self.side, self.layers = side, _small_network(1, 3, side, width)

    def forward(self, confidence: Tensor) -> tuple[Tensor, Tensor]:
        """Squares (B, 3) and axes (B, 2), the latter with either sign."""
        centres, axes, halves = moments(confidence)
        axes = axes.detach()  # the angle of a nearly round head has an unbounded gradient
        guess = torch.cat([centres, halves[:, None]], 1)
        change = 0.1 * self.layers(rotated_roi_align(confidence, guess, axes, self.side, 1.3)).float()
        shift = change[:, :1] * axes + change[:, 1:2] * torch.stack([-axes[:, 1], axes[:, 0]], 1)
        return guess + halves[:, None] * torch.cat([shift, change[:, 2:]], 1), axes


class PNet(nn.Module):
    """The logit that the acrosome lies the way the axis points."""

    def __init__(self, side: int, width: int) -> None:
        super().__init__()
        self.side, self.layers = side, _small_network(3, 1, side, width)

    def forward(self, images: Tensor, squares: Tensor, axes: Tensor) -> Tensor:
        heads = functional.avg_pool2d(rotated_roi_align(images, squares, axes, 2 * self.side, POLARITY_CONTEXT), 2)
        # Asked both ways round, so that a half turn always reverses the answer.
        logits = self.layers(torch.cat([heads, heads.flip(2, 3)])).float().reshape(2, -1)
        return logits[0] - logits[1]


def square_loss(found: Tensor, true: Tensor) -> Tensor:
    """Smooth L1, in shares of the true half side."""
    return functional.smooth_l1_loss(found / true[:, 2:], true / true[:, 2:], beta=0.02)


def polarity_loss(logits: Tensor, axes: Tensor, acrosomes: Tensor) -> Tensor:
    """Binary cross-entropy. `acrosomes` are unit vectors, or zero where unknown; one across the axis says little."""
    agreement = (axes * acrosomes).sum(1)
    return functional.binary_cross_entropy_with_logits(logits, (agreement > 0).float(), agreement.abs())
