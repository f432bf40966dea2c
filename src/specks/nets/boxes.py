"""Geometry of (..., 4) corner boxes, element by element."""

import torch
from torch import Tensor

from specks.core.geometry import extents


def iou(a: Tensor, b: Tensor) -> Tensor:
    """Return the IoU of each pair. torchvision's `box_iou` would compare every box with every other."""
    return generalised_iou(a, b)[0]


def generalised_iou(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Return each pair's IoU, and the same less the empty share of the box round both (Rezatofighi et al. 2019)."""
    lows, highs = torch.minimum(a, b), torch.maximum(a, b)
    shared, around = area((lows[..., 2:] - highs[..., :2]).clamp(min=0)), area(highs[..., 2:] - lows[..., :2])
    union = area(extents(a)) + area(extents(b)) - shared
    overlap = shared / (union + 1e-7)
    return overlap, overlap - (around - union) / (around + 1e-7)


def corners(centre: Tensor, extent: Tensor) -> Tensor:
    half = extent / 2
    return torch.cat([centre - half, centre + half], -1)


def area(extent: Tensor) -> Tensor:
    # Not prod(), which a GPU compiles at run time, and whose backward pass waits for it to count zeros.
    return extent[..., 0] * extent[..., 1]
