import pytest
import timm
import torch
from safetensors.torch import save_file

from specks.nets.trunk import Trunk

NAMES = ["mobilenetv4_conv_small", "resnet18", "convnext_atto", "efficientnet_b0"]


@pytest.mark.parametrize("name", NAMES)
def test_a_trunk_loads_the_file_of_the_whole_network_and_freezes_its_first_layers(name, tmp_path):
    whole, trunk = timm.create_model(name), Trunk(name, (8, 16))
    save_file(whole.state_dict(), tmp_path / "whole.safetensors")
    trunk.load(tmp_path / "whole.safetensors")
    trunk.freeze(4)
    weights = list(trunk.parameters())
    assert all(torch.equal(ours, theirs) for ours, theirs in zip(weights, whole.parameters(), strict=False))
    assert not weights[0].requires_grad
    assert weights[-1].requires_grad
