"""Depthwise layers that learn quickly on a CPU.

In bfloat16, oneDNN has no fast gradient for a layer that is strided or wider than 3, and one such layer takes a quarter
of a step. In float32 it has none for a kernel that is wider than its map, as the crop classifier's are.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.grad import conv2d_input


def speed_up_depthwise(network: nn.Module) -> None:
    """Replace a network's depthwise layers in place. The weights, their names and the outputs stay the same."""
    for path, layer in list(network.named_modules()):
        if type(layer) is nn.Conv2d and 1 < layer.groups == layer.in_channels == layer.out_channels:
            network.set_submodule(path, _Depthwise(layer))


class _Depthwise(nn.Conv2d):
    def __init__(self, layer: Any) -> None:
        shape = layer.kernel_size, layer.stride, layer.padding, layer.dilation
        super().__init__(layer.groups, layer.groups, *shape, groups=layer.groups, device="meta")
        self.weight, self.bias = layer.weight, layer.bias

    def forward(self, x: Tensor) -> Tensor:
        mixed = torch.is_autocast_enabled("cpu")
        if not (self.training and x.is_cpu and (mixed or x.shape[-1] < self.kernel_size[1])):
            return super().forward(x)
        if self.stride != (1, 1):
            with torch.autocast("cpu", enabled=False):
                return super().forward(x.float()).to(x.dtype)
        if self.kernel_size[0] <= 3 or self.dilation != (1, 1):
            return super().forward(x)
        precision = torch.bfloat16 if mixed else torch.float32
        return _Wide.apply(x.to(precision), self.weight.to(precision), self.bias, self.padding)


class _Wide(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, padding: tuple[int, int]) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.padding = padding
        return functional.conv2d(x, weight, bias, padding=padding, groups=len(weight))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor | None, None]:
        x, weight = ctx.saved_tensors
        # The weights' gradient is itself a depthwise convolution: of each map, with its own gradient as the kernel.
        maps = x.permute(2, 3, 0, 1).reshape(1, *x.shape[2:], -1).permute(0, 3, 1, 2)
        each = functional.conv2d(maps, grad.reshape(-1, 1, *grad.shape[2:]), padding=ctx.padding, groups=maps.shape[1])
        to_input = conv2d_input(x.shape, weight, grad, padding=ctx.padding, groups=len(weight))
        to_bias = grad.sum((0, 2, 3)) if ctx.needs_input_grad[2] else None
        return to_input, each.reshape(len(x), *weight.shape).sum(0), to_bias, None
