import csv
from uuid import UUID

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from measures.cells import cells, three_stains
from PIL import Image

import specks
from specks.core.errors import SpecksError
from specks.core.geometry import corners
from specks.core.objects import Objects
from specks.core.raster import label_image
from specks.images import ImageReader, open_image
from specks.images.channels import channel_files
from specks.inference.measuring import with_intensities
from specks.labels import load


def save(folder, names, planes=None):
    folder.mkdir(exist_ok=True)
    for name, plane in zip(names, three_stains() if planes is None else planes, strict=False):
        Image.fromarray(plane).save(folder / name)
    return folder


def predict(images, **options):
    return specks.predict("generalist", images, images.parent / "results", size=23, overwrite=True, **options)


def rows_of(file):
    with file.open(encoding="utf-8-sig") as lines:
        return list(csv.DictReader(lines))


@pytest.mark.parametrize(
    ("name", "marks"),
    [
        ("A01_s1_{}.png", ["w1", "w2", "w3"]),
        ("assay_{}_s1_t1.TIF", ["w1DAPI", "w2GFP"]),
        ("Series004_{}.tif", ["ch00", "ch01"]),
        ("r02c03f01p01-{}sk1fk1fl1.tiff", ["ch1", "ch2"]),
        ("plate_D03f00{}.tif", ["d0", "d1", "d2"]),
        ("{}-field 3.tif", ["C1", "C2"]),
        ("GFP line 2 {}.png", ["DAPI", "GFP"]),
        ("well_{}.png", ["ch1_dapi", "ch2_fitc"]),
    ],
)
def test_usual_marks_join_files(tmp_path, name, marks):
    names = [name.format(mark) for mark in marks]
    with ImageReader().open(save(tmp_path, names) / names[-1]) as source:
        assert (source.channel_labels, source.channel_files.source) == (tuple(marks), "inferred")
        assert np.array_equal(source.read(), np.dstack(three_stains()[: len(marks)]))


def test_tinted_exports_with_a_code_each_are_joined(tmp_path):
    names = [f"B02_s1_w{n}{UUID(int=n << 124)}.png" for n in (1, 2, 3)]
    tinted = [plane[..., None] * tint for plane, tint in zip(three_stains(), np.eye(3, dtype=np.uint8), strict=True)]
    with ImageReader().open(save(tmp_path, names, tinted) / names[0]) as source:
        assert np.array_equal(source.read(), np.dstack(three_stains()))


def test_files_that_name_their_channels_settle_a_doubtful_mark(tmp_path):
    ids = [f"urn:uuid:{UUID(int=n)}" for n in range(2)]
    data = "".join(
        f'<TiffData FirstC="{c}" IFD="0" PlaneCount="1"><UUID FileName="x_C{c}.ome.tif">{ids[c]}</UUID></TiffData>'
        for c in range(2)
    )
    for c, plane in enumerate(three_stains()[:2]):
        xml = (
            f'<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="{ids[c]}">'
            '<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYCZT" Type="uint8" SizeC="2" SizeZ="1" '
            f'SizeT="1" SizeX="{plane.shape[1]}" SizeY="{plane.shape[0]}"><Channel ID="Channel:0:0" Name="DNA"/>'
            f'<Channel ID="Channel:0:1" Name="Ki67"/>{data}</Pixels></Image></OME>'
        )
        tifffile.imwrite(tmp_path / f"x_C{c}.ome.tif", plane, description=xml, metadata=None)
    with ImageReader(channel="ki67").open(tmp_path / "x_C0.ome.tif") as source:
        assert (source.channel_labels, source.channel_files.source) == (("DNA", "Ki67"), "file")
        assert np.array_equal(source.read(), three_stains()[1])


@pytest.mark.parametrize(
    "names",
    [["ewe_d0.png", "ewe_d7.png"], ["B1.png", "C1.png", "C2.png"], ["a_w1.png", "b_w1.png"], ["1.png", "2.png"]],
)
def test_days_wells_and_lone_channels_are_separate_images(tmp_path, names):
    photographs = [np.dstack(three_stains())] * 2 if "ewe" in names[0] else None
    assert [channel_files(save(tmp_path, names, photographs) / name, None) for name in names] == [None] * len(names)


@pytest.mark.parametrize(
    ("names", "marks"), [(["x_c1.png", "x_c2.png"], "c1,c2"), (["a_w1.png", "a_w2.png", "b_w1.png"], "w1,w2")]
)
def test_two_readings_give_no_value_until_the_option_settles_them(tmp_path, names, marks):
    def report(**options):
        results = predict(tmp_path / "images", **options)
        return specks.report(results, "count", tmp_path / "report", layout="fields", overwrite=True).results[0]

    save(tmp_path / "images", names)
    unsettled = report()
    assert unsettled.rows[0].value is None
    assert any(f"--channel-files {marks}" in note.text for note in unsettled.notes)
    assert report(channel_files="none").rows[0].value == pytest.approx(17 / 3 if len(names) == 3 else 7)
    joined = report(channel_files=marks)
    assert joined.rows[0].count == 12
    assert [one.name for one in joined.specimen.fields if "b_w2.png" in (one.failure or "")] == names[2:]


