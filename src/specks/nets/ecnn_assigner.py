"""Label assignment for the anchors of ECNN's one map."""

import torch
from torch import Tensor

from specks.core.geometry import centres, extents
from specks.nets.boxes import area
from specks.nets.detector import Targets

BACKGROUND = -1
UNDECIDED = -2
POSITIVE_FIT = 0.6
BACKGROUND_FIT = 0.45


def assign(targets: Targets, anchors: Tensor, stride: int, rows: int, columns: int) -> Tensor:
    """Return each anchor's box index, BACKGROUND or UNDECIDED: (B, rows * columns * anchors).

    An anchor's fit is the best IoU that it reaches with its centre anywhere in its cell, over the best that any
    anchor reaches. So a box smaller than a cell, or unlike every anchor, is served as well as any other.
    """
    centre, extent = centres(targets.boxes), extents(targets.boxes).clamp(min=1e-3)
    real = targets.classes >= 0
    shortest = torch.minimum(extent[:, :, None], anchors)
    touching = (extent[:, :, None] + anchors) / 2
    areas = area(extent)[..., None] + area(anchors)
    likeness = area(shortest) / (areas - area(shortest))

    def shared_along(axis: int, count: int) -> Tensor:
        """(B, boxes, count, anchors)"""
        middles = (torch.arange(count, device=anchors.device) + 0.5) * stride
        gap = ((middles - centre[..., axis, None]).abs() - stride / 2).clamp(min=0)
        length = (touching[:, :, None, :, axis] - gap[..., None]).clamp(min=0)
        return torch.minimum(length, shortest[:, :, None, :, axis])

    # The one large tensor, (B, boxes, rows, columns, anchors), so it is worked on in place.
    fits = shared_along(1, rows)[:, :, :, None] * shared_along(0, columns)[:, :, None]
    fits.div_(areas[:, :, None, None] - fits).mul_((real / likeness.amax(-1))[..., None, None, None])
    fit, nearest = fits.flatten(2).max(1)
    owners = torch.where(fit >= POSITIVE_FIT, nearest, torch.where(fit < BACKGROUND_FIT, BACKGROUND, UNDECIDED))

    x, y = (centre / stride).long().unbind(-1)
    cell = y.clamp(0, rows - 1) * columns + x.clamp(0, columns - 1)
    choices = cell[..., None] * len(anchors) + likeness.argsort(dim=-1, descending=True, stable=True)
    reserved = _reserve(choices, real, owners)
    return torch.where(reserved >= 0, reserved, owners)


def _reserve(choices: Tensor, waiting: Tensor, like: Tensor) -> Tensor:
    """Give each waiting box the first of its `choices` that no other box took, so that none loses all to a rival."""
    reserved = torch.full_like(like, -1)
    index = torch.arange(choices.shape[1], device=choices.device)
    for slot in choices.unbind(-1):
        asking = waiting & (reserved.gather(1, slot) < 0)
        reserved.scatter_reduce_(1, slot, torch.where(asking, index, -1), "amax")
        waiting = waiting & (reserved.gather(1, slot) != index)
    return reserved
