import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision import ops

from specks.core.errors import SpecksError
from specks.nets.anchors import fit_anchors
from specks.nets.boxes import ciou, giou, iou

box = st.tuples(*[st.floats(0, 100)] * 2, *[st.floats(1, 100)] * 2).map(
    lambda b: torch.tensor([b[0], b[1], b[0] + b[2], b[1] + b[3]])
)


def test_overlaps_by_hand():
    a, b = torch.tensor([0.0, 0, 2, 2]), torch.tensor([1.0, 1, 3, 3])
    assert iou(a, b) == pytest.approx(1 / 7)
    assert giou(a, b) == pytest.approx(1 / 7 - 2 / 9, abs=1e-6)
    assert ciou(a, b) == pytest.approx(1 / 7 - 2 / 18, abs=1e-6)


@given(box, box)
def test_overlaps_agree_with_torchvision(a, b):
    assert iou(a, b) == pytest.approx(ops.box_iou(a[None], b[None]).item(), abs=1e-5)
    assert giou(a, b) == pytest.approx(1 - ops.generalized_box_iou_loss(a, b).item(), abs=1e-5)
    assert ciou(a, b) == pytest.approx(1 - ops.complete_box_iou_loss(a, b).item(), abs=1e-5)


@pytest.mark.parametrize("overlap", [iou, giou, ciou])
def test_empty_boxes_broadcast_with_finite_gradients(overlap):
    boxes = torch.tensor([[0.0, 0, 0, 0], [1, 1, 4, 1], [0, 0, 2, 3]], requires_grad=True)
    result = overlap(boxes[:, None], boxes)
    result.sum().backward()
    assert result.shape == (3, 3)
    assert result.isfinite().all() and boxes.grad.isfinite().all()


def test_anchors_find_the_clusters():
    clusters = np.array([[8, 8], [40, 12], [90, 200]])
    extents = np.repeat(clusters[::-1], 50, axis=0)
    np.testing.assert_allclose(fit_anchors(extents, 3), clusters, rtol=0.02)
    assert fit_anchors(extents, 9, seed=3) == fit_anchors(extents, 9, seed=3)


@pytest.mark.parametrize("extents", [[[20, 30]], [[5, 5]] * 40, [[0, 0], [400, 1]]])
def test_few_or_identical_boxes_give_distinct_anchors(extents):
    anchors = fit_anchors(np.array(extents), 9)
    areas = [math.prod(anchor) for anchor in anchors]
    assert len(set(anchors)) == 9
    assert areas == sorted(areas) and areas[0] > 0


def test_no_boxes_give_no_anchors():
    with pytest.raises(SpecksError, match="without boxes"):
        fit_anchors(np.zeros((0, 2)), 9)