def test_a_file_for_each_channel_is_one_field_and_the_report_says_so(tmp_path):
    results = predict(save(tmp_path / "images", [f"A01_s1_w{n}.png" for n in (1, 2, 3)]))
    table = results.to_pandas()
    assert (results.run.images, [(table[f"mean_intensity_w{n}"] > 70).sum() for n in (1, 2, 3)]) == (1, [12, 2, 3])
    report = specks.report(results, "count", tmp_path / "report")
    assert report.results[0].rows[0].value == 12
    assert "w1, w2, w3 make one field <small>(inferred)" in report.page.read_text(encoding="utf-8")


def test_files_that_were_not_given_are_not_joined(tmp_path):
    files = sorted(save(tmp_path / "images", [f"A01_w{n}.png" for n in (1, 2, 3)]).iterdir())
    assert len(specks.predict("generalist", files[1], tmp_path / "one", size=23)) == 2
    with pytest.raises(SpecksError, match="--channel-files"):
        specks.predict("generalist", files[:2], tmp_path / "two")


def test_channel_files_of_two_sizes_fail_by_name(tmp_path):
    images = save(tmp_path / "images", ["x_w1.png", "x_w2.png"], [cells([99] * 4), cells([99] * 8)])
    assert "differ in size" in predict(images).failed["x_w1.png"]


def test_the_labelled_channel_file_stands_for_its_field(tmp_path):
    save(tmp_path, [f"x_w{n}.png" for n in (1, 2, 3)])
    (tmp_path / "labels.csv").write_text("image,x_min,y_min,x_max,y_max\nx_w2.png,40,40,64,64\n")
    assert [(one.name, len(one.objects)) for one in load(tmp_path).samples] == [("x_w2.png", 1)]


@pytest.mark.parametrize(("channel", "count"), [("DNA", 12), ("marker", 2), (2, 3), ("2", 3)])
def test_objects_of_one_channel_are_measured_in_all_as_regionprops_does(tmp_path, channel, count):
    regionprops = pytest.importorskip("skimage.measure").regionprops
    stains, names = three_stains().astype(np.uint16) * 20, ["DNA", "Marker", "=third, last"]
    (images := tmp_path / "images").mkdir()
    tifffile.imwrite(images / "field.ome.tif", stains, metadata={"axes": "CYX", "Channel": {"Name": names}})
    results = predict(images, channel=channel, export=["masks"])
    mask = tifffile.imread(next((results.folder / "exports").rglob("*.tif")))
    expected = [one.intensity_mean for one in regionprops(mask, np.moveaxis(stains, 0, -1))]
    columns = [f"mean_intensity_{name}" for name in names]
    written = [[float(row[name]) for name in columns] for row in rows_of(results.folder / "objects.csv")]
    assert len(written) == count
    assert np.allclose(written, expected, rtol=1e-6)
    assert np.allclose(results.to_pandas()[columns], expected, rtol=1e-6)


@given(st.lists(st.tuples(*[st.integers(0, 20)] * 2, st.integers(1, 12), st.sampled_from([0.5, 0.7])), min_size=1))
def test_a_pixel_that_found_objects_share_counts_as_in_their_label_image(squares):
    boxes = np.array([(x, y, x + side, y + side) for x, y, side, _ in squares], float)
    objects = Objects.of(boxes, scores=[one[3] for one in squares], outlines=corners(boxes)[:, None])
    pixels, labels = np.random.default_rng(0).random((30, 30, 2)), label_image(objects, (30, 30))
    with ImageReader().view(pixels) as view:
        means = with_intensities(objects, view).channel_means
    for at, (x, y, side, _) in enumerate(squares):
        own = pixels[labels == at + 1] if at + 1 in labels else pixels[y : y + side, x : x + side]
        assert means[at] == pytest.approx(own.reshape(-1, 2).mean(0))


def test_stated_marks_may_be_any_part_of_the_names(tmp_path):
    save(tmp_path, ["1-162hoe2.png", "1-162h2ax2.png"])
    with ImageReader(channel_files=("hoe", "h2ax")).open(tmp_path / "1-162hoe2.png") as source:
        assert np.array_equal(source.read(), np.dstack(three_stains()[:2]))


def test_images_with_other_channels_share_one_table(tmp_path):
    images = save(tmp_path / "images", ["grey.png", "rgb.png"], [cells([180] * 12), np.dstack(three_stains())])
    table = predict(images).to_pandas().groupby("image").count()
    assert table[["mean_intensity_0", "mean_intensity_2"]].to_numpy().tolist() == [[12, 0], [12, 12]]


def test_a_channel_that_does_not_exist_is_refused_with_those_that_do(tmp_path):
    images = save(tmp_path / "images", ["x_DAPI.png", "x_GFP.png"])
    assert predict(images, channel="Cy5").failed == {
        "x_DAPI.png": "it has no channel Cy5. Choose from 0 (DAPI), 1 (GFP)."
    }


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(1, 8), st.data())
def test_every_channel_can_be_read_whichever_is_selected(channels, data):
    pixels = np.random.default_rng(channels).integers(0, 4000, (9, 11, channels), np.uint16)
    chosen = data.draw(st.integers(0, channels - 1))
    with open_image(pixels, chosen) as source:
        assert np.array_equal(source.read_channels(0, (2, 1, 7, 5)), pixels[1:5, 2:7])
        assert np.array_equal(source.read(), pixels[..., chosen])
