"""A data set of aligned head crops on the training device, from which augmented batches are drawn."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from specks.core.geometry import axis_frame
from specks.core.measure import Shape
from specks.core.raster import coverage
from specks.inference.sperm.card import Windowing
from specks.inference.sperm.spots import HEAD_SHARE, Window
from specks.nets.sperm.network import standardise
from specks.nets.sperm.pose import places

PATCH_SHARE = 0.36
"""A head's length, as a share of the patch that is kept of it."""


@dataclass(frozen=True, eq=False)
class LabelledCrop:
    pixels: np.ndarray
    outline: np.ndarray
    acrosome: np.ndarray | None
    weight: float
    allowed: np.ndarray
    """The outputs that its label agrees with."""


class CropBatch(NamedTuple):
    """Places run from -1 to 1 across the window."""

    images: Tensor
    masks: Tensor
    points: Tensor
    squares: Tensor
    axes: Tensor
    acrosomes: Tensor
    """Unit vectors, or zero."""
    allowed: Tensor


class CropDataset:
    def __init__(self, entries: Sequence[LabelledCrop], windowing: Windowing, device: torch.device) -> None:
        self.window, side = windowing.window, round(windowing.window * HEAD_SHARE / PATCH_SHARE)
        patches, acrosomes = np.empty((len(entries), side, side, 4), np.uint8), np.zeros((len(entries), 2), np.float32)
        for patch, acrosome, entry in zip(patches, acrosomes, entries, strict=True):
            window = Window.on(Shape.of(entry.outline, entry.acrosome), PATCH_SHARE)
            patch[..., :3] = window.cut(entry.pixels, side, windowing.padding)
            patch[..., 3] = 255 * coverage(window.inward(entry.outline), side)
            acrosome[:] = 0 if entry.acrosome is None else axis_frame(window.axis) @ entry.acrosome
        weights = np.cumsum([entry.weight for entry in entries])
        allowed = np.array([entry.allowed for entry in entries], np.float32)
        tables = patches, acrosomes, (weights / weights[-1]).astype(np.float32), allowed
        self._patches, self._acrosomes, self._odds, self._allowed = (torch.from_numpy(t).to(device) for t in tables)

    def __len__(self) -> int:
        return len(self._patches)

    def draw(self, count: int, loose: float = 0, centre_prompts: float = 1) -> CropBatch:
        """Sample aligned crops. A fraction `loose` gets the pose error of a first pass: any angle, place and size."""
        device = self._patches.device
        chance, normal = torch.rand(8, count, device=device), torch.randn(5, count, device=device)
        chosen = torch.searchsorted(self._odds, chance[0]).clamp(max=len(self) - 1)
        patches = self._patches[chosen].permute(0, 3, 1, 2).float() / 255
        inside, far = _point_inside(patches[:, 3, ::4, ::4]), chance[1] < loose

        angle = torch.where(far | (chance[2] < 0.05), 2 * math.pi * chance[3], 0.12 * normal[0])
        share = torch.where(far, 0.27 + 0.5 * chance[4], HEAD_SHARE * (0.06 * normal[1]).exp())
        along = torch.stack([angle.cos(), angle.sin()], 1)
        across = torch.stack([-angle.sin(), angle.cos()], 1) * (chance[5, :, None] - 0.5).sign()
        turn, zoom = torch.stack([along, across], 2), (PATCH_SHARE / share)[:, None]
        wobble = PATCH_SHARE * normal[2:4].T
        centre = torch.where(far[:, None], inside + 0.15 * wobble, 0.05 * wobble)
        steps = places(self.window, patches)
        offsets = steps[:, None] * along[:, None, None] + steps[:, None, None] * across[:, None, None]
        grid = centre[:, None, None] + zoom[:, None, None] * offsets
        windows = functional.grid_sample(patches, grid, padding_mode="border", align_corners=False)

        def in_window(vectors: Tensor) -> Tensor:
            return (vectors[:, :, None] * turn).sum(1)

        return CropBatch(
            images=standardise(restain(windows[:, :3])),
            masks=windows[:, 3:],
            points=in_window(inside - centre) / zoom * (chance[6, :, None] >= centre_prompts),
            squares=torch.cat([in_window(-centre) / zoom, share[:, None]], 1),
            axes=turn[:, 0],
            acrosomes=in_window(self._acrosomes[chosen]),
            allowed=self._allowed[chosen],
        )


def _point_inside(masks: Tensor) -> Tensor:
    """A random place in each mask (B, S, S)."""
    side = masks.shape[2]
    cell, steps = ((masks > 0.9) + torch.rand_like(masks)).flatten(1).argmax(1), places(side, masks)
    return torch.stack([steps[cell % side], steps[cell // side]], 1)


def restain(pixels: Tensor) -> Tensor:
    """Other dyes at another strength, then another focus and noise. Gain and offset are left to `standardise`."""
    count, device = len(pixels), pixels.device
    chance = torch.rand(5, count, 1, 1, 1, device=device)
    density = -(pixels + 0.02 + 0.3 * chance[0] ** 2).log()
    density = density - density.mean((2, 3), keepdim=True)
    dyes = torch.rand(count, 3, 3, device=device)
    dyes = torch.eye(3, device=device) * (0.5 + dyes) + chance[1, :, 0] ** 2 * dyes**2
    dyes = dyes / dyes.sum(2).mean(1)[:, None, None] * (1.2 * chance[2, :, 0] - 0.6).exp()
    light = (0.7 * (-dyes @ density.flatten(2)).exp()).view(pixels.shape).clamp(max=1.2)
    blurred = functional.avg_pool2d(light, 3, 1, 1, count_include_pad=False)
    return torch.lerp(light, blurred, 2 * chance[3] - 1) + 0.02 * chance[4] ** 2 * torch.randn_like(light[:, :1])
