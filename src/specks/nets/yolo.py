"""YOLOv5s, with the pieces of YOLO-GA (CoT, NAM) and of DP-YOLO (D2C3, D3C3, PSA) as switches.

Where the papers are silent: CoT replaces the 3x3 convolutions of stages 3 and 4 (6.92 M parameters, for the paper's
6.99 M), NAM follows each C3 block of the neck, and the loss's gains are the same at any input size and class count. DP-
YOLO draws its blocks only in figures. These give all twelve parameter counts of its Table 1, if that table's stage-4
cells for C3 and D2C3 are read as swapped.
"""

from dataclasses import dataclass
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, one_hot
from torchvision.ops import complete_box_iou_loss

from specks.core.errors import SpecksError
from specks.core.geometry import centres, extents
from specks.nets.anchors import GENERIC_ANCHORS, Anchors
from specks.nets.attention import NAM, CoT
from specks.nets.blocks import C3, SPPF, ConvUnit, Mixer, plain_mixer, upsample
from specks.nets.boxes import corners
from specks.nets.deformable import DCNv2, DCNv3
from specks.nets.detector import OBJECT_PRIOR, Detector, Positive, Targets, cell_centres
from specks.nets.yolo_assigner import assign

WIDTHS = (64, 128, 256, 512)
DEPTHS = (1, 2, 3, 1)
STRIDES = (8, 16, 32)
LEVEL_GAINS = (4.0, 1.0, 0.4)
ANCHORS_PER_LEVEL = 3
MID_GREY = 0.45
"""Taken from the input, so that the stem's padding is grey and bfloat16 keeps the faint detail of a bright field."""


@dataclass(frozen=True)
class YoloSettings:
    anchors: Anchors = GENERIC_ANCHORS
    """Nine, smallest first: three for each of strides 8, 16 and 32."""
    cot: bool = False
    cot_stages: int = 2
    """With `cot`, how many of the backbone's last stages use it."""
    nam: bool = False
    d2_stages: int = 0
    """DP-YOLO's I: how many of the backbone's first stages are D2C3."""
    d3_stages: int = 0
    """DP-YOLO's J: how many of its last stages are D3C3."""
    psa_radius: Annotated[float, Field(gt=0, le=3)] | None = None
    """In cells. None keeps YOLOv5's rule of three cells."""
    box_gain: Positive = 0.05
    objectness_gain: Positive = 1.0
    class_gain: Positive = 0.5

    def __post_init__(self) -> None:
        if len(self.anchors) != ANCHORS_PER_LEVEL * len(STRIDES):
            raise SpecksError(f"A YOLO network needs 9 anchors, but {len(self.anchors)} were given.")
        if not 1 <= self.cot_stages <= len(WIDTHS):
            raise SpecksError(f"cot_stages must be 1 to 4, not {self.cot_stages}. For no CoT, set cot=false.")
        if min(self.d2_stages, self.d3_stages) < 0 or self.d2_stages + self.d3_stages > len(WIDTHS):
            raise SpecksError(
                "d2_stages and d3_stages share the backbone's four stages, so they must be 0 or more and add up to "
                f"4 at most, not {self.d2_stages} and {self.d3_stages}."
            )
        if self.cot and (self.d3_stages or self.d2_stages + self.cot_stages > len(WIDTHS)):
            raise SpecksError(
                "A stage cannot hold both CoT and a deformable convolution. With cot, set d3_stages=0 and let "
                "d2_stages and cot_stages add up to 4 at most."
            )

    def mixer(self, stage: int) -> Mixer:
        """Return the bottlenecks' spatial layer for a stage of the backbone, counted from 0."""
        if stage < self.d2_stages:
            return d2_mixer
        if stage >= len(WIDTHS) - self.d3_stages:
            return d3_mixer
        return CoT if self.cot and stage >= len(WIDTHS) - self.cot_stages else plain_mixer


def d2_mixer(channels: int) -> nn.Module:
    """Return the layer that makes a C3 block DP-YOLO's D2C3."""
    return nn.Sequential(DCNv2(channels, channels, groups=4), nn.BatchNorm2d(channels), nn.SiLU())


