import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from specks.core.errors import SpecksError
from specks.model import migration
from specks.nets.architectures import architecture
from specks.nets.boxes import corners
from specks.nets.ecnn import DilatedContext, Ecnn, EcnnSettings, Fusion
from specks.nets.ecnn_assigner import BACKGROUND, UNDECIDED, assign

ANCHORS = torch.tensor(EcnnSettings().anchors)


def small(classes=2, **change):
    return Ecnn(EcnnSettings(trunk="test_resnet", width=16, **change), classes)


def size(module):
    return sum(parameter.numel() for parameter in module.parameters())


def test_size_is_that_of_a_whole_resnet_50_detector():
    with torch.device("meta"):
        assert 24e6 < size(Ecnn(EcnnSettings(), 1)) < 45e6


def test_fusion_normalises_resizes_and_weighs():
    fusion = Fusion([1, 2])
    fusion.logits.data = torch.tensor([3.0, 1.0]).log()
    fine = torch.tensor([30.0, 40.0]).view(1, 2, 1, 1).expand(1, 2, 2, 4)
    coarse = torch.tensor([[2.0, 0.0], [0.0, 7.0]]).view(1, 2, 1, 2)
    ramp = torch.tensor([0, 0.25, 0.75, 1])
    wanted = 0.75 * torch.tensor([[0.6], [0.8]]) + 0.25 * torch.stack([1 - ramp, ramp])
    torch.testing.assert_close(fusion([fine, coarse])[0, :, 0], wanted * math.sqrt(2))


def test_dilated_context_reaches_2_4_and_6_cells():
    block = DilatedContext(1).eval()
    for branch in block.branches:
        branch[0].weight.data.fill_(3.0)
    peak = torch.zeros(1, 1, 1, 8)
    peak[..., 0] = 1
    assert block(peak).flatten().tolist() == pytest.approx([4, 0, 1, 0, 1, 0, 1, 0], abs=1e-4)


def test_the_se_weights_of_a_version_1_model_load():
    stored, network = small().state_dict(), small()
    old = {key.replace("fc1", "gate.0").replace("fc2", "gate.2"): stored[key] for key in stored}
    network.load_state_dict(migration.weights(old))
    assert torch.equal(network.refine[1].fc2.weight, stored["refine.1.fc2.weight"])


def test_class_weights_are_inverse_to_frequency_within_a_limit():
    assert EcnnSettings(class_counts=(30, 10)).weights(2).tolist() == pytest.approx((2 / 3, 2))
    common, rare, absent = EcnnSettings(class_counts=(1000, 1, 0)).weights(3).tolist()
    assert rare == absent == pytest.approx(10 * common)


def test_assignment_by_hand(labelled):
    # Moved half a cell, the anchors of this row reach IoUs of 1, 1, 16/32, 8/40 and 0.
    owners = assign(labelled([[-4, 0, 20, 8]]), torch.tensor([[24.0, 8.0]]), 8, 1, 5)
    assert owners.tolist() == [[0, 0, UNDECIDED, BACKGROUND, BACKGROUND]]


@given(st.lists(st.tuples(st.floats(0, 24), st.floats(0, 24), st.floats(1, 400), st.floats(1, 400)), max_size=9))
def test_every_box_and_no_padding_gets_an_anchor(labelled, boxes):
    boxes = [corners(torch.tensor(box[:2]), torch.tensor(box[2:])).tolist() for box in boxes]
    owners = assign(labelled(boxes), ANCHORS, 8, 3, 3)
    assert set(owners[owners >= 0].tolist()) == set(range(len(boxes)))


def test_loss_by_hand(labelled):
    network = small(anchors=((8, 8),), class_weights=(1, 3))
    maps = [torch.zeros(1, 2, 1, 4), torch.zeros(1, 4, 1, 4)]
    loss = network.loss(maps, labelled([[2, 2, 6, 6]], [1], ignore=(0, 0, 16, 8)))
    # The first cell is positive with a GIoU of 1/4, the second is ignored, and two are background.
    hit, miss = 0.25 * 0.25 * math.log(2), 0.75 * 0.25 * math.log(2)
    assert loss.item() == pytest.approx(3 * (hit + miss + 0.75) + 4 * miss)


@pytest.mark.parametrize("switch", ["dilation", "se", "spatial_attention", "fusion"])
def test_a_switch_removes_its_piece_and_leaves_nothing_unused(labelled, switch):
    network = small(**{switch: False})
    network.loss(network(torch.rand(1, 3, 64, 64)), labelled([[8, 8, 30, 30]])).backward()
    assert size(network) < size(small())
    assert all(parameter.grad is not None for parameter in network.parameters())


@pytest.mark.parametrize(("stride", "fusion"), [(4, True), (16, True), (32, False)])
def test_head_stride_sets_the_map(stride, fusion):
    network = small(head_stride=stride, fusion=fusion).eval()
    assert network(torch.rand(1, 3, 32, 64))[0].shape == (1, 18, 32 // stride, 64 // stride)


def test_dropout_alone_makes_passes_differ():
    network, image = small().eval(), torch.rand(1, 3, 32, 32)
    assert all(map(torch.equal, network(image), network(image)))
    for module in network.modules():
        module.training = isinstance(module, torch.nn.Dropout)
    assert not any(map(torch.equal, network(image), network(image)))


@pytest.mark.parametrize(
    "change",
    [
        {"anchors": ()},
        {"class_weights": (1, 0)},
        {"class_weights": (1, 2, 3)},
        {"dropout": 1},
        {"head_stride": 6},
        {"width": 0},
        {"box_gain": math.inf},
    ],
)
def test_bad_settings_are_refused(change):
    with pytest.raises(SpecksError, match=next(iter(change))):
        architecture("ecnn").build(change, 2)
