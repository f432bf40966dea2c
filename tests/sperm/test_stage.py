"""What `predict` makes of outlines, with graphs that find dark pixels in place of trained networks."""

import math

import cv2
import numpy as np
import pytest
from fakes import save
from hypothesis import given
from hypothesis import strategies as st

from specks import SpecksError
from specks.core.geometry import axis_frame, bounds
from specks.core.measure import Shape, measure, part_percents
from specks.core.objects import Objects
from specks.images import ImageReader
from specks.inference.sperm.analyser import Analyser
from specks.inference.sperm.card import Windowing
from specks.inference.sperm.morphometry import LIMITS, MorphometryStage
from specks.inference.sperm.shape import KnownShapes, shape_features
from specks.inference.sperm.stages import ClassifierStage, OverlapStage, PoseStage
from specks.reports.pictures import turned_crop

CLASSES = ("normal", "tapered")


def oval(centre, degrees=0, length=60, width=38):
    turn, angle = np.linspace(0, 2 * math.pi, 90, endpoint=False), math.radians(degrees)
    ring = np.column_stack([length * np.cos(turn), width * np.sin(turn)]) / 2
    return ring @ axis_frame(np.array([math.cos(angle), math.sin(angle)])) + centre


def picture(rings, size=(400, 300)):
    """Green shows each head, in a shade of its own. Red marks its front, and blue makes it debris."""
    fine = np.full((4 * size[1], 4 * size[0], 3), 200, np.uint8)
    for number, ring in enumerate(rings):
        cv2.fillPoly(fine, [(4 * ring - 0.5).round().astype(np.int32)], (100, 100 * (number % 2), 200))
        cv2.circle(fine, (4 * (ring[0] + ring.mean(0)) / 2).astype(int), 16, (190, 100 * (number % 2), 200), -1)
    return cv2.resize(fine, size, interpolation=cv2.INTER_AREA)


def graph(windows):
    windows = windows.astype(np.float32)
    own = windows[:, 48, 48, 1, None, None]
    logits = np.where(own < 150, (200 - own) / 2 - np.abs(windows[..., 1] - own), -1)
    front = (logits > 0) * (windows[..., 0] > 170) * (np.abs(windows[..., 1] - own) < 5)
    steps = np.linspace(-1, 1, 96)
    directions = np.column_stack([front.sum(1) @ steps, front.sum(2) @ steps])
    slender = (logits > 0).sum(2).max(1) / (logits > 0).sum(1).max(1).clip(1) - 2
    debris = np.where(windows[:, 48, 48, 2] < 100, 9.0, -9.0)
    return logits, np.zeros((len(windows), 3)), directions, np.column_stack([0 * debris, slender, debris])


@pytest.fixture(scope="module")
def analyser():
    rings = [oval((0, 0), width=width) for width in (*range(34, 42), *range(20, 28))]
    table = np.array([shape_features(ring, Shape.of(ring)) for ring in rings])
    shapes = KnownShapes.fit(table)
    shapes = shapes.model_copy(update={"limit": 4 * shapes.limit})  # these ovals were never pixels
    return Analyser(Windowing(window=96), lambda windows: graph(windows)[:3], graph, shapes)


@pytest.fixture
def analyse(analyser, tmp_path):
    def analyse(pixels, boxes):
        with ImageReader().view(save(tmp_path / "a.png", pixels)) as view:
            boxes = [[0, 0, *view.size]] if boxes is None else boxes
            objects = Objects.of(boxes, scores=np.linspace(0.9, 0.5, len(boxes)))
            for stage in (PoseStage(analyser), ClassifierStage(analyser, 2, 2), OverlapStage(2)):
                objects = stage(view, objects, 1)
            return objects

    return analyse


@pytest.mark.parametrize(("degrees", "zoom"), [(0, 1), (130, 1), (250, 3)])
def test_a_head_gets_its_sizes_direction_and_class(analyse, degrees, zoom):
    ring = oval((190, 140), degrees, 60 * zoom, 38 * zoom)
    head = analyse(picture([ring]), [bounds(ring) + 3])
    assert (head.classes.tolist(), head.reasons.tolist()) == ([0], [""])
    assert head.boxes[0] == pytest.approx(bounds(ring), abs=zoom)
    assert (head.directions[0] - degrees + 180) % 360 == pytest.approx(180, abs=1)
    sizes = measure(head)
    assert np.concatenate([sizes.length, sizes.width, sizes.area, sizes.ratio]) == pytest.approx(
        [60 * zoom, 38 * zoom, math.pi * 30 * 19 * zoom**2, 60 / 38], rel=0.03
    )
    assert head.probabilities.sum() == pytest.approx(1, abs=1e-3)


