import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.flop_counter import FlopCounterMode

from specks.core.errors import SpecksError
from specks.nets.architectures import architecture
from specks.nets.blocks import C3, SPPF, plain_mixer
from specks.nets.boxes import corners
from specks.nets.detector import Targets
from specks.nets.yolo import DEPTHS, WIDTHS, Yolo, YoloSettings, d2_mixer, d3_mixer
from specks.nets.yolo_assigner import assign

ANCHORS = torch.tensor(YoloSettings().anchors)
STRIDES = torch.tensor([8, 8, 8, 16, 16, 16, 32, 32, 32])
DP_YOLO = YoloSettings(d2_stages=3, d3_stages=1, psa_radius=1)


def size(module):
    return sum(parameter.numel() for parameter in module.parameters())


def blank_maps(row_length, height=64, width=96):
    return [torch.zeros(1, 3 * row_length, height // s, width // s, requires_grad=True) for s in (8, 16, 32)]


@pytest.fixture(scope="module")
def yolo():
    return Yolo(YoloSettings(), 2)


@pytest.mark.parametrize(
    ("mixer", "counts"),
    [
        (plain_mixer, [18_816, 115_712, 625_152, 1_182_720]),
        (d2_mixer, [50_060, 240_472, 999_108, 1_431_916]),
        (d3_mixer, [16_716, 96_560, 503_184, 1_015_392]),
    ],
)
def test_blocks_have_the_papers_parameter_counts(mixer, counts):
    assert [size(C3(width, width, depth, mixer)) for width, depth in zip(WIDTHS, DEPTHS, strict=True)] == counts


@pytest.mark.parametrize(
    ("settings", "classes", "millions"),
    [
        (YoloSettings(), 1, 7.01),
        (YoloSettings(cot=True, nam=True), 1, 6.99),
        (DP_YOLO, 11, 7.4),
        *[(YoloSettings(d2_stages=i, d3_stages=4 - i), 80, m) for i, m in enumerate([6.9, 6.9, 7.1, 7.6, 8.0])],
    ],
)
def test_networks_have_the_papers_sizes(settings, classes, millions):
    assert size(Yolo(settings, classes)) / 1e6 == pytest.approx(millions, rel=0.03)


def test_yolov5s_costs_what_the_papers_say():
    with FlopCounterMode(display=False) as counter:
        Yolo(YoloSettings(), 1).eval()(torch.zeros(1, 3, 64, 64))
    assert counter.get_total_flops() * 100 / 1e9 == pytest.approx(15.8, rel=0.01)


def test_sppf_spreads_a_peak_over_growing_windows():
    block = SPPF(2)
    block.narrow = block.join = torch.nn.Identity()
    peak = torch.zeros(1, 1, 15, 15)
    peak[..., 7, 7] = 1
    assert block(peak).sum((0, 2, 3)).tolist() == [1, 5**2, 9**2, 13**2]


@pytest.mark.parametrize(
    ("centre", "radius", "cells"),
    [
        ((2.9, 3.1), None, {(2, 3), (3, 3), (2, 2)}),
        ((2.9, 3.1), 1, {(2, 3), (3, 3), (2, 2), (3, 2)}),
        ((2.6, 3.4), 1, {(2, 3), (3, 3), (2, 2)}),
        ((2.9, 3.52), 1, {(2, 3), (3, 3)}),
        ((2.9, 3.1), 0.5, {(2, 3)}),
        ((2.5, 3.5), 1.2, {(2, 3), (1, 3), (3, 3), (2, 2), (2, 4)}),
        ((0.2, 0.2), None, {(0, 0)}),
    ],
)
def test_positive_cells(labelled, centre, radius, cells):
    box = corners(torch.tensor(centre) * 8, torch.tensor(3.0)).tolist()
    match = assign(labelled([box]), ANCHORS, STRIDES, 64, 64, radius)
    assert set(map(tuple, (match.points[match.positive] // 8).tolist())) == cells


@pytest.mark.parametrize(("extent", "anchors"), [((30, 30), [0, 1, 2, 3, 4, 5]), ((9, 40), [1, 2, 3]), ((1, 60), [0])])
def test_anchors_match_within_a_ratio_of_four_or_else_the_nearest(labelled, extent, anchors):
    match = assign(labelled([[0, 0, *extent]]), ANCHORS, STRIDES, 64, 64, None)
    assert match.positive.any(-1)[0, 0].nonzero().flatten().tolist() == anchors
    assert not match.positive[0, 1].any()


def test_psa_gains_pi_thirds_in_positives():
    boxes = corners(32 + torch.rand(1, 20_000, 2) * 576, 8 + torch.rand(1, 20_000, 2) * 56)
    targets = Targets(boxes, torch.zeros(1, 20_000, dtype=torch.long), torch.zeros(1, 1, 4))
    plain, psa = (assign(targets, ANCHORS, STRIDES, 640, 640, radius).positive.sum() for radius in (None, 1))
    assert psa / plain == pytest.approx(math.pi / 3, abs=0.004)


@given(st.floats(0, 95.9), st.floats(0, 63.9), st.floats(1, 400), st.sampled_from([None, 0.3, 1, 2.5]))
def test_every_box_has_slots_and_they_decode_to_their_cell_and_anchor(yolo, labelled, x, y, side, radius):
    box = corners(torch.tensor([x, y]), torch.tensor(side)).tolist()
    match = assign(labelled([box]), ANCHORS, STRIDES, 64, 96, radius)
    decoded = yolo.decode(blank_maps(7))[0][0, match.slots[match.positive]]
    assert len(decoded)
    torch.testing.assert_close(decoded, corners(match.points, ANCHORS[:, None])[match.positive])


def test_decoding_by_hand(yolo):
    maps = [level.detach() for level in blank_maps(7)]
    maps[1][0, 7:14, 2, 3] = torch.tensor([0.75, 0.25, 0.75, 0.25, 0.8, 0.5, 0.25]).logit()
    boxes, scores = yolo.decode(maps)
    slot = 8 * 12 * 3 + (2 * 6 + 3) * 3 + 1
    # The centre is (4, 2) cells of 16 px, and the sides are 2.25 and 0.25 anchors of 50 px.
    assert boxes[0, slot].tolist() == pytest.approx([64 - 56.25, 32 - 6.25, 64 + 56.25, 32 + 6.25], abs=1e-4)
    assert scores[0, slot].tolist() == pytest.approx([0.4, 0.2])


def test_loss_by_hand(labelled):
    # Only the 8 px anchor of the corner cell matches, and at zero it covers the box with an IoU of 9 / 64.
    alone = Yolo(YoloSettings(psa_radius=0.5), 2)
    maps = blank_maps(7)
    loss = alone.loss(maps, labelled([[2.5, 2.5, 5.5, 5.5]], [1]))
    loss.backward()
    assert loss.item() == pytest.approx(0.05 * (1 - 9 / 64) + (0.5 + 4 + 1 + 0.4) * math.log(2))
    assert maps[0].grad[0, 4:7, 0, 0].tolist() == pytest.approx([4 * (0.5 - 9 / 64) / 288, 0.125, -0.125])


def test_cells_in_an_ignore_region_are_not_background(yolo, labelled):
    maps = blank_maps(7)
    yolo.loss(maps, labelled([], ignore=(0, 0, 32, 64))).backward()
    for level in maps:
        objectness, third = level.grad[0, 4::7], level.shape[3] // 3
        assert (objectness[..., :third] == 0).all() and (objectness[..., third:] > 0).all()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"anchors": ((8, 8),)}, "9 anchors"),
        ({"anchors": ((8, 0),) * 9}, "anchors.*greater than 0"),
        ({"d2_stages": 3, "d3_stages": 2}, "add up to 4"),
        ({"d3_stages": -1}, "0 or more"),
        ({"cot": True, "d2_stages": 3}, "both"),
        ({"cot_stages": 0}, "cot=false"),
        ({"psa_radius": math.nan}, "psa_radius"),
        ({"class_gain": -1}, "class_gain"),
    ],
)
def test_bad_settings_are_refused(change, cause):
    with pytest.raises(SpecksError, match=cause):
        architecture("yolov5s").parse(change)
