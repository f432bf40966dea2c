"""The two things that need pixels: overlapping fields, and sizes."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import shapely
from PIL import Image
from slides import field, specimen

import specks
from specks import simulate
from specks.assays.analysis import with_layouts
from specks.assays.methods import assess
from specks.assays.sizes import summarise_sizes, with_sizes
from specks.assays.tally import moved_boxes
from specks.core import geometry
from specks.core.objects import Objects
from specks.images import ImageReader

BY_AREA = {"faeces_g": 4, "suspension_ml": 60, "depth_mm": 1.5}
WIDTH, HEIGHT = 480, 360


@pytest.fixture(scope="module")
def slide():
    return simulate.field(5, (1500, 760), count=90)


@pytest.fixture
def photograph(slide, tmp_path):
    """A field of the slide, with noise of its own and the same dust as every other."""
    random = np.random.default_rng(0)
    dust = np.ones((HEIGHT, WIDTH, 1))
    for centre in random.integers(0, HEIGHT, (12, 2)).tolist():
        cv2.circle(dust, centre, 4, (0.6,), -1)

    def photograph(x, y):
        pixels = slide[0][y : y + HEIGHT, x : x + WIDTH] * dust + random.normal(0, 3, (HEIGHT, WIDTH, 1))
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.jpg"
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path, quality=88)
        boxes = geometry.clip(slide[1].boxes - [x, y, x, y], WIDTH, HEIGHT)
        one = field(boxes[geometry.areas(boxes) > 0], size=(WIDTH, HEIGHT), pixel_size=1, name=path.name)
        return replace(one, sample=replace(one.sample, path=path))

    return photograph


def assessed(*specimens):
    return [assess("faecal", one, ["oocyst"]) for one in with_layouts(specimens, ImageReader())]


def test_overlapping_fields_give_what_one_large_field_would(slide, photograph):
    (result,) = assessed(specimen(*(photograph(x, y) for y in (0, 300) for x in (0, 400, 700)), **BY_AREA))
    boxes = geometry.clip(slide[1].boxes, 1180, 660)
    whole = specimen(field(boxes[geometry.areas(boxes) > 0], size=(1180, 660), pixel_size=1), **BY_AREA)
    assert result.flags == ("layout-inferred", "overlapping-fields") and result.area == pytest.approx(
        1.18 * 0.66, rel=0.005
    )
    assert result.rows[0].count == assess("faecal", whole, ["oocyst"]).rows[0].count


def test_fields_that_only_abut_or_share_dust_are_left_alone(photograph):
    (result,) = assessed(specimen(*(photograph(x, y) for y in (0, 360) for x in (0, 480, 960)), **BY_AREA))
    assert not result.specimen.layout.kinds and result.area == pytest.approx(6 * 0.48 * 0.36)


def test_a_repeat_counts_once_and_one_in_another_specimen_is_flagged(photograph):
    ewe = specimen(*(photograph(0, 0) for _ in range(3)), **BY_AREA)
    (alone,) = assessed(replace(ewe, fields=ewe.fields[:1]))
    (thrice,) = assessed(ewe)
    assert thrice.flags == ("layout-inferred", "repeated-field") and thrice.rows[0].count == alone.rows[0].count > 0
    assert thrice.area == pytest.approx(alone.area, rel=0.005)
    results = assessed(specimen(ewe.fields[0], **BY_AREA), specimen(photograph(0, 0), name="ram", **BY_AREA))
    assert [(one.flags, one.rows[0].count) for one in results] == [(("shared-image",), alone.rows[0].count)] * 2


@pytest.mark.parametrize("period", [70, 160])
def test_a_chambers_rulings_are_no_overlap(tmp_path, period):
    random, fields = np.random.default_rng(0), []
    for seed in range(5):
        y, x = np.mgrid[:HEIGHT, :WIDTH] + random.uniform(0, period, (2, 1, 1))
        lines = np.maximum(*(np.exp(-(((along % period - period / 2) / 2) ** 2)) for along in (x + y / 40, y - x / 40)))
        pixels = simulate.field(seed, (WIDTH, HEIGHT), count=2)[0] * (1 - lines[..., None] / 2)
        Image.fromarray(pixels.astype(np.uint8)).save(path := tmp_path / f"{seed}.jpg")
        one = field(size=(WIDTH, HEIGHT))
        fields.append(replace(one, sample=replace(one.sample, path=path)))
    assert not with_layouts([specimen(*fields)], ImageReader())[0].layout.kinds


def test_a_long_raster_in_any_order(slide, photograph):
    places = [(x, y) for y in (0, 190, 380) for x in range(0, 1001, 200)]
    fields = [photograph(*places[at]) for at in np.random.default_rng(0).permutation(len(places))]
    (result,) = assessed(specimen(*fields, **BY_AREA))
    boxes = geometry.clip(slide[1].boxes, 1480, 740)
    whole = specimen(field(boxes[geometry.areas(boxes) > 0], size=(1480, 740), pixel_size=1), **BY_AREA)
    assert result.area == pytest.approx(1.48 * 0.74, rel=0.005)
    assert result.rows[0].count == assess("faecal", whole, ["oocyst"]).rows[0].count


def test_a_drifting_series_counts_once(slide, photograph):
    (result,) = assessed(specimen(*(photograph(300 + 3 * step, 200) for step in range(8)), factor=50, coverage=1))
    boxes = geometry.clip(slide[1].boxes - [300, 200, 300, 200], WIDTH + 21, HEIGHT)
    assert (result.rows[0].count, result.status) == ((geometry.areas(boxes) > 0).sum(), "unchecked")


def rewritten(one, change, boxes=None, **facts):
    """A copy of a field with other pixels."""
    pixels, path = change(np.asarray(Image.open(one.sample.path))), one.sample.path.with_suffix(f".{id(change)}.png")
    Image.fromarray(np.ascontiguousarray(pixels).clip(0, 255).astype(np.uint8)).save(path)
    objects = one.objects if boxes is None else Objects.of(boxes)
    size = {"width": pixels.shape[1], "height": pixels.shape[0]}
    return replace(one.with_sample(path=path, name=path.name, objects=objects, **size), **facts)


def test_planes_of_focus_count_once(photograph):
    sharp = photograph(0, 0)
    blurs = [lambda pixels, sigma=sigma: cv2.GaussianBlur(pixels, (0, 0), sigma) for sigma in (2, 5)]
    planes = [
        rewritten(sharp, blur, sharp.objects.boxes[:kept], flags=("out-of-focus",))
        for blur, kept in zip(blurs, (4, 0), strict=True)
    ]
    alone, stack = assessed(specimen(sharp, **BY_AREA)) + assessed(specimen(*planes, sharp, **BY_AREA))
    assert (stack.rows[0].value, stack.status) == (pytest.approx(alone.rows[0].value, rel=0.005), "unchecked")


def test_a_turned_and_mirrored_copy_counts_once(photograph):
    one = photograph(0, 0)
    copy = rewritten(one, lambda pixels: pixels.swapaxes(0, 1), one.objects.boxes[:, [1, 0, 3, 2]])
    (result,) = assessed(specimen(one, copy, factor=50))
    assert result.rows[0].count == len(one.objects) and "repeated-field" in result.flags


@pytest.mark.parametrize("degrees", [17, 50, 133, 205])
def test_a_field_that_was_photographed_again_at_another_angle_is_a_repeat(photograph, degrees):
    first, second = photograph(0, 0), photograph(0, 0)
    matrix = np.vstack([cv2.getRotationMatrix2D((WIDTH / 2, HEIGHT / 2), degrees, 1), [0, 0, 1]])
    boxes = moved_boxes(second, matrix)
    boxes = boxes[geometry.contains(np.array([[0, 0, WIDTH, HEIGHT]]), geometry.centres(boxes))[0]]
    turned = rewritten(second, lambda pixels: cv2.warpAffine(pixels, matrix[:2], (WIDTH, HEIGHT), borderMode=1), boxes)
    (result,) = assessed(specimen(first, turned, factor=50))
    assert result.rows[0].count == len(first.objects)


@pytest.mark.parametrize("ruled", [False, True])
def test_fields_through_a_dirty_eyepiece_are_kept_apart(photograph, ruled):
    random, (y, x) = np.random.default_rng(1), np.mgrid[:HEIGHT, :WIDTH]
    dirt = 1 - (cv2.GaussianBlur(random.normal(0, 1, (HEIGHT, WIDTH)), (0, 0), 1.5).clip(0) * 1.2).clip(0, 0.5)
    optics = dirt * (np.hypot(x - 240, y - 180) < 175) * np.where(ruled & ((x % 60 < 2) | (y % 60 < 2)), 0.5, 1)
    shifts = [lambda pixels, by=by: np.roll(pixels * optics[..., None], by, 1) for by in (0, 0, 30, -40)]
    fields = []
    for shift, by, place in zip(shifts, (0, 0, 30, -40), [(0, 0), (500, 0), (1000, 0), (0, 380)], strict=True):
        one = photograph(*place)
        boxes = one.objects.boxes[np.hypot(*(geometry.centres(one.objects.boxes) - (240, 180)).T) < 170]
        fields.append(rewritten(one, shift, np.add(boxes, [by, 0, by, 0])).inspected(ImageReader()))
    (result,) = assessed(specimen(*fields, **BY_AREA))
    assert not result.specimen.layout.kinds and result.area == pytest.approx(4 * np.pi * 0.175**2, rel=0.03)


def test_a_round_field_counts_what_half_of_its_edge_cuts():
    turns = np.radians(np.arange(10, 360, 20))
    boxes = geometry.squares(500 + 392 * np.column_stack([np.cos(turns), np.sin(turns)]), 20)
    one = field(boxes, pixel_size=1, lit_wkt=shapely.Point(500, 500).buffer(400, 64).wkt)
    result = assess("faecal", specimen(one, **BY_AREA), ["oocyst"])
    assert result.rows[0].count == 9 and result.area == pytest.approx(np.pi * 0.16, rel=0.001)


def test_blank_frames_and_ignore_regions_add_no_area():
    ignoring = field(6, pixel_size=1).with_sample(ignore=np.array([[500, 0, 1000, 1000]]))
    result = assess("faecal", specimen(ignoring, field(0, pixel_size=1, flags=("blank",)), **BY_AREA), ["oocyst"])
    assert (result.area, result.rows[0].value, result.status) == (0.5, pytest.approx(120_000), "ok")
    nothing = assess("faecal", specimen(field(0, pixel_size=1, flags=("blank",)), **BY_AREA), ["oocyst"])
    assert (nothing.rows[0].value, nothing.status) == (None, "doubtful")


@pytest.mark.slow
def test_no_two_different_yeast_fields_are_taken_for_one(shared_data, tmp_path):
    (tmp_path / "sheet.csv").write_text("specimen,images\nall,*.jpg\n")
    (result,) = specks.report(shared_data / "yeast", "count", tmp_path / "out", sheet=tmp_path / "sheet.csv").results
    fields = result.specimen.fields
    layout = result.specimen.layout
    for placed in layout.overlapping:
        first, *others = (cv2.imread(str(fields[at].sample.path), 0).astype(int) for at in placed)
        assert np.abs(first - others).mean() < 1
    assert (sum(len(placed) - 1 for placed in layout.overlapping), layout.kinds) == (6, ("focus",))


def test_the_worked_oocyst_at_45_degrees(tmp_path):
    ring = cv2.ellipse2Poly((6000, 6000), (3000, 2000), 45, 0, 360, 3) / 100
    box = geometry.bounds(ring)
    assert geometry.extents(box) / 2 == pytest.approx([25.5, 25.5], abs=0.1)
    outlined = field([box]).with_sample(objects=Objects.of([box], outlines=[[ring]]))
    (size,) = with_sizes(assess("faecal", specimen(outlined, factor=50), ["o"]), ImageReader()).sizes[0]
    assert size == pytest.approx((60, 40), rel=0.002)
    pixels = cv2.fillPoly(np.full((120, 120), 200, np.uint8), [(16 * ring - 8).astype(np.int32)], (90,), shift=4)
    Image.fromarray(cv2.blur(pixels, (3, 3))).save(tmp_path / "a.png")
    boxed = field([box, [0, 0, 20, 20]], size=(120, 120), pixel_size=0.5).with_sample(path=tmp_path / "a.png")
    (spread,) = summarise_sizes(with_sizes(assess("faecal", specimen(boxed, factor=50), ["o"]), ImageReader()))
    assert spread["measured"] == 1 and spread["unit"] == "um"
    assert (spread["length"][0], spread["width"][0]) == pytest.approx((30, 20), rel=0.04)