def d3_mixer(channels: int) -> nn.Module:
    """Return the layer of DP-YOLO's D3C3, with a group for every 16 channels of the stage, which is twice as wide."""
    return nn.Sequential(
        ConvUnit(channels, channels), DCNv3(channels, groups=channels // 8), nn.BatchNorm2d(channels), nn.SiLU()
    )


class PathAggregation(nn.Module):
    """The neck: from the coarsest of three maps down to the finest, and up again."""

    def __init__(self, nam: bool) -> None:
        super().__init__()

        def merge(inputs: int, outputs: int) -> nn.Module:
            return nn.Sequential(C3(inputs, outputs, shortcut=False), NAM(outputs) if nam else nn.Identity())

        fine, middle, coarse = WIDTHS[1:]
        self.narrow_coarse = ConvUnit(coarse, middle)
        self.narrow_middle = nn.Sequential(merge(2 * middle, middle), ConvUnit(middle, fine))
        self.shrink_fine = ConvUnit(fine, fine, 3, 2)
        self.shrink_middle = ConvUnit(middle, middle, 3, 2)
        self.outputs = nn.ModuleList([merge(2 * fine, fine), merge(2 * fine, middle), merge(2 * middle, coarse)])

    def forward(self, fine: Tensor, middle: Tensor, coarse: Tensor) -> list[Tensor]:
        coarse = self.narrow_coarse(coarse)
        middle = self.narrow_middle(torch.cat([upsample(coarse), middle], 1))
        fine = self.outputs[0](torch.cat([upsample(middle), fine], 1))
        middle = self.outputs[1](torch.cat([self.shrink_fine(fine), middle], 1))
        coarse = self.outputs[2](torch.cat([self.shrink_middle(middle), coarse], 1))
        return [fine, middle, coarse]


class Yolo(Detector):
    """Each anchor of each cell predicts a row: x, y, width, height, objectness, then the classes."""

    stride = STRIDES[-1]
    anchors: Tensor
    anchor_strides: Tensor

    def __init__(self, settings: YoloSettings, class_count: int) -> None:
        super().__init__()
        self.settings = settings
        self.row_length = 5 + class_count
        # A centre can lie this many cells from its cell's centre: as far as the assigner looks.
        self.reach = max(1.0, settings.psa_radius or 1.0)
        self.stem = ConvUnit(3, WIDTHS[0] // 2, 6, 2)
        self.stages = nn.ModuleList(
            nn.Sequential(ConvUnit(width // 2, width, 3, 2), C3(width, width, depth, settings.mixer(stage)))
            for stage, (width, depth) in enumerate(zip(WIDTHS, DEPTHS, strict=True))
        )
        self.pool = SPPF(WIDTHS[-1])
        self.neck = PathAggregation(settings.nam)
        self.heads = nn.ModuleList(self._head(width, class_count) for width in WIDTHS[1:])
        # Not saved with the weights: the settings own the anchors, also when training goes on from another model.
        self.register_buffer("anchors", torch.tensor(settings.anchors, dtype=torch.float32), persistent=False)
        strides = torch.tensor(STRIDES).repeat_interleave(ANCHORS_PER_LEVEL)
        self.register_buffer("anchor_strides", strides, persistent=False)

    def _head(self, width: int, class_count: int) -> nn.Conv2d:
        head = nn.Conv2d(width, ANCHORS_PER_LEVEL * self.row_length, 1)
        priors = torch.tensor([0.5] * 4 + [OBJECT_PRIOR] + [1 / class_count] * class_count)
        head.bias = nn.Parameter(priors.logit(eps=0.01).repeat(ANCHORS_PER_LEVEL))
        return head

    def forward(self, images: Tensor) -> list[Tensor]:
        features = [self.stem(images - MID_GREY)]
        for stage in self.stages:
            features.append(stage(features[-1]))
        merged = self.neck(features[2], features[3], self.pool(features[4]))
        return [head(feature) for head, feature in zip(self.heads, merged, strict=True)]

    def decode(self, maps: list[Tensor]) -> tuple[Tensor, Tensor]:
        boxes, scores = [], []
        for level, stride, anchors in zip(maps, STRIDES, self.anchors.split(ANCHORS_PER_LEVEL), strict=True):
            rows = self._rows(level).sigmoid()
            boxes.append(self._boxes(rows[..., :4], cell_centres(level, stride)[:, None], stride, anchors))
            scores.append(rows[..., 4:5] * rows[..., 5:])
        return _joined(boxes), _joined(scores)

    def loss(self, maps: list[Tensor], targets: Targets) -> Tensor:
        """Each term is a mean over a level, and their sum is multiplied by the batch size, as YOLOv5's SGD expects."""
        settings = self.settings
        rows = _joined([self._rows(level) for level in maps])
        height, width = maps[0].shape[2] * STRIDES[0], maps[0].shape[3] * STRIDES[0]
        match = assign(targets, self.anchors, self.anchor_strides, height, width, settings.psa_radius)

        image, box, anchor, _ = match.positive.nonzero(as_tuple=True)
        slots = image * rows.shape[1] + match.slots[match.positive]
        picked = rows.flatten(0, 1).index_select(0, slots)
        strides = self.anchor_strides[anchor, None]
        found = self._boxes(picked[:, :4].sigmoid(), match.points[match.positive], strides, self.anchors[anchor])
        box_loss = complete_box_iou_loss(_nonempty(found), _nonempty(targets.boxes[image, box]))
        wanted = one_hot(targets.classes[image, box], self.row_length - 5).float()
        class_loss = binary_cross_entropy_with_logits(picked[:, 5:], wanted, reduction="none").mean(-1)
        levels = anchor // ANCHORS_PER_LEVEL
        total = ((settings.box_gain * box_loss + settings.class_gain * class_loss) / levels.bincount()[levels]).sum()

        # Where boxes share a slot its best CIoU is the target; -1 marks a slot that no box has.
        quality = torch.full_like(rows[..., 4], -1)
        quality.view(-1).scatter_reduce_(0, slots, (1 - box_loss.detach()).clamp(min=0), "amax")
        points = torch.cat([cell_centres(level, stride) for level, stride in zip(maps, STRIDES, strict=True)])
        counted = (quality >= 0) | ~targets.ignored(points).repeat_interleave(ANCHORS_PER_LEVEL, 1)
        objectness_loss = binary_cross_entropy_with_logits(
            rows[..., 4], quality.clamp(min=0), counted, reduction="none"
        )
        sizes = [level.shape[2] * level.shape[3] * ANCHORS_PER_LEVEL for level in maps]
        for part, gain in zip(objectness_loss.split(sizes, 1), LEVEL_GAINS, strict=True):
            total = total + settings.objectness_gain * gain * part.mean()
        return total * len(rows)

    def head_inputs(self) -> list[nn.Module]:
        return list(self.neck.outputs)

    def class_layers(self) -> list[tuple[nn.Conv2d, Tensor]]:
        classes = (torch.arange(self.row_length) - 5).clamp(min=-1).repeat(ANCHORS_PER_LEVEL)
        return [(head, classes) for head in self.heads if isinstance(head, nn.Conv2d)]

    def _rows(self, level: Tensor) -> Tensor:
        """Reshape a head's map to (B, cells, anchors, row)."""
        return level.permute(0, 2, 3, 1).reshape(level.shape[0], -1, ANCHORS_PER_LEVEL, self.row_length)

    def _boxes(self, sigmoids: Tensor, points: Tensor, stride: Tensor | int, anchors: Tensor) -> Tensor:
        centre = points + (2 * sigmoids[..., :2] - 1) * (self.reach * stride)
        return corners(centre, (2 * sigmoids[..., 2:]).square() * anchors)


def _joined(levels: list[Tensor]) -> Tensor:
    """Concatenate each level's (B, cells, anchors, n) into (B, slots, n)."""
    return torch.cat([level.flatten(1, 2) for level in levels], 1)


def _nonempty(boxes: Tensor) -> Tensor:
    """Widen empty boxes, whose aspect ratio would make the CIoU NaN."""
    return corners(centres(boxes), extents(boxes).clamp(min=0.01))
