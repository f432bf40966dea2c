"""The convolutional blocks of YOLOv5."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torchvision.ops import Conv2dNormActivation

Mixer = Callable[[int], nn.Module]
"""Builds a bottleneck's spatial layer (its token mixer) for a number of channels."""


class ConvUnit(Conv2dNormActivation):
    """Convolution, batch norm and activation, with YOLOv5's defaults."""

    def __init__(
        self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1, activation: type[nn.Module] = nn.SiLU
    ) -> None:
        super().__init__(inputs, outputs, kernel, stride, activation_layer=activation, inplace=False)


def plain_mixer(channels: int) -> nn.Module:
    return ConvUnit(channels, channels, 3)


class Bottleneck(nn.Module):
    def __init__(self, channels: int, mixer: Mixer, shortcut: bool) -> None:
        super().__init__()
        self.point = ConvUnit(channels, channels)
        self.mixer = mixer(channels)
        self.shortcut = shortcut

    def forward(self, x: Tensor) -> Tensor:
        mixed = self.mixer(self.point(x))
        return x + mixed if self.shortcut else mixed


class C3(nn.Module):
    """Half of the channels pass through `depth` bottlenecks, and half go round them."""

    def __init__(
        self, inputs: int, outputs: int, depth: int = 1, mixer: Mixer = plain_mixer, shortcut: bool = True
    ) -> None:
        super().__init__()
        half = outputs // 2
        self.deep = nn.Sequential(ConvUnit(inputs, half), *(Bottleneck(half, mixer, shortcut) for _ in range(depth)))
        self.bypass = ConvUnit(inputs, half)
        self.join = ConvUnit(outputs, outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.join(torch.cat([self.deep(x), self.bypass(x)], 1))


class SPPF(nn.Module):
    """Fast spatial pyramid pooling: maxima over 1, 5, 9 and 13 cells, from one pool applied three times."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.narrow = ConvUnit(channels, channels // 2)
        self.pool = nn.MaxPool2d(5, stride=1, padding=2)
        self.join = ConvUnit(channels * 2, channels)

    def forward(self, x: Tensor) -> Tensor:
        pooled = [self.narrow(x)]
        for _ in range(3):
            pooled.append(self.pool(pooled[-1]))
        return self.join(torch.cat(pooled, 1))


def upsample(x: Tensor) -> Tensor:
    """Upsample by two, to the nearest neighbour."""
    return nn.functional.interpolate(x, scale_factor=2.0)
