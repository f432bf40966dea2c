import math

import cv2
import numpy as np
import pytest
from fakes import sample
from hypothesis import given
from hypothesis import strategies as st

from specks.core.dataset import Dataset
from specks.core.geometry import axis_frame, bounds
from specks.core.measure import Shape
from specks.core.objects import Objects
from specks.evaluation.sperm_labels import head_boxes, labels_of
from specks.inference.sperm.outline import outline_near
from specks.inference.sperm.shape import KnownShapes, shape_features
from specks.inference.sperm.spots import Window
from specks.labels import sperm_names as names
from specks.metrics.classification import ClassMetrics, count_answers
from specks.metrics.outlines import axis_error, hausdorff, square_iou
from specks.simulate.smear import smear

angles = st.floats(0, 2 * math.pi)


def unit(angle):
    return np.array([math.cos(angle), math.sin(angle)])


def egg(angle=0.0, length=60.0, width=36.0, centre=(100, 90), taper=0.0):
    turn = np.linspace(0, 2 * math.pi, 120, endpoint=False)
    ring = np.column_stack([length * np.cos(turn), width * np.sin(turn) * (1 + taper * np.cos(turn))]) / 2
    return ring @ axis_frame(unit(angle)) + centre


def square(x0, y0, x1, y1):
    return np.array([[x0, y0], [x1, y0], [x1, y1], [x0, y1]], float)


@given(angles)
def test_a_traced_ellipse_has_its_true_sizes_at_any_angle(angle):
    y, x = np.mgrid[:200, :200] + 0.5
    along, across = np.moveaxis(np.dstack([x - 100, y - 90]) @ axis_frame(unit(angle)).T, 2, 0)
    head = Shape.of(outline_near((along / 55) ** 2 + (across / 33) ** 2 < 1, np.array([100.0, 90])), unit(angle))
    perimeter = math.pi * (3 * 88 - math.sqrt((3 * 55 + 33) * (55 + 3 * 33)))
    assert [head.length, head.width, head.area, head.perimeter] == pytest.approx(
        [110, 66, math.pi * 55 * 33, perimeter], rel=0.015
    )
    assert head.axis @ unit(angle) > 0.9999
    assert head.centre == pytest.approx([100, 90], abs=0.4)


def test_the_piece_at_the_point_is_outlined_and_an_empty_mask_has_none():
    mask = np.zeros((100, 100), bool)
    assert outline_near(mask, np.full(2, 50.0)) is None
    mask[2:40, 2:40] = mask[45:70, 45:70] = True
    assert bounds(outline_near(mask, np.full(2, 50.0))) == pytest.approx([45, 45, 70, 70], abs=0.1)


@given(angles, st.floats(40, 150))
def test_a_window_shows_a_point_where_it_says(angle, side):
    pixels = np.zeros((200, 200, 3), np.uint8)
    pixels[88:92, 108:112] = 255
    window = Window(np.array([101.3, 95.2]), side, unit(angle))
    m = cv2.moments(window.cut(pixels, 64)[..., 0])
    place = (np.array([m["m10"], m["m01"]]) / m["m00"] + 0.5) / 32 - 1
    assert window.outward(place) == pytest.approx([110, 90], abs=0.2)
    assert window.inward(window.outward(place)) == pytest.approx(place)


@given(angles, st.floats(0.3, 4), st.booleans())
def test_traits_ignore_turn_size_and_mirror(angle, zoom, mirror):
    ring = egg(taper=0.3, centre=(0, 0))
    ring[:, 1] += 0.004 * ring[:, 0] ** 2
    moved = zoom * (ring * (1, -1) if mirror else ring) @ axis_frame(unit(angle)) + 40
    expected = shape_features(ring, Shape.of(ring, unit(0)))
    assert shape_features(moved, Shape.of(moved, unit(angle))) == pytest.approx(expected, abs=0.01)


