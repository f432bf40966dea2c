"""`lite`: a pretrained trunk, a thin top-down neck and one anchor-free head.

A dense trunk of half the cost has no ImageNet weights, and was less accurate in equal time even when distilled.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import Conv2dNormActivation

from specks.core import geometry
from specks.core.errors import SpecksError
from specks.core.geometry import centres, extents
from specks.core.objects import Objects
from specks.nets.blocks import upsample
from specks.nets.boxes import area, generalised_iou
from specks.nets.class_weights import ClassWeighting
from specks.nets.detector import OBJECT_PRIOR, Detector, Targets, cell_centres
from specks.nets.trunk import Trunk, check_strides

CELLS_ACROSS = 8
"""An object wider than this many cells belongs to the next head, if there is one."""
CENTRAL_SHARE = 0.5
"""An object takes the cells within this share of its radius."""
BOX_GAIN, CLASS_GAIN = 2.0, 0.5


@dataclass(frozen=True, kw_only=True)
class LiteSettings(ClassWeighting):
    trunk: str = "mobilenetv4_conv_small.e2400_r224_in1k"
    strides: tuple[int, ...] = (8, 16)
    """The trunk's maps that the neck joins, finest first."""
    heads: int = 1
    """How many of those strides, from the finest, predict objects."""
    width: int = 48
    context: int = 2
    """Residual layers on the coarsest map, dilated by 1, 2, 4 and so on, after ECNN's context block."""

    def __post_init__(self) -> None:
        check_strides(self.strides)
        if not 1 <= self.heads <= len(self.strides) or not 8 <= self.width <= 1024 or not 0 <= self.context <= 5:
            raise SpecksError(f"heads must be from 1 to {len(self.strides)}, width 8 to 1024, and context 0 to 5.")


def fit_strides(settings: LiteSettings, objects: Objects) -> LiteSettings:
    """Give large objects a head of their own. The trunk still ends at stride 16, which sees about 350 px."""
    sizes = geometry.sizes(objects.boxes)
    large = max(np.quantile(sizes, 0.95), *(np.median(sizes[objects.classes == c]) for c in np.unique(objects.classes)))
    return replace(settings, heads=1 + bool(large > 1.25 * CELLS_ACROSS * settings.strides[0]))


