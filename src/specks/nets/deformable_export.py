"""Export DCNv2 as ONNX's DeformConv operator, which runs faster than the `grid_sample` that tracing gives."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from specks.nets.deformable import DCNv2, deform_conv
from specks.nets.sampling import TAPS

OPSET = 19
"""The first that has DeformConv."""


def for_export(network: nn.Module) -> nn.Module:
    """Return an equivalent copy of a network, to be traced at `OPSET`. The copy cannot be trained."""
    network = copy.deepcopy(network)
    for parent in list(network.modules()):
        for name, layer in parent.named_children():
            if isinstance(layer, DCNv2):
                setattr(parent, name, ExportedDCNv2(layer))
    return network


class ExportedDCNv2(nn.Module):
    def __init__(self, layer: DCNv2) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Tensor, guide: Tensor | None = None) -> Tensor:
        offsets, mask = self.layer.offsets_and_mask(x if guide is None else guide)
        kernel, groups = self.layer.kernel, self.layer.mask.out_channels // TAPS
        return _DeformConv.apply(x, offsets, mask, kernel.weight, kernel.bias, groups)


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
