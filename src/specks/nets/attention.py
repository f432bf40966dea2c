"""Attention blocks: YOLO-GA's CoT and NAM, and ECNN's spatial attention. Each keeps its input's shape.

CoT and NAM follow YOLO-GA's equations, which differ from those of the papers that it cites. It gives no kernel or
widths for CoT. It writes NAM's spatial gamma and beta for each position; here they are scalars, so any size works.
"""

import torch
from torch import Tensor, nn


class CoT(nn.Module):
    """The contextual transformer as YOLO-GA writes it: O = BN(Conv(A * V + Kc)) + X."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.query = nn.Conv2d(channels, channels, 1, bias=False)
        self.key = nn.Conv2d(channels, channels, 1, bias=False)
        self.value = nn.Conv2d(channels, channels, 1, bias=False)
        self.context = nn.Sequential(
            nn.Conv2d(channels, channels, 3, padding=1, groups=channels, bias=False),
            nn.Conv2d(channels, channels, 1, bias=False),
        )
        self.gate = nn.Sequential(
            nn.Conv2d(2 * channels, channels, 1), nn.ReLU(), nn.Conv2d(channels, channels, 1), nn.Sigmoid()
        )
        self.output = nn.Sequential(nn.Conv2d(channels, channels, 1, bias=False), nn.BatchNorm2d(channels))

    def forward(self, x: Tensor) -> Tensor:
        context = self.context(self.key(x))
        attention = self.gate(torch.cat([self.query(x), context], 1))
        return self.output(attention * self.value(x) + context) + x


class DeviationGate(nn.Module):
    """sigmoid(gamma * standard deviation over `axes` + beta)"""

    def __init__(self, count: int, axes: tuple[int, ...]) -> None:
        super().__init__()
        self.gamma = nn.Parameter(torch.ones(count))
        self.beta = nn.Parameter(torch.zeros(count))
        self.axes = axes

    def forward(self, x: Tensor) -> Tensor:
        variance = (x - x.mean(self.axes, keepdim=True)).square().mean(self.axes, keepdim=True)
        deviation = (variance + 1e-8).sqrt()  # the root of a flat map's zero would have no gradient
        return torch.sigmoid(self.gamma.view(-1, 1, 1) * deviation + self.beta.view(-1, 1, 1)).to(x.dtype)


class NAM(nn.Module):
    """Normalisation-based attention as YOLO-GA writes it: F'' = Mhw * (Mc * F), with both gates taken from F."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channel = DeviationGate(channels, axes=(2, 3))
        self.spatial = DeviationGate(1, axes=(1,))

    def forward(self, x: Tensor) -> Tensor:
        return x * self.channel(x) * self.spatial(x)


class SpatialAttention(nn.Module):
    """Scales each cell by a gate computed from the channels' mean and maximum in the 7x7 cells around it."""

    def __init__(self) -> None:
        super().__init__()
        self.gate = nn.Conv2d(2, 1, 7, padding=3)
        # A gate that starts even cannot shut out part of the map before it has learnt anything.
        for parameter in self.gate.parameters():
            nn.init.zeros_(parameter)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.gate(torch.cat([x.mean(1, keepdim=True), x.amax(1, keepdim=True)], 1)).sigmoid()
