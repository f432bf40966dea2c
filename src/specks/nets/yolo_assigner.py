"""Label assignment for YOLO: YOLOv5's three cells, or DP-YOLO's PSA.

PSA takes the cells within a radius of a box's centre, and always the centre's own. A radius of 1 gives pi cells where
YOLOv5 gives 3, which is 4.7% more; the paper counts 4.96%.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from specks.core.geometry import centres, extents
from specks.nets.detector import Targets

RATIO_LIMIT = 4.0


@dataclass(frozen=True)
class Assignment:
    """The cells nearest to each box's centre, for every anchor. Each field is (B, boxes, anchors, cells, ...)."""

    positive: Tensor
    slots: Tensor
    """Indices of predictions, which run through levels, then rows, columns and a level's anchors."""
    points: Tensor
    """The cells' centres in pixels, x and y."""


def assign(
    targets: Targets, anchors: Tensor, strides: Tensor, height: int, width: int, radius: float | None
) -> Assignment:
    """Match boxes to cells. `anchors` (A, 2) and `strides` (A,) come level by level; `radius` is PSA's, in cells."""
    ratios = extents(targets.boxes)[:, :, None].clamp(min=1e-3) / anchors
    misfit = torch.maximum(ratios, 1 / ratios).amax(-1)
    # A box that no anchor suits takes the nearest, or it would be taught as background.
    suited = ((misfit < RATIO_LIMIT) | (misfit == misfit.amin(-1, keepdim=True))) & (targets.classes >= 0)[..., None]

    centre = (centres(targets.boxes)[:, :, None] / strides[:, None])[:, :, :, None]
    side = 2 if radius is None else max(2, math.ceil(2 * radius))
    steps = torch.arange(side * side, device=anchors.device)
    cells = (centre + (1 - side) / 2).floor() + torch.stack([steps % side, steps // side], -1)
    in_line = cells == centre.floor()
    if radius is None:
        near = in_line.any(-1)
    else:
        near = in_line.all(-1) | ((cells + 0.5 - centre).square().sum(-1) < radius**2)

    x, y = cells.long().unbind(-1)
    columns, rows = (width // strides)[:, None], (height // strides)[:, None]
    positive = suited[..., None] & near & (x >= 0) & (x < columns) & (y >= 0) & (y < rows)

    finer, alike = strides < strides[:, None], strides == strides[:, None]
    first = (finer * (rows * columns).T + alike.tril(-1)).sum(1, keepdim=True)
    slots = first + (y * columns + x) * alike.sum(1, keepdim=True)
    return Assignment(positive, slots * positive, (cells + 0.5) * strides[:, None, None])