def test_heads_that_cannot_be_judged_are_unclassified_with_the_reason(analyse):
    rings = [
        oval((70, 60), width=24),
        oval((12, 200)),
        oval((200, 60)),
        oval((200, 92)),
        oval((300, 200), length=110, width=11),
        oval((150, 220)),
    ]
    pixels = picture(rings)
    pixels[190:250, 110:190, 2] = 0
    staged = analyse(pixels, [*(bounds(ring).clip(0) for ring in rings), [330, 30, 380, 70]])
    reasons = ["", "cut", "overlapping", "overlapping", "unfamiliar-shape", "not-a-head", "no-outline"]
    assert staged.reasons.tolist() == reasons
    assert staged.classes.tolist() == [1] + [2] * 6
    assert np.isnan(staged.probabilities[1]).all()


def test_two_boxes_on_one_head_give_one_head_and_none_give_none(analyse):
    ring = oval((100, 100))
    staged = analyse(picture([ring]), [bounds(ring), bounds(ring) + 6])
    assert (staged.scores.tolist(), staged.reasons[0]) == ([0.9], "")
    assert len(analyse(picture([]), [])) == 0


def test_a_centred_crop_is_one_head_even_off_centre(analyse):
    staged = analyse(picture([oval((70, 52), 40)], (131, 118)), None)
    assert Shape.of(staged.outlines[0][0]).centre == pytest.approx([70, 52], abs=0.5)


def test_the_gallery_shows_the_acrosome_to_the_right(analyse, tmp_path, monkeypatch):
    ring = oval((190, 140), 200)
    head = analyse(picture([ring]), [bounds(ring)])
    monkeypatch.setattr("specks.reports.pictures.embed", lambda pixels: pixels)
    with ImageReader().view(tmp_path / "a.png") as view:
        pixels = turned_crop(view, (400, 300), head).picture
    assert pixels[48, 62, 0] > 170 > pixels[48, 34, 0]


def stained(ring, border, vacuoles=()):
    """A level head that is paler beyond `border` pixels from its centre, with pale spots."""
    y, x = np.mgrid[:300, :400] + 0.5 - ring.mean(0)[::-1, None, None]
    density = cv2.fillPoly(np.zeros((300, 400)), [(ring - 0.5).round().astype(np.int32)], 1) * np.where(
        x > border, 0.6, 1.2
    )
    for at in vacuoles:
        density *= 1 - 0.8 * np.exp(-((x - at[0]) ** 2 + (y - at[1]) ** 2) / 25)
    return (220 * np.exp(-cv2.GaussianBlur(density, (0, 0), 1)[..., None] * (0.8, 1.2, 0.6))).astype(np.uint8)


def judged(ring, pixels, pixel_size=None, **limits):
    head = Objects.of(bounds(ring), outlines=[[ring]], directions=[0], probabilities=[[0.9, 0.1]])
    stage = MorphometryStage((*CLASSES, "other_abnormal", "unclassified"), LIMITS | limits)
    with ImageReader(pixel_size=pixel_size).view(pixels) as view:
        return stage(view, head, 1)


@given(st.floats(-0.5, 0.5), st.integers(30, 200))
def test_the_acrosomes_share_is_measured_at_any_size(border, length):
    ring = oval((200, 150), 0, length, length / 1.5)
    share = (math.acos(border) - border * math.sqrt(1 - border**2)) / math.pi
    head = judged(ring, stained(ring, border * length / 2))
    assert part_percents(head, "acrosome")[0] == pytest.approx(100 * share, abs=5)


@pytest.mark.parametrize(
    ("width", "border", "vacuoles", "reason"),
    [
        (60, 0, [(18, 0)], ""),
        (85, 0, [], "round"),
        (60, 22, [], "small-acrosome"),
        (60, 99, [], "small-acrosome"),
        (60, 0, [(-20, 0)], "rear-vacuole"),
        (60, -5, [(8, -12), (8, 12), (28, 0)], "many-vacuoles"),
    ],
)
def test_a_head_is_normal_only_within_every_limit(width, border, vacuoles, reason):
    ring = oval((200, 150), 0, 90, width)
    head = judged(ring, stained(ring, border, vacuoles))
    assert (head.reasons[0], len(head.parts[0]["vacuole"])) == (reason, len(vacuoles))
    assert head.classes[0] == head.probabilities.argmax() == (2 if reason else 0)
    assert head.probabilities.sum() == pytest.approx(1)


def test_size_describes_a_head_and_decides_only_by_a_labs_own_limits():
    pixels = stained(ring := oval((200, 150), 0, 90, 60), 0)
    heads = Objects.join([judged(ring, pixels, size) for size in (None, 0.03, 0.046, 0.07)])
    assert heads.size_classes.tolist() == ["", "small", "usual", "large"] and not heads.classes.any()
    assert judged(ring, pixels, 0.07, length_um=(4, 5)).reasons[0] == "long"
    with pytest.raises(SpecksError, match="--pixel-size"):
        judged(ring, pixels, length_um=(4, 5))