class Lite(Detector):
    """Each cell gives the distances to its object's four sides, the quality of that box, and the class."""

    class_weights: Tensor
    outward: Tensor
    across: Tensor

    def __init__(self, settings: LiteSettings, class_count: int) -> None:
        super().__init__()
        self.settings, self.class_count = settings, class_count
        self.stride = settings.strides[-1]
        self.trunk = Trunk(settings.trunk, settings.strides)
        width = settings.width
        self.laterals = nn.ModuleList(Conv2dNormActivation(channels, width, 1) for channels in self.trunk.channels)
        self.context = nn.ModuleList(Conv2dNormActivation(width, width, dilation=2**i) for i in range(settings.context))
        self.towers = nn.ModuleList(Conv2dNormActivation(width, width) for _ in range(settings.heads))
        self.outputs = nn.ModuleList(self._output() for _ in range(settings.heads))
        self.register_buffer("class_weights", settings.weights(class_count), persistent=False)
        for name, sides in (("outward", [-1.0, -1, 1, 1]), ("across", [1.0, 0, 1, 0])):
            self.register_buffer(name, torch.tensor(sides).view(4, 1, 1), persistent=False)

    def _output(self) -> nn.Conv2d:
        layer = nn.Conv2d(self.settings.width, 5 + self.class_count, 1)
        nn.init.normal_(layer.weight, std=0.01)
        layer.bias = nn.Parameter(torch.tensor([0, 0, 0, 0, -math.log(1 / OBJECT_PRIOR - 1)] + [0] * self.class_count))
        return layer

    def forward(self, images: Tensor) -> list[Tensor]:
        return [output(x) for output, x in zip(self.outputs, self.neck(self.trunk(images)), strict=True)]

    def neck(self, features: list[Tensor]) -> list[Tensor]:
        """Join the trunk's maps from the coarsest down, and return what each head reads."""
        maps = [lateral(feature) for lateral, feature in zip(self.laterals, features, strict=True)]
        for block in self.context:
            maps[-1] = maps[-1] + block(maps[-1])
        for level in reversed(range(len(maps) - 1)):
            maps[level] = maps[level] + upsample(maps[level + 1])
        return [tower(x) for tower, x in zip(self.towers, maps, strict=False)]

    def _boxes(self, output: Tensor, stride: int) -> Tensor:
        """Return each cell's box, (B, 4, H, W). Runtimes take five times as long with the four sides last."""
        y, x = (torch.arange(count, device=output.device).float() + 0.5 for count in output.shape[2:])
        # A distance may be negative: an object smaller than a cell can lie beside the cell's centre.
        reach = 3 * output[:, :4].clamp(max=5).exp() - 1
        return stride * (reach * self.outward + x * self.across + y[:, None] * (1 - self.across))

    def decode(self, maps: list[Tensor]) -> tuple[Tensor, Tensor]:
        return _rows(map(self._boxes, maps, self.settings.strides)), _rows(map(_scores, maps))

    def loss(self, maps: list[Tensor], targets: Targets) -> Tensor:
        boxes, logits = _rows(map(self._boxes, maps, self.settings.strides)), _rows(output[:, 4:] for output in maps)
        points = torch.cat(list(map(cell_centres, maps, self.settings.strides)))
        owners, positive = self._assign(maps, targets)
        # Every cell takes part, most with no weight, because picking the positives would make a GPU wait for the host.
        wanted, classes = targets.boxes.take_along_dim(owners[..., None], 1), targets.classes.gather(1, owners).relu()
        cells = torch.zeros_like(targets.classes).scatter_add(1, owners, positive.long()).gather(1, owners)
        own = self.class_weights[classes]
        weights = 4 * own * positive / cells.clamp(min=1)

        overlap, generalised = generalised_iou(boxes, wanted)
        # A cell of a large object weighs no less than one of background, or large objects would score low.
        counted = torch.where(positive, torch.maximum(weights, own), ~targets.ignored(points))
        objectness_loss = (_quality_focal(logits[..., 0], overlap.detach().clamp(0, 1) * positive) * counted).sum()
        class_loss = (functional.cross_entropy(logits[..., 1:].mT, classes, reduction="none") * weights).sum()
        box_loss = ((1 - generalised) * weights).sum()
        return (objectness_loss + CLASS_GAIN * class_loss + BOX_GAIN * box_loss) / weights.sum().clamp(min=len(boxes))

    @torch.no_grad()
    def _assign(self, maps: list[Tensor], targets: Targets) -> tuple[Tensor, Tensor]:
        """Return, for each cell (B, N), its object's index and whether it has one.

        An object takes the cells near its centre, and always the nearest. Where two want a cell, the nearer has it.
        """
        centre, extent = centres(targets.boxes), extents(targets.boxes)
        size = area(extent).sqrt()
        owners, positives = [], []
        for level, (output, stride) in enumerate(zip(maps, self.settings.strides, strict=False)):
            wanted = targets.classes >= 0
            if level > 0:  # the ranges overlap, so that no size falls between two heads
                wanted = wanted & (size > 0.4 * CELLS_ACROSS * stride)
            if level < len(maps) - 1:
                wanted = wanted & (size < 1.25 * CELLS_ACROSS * stride)
            reach = (extent / 2 * CENTRAL_SHARE).clamp(min=0.75 * stride)
            x, y = ((torch.arange(n, device=size.device) + 0.5) * stride for n in (output.shape[3], output.shape[2]))
            dx, dy = (x - centre[..., :1]).square(), (y - centre[..., 1:]).square()
            near = (dy / reach[..., 1:].square())[..., None] + (dx / reach[..., :1].square())[..., None, :] < 1
            distance = torch.where(near & wanted[..., None, None], dy[..., None] + dx[..., None, :], math.inf)
            nearest, owner = distance.flatten(2).min(1)
            owners.append(owner)
            positives.append(nearest.isfinite())
        return torch.cat(owners, 1), torch.cat(positives, 1)

    def head_inputs(self) -> list[nn.Module]:
        return list(self.towers)

    def class_layers(self) -> list[tuple[nn.Conv2d, Tensor]]:
        rows = torch.arange(-5, self.class_count).clamp(min=-1)
        return [(layer, rows) for layer in self.outputs if isinstance(layer, nn.Conv2d)]


def _scores(output: Tensor) -> Tensor:
    """Share out each cell's objectness among the classes. ONNX Runtime's own softmax is slow across channels."""
    odds = (output[:, 5:] - output[:, 5:].amax(1, keepdim=True)).exp()
    return odds * (output[:, 4:5].sigmoid() / odds.sum(1, keepdim=True))


def _rows(maps: Iterable[Tensor]) -> Tensor:
    """Turn each head's (B, C, H, W) into one (B, N, C)."""
    return torch.cat([one.flatten(2) for one in maps], 2).transpose(1, 2)


def _quality_focal(logits: Tensor, target: Tensor) -> Tensor:
    """Return the quality focal loss: cross-entropy to a soft target, times the squared error (Li et al. 2020)."""
    entropy = functional.binary_cross_entropy_with_logits(logits, target, reduction="none")
    return entropy * (logits.sigmoid() - target).square()
