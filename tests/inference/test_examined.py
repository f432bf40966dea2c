"""Only what shows specimen counts: no surround, blank frame, overlay or anything outside a chosen region."""

import cv2
import numpy as np
import pytest
from fakes import sample, save, squares
from hypothesis import given, settings
from hypothesis import strategies as st

import specks
from specks import SpecksError
from specks.images import ImageReader, Intensity, View, open_image
from specks.inference.pipeline import Pipeline
from specks.labels.edits.records import ImageState, Item, Settings
from specks.labels.edits.store import DEFAULT_PLACE, Store
from specks.model.folder import open_model
from specks.results.edits import apply_edits
from specks.results.fields import Field
from specks.simulate import field

MODEL, SIZE, RADIUS = "simulated-oocysts", (400, 320), 150


def through_an_eyepiece(pixels):
    disc = cv2.circle(np.zeros(pixels.shape[:2], np.uint8), (200, 160), RADIUS, 1, -1)
    return pixels * disc[..., None]


def stamped(pixels, number):
    return cv2.putText(pixels.copy(), f"2024-08-0{number} 10:0{number}", (12, 305), 0, 1.0, (0, 0, 0), 2)


@pytest.fixture(scope="module")
def counted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examined")
    for number in range(3):
        save(folder / f"in/stamped/{number}.png", stamped(field(number, SIZE, 0)[0], number))
    pixels = field(5, SIZE, 6)[0]
    for name, image in {"plain": pixels, "disc": through_an_eyepiece(pixels), "black": 0 * pixels}.items():
        save(folder / f"in/{name}.png", image)
    results = specks.predict(MODEL, folder / "in", folder / "out")
    return results, {one.name.removesuffix(".png"): one for one in results.fields()}


def test_only_the_lit_disc_counts_and_it_is_not_flagged(counted):
    results, fields = counted
    disc, plain = fields["disc"], fields["plain"]
    assert disc.examined_px2 == pytest.approx(np.pi * RADIUS**2, rel=0.015) and not disc.flags
    distances = np.hypot(*((plain.objects.boxes[:, :2] + plain.objects.boxes[:, 2:]) / 2 - (200, 160)).T)
    assert 0 < (distances < RADIUS - 25).sum() == (~disc.at_edge).sum() <= len(disc.objects) < len(plain.objects)
    assert disc.thumbnail(results.run.reader).shape == pytest.approx((2 * RADIUS, 2 * RADIUS), abs=1)
    assert 'class="unexamined"' in results.page.read_text(encoding="utf-8")


def test_a_blank_frame_has_no_area(counted):
    areas = {row["image"]: row["examined_px2"] for row in counted[0].images()}
    assert (areas["black.png"], areas["plain.png"]) == ("0", "128000") and counted[1]["black"].examined.is_empty


def test_a_time_stamp_is_neither_counted_nor_examined(counted):
    for number in range(3):
        one = counted[1][f"stamped/{number}"]
        assert not len(one.objects) and 0.85 < one.examined_px2 / 128000 < 0.96


def test_labels_get_the_same_lit_field_as_predictions(counted):
    disc = counted[1]["disc"]
    labelled = Field(disc.sample).inspected(ImageReader())
    assert labelled.examined.equals(disc.examined)
    np.testing.assert_equal(labelled.thumbnail(ImageReader()), disc.thumbnail(ImageReader()))


@pytest.fixture(scope="module")
def pipeline():
    return Pipeline(open_model(MODEL))


@settings(max_examples=8)
@given(st.tuples(*[st.sampled_from([0, 13, 90])] * 4), st.booleans(), st.sampled_from(["as-is", "percentile"]))
def test_a_black_border_changes_no_object(pipeline, border, eyepiece, rule):
    pixels = through_an_eyepiece(field(5, SIZE, 6)[0]) if eyepiece else field(5, SIZE, 6)[0]
    top, _, left, _ = border
    plain, bordered = (
        pipeline.run(View(open_image(image), Intensity.parse(rule)))
        for image in (pixels, cv2.copyMakeBorder(pixels, *border, cv2.BORDER_CONSTANT))
    )
    assert len(plain.objects) and plain.flags == bordered.flags
    np.testing.assert_allclose(bordered.objects.boxes, plain.objects.boxes + np.tile((left, top), 2))


@pytest.mark.parametrize(
    ("region", "count", "area"),
    [("0,0,80,120", 2, 9600), (["0 0 160 0 0 120"], 2, 9600), (["0,0,40,40", "100,80,999,999"], 2, 1600 + 2400)],
)
def test_objects_count_only_in_a_given_region(square_model, tmp_path, region, count, area):
    image = save(tmp_path / "a.png", squares([(10, 10), (40, 50), (130, 90)]))
    (row,) = specks.predict(square_model, image, tmp_path / "out", region=region).images()
    assert (int(row["count"]), int(row["examined_px2"])) == (count, area)


@pytest.mark.parametrize("region", ["1,2,3", "left", "0,0,0,9", "0,0,nan,9", "200,150,100,100", "0 0 9 9 9 0 0 9"])
def test_a_region_that_is_no_shape_is_refused(square_model, tmp_path, region):
    with pytest.raises(SpecksError, match="--region is X0,Y0,X1,Y1"):
        specks.predict(square_model, tmp_path, tmp_path / "out", region=region)


def test_a_region_that_misses_an_image_is_a_failure_and_not_a_zero(square_model, tmp_path):
    image = save(tmp_path / "a.png", squares([(10, 10)]))
    assert (
        "region lies outside"
        in specks.predict(square_model, image, tmp_path / "o", region="200,0,300,99").failed["a.png"]
    )


def test_an_object_that_a_review_adds_outside_the_runs_region_does_not_count():
    field = Field(sample()).within([[(0, 0), (500, 0), (500, 500), (0, 500)]])
    items = tuple(Item(str(x), "a", (x, 10, x + 20, 30), "accepted", "person") for x in (100, 700))
    edited = apply_edits(field, ImageState("a.png", 0, 0, 1000, 1000, items), ["a"])
    assert edited.objects.boxes[:, 0].tolist() == [100] and edited.examined_px2 == 250_000


def test_ignore_regions_leave_the_area_once_where_they_overlap():
    ignore = np.array([[0, 0, 100, 100], [50, 0, 150, 100], [950, 0, 1200, 100]])
    assert Field(sample(ignore=ignore)).examined_px2 == 1000**2 - 15000 - 5000


def review(folder, **settings):
    with Store(folder / DEFAULT_PLACE, create=True) as store, store.transaction():
        store.write_settings(Settings(**settings))


def test_a_size_and_a_region_from_a_review_of_the_images_hold_in_predictions(square_model, tmp_path):
    image = save(tmp_path / "in/ewe/a.png", squares([(10, 10), (130, 90)]))
    before = specks.predict(square_model, image.parent, tmp_path / "before")
    review(tmp_path / "in", pixel_size=0.25, region=((0, 0, 80, 120),), region_size=(160, 120))
    (row,) = specks.predict(square_model, image.parent, tmp_path / "after").images()
    assert (row["pixel_size_um"], row["count"], row["examined_px2"]) == ("0.25", "1", "9600")
    assert specks.open_model(square_model).predict(image).to_pandas().box_width_um.tolist() == pytest.approx([3.75])
    assert [one.sample.pixel_size for one in before.fields()] == [None]
    review(before.folder, region=((80, 0, 160, 120),), region_size=(160, 120))
    assert [(len(one.objects), one.examined_px2) for one in before.fields()] == [(1, 9600)]
