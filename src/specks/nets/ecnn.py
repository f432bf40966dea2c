"""ECNN: a trunk and an FPN, fused into one map, then dilated context, attention and two heads.

The paper leaves open the order of the parts, how the dilated layers combine, the normalisation, the loss and the
assigner. Its class weights, "proportional to class frequencies", are read as inverse to them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torchvision.ops import Conv2dNormActivation, SqueezeExcitation, generalized_box_iou_loss, sigmoid_focal_loss

from specks.nets.anchors import GENERIC_ANCHORS, Anchors
from specks.nets.attention import SpatialAttention
from specks.nets.blocks import upsample
from specks.nets.boxes import corners
from specks.nets.class_weights import ClassWeighting
from specks.nets.detector import OBJECT_PRIOR, Detector, Positive, Targets, cell_centres
from specks.nets.ecnn_assigner import BACKGROUND, assign
from specks.nets.trunk import Trunk

STRIDES = (4, 8, 16, 32)
RATES = (2, 4, 6)
HEAD_WIDTHS = (256, 128, 64)
SE_REDUCTION = 16
LARGEST_LOG_SCALE = 5.0


@dataclass(frozen=True, kw_only=True)
class EcnnSettings(ClassWeighting):
    LARGEST_RATIO: ClassVar[float] = 10

    favour_rare: Annotated[float, Field(ge=0, le=1)] = 1
    trunk: str = "resnet50.a1_in1k"
    anchors: Anchors = GENERIC_ANCHORS
    dilation: bool = True
    se: bool = True
    spatial_attention: bool = True
    fusion: bool = True
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.1
    head_stride: Literal[4, 8, 16, 32] = 8
    """The stride of the one map that the heads read."""
    width: Annotated[int, Field(ge=16, le=1024)] = 128
    """The channels of the FPN and of that map."""
    box_gain: Positive = 1.0


class Pyramid(nn.Module):
    """An FPN, finest level first. Unlike torchvision's, it computes only its first `count` levels."""

    def __init__(self, channels: Sequence[int], width: int, count: int) -> None:
        super().__init__()
        self.lateral = nn.ModuleList(Conv2dNormActivation(n, width, 1, activation_layer=None) for n in channels)
        self.smooth = nn.ModuleList(Conv2dNormActivation(width, width, activation_layer=None) for _ in range(count))

    def forward(self, features: list[Tensor]) -> list[Tensor]:
        levels = [lateral(feature) for lateral, feature in zip(self.lateral, features, strict=True)]
        for index in reversed(range(len(levels) - 1)):
            levels[index] = levels[index] + upsample(levels[index + 1])
        return [smooth(level) for smooth, level in zip(self.smooth, levels, strict=False)]


class Fusion(nn.Module):
    """F = sum over levels of softmax(w)_l * resize(F_l / |F_l|), times the root of the number of channels.

    That constant gives the map's values a size near 1, as the layers after it expect.
    """

    def __init__(self, scales: Sequence[float]) -> None:
        super().__init__()
        self.scales = scales
        self.logits = nn.Parameter(torch.zeros(len(scales)))

    def forward(self, levels: list[Tensor]) -> Tensor:
        parts = []
        for level, scale, weight in zip(levels, self.scales, self.logits.softmax(0).unbind(), strict=True):
            part = level * (weight * (level.square().mean(1, keepdim=True) + 1e-6).rsqrt())
            parts.append(part if scale == 1 else nn.functional.interpolate(part, scale_factor=scale, mode="bilinear"))
        return sum(parts[1:], parts[0])


class DilatedContext(nn.Module):
    """The input plus the mean of parallel 3x3 convolutions at rates 2, 4 and 6."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(Conv2dNormActivation(channels, channels, dilation=rate) for rate in RATES)

    def forward(self, x: Tensor) -> Tensor:
        return x + sum(branch(x) for branch in self.branches) / len(RATES)


class EcnnHead(nn.Module):
    def __init__(self, inputs: int, outputs: int, dropout: float, bias: float) -> None:
        super().__init__()
        widths = zip((inputs, *HEAD_WIDTHS), HEAD_WIDTHS, strict=False)
        self.body = nn.Sequential(*(Conv2dNormActivation(before, after) for before, after in widths))
        # After the last batch norm, whose running statistics would otherwise include the dropout's noise.
        self.dropout = nn.Dropout(dropout)
        self.output = nn.Conv2d(HEAD_WIDTHS[-1], outputs, 3, padding=1)
        nn.init.normal_(self.output.weight, std=0.01)
        self.output.bias = nn.Parameter(torch.full((outputs,), bias))

    def forward(self, x: Tensor) -> Tensor:
        return self.output(self.dropout(self.body(x)))


class Ecnn(Detector):
    """Gives two maps: each anchor's class logits, and its x, y, log width and log height."""

    stride = STRIDES[-1]
    anchors: Tensor
    class_weights: Tensor

    def __init__(self, settings: EcnnSettings, class_count: int) -> None:
        super().__init__()
        self.settings = settings
        self.class_count = class_count
        width = settings.width
        strides = [stride for stride in STRIDES if settings.fusion or stride >= settings.head_stride]
        self.trunk = Trunk(settings.trunk, strides)
        self.pyramid = Pyramid(self.trunk.channels, width, len(strides) if settings.fusion else 1)
        self.fusion = Fusion([stride / settings.head_stride for stride in strides]) if settings.fusion else None
        # After the fusion: normalising each cell would undo a spatial gate that came before it.
        self.refine = nn.Sequential(
            DilatedContext(width) if settings.dilation else nn.Identity(),
            SqueezeExcitation(width, width // SE_REDUCTION) if settings.se else nn.Identity(),
            SpatialAttention() if settings.spatial_attention else nn.Identity(),
        )
        prior = math.log(OBJECT_PRIOR / (1 - OBJECT_PRIOR))
        self.classifier = EcnnHead(width, len(settings.anchors) * class_count, settings.dropout, prior)
        self.regressor = EcnnHead(width, len(settings.anchors) * 4, settings.dropout, 0.0)
        # Not saved with the weights: the settings own these, also when training goes on from another model.
        self.register_buffer("anchors", torch.tensor(settings.anchors, dtype=torch.float32), persistent=False)
        self.register_buffer("class_weights", settings.weights(class_count), persistent=False)

    def forward(self, images: Tensor) -> list[Tensor]:
        levels = self.pyramid(self.trunk(images))
        feature = self.refine(levels[0] if self.fusion is None else self.fusion(levels))
        return [self.classifier(feature), self.regressor(feature)]

    def decode(self, maps: list[Tensor]) -> tuple[Tensor, Tensor]:
        return self._boxes(maps[1]), self._logits(maps[0]).sigmoid()

    def loss(self, maps: list[Tensor], targets: Targets) -> Tensor:
        """Return the focal loss plus the GIoU loss, over the number of positive anchors."""
        stride = self.settings.head_stride
        owners = assign(targets, self.anchors, stride, *maps[0].shape[2:])
        image, anchor = (owners >= 0).nonzero(as_tuple=True)
        owner = owners[image, anchor]
        classes, count = targets.classes[image, owner], max(len(owner), 1)

        # A mass has hundreds of positive anchors and a nodule a few, so each counts by the root of their number.
        weights = targets.positives_per_box(image, owner).rsqrt()
        weights = weights * (count / weights.sum()) * self.class_weights[classes]

        logits = self._logits(maps[0])
        ignored = targets.ignored(cell_centres(maps[0], stride)).repeat_interleave(len(self.anchors), 1)
        counted = ((owners == BACKGROUND) & ~ignored).float().index_put((image, anchor), weights)
        wanted = torch.zeros_like(logits)
        wanted[image, anchor, classes] = 1
        class_loss = sigmoid_focal_loss(logits, wanted).sum(-1) * counted
        box_loss = generalized_box_iou_loss(self._boxes(maps[1])[image, anchor], targets.boxes[image, owner]) * weights
        return (class_loss.sum() + self.settings.box_gain * box_loss.sum()) / count

    def head_inputs(self) -> list[nn.Module]:
        return [self.classifier.body]

    def class_layers(self) -> list[tuple[nn.Conv2d, Tensor]]:
        return [(self.classifier.output, torch.arange(self.class_count).repeat(len(self.anchors)))]

    def _logits(self, level: Tensor) -> Tensor:
        return level.permute(0, 2, 3, 1).reshape(level.shape[0], -1, self.class_count)

    def _boxes(self, level: Tensor) -> Tensor:
        stride = self.settings.head_stride
        rows = level.permute(0, 2, 3, 1).reshape(level.shape[0], -1, len(self.settings.anchors), 4)
        centre = cell_centres(level, stride)[:, None] + rows[..., :2] * self.anchors
        return corners(centre, rows[..., 2:].clamp(max=LARGEST_LOG_SCALE).exp() * self.anchors).flatten(1, 2)
