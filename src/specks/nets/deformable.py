"""Deformable convolution with a 3x3 kernel and stride 1: DCNv2 and DCNv3. `sample_taps` gives the tensors' layout."""

from typing import Any

import torch
from torch import Tensor, nn

TAPS = 9
OPSET = 19
"""The first of ONNX that has DeformConv."""
OFFSET_GAIN = 0.25
"""An offset or a mask sums up to a thousand weights. At the other layers' rate it would leave the map, or saturate."""


def sample_taps(x: Tensor, offsets: Tensor, mask: Tensor) -> Tensor:
    """Return each tap's bilinear sample times its mask, (B, H, W, groups, 9, channels of a group). Outside, it is 0.

    `offsets` is (B, groups * 9 * 2, H, W) in cells, y before x, and `mask` is (B, groups * 9, H, W), as in
    torchvision and ONNX. A group is a run of neighbouring channels that are sampled at the same points.
    """
    # Half precision cannot tell the positions inside a cell apart, a hundred cells from the origin.
    x, offsets, mask = x.float(), offsets.float(), mask.float()
    batch, _, height, width = x.shape
    groups = mask.shape[1] // TAPS
    row, column, tap = (torch.arange(count, device=x.device) for count in (height, width, TAPS))
    row, column = row[:, None] + (tap // 3)[:, None, None] - 0.5, column + (tap % 3)[:, None, None] - 0.5
    dy, dx = offsets.reshape(-1, TAPS, 2, height, width).unbind(2)
    grid = torch.stack([(dx + column) / width, (dy + row) / height], -1) * 2 - 1
    planes = x.reshape(batch * groups, -1, height, width)
    taps = nn.functional.grid_sample(planes, grid.flatten(2, 3), align_corners=False)
    taps = taps * mask.reshape(batch * groups, 1, TAPS, -1)
    return taps.view(batch, groups, -1, TAPS, height, width).permute(0, 4, 5, 1, 3, 2)


def deform_conv(x: Tensor, offsets: Tensor, mask: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Convolve the masked samples with a `weight` of (outputs, channels, 3, 3)."""
    matrix = weight.reshape(weight.shape[0], mask.shape[1] // TAPS, -1, TAPS).transpose(2, 3).flatten(1)
    return nn.functional.linear(sample_taps(x, offsets, mask).flatten(3), matrix, bias).permute(0, 3, 1, 2)


def deform_sum(x: Tensor, offsets: Tensor, mask: Tensor) -> Tensor:
    """Sum the masked samples over the nine taps."""
    return sample_taps(x, offsets, mask).sum(4).flatten(3).permute(0, 3, 1, 2)


class DCNv2(nn.Module):
    """y(p) = sum over the nine taps k of w_k * m_k * x(p + p_k + offset_k), plus a bias."""

    def __init__(self, inputs: int, outputs: int, groups: int = 4) -> None:
        super().__init__()
        self.kernel = nn.Conv2d(inputs, outputs, 3)
        self.offsets = _zeroed(nn.Conv2d(inputs, groups * TAPS * 2, 3, padding=1))
        self.mask = _zeroed(nn.Conv2d(inputs, groups * TAPS, 3, padding=1))

    def forward(self, x: Tensor, guide: Tensor | None = None) -> Tensor:
        """Convolve `x`, with offsets and masks computed from `guide`, a map of its shape; by default `x` itself."""
        guide = x if guide is None else guide
        offsets, mask = self.offsets(guide) * OFFSET_GAIN, (self.mask(guide) * OFFSET_GAIN).sigmoid()
        if torch.onnx.is_in_onnx_export():
            groups = self.mask.out_channels // TAPS
            return _DeformConv.apply(x, offsets, mask, self.kernel.weight, self.kernel.bias, groups)
        return deform_conv(x, offsets, mask, self.kernel.weight, self.kernel.bias)


class _DeformConv(torch.autograd.Function):
    """`deform_conv` as ONNX's own operator, which runs faster than the `grid_sample` that tracing gives."""

    @staticmethod
    def forward(_: Any, x: Tensor, offsets: Tensor, mask: Tensor, weight: Tensor, bias: Tensor, groups: int) -> Tensor:
        return deform_conv(x, offsets, mask, weight, bias)

    @staticmethod
    def symbolic(graph: Any, x: Any, offsets: Any, mask: Any, weight: Any, bias: Any, groups: int) -> Any:
        result = graph.op("DeformConv", x, weight, offsets, bias, mask, pads_i=[1] * 4, offset_group_i=groups)
        # The exporter cannot infer this operator's shape, and needs the rank for the layers after it.
        return result.setType(x.type().with_sizes([None, weight.type().sizes()[0], None, None]))


class DCNv3(nn.Module):
    """y(p) = W * (sum over the nine taps k of softmax(m)_k * v(p + p_k + offset_k)), where v is x projected."""

    def __init__(self, channels: int, groups: int) -> None:
        super().__init__()
        self.groups = groups
        self.values = nn.Conv2d(channels, channels, 1)
        self.context = nn.Conv2d(channels, channels, 3, padding=1, groups=channels, bias=False)
        self.norm = nn.LayerNorm(channels)
        self.offsets = _zeroed(nn.Conv2d(channels, groups * TAPS * 2, 1))
        self.logits = _zeroed(nn.Conv2d(channels, groups * TAPS, 1))
        self.output = nn.Conv2d(channels, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        guide = nn.functional.gelu(self.norm(self.context(x).permute(0, 2, 3, 1))).permute(0, 3, 1, 2)
        logits = self.logits(guide)
        mask = logits.reshape(x.shape[0], self.groups, TAPS, -1).softmax(2).reshape(logits.shape)
        return self.output(deform_sum(self.values(x), self.offsets(guide) * OFFSET_GAIN, mask))


def _zeroed(layer: nn.Conv2d) -> nn.Conv2d:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer
