"""Training images in a GPU's memory, from which the GPU cuts each batch of crops and shows it through its cameras.

The host only draws the windows and the cameras, and never waits. The pixels equal OpenCV's but for rounding and noise.
"""

import math
from collections.abc import Sequence
from itertools import product

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from specks.inference.tiling import FILL
from specks.nets.detector import send
from specks.training.augment import Windows
from specks.training.camera import TAIL, Cameras, sampled
from specks.training.images import TrainingImage


class DeviceImages:
    """All images as one run of pixels."""

    def __init__(self, images: Sequence[TrainingImage], device: torch.device) -> None:
        sizes = np.array([image.pixels.shape[1::-1] for image in images])
        ends = sizes.prod(1).cumsum()
        self._layouts, self._device = np.column_stack([ends - sizes.prod(1), sizes]), device
        self._pixels = torch.empty((ends[-1], 3), dtype=torch.uint8, device=device)
        for image, start, end in zip(images, self._layouts[:, 0], ends, strict=True):
            self._pixels[start:end] = torch.from_numpy(image.pixels).reshape(-1, 3)

    def crops(self, windows: Windows, cameras: Cameras) -> Tensor:
        """Return (B, H, W, 3) uint8 crops on the device."""
        radius = math.ceil(3 * cameras.sigmas.max())
        cameras = Cameras(**{name: self._sent(values) for name, values in vars(cameras).items()})
        plain = self._cut(windows)
        seen = torch.where(cameras.used[:, None, None, None], _shown(plain, cameras, radius), plain)
        return seen.round().clamp(0, 255).byte()

    def _sent(self, values: np.ndarray) -> Tensor:
        return send(torch.from_numpy(values.astype(np.float32) if values.dtype == float else values), self._device)

    def _cut(self, windows: Windows) -> Tensor:
        """Interpolate each pixel of each crop between the four nearest of its window's image."""
        firsts = np.searchsorted(windows.crops, np.arange(windows.count))
        first, right, bottom = self._sent(np.column_stack([firsts, windows.frames[firsts, 2:]])).T[..., None, None]
        line = torch.arange(windows.side, device=self._device)
        own = first + (line >= right) + 2 * (line[:, None] >= bottom)
        warps = self._sent(np.dstack(windows.back()))[own]
        points = warps[..., 0] * line[:, None] + warps[..., 1] * line[:, None, None] + warps[..., 2]
        start, width, height = self._sent(self._layouts[windows.images])[own].unbind(-1)
        (left, top), (across, down) = points.floor().long().unbind(-1), (points % 1).unbind(-1)
        crops = torch.zeros((*own.shape, 3), device=self._device)
        for (x, x_share), (y, y_share) in product(
            ((left, 1 - across), (left + 1, across)), ((top, 1 - down), (top + 1, down))
        ):
            inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
            pixels = self._pixels[start + (y * width + x) * inside].masked_fill(~inside[..., None], FILL)
            crops += pixels * (x_share * y_share)[..., None]
        return crops


def _shown(crops: Tensor, cameras: Cameras, radius: int) -> Tensor:
    """Do what `Cameras.show` does, to float crops. No blur reaches beyond `radius`."""
    sample = sampled(crops)
    ranked = sample.mean(2).sort().values
    tail = round(TAIL * (ranked.shape[1] - 1))
    matrices, offsets = cameras.colour_maps(sample.mean(1), ranked[:, tail], ranked[:, -1 - tail])
    if radius:
        distances = torch.arange(-radius, radius + 1, device=crops.device) / cameras.sigmas[:, None]
        kernels = (-distances.square() / 2).softmax(1)[:, None, None]
        planes = functional.pad(crops.permute(3, 0, 1, 2), [radius] * 4, "reflect")
        for kernel in (kernels, kernels.mT):
            planes = functional.conv2d(planes, kernel, groups=len(crops))
        crops = crops.lerp(planes.permute(1, 2, 3, 0), cameras.focus[:, None, None, None]).clamp(0, 255)
    crops = (crops @ matrices.mT[:, None] + offsets[:, None, None]).clamp(0, 255)
    noise = (torch.randn_like(crops) + torch.randn_like(crops[..., :1])) / math.sqrt(2)
    return crops * (1 + cameras.noise[:, None, None, None] * noise)
