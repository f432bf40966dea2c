from copy import deepcopy

import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from specks.nets.depthwise import speed_up_depthwise


@given(
    kernel=st.sampled_from([3, 5, 7]),
    stride=st.integers(1, 2),
    dilation=st.integers(1, 2),
    bias=st.booleans(),
    halved=st.booleans(),
    size=st.tuples(st.integers(2, 12), st.integers(2, 12)),
)
def test_outputs_and_gradients_are_those_of_the_plain_layer(kernel, stride, dilation, bias, halved, size):
    torch.manual_seed(0)
    plain = nn.Conv2d(8, 8, kernel, stride, kernel // 2 * dilation, dilation, groups=8, bias=bias)
    fast = nn.Sequential(deepcopy(plain))
    speed_up_depthwise(fast)
    assert type(fast[0]) is not nn.Conv2d
    x = torch.randn(3, 8, *size).to(memory_format=torch.channels_last).requires_grad_()
    with torch.autocast("cpu", torch.bfloat16, enabled=halved):
        mixed = fast(x)
    exact = plain(x)
    grad = torch.randn_like(exact)
    ours = mixed, *torch.autograd.grad(mixed, [x, *fast.parameters()], grad)
    theirs = exact, *torch.autograd.grad(exact, [x, *plain.parameters()], grad)
    for one, other in zip(ours, theirs, strict=True):
        assert (one - other).norm() < (0.02 if halved else 1e-5) * other.norm()
