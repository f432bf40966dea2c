"""The two things that need pixels: overlapping fields, and ellipses."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from slides import field, specimen

from specks import simulate
from specks.assays.ellipses import Ellipse, fit_in_box
from specks.assays.methods import assess
from specks.assays.overlaps import with_overlaps
from specks.assays.sizes import summarise_sizes, with_sizes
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
    return [assess("faecal", one, ["oocyst"]) for one in with_overlaps(specimens, ImageReader())]


def test_overlapping_fields_give_what_one_large_field_would(slide, photograph):
    (result,) = assessed(specimen(*(photograph(x, y) for y in (0, 300) for x in (0, 400, 700)), **BY_AREA))
    boxes = geometry.clip(slide[1].boxes, 1180, 660)
    whole = specimen(field(boxes[geometry.areas(boxes) > 0], size=(1180, 660), pixel_size=1), **BY_AREA)
    assert result.flags == ("overlapping-fields",) and result.area == pytest.approx(1.18 * 0.66, rel=0.005)
    assert result.rows[0].count == assess("faecal", whole, ["oocyst"]).rows[0].count


def test_fields_that_only_abut_or_share_dust_are_left_alone(photograph):
    (result,) = assessed(specimen(*(photograph(x, y) for y in (0, 360) for x in (0, 480, 960)), **BY_AREA))
    assert not result.specimen.overlaps and result.area == pytest.approx(6 * 0.48 * 0.36)


def test_a_repeat_counts_once_and_one_in_another_specimen_is_flagged(photograph):
    ewe = specimen(*(photograph(0, 0) for _ in range(3)), **BY_AREA)
    (alone,) = assessed(replace(ewe, fields=ewe.fields[:1]))
    (thrice,) = assessed(ewe)
    assert thrice.flags == ("repeated-field",) and thrice.rows[0].count == alone.rows[0].count > 0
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
    assert not with_overlaps([specimen(*fields)], ImageReader())[0].overlaps


def oval(length, width, degrees, centre=(60, 60)):
    turn = cv2.getRotationMatrix2D((0, 0), degrees, 1)[:, :2]
    return Ellipse(np.array(centre, float), turn * np.array([length, width]) / 2)


def drawn(ellipse, inside, outside):
    y, x = np.mgrid[:120, :120] + 0.5
    radius = np.linalg.norm((np.stack([x, y], -1) - ellipse.centre) @ np.linalg.inv(ellipse.shape).T, axis=-1)
    grey = outside + (inside - outside) * (0.5 + 30 * (1 - radius)).clip(0, 1)
    return (grey[..., None] + np.random.default_rng(0).normal(0, 4, (120, 120, 3))).clip(0, 255).astype(np.uint8)


@given(st.floats(40, 70), st.floats(0, 180), st.sampled_from([(90, 200), (200, 40)]), st.floats(-2, 2))
def test_an_ellipse_is_found_in_a_loose_box_at_any_angle(width, degrees, greys, slack):
    true = oval(76, width, degrees)
    fitted = fit_in_box(drawn(true, *greys), true.box + np.array([slack, -slack, -slack, 1]))
    assert 2 * np.linalg.svd(fitted.shape, compute_uv=False) == pytest.approx((76, width), rel=0.02)


def test_nothing_is_measured_where_there_is_no_edge():
    assert fit_in_box(drawn(oval(60, 40, 0), 150, 150), np.array([30.0, 40, 90, 80])) is None


def test_the_worked_oocyst_at_45_degrees(tmp_path):
    true = oval(60, 40, 45)
    assert geometry.extents(true.box) / 2 == pytest.approx([25.5, 25.5], abs=0.1)
    outlined = field([true.box]).with_sample(objects=Objects.of([true.box], outlines=[[true.ring()]]))
    (size,) = with_sizes(assess("faecal", specimen(outlined, factor=50), ["o"]), ImageReader()).sizes[0]
    assert size == pytest.approx((60, 40), rel=0.002)
    Image.fromarray(drawn(true, 90, 200)).save(tmp_path / "a.png")
    one = field([true.box, [0, 0, 20, 20]], size=(120, 120), pixel_size=0.5)
    result = assess(
        "faecal", specimen(replace(one, sample=replace(one.sample, path=tmp_path / "a.png")), factor=50), ["o"]
    )
    (spread,) = summarise_sizes(with_sizes(result, ImageReader()))
    assert spread["measured"] == 1 and spread["unit"] == "um"
    assert (spread["length"][0], spread["width"][0]) == pytest.approx((30, 20), abs=0.3)
