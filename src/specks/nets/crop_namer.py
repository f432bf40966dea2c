"""The network that takes a second look at a crop round a detection."""

import torch
from torch import Tensor, nn

from specks.nets.trunk import LARGE_TRUNK, Trunk

STRIDES = 8, 16
WINDOW = 0.25
"""Maps are pooled under a Gaussian of this share of the crop, so that neighbours count for little."""


class CropNamer(nn.Module):
    """Gives a logit for each class, and a last one for background, from crops of `side` and `extras` more numbers."""

    def __init__(self, side: int, extras: int, class_count: int) -> None:
        super().__init__()
        self.trunk = Trunk(LARGE_TRUNK, STRIDES)
        self.width = sum(self.trunk.channels)
        self.norm, self.output = nn.BatchNorm1d(self.width + extras), nn.Linear(self.width + extras, class_count + 1)
        nn.init.zeros_(self.output.weight)
        for stride in STRIDES:
            line = (-((((torch.arange(side // stride) + 0.5) * stride / side - 0.5) / WINDOW) ** 2) / 2).softmax(0)
            self.register_buffer(f"window{stride}", torch.outer(line, line), persistent=False)

    def features(self, crops: Tensor) -> Tensor:
        """Return (B, width) for (B, 3, side, side) RGB in 0 to 1. May run under autocast."""
        maps = zip(self.trunk(crops), STRIDES, strict=True)
        pooled = [(one.float() * self.get_buffer(f"window{stride}")).sum((2, 3)) for one, stride in maps]
        return torch.cat(pooled, 1).reshape(-1, self.width)  # an exported graph then states its width

    def forward(self, features: Tensor, extras: Tensor) -> Tensor:
        return self.output(self.norm(torch.cat([features, extras], 1)))

    @torch.no_grad()
    def as_linear(self) -> tuple[Tensor, Tensor]:
        """Return the weights (inputs, outputs) and the bias that `forward` amounts to in evaluation."""
        mean, variance = self.norm.get_buffer("running_mean"), self.norm.get_buffer("running_var")
        gains = self.norm.weight / (variance + self.norm.eps).sqrt()
        return (self.output.weight * gains).T, self.output(self.norm.bias - gains * mean)
