"""Overlaps of (..., 4) corner boxes, element by element with broadcasting. Empty boxes give finite gradients."""

import math

import torch
from torch import Tensor

EPSILON = 1e-7


def iou(a: Tensor, b: Tensor) -> Tensor:
    shared, union = _shared_and_union(a, b)
    return shared / union


def giou(a: Tensor, b: Tensor) -> Tensor:
    """IoU less the share of the enclosing box that neither box covers."""
    shared, union = _shared_and_union(a, b)
    hull = area(_hull(a, b)) + EPSILON
    return shared / union - (hull - union) / hull


def ciou(a: Tensor, b: Tensor) -> Tensor:
    """IoU less penalties for the distance between the centres and for unlike proportions."""
    overlap = iou(a, b)
    gap = (centres(a) - centres(b)).square().sum(-1) / (_hull(a, b).square().sum(-1) + EPSILON)
    shape = (2 / math.pi * (_slope(a) - _slope(b))).square()
    trade_off = (shape / (1 - overlap + shape + EPSILON)).detach()
    return overlap - gap - trade_off * shape


def centres(boxes: Tensor) -> Tensor:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def extents(boxes: Tensor) -> Tensor:
    """Width and height."""
    return boxes[..., 2:] - boxes[..., :2]


def corners(centre: Tensor, extent: Tensor) -> Tensor:
    half = extent / 2
    return torch.cat([centre - half, centre + half], -1)


def area(extent: Tensor) -> Tensor:
    # Not prod(), which a GPU compiles at run time, and whose backward pass waits for it to count zeros.
    return extent[..., 0] * extent[..., 1]


def _shared_and_union(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    shared = area((torch.minimum(a[..., 2:], b[..., 2:]) - torch.maximum(a[..., :2], b[..., :2])).clamp(min=0))
    return shared, area(extents(a)) + area(extents(b)) - shared + EPSILON


def _hull(a: Tensor, b: Tensor) -> Tensor:
    return torch.maximum(a[..., 2:], b[..., 2:]) - torch.minimum(a[..., :2], b[..., :2])


def _slope(boxes: Tensor) -> Tensor:
    width, height = extents(boxes).unbind(-1)
    return torch.atan(width / (height + EPSILON))
