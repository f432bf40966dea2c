import pytest
import torch
from torch import nn

from specks.nets.attention import NAM, CoT, SpatialAttention


def sigmoid(*values):
    return torch.tensor(values).sigmoid()


def fill(layer, weight, bias=0.0):
    with torch.no_grad():
        layer.weight.copy_(torch.tensor(weight).view_as(layer.weight))
    if layer.bias is not None:
        nn.init.constant_(layer.bias, bias)


def test_cot_follows_its_equations():
    block = CoT(1).eval()
    fill(block.query, 2.0)
    fill(block.key, 3.0)
    fill(block.value, 5.0)
    fill(block.context[0], [0, 0, 0, 0, 1, 1, 0, 0, 0])
    fill(block.context[1], 0.5)
    fill(block.gate[0], [1, -1])
    fill(block.gate[2], 2.0, bias=-1.0)
    fill(block.output[0], 4.0)
    block.output[1].running_var.fill_(4.0)
    # X = (1, 2): Q = (2, 4), K = (3, 6), V = (5, 10), Kc = (4.5, 3), and ReLU(Q - Kc) = (0, 1).
    wanted = 2 * (sigmoid(-1.0, 1.0) * torch.tensor([5, 10]) + torch.tensor([4.5, 3])) + torch.tensor([1, 2])
    torch.testing.assert_close(block(torch.tensor([[[[1.0, 2.0]]]])).flatten(), wanted)


def test_nam_follows_its_equations():
    block = NAM(2)
    block.channel.gamma.data = torch.tensor([1.0, 0.5])
    block.channel.beta.data = torch.tensor([0.0, -3.0])
    block.spatial.gamma.data.fill_(2.0)
    block.spatial.beta.data.fill_(0.5)
    x = torch.tensor([[1.0, 3.0], [3.0, 7.0]])
    # The deviations are (1, 2) by channel and (1, 2) by position.
    wanted = x * sigmoid(1.0, -2.0)[:, None] * sigmoid(2.5, 4.5)
    torch.testing.assert_close(block(x.view(1, 2, 1, 2)).view(2, 2), wanted)


def test_nam_has_gradients_on_a_flat_map():
    x = torch.ones(1, 4, 3, 3, requires_grad=True)
    NAM(4)(x).sum().backward()
    assert x.grad.isfinite().all()


def test_spatial_attention_sees_the_mean_and_maximum_three_cells_away():
    block = SpatialAttention()
    block.gate.weight.data[0, :, 3, 0] = torch.tensor([1.0, -1.0])
    x = torch.tensor([[1.0, 1, 1, 1], [5, 1, 1, 1]])
    assert block(x.view(1, 2, 1, 4))[0, 0, 0].tolist() == pytest.approx(sigmoid(0.0, 0, 0, 3 - 5).tolist())