def test_a_shape_unlike_those_of_training_is_unfamiliar():
    def shape(**sizes):
        return shape_features(egg(**sizes), Shape.of(egg(**sizes), unit(0)))

    lengths = np.random.default_rng(0).normal(60, 2, 15)
    table = np.array(
        [shape(length=length, **kind) for kind in ({}, {"width": 24}, {"taper": 0.5}) for length in lengths]
    )
    shapes = KnownShapes.fit(table)
    assert all(map(shapes.is_familiar, table))
    assert not shapes.is_familiar(shape(width=6))


def test_outline_metrics():
    a, b = square(0, 0, 10, 10), square(5, 0, 15, 10)
    assert hausdorff(a, b) == 5
    assert square_iou(np.array([5, 5, 5]), np.array([10, 5, 5])) == pytest.approx(1 / 3)
    assert axis_error(unit(0.1), unit(math.pi - 0.1)) == pytest.approx(math.degrees(0.2))


def test_class_metrics_match_a_worked_case():
    scores = ClassMetrics([sample()], ("a", "b", "c"), [count_answers([0, 0, 0, 1, 1, 1], [0, 0, 1, 1, 1, 3], 3)])
    assert scores.details()["confusion"] == [[2, 1, 0, 0], [0, 2, 0, 1], [0, 0, 0, 0]]
    assert [
        scores.figures[name][0] for name in ("accuracy", "precision", "recall", "f1", "specificity")
    ] == pytest.approx((2 / 3, 5 / 6, 2 / 3, (4 / 5 + 2 / 3) / 2, 5 / 6))


def test_two_labs_names_make_one_list_of_classes():
    hushem, smids = ["01_Normal", "02_Tapered", "03_Pyriform"], ["Abnormal_Sperm", "Non-Sperm", "Normal_Sperm"]
    classes = names.classes_of([hushem, smids])
    assert classes == tuple(hushem)
    assert [names.allowed(name, classes).tolist() for name in smids] == [[0, 1, 1, 0], [0, 0, 0, 1], [1, 0, 0, 0]]
    assert names.classes_of([smids]) == ("Abnormal_Sperm", "Normal_Sperm")
    assert names.classes_of([["Nucleus", "Acrosome"]]) == ("head",)
    assert names.classes_of([["1", "2"], ["type 1", "type 2"]]) == ("1", "2", "type 1", "type 2")
    assert not names.allowed("round", classes).any()


@pytest.mark.parametrize("groups", [[4, 4, 4, 5], [-1] * 4])
def test_a_head_is_its_nucleus_and_acrosome_with_the_seam_closed(groups):
    classes = ("Nucleus", "Acrosome", "Tail")
    rings = [square(100, 100, 140, 140), square(141, 100, 170, 140), square(0, 118, 100, 122), square(300, 0, 340, 30)]
    field = sample()
    objects = Objects.of(list(map(bounds, rings)), [0, 1, 2, 0], outlines=[[ring] for ring in rings], groups=groups)
    object.__setattr__(field, "objects", objects)
    whole, bare = labels_of(field, classes)
    assert whole.box == pytest.approx([100, 100, 170, 140], abs=0.2)
    assert whole.acrosome == pytest.approx([155.5, 120])
    assert (bare.acrosome, bare.name) == (None, None)
    assert len(head_boxes(Dataset((field,), classes)).samples[0].objects) == 2


def test_a_box_is_a_head_with_a_class_and_no_outline():
    (label,) = labels_of(sample([[10, 10, 50, 40]], [1]), ("normal", "tapered"))
    assert (label.name, label.outline, label.box.tolist()) == ("tapered", None, [10, 10, 50, 40])


def test_a_smear_is_seeded_and_its_heads_are_dark_with_pale_acrosomes():
    fields = [smear([3, number], 300, 40) for number in range(6)]
    assert np.array_equal(fields[0].pixels, smear([3, 0], 300, 40).pixels)
    checked = 0
    for field in fields:
        grey = field.pixels.mean(2)
        for ring, cap in zip(field.outlines, field.acrosomes, strict=True):
            if cap is not None and ring.min() > 0 and ring.max() < 300:
                (x, y), (cap_x, cap_y) = (1.6 * ring.mean(0) - 0.6 * cap).astype(int), cap.astype(int)
                assert grey[y, x] < min(np.median(grey), grey[cap_y, cap_x])
                checked += 1
    assert checked > 10
