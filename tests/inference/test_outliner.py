import shutil

import cv2
import numpy as np
import pytest
import shapely
from fakes import dice, fake_card, save
from hypothesis import given
from hypothesis import strategies as st

from specks.core import geometry
from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.images import ImageReader
from specks.inference.outliner import OUTLINER_GRAPH, UNSURE, OutlinerStage
from specks.inference.outliner_polygons import trace_logits
from specks.model.folder import GRAPH, Model

SHAPES = {
    "touching": shapely.Point(40, 40).buffer(18),
    "touched": shapely.Point(75, 44).buffer(17.5),
    "elongated": shapely.LineString([(120, 20), (175, 60)]).buffer(6),
    "bent": shapely.LineString([(30, 90), (30, 130), (70, 130)]).buffer(8),
    "cut by the frame": shapely.Point(194, 120).buffer(20) & shapely.box(0, 0, 200, 160),
}
RINGS = [shapely.get_coordinates(shape)[:-1] for shape in SHAPES.values()]
BOXES = np.array([geometry.bounds(ring) for ring in RINGS])


def drawn(zoom):
    fine = np.full((160 * 8, 200 * 8, 3), (220, 215, 200), np.uint8)
    cv2.fillPoly(fine, [(8 * ring - 0.5).round().astype(np.int32) for ring in RINGS], (110, 60, 140))
    return cv2.resize(fine, (200 * zoom, 160 * zoom), interpolation=cv2.INTER_AREA)


@pytest.fixture(scope="module")
def stage():
    return OutlinerStage()


@pytest.fixture(scope="module")
def view(tmp_path_factory):
    with ImageReader().view(save(tmp_path_factory.mktemp("shapes") / "a.png", drawn(1))) as view:
        yield view


@pytest.mark.parametrize("zoom", [1, 6])
def test_boxes_become_outlines_at_any_size(stage, tmp_path, zoom):
    with ImageReader().view(save(tmp_path / "a.png", drawn(zoom))) as view:
        found = stage(view, Objects.of(BOXES * zoom, classes=range(5)))
    assert min(dice(outline[0], ring * zoom) for outline, ring in zip(found.outlines, RINGS, strict=True)) > 0.93
    assert found.outline_scores.min() > UNSURE
    assert (found.boxes == BOXES * zoom).all() and found.classes.tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("size", [None, 25, 60])
def test_a_click_gives_the_object_under_it(stage, view, size):
    found = stage.at_clicks(view, np.array([[36, 43], [78, 42], [150, 42]]), size)
    assert geometry.ious(found.boxes, BOXES[:3]).diagonal().min() > 0.85


@pytest.mark.parametrize("side", [300, 450, 640])
def test_a_click_in_a_lit_disc_gives_the_faint_particle_and_not_the_disc_and_beside_it_nothing(stage, side):
    pixels, places = np.zeros((side, side), np.uint8), side // 2 + np.array([[0, 0], [-70, 30], [50, -60], [60, 70]])
    cv2.circle(pixels, (side // 2,) * 2, round(0.46 * side), 210, -1)
    for place in places[:3].tolist():
        cv2.circle(pixels, place, 15, 180, -1)
    noisy = cv2.GaussianBlur(pixels, (0, 0), 2) + np.random.default_rng(0).normal(0, 5, pixels.shape)
    with ImageReader().view(noisy.clip(0, 255).astype(np.uint8)) as view:
        found = stage.at_clicks(view, places[[0, 3, 1, 2]])
    assert geometry.sizes(found.boxes[[0, 2, 3]]) == pytest.approx(31, abs=5) and not found.outlines[1]


def test_a_box_of_bare_background_is_unsure(stage, view):
    assert stage(view, Objects.of([100, 90, 140, 130])).outline_scores[0] < UNSURE


def test_no_objects_give_none(stage, view):
    assert len(stage(view, Objects.of())) == len(stage.at_clicks(view, np.zeros((0, 2)))) == 0


@given(st.lists(st.tuples(*[st.floats(-30, 230)] * 2, *[st.floats(0, 300)] * 2), min_size=1, max_size=4))
def test_any_box_gives_a_valid_outline_in_the_frame(stage, view, rows):
    boxes = np.array([(x, y, x + width, y + height) for x, y, width, height in rows])
    found = stage(view, Objects.of(boxes))
    for outline, score in zip(found.outlines, found.outline_scores, strict=True):
        assert bool(outline) == (0 < score <= 1)
        for shape in map(shapely.Polygon, outline):
            assert shape.is_valid and shapely.box(0, 0, 200, 160).covers(shape)


def test_the_zero_level_is_traced_between_cells():
    y, x = np.mgrid[:20, :20] + 0.5
    logits = np.stack([6.3 - np.hypot(x - 9.2, y - 10), np.full((20, 20), -1.0)])
    ring, nothing = trace_logits(logits, np.array([[100, 50, 140, 90.0]] * 2))
    assert np.hypot(*(ring - (118.4, 70)).T) == pytest.approx(12.6, abs=0.1) and nothing is None


def test_a_models_own_outliner_must_be_there_and_be_one(square_model, tmp_path):
    model = Model(tmp_path, fake_card().model_copy(update={"checksums": {OUTLINER_GRAPH: "0"}}))
    with pytest.raises(SpecksError, match="cannot be loaded"):
        OutlinerStage(model)
    shutil.copyfile(square_model / GRAPH, tmp_path / OUTLINER_GRAPH)
    with pytest.raises(SpecksError, match="damaged"):
        OutlinerStage(model)
    with pytest.raises(SpecksError, match="not an outliner"):
        OutlinerStage(Model(tmp_path, fake_card()))
