"""Right results that only a whole command shows: its parts are tested beside their kin."""

import codecs

import numpy as np
import pytest
import tifffile
from fakes import squares
from slides import labelled

import specks


@pytest.mark.slow
def test_a_files_count_does_not_depend_on_the_depth_of_its_neighbours(square_model, tmp_path):
    pixels = squares([(20, 20), (60, 70), (100, 30), (120, 90)], colour=(250, 0, 0))
    pixels = pixels + np.random.default_rng(0).integers(0, 4, pixels.shape, np.uint16)  # a camera's noise
    (tmp_path / "in").mkdir()
    for name, values in {"12": pixels * 16, "16": pixels * 257, "offset": pixels * 16 + 32768}.items():
        tifffile.imwrite(tmp_path / "in" / f"{name}.tif", values, photometric="rgb")
    results = specks.predict(square_model, tmp_path / "in", tmp_path / "out", outlines=False)
    assert [row["count"] for row in results.images()] == ["4"] * 3


@pytest.mark.parametrize("suffix", [".lsm", ".stk", ".scn", ".bif", ".qptiff", ".avi", ".nef"])
def test_an_unreadable_file_beside_a_good_one_fails_the_command_by_name(suffix, square_model, tmp_path, run):
    (tmp_path / "in").mkdir()
    tifffile.imwrite(tmp_path / "in/a.tif", squares([(20, 20)]))
    (tmp_path / "in" / f"b{suffix}").write_bytes(bytes(range(256)))
    code, _, messages = run("predict", square_model, tmp_path / "in", "--no-outlines", "--out", tmp_path / "out")
    assert code == 1 and f"b{suffix}" in messages
    assert [row["status"] for row in specks.open_results(tmp_path / "out").images()] == ["ok", "failed"]


def test_a_reports_tables_keep_other_letters_in_excel(tmp_path):
    specks.report(labelled(tmp_path / "data", {"Mäh/a.png": 3}), "count", tmp_path / "out")
    for name in ("specimens.csv", "counted.csv"):
        content = (tmp_path / "out" / name).read_bytes()
        assert content.startswith(codecs.BOM_UTF8) and "Mäh".encode() in content
