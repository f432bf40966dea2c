import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision import ops

from specks.nets.anchors import fit_anchors
from specks.nets.boxes import iou

box = st.tuples(*[st.floats(0, 100)] * 2, *[st.floats(1, 100)] * 2).map(
    lambda b: torch.tensor([b[0], b[1], b[0] + b[2], b[1] + b[3]])
)


@given(box, box)
def test_overlaps_agree_with_torchvision(a, b):
    assert iou(a, b) == pytest.approx(ops.box_iou(a[None], b[None]).item(), abs=1e-5)


def test_anchors_find_the_clusters():
    clusters = np.array([[8, 8], [40, 12], [90, 200]])
    extents = np.repeat(clusters[::-1], 50, axis=0)
    np.testing.assert_allclose(fit_anchors(extents, 3), clusters, rtol=0.02)
    assert fit_anchors(extents, 9) == fit_anchors(extents, 9)


@pytest.mark.parametrize("extents", [[[20, 30]], [[5, 5]] * 40, [[0, 0], [400, 1]]])
def test_few_or_identical_boxes_give_distinct_anchors(extents):
    anchors = fit_anchors(np.array(extents), 9)
    areas = [math.prod(anchor) for anchor in anchors]
    assert len(set(anchors)) == 9
    assert areas == sorted(areas) and areas[0] > 0
