"""What the papers' detectors share: settings that survive JSON, losses fit for a CUDA graph, and class layers."""

import pytest
import torch
from pydantic import TypeAdapter
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from specks.nets.detector import Targets
from specks.nets.ecnn import Ecnn, EcnnSettings
from specks.nets.yolo import Yolo, YoloSettings

KINDS = {
    "yolo-ga": (Yolo, YoloSettings(cot=True, nam=True)),
    "dp-yolo": (Yolo, YoloSettings(d2_stages=3, d3_stages=1, psa_radius=1)),
    "ecnn": (Ecnn, EcnnSettings(trunk="test_resnet", width=16, class_weights=(1, 2, 3))),
}


@pytest.fixture(params=KINDS)
def network(request):
    kind, settings = KINDS[request.param]
    return kind(settings, 3)


def crowd(count):
    low = torch.rand(2, count, 2) * 40
    boxes = torch.cat([low, low + 2 + torch.rand(2, count, 2) * 20], -1)
    return Targets(boxes, torch.randint(-1, 3, (2, count)), torch.tensor([[[0.0, 0, 20, 20]]] * 2))


@pytest.mark.parametrize("name", KINDS)
def test_settings_survive_json(name):
    settings = KINDS[name][1]
    adapter = TypeAdapter(type(settings))
    assert adapter.validate_json(adapter.dump_json(settings)) == settings


class OnlyOnTheDevice(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        assert all(tensor.is_meta or not tensor.ndim for tensor in tensors), operator
        assert not any(name in operator.__name__ for name in ("lift_fresh", "prod")), operator
        return operator(*args, **kwargs or {})


def test_a_step_neither_reads_from_the_device_nor_copies_to_it(network):
    """Meta tensors have shapes but no values, so whatever would wait for a GPU fails on them."""
    network.to("meta")
    images, targets = torch.empty(2, 3, 64, 64, device="meta"), crowd(5).to("meta")
    with OnlyOnTheDevice():
        network.loss(network(images), targets).backward()
    assert all(parameter.grad is not None for parameter in network.parameters())


def test_a_bf16_step_repeats_exactly(network):
    network.to(memory_format=torch.channels_last)
    images, targets = torch.rand(2, 3, 64, 64).to(memory_format=torch.channels_last), crowd(100)

    def gradients():
        torch.manual_seed(1)
        with torch.autocast("cpu", torch.bfloat16):
            maps = network(images)
        return torch.autograd.grad(network.loss([level.float() for level in maps], targets), [*network.parameters()])

    for first, second in zip(gradients(), gradients(), strict=True):
        assert first.isfinite().all() and torch.equal(first, second)


def test_class_layers_name_the_rows_of_each_class(network):
    images = torch.rand(1, 3, 32, 64)
    boxes, scores = network.eval().decode(network(images))
    for layer, classes in network.class_layers():
        layer.bias.data[classes == 1] += 1
    new_boxes, new_scores = network.decode(network(images))
    assert torch.equal(new_boxes, boxes) and torch.equal(new_scores[..., [0, 2]], scores[..., [0, 2]])
    assert (new_scores[..., 1] > scores[..., 1]).all()


def test_saved_weights_leave_the_anchors_to_the_settings(network):
    assert not {"anchors", "class_weights"} & network.state_dict().keys()
