"""A results folder reads back as it was written, or is refused by name."""

import codecs
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from fakes import save, squares
from hypothesis import given
from hypothesis import strategies as st
from slides import table

import specks
from specks import SpecksError
from specks.core.dataset import Sample
from specks.core.objects import Objects
from specks.model.folder import BUNDLED
from specks.results.fields import Field
from specks.results.folder import open_results
from specks.results.tables import Tables, read_field, read_objects

POINTS = st.tuples(*[st.integers(0, 999).map(lambda tenths: tenths / 10)] * 2)
OUTLINES = st.lists(st.lists(st.lists(POINTS, min_size=3, max_size=5), max_size=3), max_size=3)


@pytest.fixture(scope="module")
def results(square_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    for name in "abc":
        save(folder / f"in/{name}.png", squares([(20, 20), (60, 70)]))
    return specks.predict(square_model, folder / "in", folder / "out")


@given(OUTLINES)
def test_outlines_of_any_pieces_and_the_examined_area_round_trip(tmp_path_factory, outlines):
    folder, count = tmp_path_factory.mktemp("tables"), len(outlines)
    objects = Objects.of([0, 0, 9, 9] * count, outlines=outlines, probabilities=[[0.25, 0.75]] * count)
    field = Field(Sample("a.png", Path(), 100, 100, objects), examined_wkt="POLYGON ((0 0, 50 0, 0 40, 0 0))")
    with Tables(folder, ["a", "b"]) as tables:
        tables.add(field)
    (row,) = table(folder / "images.csv")
    read = read_field(row, read_objects(table(folder / "objects.csv"), ["a", "b"]), Path(), False, None)
    np.testing.assert_equal(read.objects.to_lists(), replace(objects, ids=np.arange(count) + 1).to_lists())
    assert (row["examined_px2"], read.examined_px2) == ("1000", 1000)


@pytest.mark.parametrize("checksums", [True, False])
@pytest.mark.parametrize("name", ["objects.csv", "images.csv"])
@pytest.mark.parametrize("fault", ["empty", "header", "cut at a line", "cut in a line", "doubled", "missing"])
def test_a_damaged_table_is_refused_by_name(results, tmp_path, checksums, name, fault):
    folder = shutil.copytree(results.folder, tmp_path / "out")
    if not checksums:
        record = json.loads((folder / "run.json").read_bytes())
        (folder / "run.json").write_text(json.dumps(record | {"checksums": {}}))
    assert [len(field.objects) for field in open_results(folder).fields()] == [2, 2, 2]
    lines = (folder / name).read_bytes().splitlines(keepends=True)
    kept = {
        "header": lines[:1],
        "cut at a line": lines[:-1],
        "cut in a line": [*lines[:-1], lines[-1][:12]],
        "doubled": lines + lines[1:],
    }
    (folder / name).write_bytes(b"".join(kept.get(fault, [])))
    if fault == "missing":
        (folder / name).unlink()
    with pytest.raises(SpecksError, match=f"^{name} in .* is not as specks wrote it"):
        specks.report(folder, "faecal", tmp_path / "report", factor=50)


def test_only_tables_with_other_letters_are_marked_for_excel(square_model, results, tmp_path):
    save(tmp_path / "in/größe/a.png", squares([(20, 20)]))
    marked = specks.predict(square_model, tmp_path / "in", tmp_path / "out")
    report = specks.report(marked, "faecal", tmp_path / "report", factor=50)
    for file in (*marked.folder.glob("*.csv"), *report.folder.glob("*.csv")):
        assert file.read_bytes().startswith(codecs.BOM_UTF8)
    assert [row["image"] for row in marked.objects()] == ["größe/a.png"]
    assert table(results.folder / "objects.csv")[0]["image"] == "a.png"


def test_damaged_thumbnails_are_refused_by_name(results, tmp_path):
    folder = shutil.copytree(results.folder, tmp_path / "out")
    assert open_results(folder).fields().fields[0].thumbnail(results.run.reader)[27, 27] > 50
    (folder / "thumbnails.mjpeg").write_bytes(b"")
    with pytest.raises(SpecksError, match=r"thumbnails\.mjpeg"):
        open_results(folder).fields().fields[0].thumbnail(results.run.reader)


def test_zeros_in_a_models_weights_are_refused_by_name(results, tmp_path):
    model = shutil.copytree(BUNDLED / "simulated-oocysts", tmp_path / "model")
    for graph in model.glob("*.onnx"):
        with graph.open("r+b") as file:
            file.seek(graph.stat().st_size // 2)
            file.write(bytes(4096))
    with pytest.raises(SpecksError, match=r"detector.*onnx is damaged"):
        specks.predict(model, results.run.inputs[0], tmp_path / "out")


def test_an_emptied_review_is_refused_by_name(results, tmp_path):
    folder = shutil.copytree(results.folder, tmp_path / "out")
    (folder / ".specks").mkdir()
    (folder / ".specks/review.sqlite").touch()
    with pytest.raises(SpecksError, match=r"review\.sqlite is empty"):
        open_results(folder).fields()


def test_moved_and_replaced_images_are_told_from_those_that_stayed(square_model, tmp_path):
    for name in ("ewe1/a.png", "ewe1/b.png", "ewe2/a.png"):
        save(tmp_path / name, squares([(20, 20)]))
    results = specks.predict(square_model, [tmp_path / "ewe1", tmp_path / "ewe2"], tmp_path / "out")
    (tmp_path / "ewe2").rename(tmp_path / "archived")
    save(tmp_path / "ewe1/b.png", squares([(70, 70)]))
    stayed, replaced, moved = results.fields()
    assert [one.unchanged() for one in (stayed, replaced, moved)] == [True, False, False]
    np.testing.assert_equal(moved.thumbnail(results.run.reader), stayed.thumbnail(results.run.reader))
    with pytest.raises(SpecksError, match=r"b\.png is no longer the image"), replaced.view(results.run.reader):
        pass


def test_a_volume_is_reported_without_its_file(square_model, tmp_path):
    volume = sitk.GetImageFromArray(np.stack([squares([(30, 40)] * (z > 0)) for z in range(4)]), isVector=True)
    volume.SetSpacing((0.5, 0.5, 2))
    sitk.WriteImage(volume, tmp_path / "scan.mha")
    results = specks.predict(square_model, tmp_path / "scan.mha", tmp_path / "out")
    (tmp_path / "scan.mha").unlink()
    specks.report(results, "lesion", tmp_path / "report")
    (finding,) = table(tmp_path / "report/findings.csv")
    assert [finding[key] for key in ("first_frame", "last_frame", "z_mm", "diameter_mm")] == ["1", "3", "4", "7.5"]
