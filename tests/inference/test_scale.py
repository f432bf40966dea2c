"""The scale changes only on decisive evidence, and two readings of it give no value."""

import cv2
import numpy as np
import pytest
import tifffile
from fakes import save, squares

import specks
from specks.simulate import field

GRID = [(x, y) for x in (10, 50, 90, 130) for y in (10, 50, 90)]
MODEL = "simulated-oocysts"


def resized(pixels, factor):
    return cv2.resize(pixels, None, fx=factor, fy=factor, interpolation=cv2.INTER_CUBIC)


def setups(results):
    return {one.name: (len(one.objects), one.setup.scale, one.setup.other_scale) for one in results.fields()}


def with_eggs(seed, factor):
    """A field at the model's magnification, whose objects look like oocysts of another size."""
    pixels, (donor, found) = field(seed, (640, 480), 0)[0].copy(), field(seed + 100, (640, 480), 6)
    whole = [box for box in found.boxes.round().astype(int) if box.min() > 0 and box[2] < 640 and box[3] < 480]
    for at, (x0, y0, x1, y1) in enumerate(whole):
        egg = resized(donor[y0:y1, x0:x1], factor)
        height, width = egg.shape[:2]
        inside = cv2.ellipse(np.zeros((height, width)), ((width / 2, height / 2), (width, height), 0), 1, -1) > 0
        left, top = 40 + at % 3 * 200, 50 + at // 3 * 220
        pixels[top : top + height, left : left + width][inside] = egg[inside]
    return pixels


@pytest.mark.parametrize("factor", [0.4, 2, 3.2, pytest.param(6.3, marks=pytest.mark.slow)])
def test_another_magnification_is_taken_where_objects_and_background_show_it(factor, tmp_path):
    save(tmp_path / "in/a.jpg", resized(field(1, (640, 480), 6)[0], factor))
    results = specks.predict(MODEL, tmp_path / "in", tmp_path / "out")
    stated = specks.open_model(MODEL).predict(tmp_path / "in/a.jpg", scale=float(f"{1 / factor:.2g}"))
    assert setups(results) == {"a.jpg": (len(stated), pytest.approx(1 / factor, rel=0.05), None)}
    assert len(stated) == 6 or (factor < 1 and len(stated) == 7)  # Enlarged, one speck of debris looks like an oocyst.
    assert "was used" in results.run.warnings[0] and "resized by" in results.page.read_text(encoding="utf-8")


@pytest.mark.parametrize(("seed", "factor"), [(1, 2.3), (2, 2.8), (3, 2), (4, 0.45)])
def test_objects_of_another_size_at_the_usual_magnification_are_never_rescaled(seed, factor, tmp_path):
    for number in range(3):
        save(tmp_path / f"in/{number}.jpg", with_eggs(10 * seed + number, factor))
    found = setups(specks.predict(MODEL, tmp_path / "in", tmp_path / "out")).values()
    assert {scale for _, scale, _ in found} == {1}


def test_with_no_background_to_go_by_both_readings_are_named_and_an_option_settles_them(square_model, tmp_path):
    image = save(tmp_path / "a.png", squares(GRID, zoom=2))
    results = specks.predict(square_model, image, tmp_path / "out")
    assert setups(results) == {"a.png": (0, 1, 0.5)} and next(results.images())["flags"] == "scale"
    assert "--scale 0.5" in results.run.warnings[0] and "--scale 1 " in results.run.warnings[0]
    for name, option, count in (("scale", 0.5, 12), ("size", 30, 12), ("scale", 1, 0)):
        stated = specks.predict(square_model, image, tmp_path / f"{name}{option}", **{name: option})
        assert stated.counts["red"] == count and not stated.run.warnings
        assert stated.image().field.setup.scale_source == "stated"


@pytest.mark.parametrize("odd", [1, 4, 7])
def test_low_power_fields_among_usual_ones_are_counted_as_they_are_alone(odd, tmp_path):
    for number in range(8):
        low = cv2.resize(field(number, (800, 600), 9)[0], (320, 240), interpolation=cv2.INTER_LINEAR)
        save(tmp_path / f"in/{number}.png", low if number < odd else field(number, (320, 240), 2)[0])
    results, model = specks.predict(MODEL, tmp_path / "in", tmp_path / "out"), specks.open_model(MODEL)
    for number, (count, scale, other) in enumerate(setups(results).values()):
        assert other or count == pytest.approx(len(model.predict(tmp_path / f"in/{number}.png")), abs=number < odd)
        assert (other or scale) == pytest.approx(2.5 if number < odd else 1, rel=0.2)


def test_sparse_fields_share_their_votes_and_a_damaged_file_costs_them_nothing(tmp_path):
    for number in range(4):
        save(tmp_path / f"in/{number}.png", resized(field(number, (320, 240), 2 * bool(number))[0], 2.5))
    whole = save(tmp_path / "in/cut.png", cv2.randu(np.zeros((600, 800, 3), np.uint8), 0, 255))
    whole.write_bytes(whole.read_bytes()[:20000])
    results = specks.predict(MODEL, tmp_path / "in", tmp_path / "out")
    assert results.counts == {"oocyst": 6} and list(results.failed) == ["cut.png"]


def test_a_known_pixel_size_wins(tmp_path):
    from fakes import fake_model

    model = specks.open_model(fake_model(tmp_path / "model", pixel_size=1))
    found = model.predict(squares(GRID, zoom=2), pixel_size=1)
    assert (len(found), found.flags, found.field.setup.scale_source) == (0, (), "stated")


def test_the_generalist_takes_the_size_that_it_sees_or_is_given():
    model, pixels = specks.open_model("generalist"), cv2.resize(field(1, (256, 192), 4)[0], None, fx=2, fy=2)
    given = model.predict(pixels, size=72)
    assert len(given) >= 4 and model.predict(pixels).scale == pytest.approx(given.scale, rel=0.3)


def plate(seed, radius):
    pixels, random = np.full((400, 400, 3), 90, np.uint8), np.random.default_rng(seed)
    for x, y in np.mgrid[50:400:100, 50:400:100].reshape(2, -1).T + random.integers(-12, 12, (16, 2)):
        cv2.circle(pixels, (int(x), int(y)), radius, (200, 190, 150), -1, cv2.LINE_AA)
    return cv2.GaussianBlur(pixels, (0, 0), 1)


def test_the_frames_of_one_series_share_one_scale(tmp_path):
    frames = [plate(number, radius) for number, radius in enumerate((6, 6, 30))]
    tifffile.imwrite(tmp_path / "clip.tif", np.stack(frames), imagej=True, metadata={"axes": "TYXS"})
    for number, pixels in enumerate(frames):
        save(tmp_path / f"frames/{number}.png", pixels)
    for name, layout in (("clip.tif", None), ("frames", "time")):
        results = specks.predict("generalist", tmp_path / name, tmp_path / f"{name}-out", layout=layout, outlines=False)
        assert len({one.setup.scale for one in results.fields()}) == 1


def test_the_generalist_counts_a_plate_alike_alone_and_among_plates_of_another_size(tmp_path):
    for number, radius in enumerate((5, 5, 5, 32)):
        save(tmp_path / f"in/{number}.png", plate(number, radius))
    found = setups(specks.predict("generalist", tmp_path / "in", tmp_path / "out", outlines=False))
    assert [count for count, _, _ in found.values()] == [16] * 4
