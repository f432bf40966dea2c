"""What the papers' detectors share: settings that survive JSON, finite and repeatable gradients, and class layers."""

import pytest
import torch
from pydantic import TypeAdapter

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


def test_empty_and_collapsed_boxes_give_finite_gradients(network):
    maps = [torch.full_like(level, -30).requires_grad_() for level in network(torch.rand(1, 3, 64, 64))]
    boxes = torch.tensor([[[20.0, 20, 20, 20], [30, 30, 50, 30], [5, 5, 25, 25]]])
    network.loss(maps, Targets(boxes, torch.tensor([[0, 1, 2]]), torch.zeros(1, 1, 4))).backward()
    assert all(level.grad.isfinite().all() for level in maps)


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
