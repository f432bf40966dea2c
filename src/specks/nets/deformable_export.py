"""DCNv2 rewritten for speed in ONNX Runtime. The layer exports as it is too, at any opset from 16, but runs slower."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from specks.nets.deformable import OFFSET_GAIN, DCNv2, deform_conv
from specks.nets.sampling import TAPS

OPSET = 19
"""The first that has DeformConv."""
BAND = 8
"""The rows that Winograd's method computes together. More would save little, and cost precision."""
SPAN = BAND + 2
BLOCK = 16
"""ONNX Runtime's fast kernel for grouped convolution needs a multiple of this many channels in a group."""


def for_export(network: nn.Module) -> nn.Module:
    """A copy of a network on the CPU that computes the same, to be traced at `OPSET`. It cannot be trained."""
    network = copy.deepcopy(network)
    for parent in list(network.modules()):
        for name, layer in parent.named_children():
            if isinstance(layer, DCNv2):
                setattr(parent, name, ExportedDCNv2(layer))
    return network


class ExportedDCNv2(nn.Module):
    @torch.no_grad()
    def __init__(self, layer: DCNv2) -> None:
        super().__init__()
        self.kernel = layer.kernel
        self.groups = layer.mask.out_channels // TAPS
        weights, biases = (
            [tensor * OFFSET_GAIN for tensor in pair]
            for pair in zip(layer.offsets.parameters(), layer.mask.parameters(), strict=True)
        )
        self.points = WinogradConv(weights, biases)

    def forward(self, x: Tensor, guide: Tensor | None = None) -> Tensor:
        offsets, logits = self.points(x if guide is None else guide)
        return _DeformConv.apply(x, offsets, logits.sigmoid(), self.kernel.weight, self.kernel.bias, self.groups)


class WinogradConv(nn.Module):
    """Several padded 3x3 convolutions of one map, with 10 products for 8 rows where the direct way takes 24.

    DCNv2's offsets and masks cost more than its kernel does, so they are worth this. A band of rows is
    y = A (G w * B x), where B, G and A evaluate and interpolate polynomials, and * convolves along the rows.
    """

    spread: Tensor
    collect: Tensor
    weight: Tensor
    bias: Tensor

    def __init__(self, weights: list[Tensor], biases: list[Tensor]) -> None:
        super().__init__()
        self.sizes = [len(weight) for weight in weights]
        self.inputs = weights[0].shape[1]
        self.outputs = -(-sum(self.sizes) // BLOCK) * BLOCK
        spare = self.outputs - sum(self.sizes)
        weight = nn.functional.pad(torch.cat(weights).double(), (0, 0, 0, 0, 0, 0, 0, spare))
        bias = nn.functional.pad(torch.cat(biases).double(), (0, spare))
        collect = _powers(BAND).T
        constants = {
            "spread": _powers(SPAN).inverse().T,
            "collect": collect,
            "weight": torch.einsum("sy,ocyx->socx", _powers(3), weight).reshape(-1, self.inputs, 1, 3),
            "bias": collect.pinverse().sum(1).outer(bias).flatten(),
        }
        for name, value in constants.items():
            self.register_buffer(name, value.float().contiguous())

    def forward(self, x: Tensor) -> list[Tensor]:
        # Whole rows are moved by index: ONNX Runtime copies them far faster than it transposes.
        batch, _, height, width = x.shape
        bands = (height + BAND - 1) // BAND
        padded = nn.functional.pad(x, (0, 0, 1, BAND)).flatten(1, 2)
        starts = torch.arange(self.inputs)[:, None] * (height + 1 + BAND) + torch.arange(bands) * BAND
        spans = padded.index_select(1, (torch.arange(SPAN)[:, None] + starts.flatten()).flatten())
        spread = (self.spread @ spans.reshape(batch, SPAN, -1)).reshape(batch, SPAN * self.inputs, -1, width)
        products = torch.conv2d(spread, self.weight, self.bias, padding=(0, 1), groups=SPAN)
        rows = (self.collect @ products.reshape(batch, SPAN, -1)).reshape(batch, -1, width)
        y = torch.arange(height)
        order = torch.arange(sum(self.sizes))[:, None] * bands + (y % BAND * self.outputs * bands + y // BAND)
        return [
            rows.index_select(1, part.flatten()).reshape(batch, size, height, width)
            for part, size in zip(order.split(self.sizes), self.sizes, strict=True)
        ]


def _powers(count: int) -> Tensor:
    """(SPAN, count): the monomials of degree count - 1 in a sine and a cosine. Even angles keep rounding small."""
    angles, powers = np.arange(SPAN)[:, None] * np.pi / SPAN, np.arange(count)
    return torch.from_numpy(np.sin(angles) ** powers * np.cos(angles) ** powers[::-1])


class _DeformConv(torch.autograd.Function):
    """`deform_conv` as one ONNX operator."""

    @staticmethod
    def forward(_: Any, x: Tensor, offsets: Tensor, mask: Tensor, weight: Tensor, bias: Tensor, groups: int) -> Tensor:
        return deform_conv(x, offsets, mask, weight, bias)

    @staticmethod
    def symbolic(graph: Any, x: Any, offsets: Any, mask: Any, weight: Any, bias: Any, groups: int) -> Any:
        result = graph.op("DeformConv", x, weight, offsets, bias, mask, pads_i=[1] * 4, offset_group_i=groups)
        # The exporter cannot infer this operator's shape, and needs the rank for the layers after it.
        return result.setType(x.type().with_sizes([None, weight.type().sizes()[0], None, None]))
