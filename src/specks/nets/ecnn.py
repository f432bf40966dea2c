"""ECNN: a trunk and an FPN, fused into one map, then dilated context, attention and two heads."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from specks.core.errors import SpecksError
from specks.nets.anchors import GENERIC_ANCHORS, Anchors, check_anchors
from specks.nets.attention import SpatialAttention, SqueezeExcitation
from specks.nets.blocks import ConvUnit, doubled
from specks.nets.boxes import corners, giou
from specks.nets.detector import Detector, Targets, cell_centres
from specks.nets.ecnn_assigner import BACKGROUND, assign
from specks.nets.trunk import Trunk

STRIDES = (4, 8, 16, 32)
RATES = (2, 4, 6)
HEAD_WIDTHS = (256, 128, 64)
OBJECT_PRIOR = 0.01
LARGEST_WEIGHT_RATIO = 10.0
LARGEST_LOG_SCALE = 5.0


@dataclass(frozen=True)
class EcnnSettings:
    trunk: str = "resnet50.a1_in1k"
    anchors: Anchors = GENERIC_ANCHORS
    class_weights: tuple[float, ...] = ()
    """One for each class, or none for equal weights."""
    dilation: bool = True
    se: bool = True
    spatial_attention: bool = True
    fusion: bool = True
    dropout: float = 0.1
    head_stride: int = 8
    """The stride of the one map that the heads read."""
    width: int = 128
    """The channels of the FPN and of that map."""
    box_gain: float = 1.0

    def __post_init__(self) -> None:
        check_anchors(self.anchors)
        if not all(0 < weight < math.inf for weight in self.class_weights):
            raise SpecksError(f"class_weights must be positive numbers, not {self.class_weights}.")
        if not 0 <= self.dropout < 1:
            raise SpecksError(f"dropout must be at least 0 and below 1, not {self.dropout}.")
        if self.head_stride not in STRIDES:
            raise SpecksError(f"head_stride must be 4, 8, 16 or 32, not {self.head_stride}.")
        if not 16 <= self.width <= 1024:
            raise SpecksError(f"width must be 16 to 1024 channels, not {self.width}.")
        if not 0 < self.box_gain < math.inf:
            raise SpecksError(f"box_gain must be a positive number, not {self.box_gain}.")


def class_weights(counts: Iterable[int]) -> tuple[float, ...]:
    """Weights inverse to the classes' counts, with a mean of 1 over the objects.

    None passes ten times the smallest, since one stray label would otherwise outweigh the rest of its batch.
    """
    counts = [max(int(count), 1) for count in counts]
    weights = [min(max(counts) / count, LARGEST_WEIGHT_RATIO) for count in counts]
    mean = sum(weight * count for weight, count in zip(weights, counts, strict=True)) / sum(counts)
    return tuple(weight / mean for weight in weights)


def focal_loss(logits: Tensor, wanted: Tensor) -> Tensor:
    """-alpha_t * (1 - p_t)^2 * log(p_t) for each element, with alpha 0.25 where `wanted` is true."""
    against = torch.where(wanted, -logits, logits)
    return (0.75 - 0.5 * wanted) * against.sigmoid().square() * nn.functional.softplus(against)


class Pyramid(nn.Module):
    """An FPN, finest level first, that gives its first `count` levels."""

    def __init__(self, channels: Sequence[int], width: int, count: int) -> None:
        super().__init__()
        self.lateral = nn.ModuleList(ConvUnit(inputs, width, activation=nn.Identity) for inputs in channels)
        self.smooth = nn.ModuleList(ConvUnit(width, width, 3, activation=nn.Identity) for _ in range(count))

    def forward(self, features: list[Tensor]) -> list[Tensor]:
        levels = [lateral(feature) for lateral, feature in zip(self.lateral, features, strict=True)]
        for index in reversed(range(len(levels) - 1)):
            levels[index] = levels[index] + doubled(levels[index + 1])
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
        self.branches = nn.ModuleList(
            ConvUnit(channels, channels, 3, dilation=rate, activation=nn.ReLU) for rate in RATES
        )

    def forward(self, x: Tensor) -> Tensor:
        return x + sum(branch(x) for branch in self.branches) / len(RATES)


class Head(nn.Module):
    def __init__(self, inputs: int, outputs: int, dropout: float, bias: float) -> None:
        super().__init__()
        widths = zip((inputs, *HEAD_WIDTHS), HEAD_WIDTHS, strict=False)
        self.body = nn.Sequential(*(ConvUnit(before, after, 3, activation=nn.ReLU) for before, after in widths))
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
        weights = settings.class_weights or (1.0,) * class_count
        if len(weights) != class_count:
            raise SpecksError(f"class_weights has {len(weights)} values, but there are {class_count} classes.")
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
            SqueezeExcitation(width) if settings.se else nn.Identity(),
            SpatialAttention() if settings.spatial_attention else nn.Identity(),
        )
        prior = math.log(OBJECT_PRIOR / (1 - OBJECT_PRIOR))
        self.classifier = Head(width, len(settings.anchors) * class_count, settings.dropout, prior)
        self.regressor = Head(width, len(settings.anchors) * 4, settings.dropout, 0.0)
        # Not saved with the weights: the settings own these, also when training goes on from another model.
        self.register_buffer("anchors", torch.tensor(settings.anchors, dtype=torch.float32), persistent=False)
        self.register_buffer("class_weights", torch.tensor(weights, dtype=torch.float32), persistent=False)

    def forward(self, images: Tensor) -> list[Tensor]:
        levels = self.pyramid(self.trunk(images))
        feature = self.refine(levels[0] if self.fusion is None else self.fusion(levels))
        return [self.classifier(feature), self.regressor(feature)]

    def decode(self, maps: list[Tensor]) -> tuple[Tensor, Tensor]:
        return self._boxes(maps[1]), self._logits(maps[0]).sigmoid()

    def loss(self, maps: list[Tensor], targets: Targets) -> Tensor:
        """Focal loss plus GIoU loss, over the number of positive anchors."""
        stride = self.settings.head_stride
        owners = assign(targets, self.anchors, stride, *maps[0].shape[2:])
        positive, owner = owners >= 0, owners.clamp(min=0)
        classes = targets.classes.gather(1, owner).clamp(min=0)
        count = positive.sum().clamp(min=1)

        # A mass has hundreds of positive anchors and a nodule a few, so each counts by the root of their number.
        shares = torch.zeros_like(targets.boxes[..., 0]).scatter_add(1, owner, positive.float())
        weights = shares.clamp(min=1).rsqrt().gather(1, owner) * positive
        weights = weights * (count / weights.sum().clamp(min=1e-6)) * self.class_weights[classes]

        ignored = targets.ignored(cell_centres(maps[0], stride))[..., None].expand(-1, -1, len(self.anchors))
        background = (owners == BACKGROUND) & ~ignored.flatten(1)
        wanted = positive[..., None] & (classes[..., None] == torch.arange(self.class_count, device=owners.device))
        confusion = focal_loss(self._logits(maps[0]), wanted).sum(-1) * (weights + background)
        truth = targets.boxes.gather(1, owner[..., None].expand(-1, -1, 4))
        misplacement = (1 - giou(self._boxes(maps[1]), truth)) * weights
        return (confusion.sum() + self.settings.box_gain * misplacement.sum()) / count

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
