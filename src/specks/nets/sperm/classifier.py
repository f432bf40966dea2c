"""The classifier of aligned heads: flip feature fusion, ResNet's stages 3 and 4, and a hidden layer."""

import math

import torch
from timm.models.resnet import BasicBlock
from torch import Tensor, nn

from specks.nets.deformable import DCNv2
from specks.nets.sperm.segmenter import WIDTH
from specks.nets.trunk import Trunk

HIDDEN = 1024


class FlipFusion(nn.Module):
    """y = relu(norm(conv(x)) + norm(deform(x mirrored)) + norm(deform(x upside down))), with offsets from x.

    It starts as the identity, so that it can stand between pretrained stages.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.straight = nn.Sequential(nn.Conv2d(channels, channels, 3, padding=1, bias=False), nn.BatchNorm2d(channels))
        self.deformable = nn.ModuleList(DCNv2(channels, channels, groups=1) for _ in range(2))
        self.norms = nn.ModuleList(nn.BatchNorm2d(channels) for _ in range(2))
        for norm in (self.straight[1], *self.norms):
            nn.init.constant_(norm.get_parameter("weight"), 0.02)

    def forward(self, x: Tensor) -> Tensor:
        total = x + self.straight(x)
        for side, deformable, norm in zip((3, 2), self.deformable, self.norms, strict=True):
            total = total + norm(deformable(x.flip(side), guide=x))
        return total.relu()


def _stage(inputs: int, outputs: int, blocks: int) -> nn.Sequential:
    shortcut = nn.Sequential(nn.Conv2d(inputs, outputs, 1, 2, bias=False), nn.BatchNorm2d(outputs))
    rest = (BasicBlock(outputs, outputs) for _ in range(blocks - 1))
    return nn.Sequential(BasicBlock(inputs, outputs, 2, shortcut), *rest)


class Classifier(nn.Module):
    """With a `trunk` it reads pictures, and the trunk supplies every stage up to the third. Without, embeddings."""

    def __init__(
        self, trunk: str | None, outputs: int, fusion: bool, last_width: int, last_blocks: int, side: int, cells: int
    ) -> None:
        super().__init__()
        self.trunk = Trunk(trunk, (8, 16)) if trunk else None
        fused, third = self.trunk.channels if self.trunk else (WIDTH, WIDTH)
        self.fusion = FlipFusion(fused) if fusion else nn.Identity()
        self.stage3 = nn.Identity() if self.trunk else _stage(fused, third, 2)
        self.stage4 = _stage(third, last_width, last_blocks)
        last_side = math.ceil(side / (32 if trunk else 4))
        cells = math.gcd(cells, last_side)  # ONNX has no adaptive pooling, so the cells must divide the map
        self.pool = nn.AvgPool2d(last_side // cells)
        self.hidden = nn.Sequential(nn.Linear(last_width * cells**2, HIDDEN), nn.ReLU(), nn.Dropout(0.3))
        self.output = nn.Linear(HIDDEN, outputs)

    def forward(self, x: Tensor) -> Tensor:
        *early, stage3 = self.trunk.body.children() if self.trunk else [self.stage3]
        for layer in (*early, self.fusion, stage3, self.stage4):
            x = layer(x)
        return self.output(self.hidden(self.pool(x).flatten(1))).float()


def stain_free(images: Tensor, masks: Tensor) -> Tensor:
    """Return three channels with no colour: the stain's density near the head, the same inside it, and its mask.

    Density is 0 on the background and 1 on the head's mean, whatever the gain and offset of each colour.
    """
    grey = images.mean(1, keepdim=True)
    head, background = ((grey * part).sum((2, 3), True) / (part.sum((2, 3), True) + 1) for part in (masks, 1 - masks))
    density = ((background - grey) / (background - head).clamp(min=0.2)).clamp(-1, 3)
    near = nn.functional.max_pool2d(masks.detach(), 9, 1, 4)  # shows the neck, and hides most debris
    return 1 - 2 * torch.cat([density * near, density * masks, masks], 1)


def class_loss(logits: Tensor, allowed: Tensor, smoothing: float) -> Tensor:
    """Cross-entropy for each head, towards any of the outputs that its label allows. The last is "not a head"."""
    logs = logits.log_softmax(1)
    spread = logs[:, :-1].log_softmax(1).mean(1) * (allowed[:, :-1].sum(1) > 0)
    return -(1 - smoothing) * logs.masked_fill(allowed == 0, -1e4).logsumexp(1) - smoothing * spread
