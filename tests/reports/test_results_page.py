import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from fakes import fake_card, fake_results, sample, save
from hypothesis import given
from hypothesis import strategies as st

from specks.core.dataset import Sample
from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.images import ImageReader
from specks.metrics.errors import measure_errors
from specks.reports.pictures import crop, overlay, turned_crop
from specks.reports.results_page import write_results_page
from specks.results.fields import Field

SIZE = (640, 640)


class Noise:
    """Stands in for a View. Noise is the picture that compresses worst."""

    size = SIZE

    def read(self, region=None, size=None):
        self.region = region
        return np.random.default_rng(0).integers(0, 256, (size[1], size[0], 3), np.uint8)


def objects(count, classes=1):
    random = np.random.default_rng(count)
    corners = random.uniform(0, 600, (count, 2))
    return Objects.of(np.hstack([corners, corners + 30]), np.arange(count) % classes, random.random(count))


def field(name, found, flags=(), number=None):
    return Field(Sample(name, Path(name), *SIZE, found), flags=tuple(flags), number=number)


@pytest.fixture
def written(tmp_path, monkeypatch):
    @contextmanager
    def picture(_, sample):
        written.opened.append(sample.name)
        if sample.name == "gone.png":
            raise SpecksError("it was deleted")
        yield Noise()

    def written(classes, fields, record=None, **options):
        written.opened = []
        results = fake_results(tmp_path, fields, classes, **(record or {}))
        write_results_page(results, **options)
        return results.page.read_text(encoding="utf-8")

    monkeypatch.setattr(ImageReader, "view_sample", picture)
    monkeypatch.setattr(Field, "unchanged", lambda _: True)
    return written


def words(html):
    return " ".join(re.sub(r"<style>.*</style>|<[^>]*>", " ", html, flags=re.S).split())


def test_counts_thresholds_and_true_counts(written):
    fields = [field("a.png", objects(5, 2), ["blurred"]), field("b.tif", objects(0), number=1)]
    record = {"warnings": ["Mind the scale"], "min_score": 0.425}
    text = words(written(["egg", "cyst"], fields, record, true_counts={"a.png": 4}, notice="Simulated"))
    for expected in (
        "5 objects found in 2 images",
        "egg 3 60.0% 1.50 1 0.425",
        "a.png 5 4 +1 3 2 blurred",
        "b.tif, frame 1 0",
        "1 image flagged: blurred",
        "Model eggs",
        "Simulated",
        "Mind the scale",
    ):
        assert expected in text
    assert "sample" not in text
    assert sorted(written.opened) == ["a.png", "b.tif"]


def test_recall_stands_beside_each_count_and_blank_frames_are_in_no_average(written):
    truth = sample([(0, 0, 9, 9), (20, 20, 29, 29)])
    errors = measure_errors([truth], [truth.objects[:1]], ["egg", "cyst"], np.zeros(2))
    record = {"model": fake_card(("egg", "cyst"), errors=errors)}
    text = words(written(["egg", "cyst"], [field("a.png", objects(4)), field("b.png", objects(0), ["blank"])], record))
    assert "egg 4 100.0% 4.00 1 0.600 50% (1 of 2) cyst 0 0.0% 0.00 0 0.600 not measured" in text


def test_unclassified_objects_are_in_no_share(written):
    assert "egg 2 50.0%" in words(written(["egg", "cyst", "unclassified"], [field("a.png", objects(6, 3))]))


@pytest.mark.parametrize("degrees", [0, 70, 200])
def test_a_crop_is_turned_so_that_the_front_points_right(degrees, tmp_path, monkeypatch):
    x, y = np.round(100 + 12 * np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])).astype(int)
    pixels = np.zeros((200, 200, 3), np.uint8)
    pixels[y - 3 : y + 3, x - 3 : x + 3] = 255
    monkeypatch.setattr("specks.reports.pictures.embed", lambda pixels: pixels)
    with ImageReader().view(save(tmp_path / "a.png", pixels)) as view:
        shown = turned_crop(view, (200, 200), Objects.of([80, 80, 120, 120], directions=[degrees])).picture
    assert np.argwhere(shown[..., 0] > 128).mean(0) == pytest.approx([47.5, 64], abs=1.5)


def test_a_failed_image_is_never_a_zero(written):
    failed = Field.failed("bad.jpg", "cut short")
    text = words(written(["egg"], [failed]))
    assert "bad.jpg cut short" in text
    assert "0 objects" not in text
    text = words(written(["egg"], [failed, field("a.png", objects(4))]))
    assert "4.0 objects per image" in text
    assert text.count("bad.jpg") == 1


def test_users_text_stays_text_and_nothing_is_fetched(written):
    name = '"><b>x</b>{{7*7}}'
    fields = [field(f"{name}\udcff", objects(3), [name]), Field.failed(name, name)]
    html = written([name, "egg"], fields, {"model_name": name, "inputs": [name], "warnings": [name]}, notice=name)
    assert "<b>x</b>" not in html
    assert "&lt;b&gt;x&lt;/b&gt;{{7*7}}" in html
    assert all(target.startswith("data:") for target in re.findall(r'(?:src|href)="([^"]*)', html))
    assert not re.search(r"url\(|@import|<script", html)


def test_an_image_that_vanished_costs_only_its_picture(written):
    assert "gone.png was counted, but could not be opened again" in written(["egg"], [field("gone.png", objects(2))])


def test_a_large_run_gives_a_small_page_that_says_it_is_a_sample(written):
    crowd = objects(2500, 30)
    fields = [field(f"specimen {n // 50}/field {n}.png", crowd[: 2500 * (n < 8)]) for n in range(1000)]
    fields += [Field.failed(f"{n}.jpg", "the JPEG is cut short. Copy or export it again.") for n in range(1000)]
    html = written([f"class {number}" for number in range(30)], fields)
    assert len(html.encode()) < 3_000_000
    assert len(written.opened) <= 8
    for expected in ("20,000 objects", "sample of 8 of the 1,000", "first 500 of 1,000", "first 200 of 1,000"):
        assert expected in words(html)


def test_marks_are_scaled_with_the_picture():
    triangle = np.array([(0, 0), (400, 0), (0, 200)], float)
    marked = Objects.of([(200, 100, 400, 300), (0, 0, 400, 200)], [2, 0], outlines=[(), (triangle,)])
    shown = overlay(Noise(), (1000, 500), marked, side=100)
    assert (shown.picture.width, shown.picture.height) == (100, 50)
    assert dict(shown.paths)[2] == "M20 10H40V30H20z"
    assert set(re.findall(r"([\d.]+) ([\d.]+)", dict(shown.paths)[0])) == {
        ("0.0", "0.0"),
        ("40.0", "0.0"),
        ("0.0", "20.0"),
    }


@given(st.tuples(st.integers(1, 5000), st.integers(1, 5000)), st.lists(st.floats(0, 1), min_size=4, max_size=4))
def test_a_crop_holds_its_object_and_stays_in_the_image(size, shares):
    box = (np.sort(np.reshape(shares, (2, 2)), 0) * size).ravel()
    view = Noise()
    crop(view, size, box)
    region = np.reshape(view.region, (2, 2))
    assert ((region >= 0) & (region <= size)).all()
    assert (region[0] <= box[:2]).all()
    assert (region[1] >= box[2:]).all()


def test_the_page_loads_neither_plots_nor_a_runtime():
    code = "import sys, specks.reports.results_page; print({'matplotlib', 'onnxruntime', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
