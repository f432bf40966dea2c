import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from specks.core import geometry
from specks.inference.nms import nms_clusters, nms_with_voting


def candidates(seed, count=120):
    rng = np.random.default_rng(seed)
    corner = rng.uniform(0, 100, (count, 2))
    return np.hstack([corner, corner + rng.uniform(3, 60, (count, 2))]), rng.random((count, 3)) ** 3


@given(st.integers(0, 10_000), st.floats(0.1, 0.9))
def test_the_sweep_equals_plain_greedy_suppression(seed, iou):
    boxes, scores = candidates(seed)
    overlaps, kept = geometry.ious(boxes, boxes), []
    for index in np.argsort(-scores[:, 0]):
        if all(overlaps[index, other] < iou for other in kept):
            kept.append(index)
    assert [best for best, _ in nms_clusters(boxes, scores[:, 0], iou, 0)] == kept


@given(st.integers(0, 10_000), st.floats(0.05, 0.9))
def test_a_lower_floor_adds_objects_and_moves_none(seed, floor):
    everything, strict = nms_with_voting(*candidates(seed), 0.5, 0), nms_with_voting(*candidates(seed), 0.5, floor)
    np.testing.assert_allclose(everything[everything.scores >= floor].boxes, strict.boxes)


def test_a_small_object_lying_on_a_large_one_gives_both():
    assert (
        len(nms_with_voting(np.array([[0, 0, 100, 100], [40, 40, 60, 60.0]]), np.array([[0.9], [0.8]]), 0.5, 0.5)) == 2
    )


def test_one_object_that_scores_for_two_classes_is_counted_once():
    found = nms_with_voting(np.array([[0, 0, 20, 20], [1, 0, 21, 20.0]]), np.array([[0.7, 0.6], [0.1, 0.8]]), 0.5, 0.5)
    assert found.classes.tolist() == [1]


def test_an_object_whose_class_is_in_doubt_does_not_vanish():
    boxes, scores = np.array([[0, 0, 20, 20.0]]), np.array([[0.3, 0.35, 0.3]])
    found = nms_with_voting(boxes, scores, 0.5, 0.5)
    assert found.classes.tolist() == [1] and np.allclose(found.scores, 0.95)
    assert np.allclose(found.probabilities, scores / 0.95)
