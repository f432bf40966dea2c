"""A model runs on images in memory, and gives the objects that the command gives."""

import re
from pathlib import Path

import matplotlib
import numpy as np
import pytest
import roifile
import shapely
import tifffile
from fakes import fake_model, save, squares
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from PIL import Image

import specks
from specks import SpecksError
from specks.core.measure import Shape, mean_intensities, measure
from specks.core.objects import Objects
from specks.core.raster import label_image, outline_mask
from specks.simulate import field

PIXELS = field(2, (384, 320), 5)[0]
GREY = PIXELS[..., 1]


@pytest.fixture(scope="module")
def model():
    return specks.open_model("simulated-oocysts")


@pytest.fixture(scope="module")
def results(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("api")
    save(folder / "in/rgb.png", PIXELS)
    save(folder / "in/deep.png", GREY.astype(np.uint16) * 257)
    return specks.predict(model, folder / "in", folder / "out", pixel_size=0.5, export=["masks", "imagej", "coco"])


@pytest.mark.parametrize(
    ("name", "image"), [("rgb.png", PIXELS), ("rgb.png", Image.fromarray(PIXELS)), ("deep.png", GREY * np.uint16(257))]
)
def test_an_image_in_memory_gives_the_commands_objects(model, results, name, image):
    found, stored = model.predict(image, pixel_size=0.5), results.image(name)
    assert len(found) == len(stored) == 5 and found.classes.tolist() == ["oocyst"] * 5
    ours, theirs = (one.to_pandas().select_dtypes("number").astype(float) for one in (found, stored))
    np.testing.assert_allclose(ours, theirs, atol=0.005)
    np.testing.assert_equal(found.label_image(), stored.label_image())
    assert ours[["area_um2", "length_px", "mean_intensity"]].notna().all(axis=None)


def test_intensity_is_in_the_files_own_values_inside_the_exported_mask(results):
    mask = tifffile.imread(results.folder / "exports/masks/deep.tif")
    table = results.image("deep.png").to_pandas()
    assert mask.shape == GREY.shape and len(roifile.roiread(results.folder / "exports/imagej/deep.zip")) == 5
    shapes = np.array([shapely.Polygon(outline) for outline in results.image("deep.png").outlines])
    apart = np.flatnonzero(shapely.intersects(shapes[:, None], shapes).sum(1) == 1)  # A pixel has only one label.
    means = [257 * GREY[mask == index + 1].mean() for index in apart]
    assert len(apart) >= 3 and table.mean_intensity[apart].tolist() == pytest.approx(means, rel=1e-5)
    np.testing.assert_allclose(table.area_px2, np.bincount(mask.ravel())[1:], rtol=0.02)
    assert '"segmentation": [[' in (results.folder / "exports/coco/annotations/instances.json").read_text().replace(
        '":[', '": ['
    )


def test_results_offer_every_images_objects(results):
    opened = specks.open_results(results.folder)
    assert len(opened) == len(opened.outlines) == len(opened.to_pandas()) == 10 and opened.boxes.shape == (10, 4)
    assert opened.label_image("rgb.png").max() == 5 and "10 objects found" in opened._repr_html_()
    assert len(opened.plot("rgb.png", ax=Figure().subplots()).collections[0].get_paths()) == 5
    for name in (None, "other.png"):
        with pytest.raises(SpecksError, match=r"such as: deep\.png"):
            opened.plot(name)


def test_without_outlines_the_boxes_are_the_same(model):
    boxed = model.predict(PIXELS, outlines=False)
    np.testing.assert_equal(boxed.boxes, model.predict(PIXELS).boxes)
    assert not any(map(len, boxed.outlines)) and boxed.to_pandas().area_px2.isna().all()


def test_the_command_line_takes_regions_and_no_outlines(run, tmp_path):
    image, regions = save(tmp_path / "a.png", PIXELS), ["--region", "0,0,200,320", "--region", "200,0,384,320"]
    assert run("predict", "simulated-oocysts", image, "--out", tmp_path / "out", "--no-outlines", *regions)[0] == 0
    assert [row["outline"] for row in specks.open_results(tmp_path / "out").objects()] == [""] * 5


def test_an_empty_image_gives_empty_arrays(square_model):
    found = specks.open_model(square_model).predict(squares([]))
    assert found.boxes.shape == (0, 4) and found.outlines == [] and not found.label_image().any()
    assert "area_px2" in found.to_pandas() and "<img" in found._repr_html_()


def test_class_names_stay_text_in_a_notebook(tmp_path):
    model = specks.open_model(fake_model(tmp_path / "model", classes=("<b>$\\x$", "_b")))
    assert "&lt;b&gt;$\\x$: 1" in model.predict(squares([(20, 20)]))._repr_html_()


@pytest.mark.parametrize(
    ("image", "message"),
    [(PIXELS.transpose(2, 0, 1), "moveaxis"), (PIXELS[:0], "no pixels"), ([PIXELS], "list"), (GREY * 1j, "complex")],
)
def test_a_bad_array_is_refused_with_the_cause(model, image, message):
    with pytest.raises(SpecksError, match=message):
        model.predict(image)


def test_a_stack_needs_its_plane(model, tmp_path):
    tifffile.imwrite(tmp_path / "stack.tif", np.stack([PIXELS] * 2), photometric="rgb")
    with pytest.raises(SpecksError, match="plane="):
        model.predict(tmp_path / "stack.tif")
    assert len(model.predict(tmp_path / "stack.tif", plane=1)) == 5


@given(st.floats(4, 30), st.floats(0.2, 0.9), st.floats(0, np.pi), st.sampled_from([np.uint8, np.float32]))
def test_an_ellipse_has_its_own_measures(radius, flatness, angle, dtype):
    turns = np.linspace(0, 2 * np.pi, 200, endpoint=False)
    ring = radius * (np.cos(turns) + 1j * flatness * np.sin(turns)) * np.exp(1j * angle) + 32 + 32j
    objects = Objects.of([0, 0, 64, 64], outlines=[[np.column_stack([ring.real, ring.imag])]])
    sizes, values = measure(objects), PIXELS[:64, :64].astype(dtype)
    expected = [2 * radius, 2 * radius * flatness, np.pi * radius**2 * flatness]
    assert np.concatenate([sizes.length, sizes.width, sizes.area]) == pytest.approx(expected, rel=1e-3)
    (mean,) = mean_intensities(objects, (64, 64), lambda box: values[box[1] : box[3], box[0] : box[2]])
    assert mean == pytest.approx(values[label_image(objects, (64, 64)) == 1].mean(0), rel=1e-5)


@pytest.mark.slow
def test_the_walk_through_runs_as_written(tmp_path, monkeypatch):
    text = (Path(__file__).parents[1] / "docs/api.md").read_text(encoding="utf-8")
    cells = re.findall(r"```python\n(.*?)```", text.split("## A notebook")[1].split("\n## ")[0], re.S)
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    names = {}
    for cell in cells:
        exec(cell, names)
    assert len(names["found"]) == len(names["table"]) == names["masks"].max() > 0
    assert names["results"].counts == {"oocyst": names["counts"].sum()}


RINGS = st.lists(st.tuples(*[st.integers(-50, 450).map(lambda tenths: tenths / 10)] * 2), min_size=3, max_size=7)


@given(st.lists(st.lists(RINGS, max_size=1), max_size=4))
def test_objects_measured_together_measure_as_each_alone(outlines):
    objects = Objects.of([0, 0, 40, 40] * len(outlines), outlines=outlines)
    sizes, means = measure(objects), mean_intensities(objects, (40, 40), lambda b: PIXELS[b[1] : b[3], b[0] : b[2]])
    for index, outline in enumerate(objects.outlines):
        inside = PIXELS[:40, :40][outline_mask(outline, (0, 0, 40, 40))]
        assert means[index] == pytest.approx(inside.mean(0) if inside.size else [np.nan] * 3, nan_ok=True)
        if outline and shapely.Polygon(outline[0]).is_valid and (shape := Shape.of(outline[0])).area > 1:
            assert (sizes.area[index], sizes.perimeter[index]) == pytest.approx((shape.area, shape.perimeter), 1e-4)
            assert (sizes.length[index], sizes.width[index]) == pytest.approx((shape.length, shape.width), 1e-3)
