"""Geometry of (..., 4) corner boxes, element by element."""

import torch
from torch import Tensor

from specks.core.geometry import extents


def iou(a: Tensor, b: Tensor) -> Tensor:
    """Return the IoU of each pair. torchvision's `box_iou` would compare every box with every other."""
    shared = area((torch.minimum(a[..., 2:], b[..., 2:]) - torch.maximum(a[..., :2], b[..., :2])).clamp(min=0))
    return shared / (area(extents(a)) + area(extents(b)) - shared + 1e-7)


def corners(centre: Tensor, extent: Tensor) -> Tensor:
    half = extent / 2
    return torch.cat([centre - half, centre + half], -1)


def area(extent: Tensor) -> Tensor:
    # Not prod(), which a GPU compiles at run time, and whose backward pass waits for it to count zeros.
    return extent[..., 0] * extent[..., 1]
