import json
import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import specks
from specks.core.output import MANIFEST, cell_text, drop_leftovers, staged, text_cell


@given(st.text("=+-@' \ta1"))
def test_a_cell_is_never_a_formula_and_reads_back(text):
    cell = text_cell(text)
    assert not cell.lstrip().startswith(("=", "+", "-", "@")) and cell_text(cell) == text


def test_a_failed_replacement_keeps_the_old_folder(tmp_path):
    with staged(tmp_path / "out", "data set") as folder:
        (folder / "table").write_text("old")
    with pytest.raises(OSError, match="disk full"), staged(tmp_path / "out", "data set", overwrite=True) as folder:
        (folder / "table").write_text("new")
        raise OSError("disk full")
    assert (tmp_path / "out/table").read_text() == "old" and len(list(tmp_path.iterdir())) == 1


def test_a_report_never_replaces_the_images_behind_its_results(fields, tmp_path):
    specks.convert(fields, "yolo", tmp_path / "set")
    results = specks.predict("simulated-oocysts", tmp_path / "set/images", tmp_path / "results")
    with pytest.raises(specks.SpecksError, match="Choose another folder"):
        specks.report(results, "faecal", tmp_path / "set", factor=50, overwrite=True)
    assert len(list((tmp_path / "set/images").rglob("*.jpg"))) == 10


@pytest.mark.parametrize("overwrite", [False, True])
def test_an_output_of_another_kind_is_never_replaced(overwrite, fields, tmp_path):
    with staged(tmp_path / "model", "model") as folder:
        (folder / "model.json").write_text("{}")
    with pytest.raises(specks.SpecksError, match="earlier model") as refusal:
        specks.predict("simulated-oocysts", fields, tmp_path / "model", overwrite=overwrite)
    assert "--overwrite" not in str(refusal.value) and (tmp_path / "model/model.json").exists()


@pytest.mark.parametrize("version", [1, 2])
def test_only_an_unchanged_output_is_replaced(version, fields, tmp_path):
    out = tmp_path / "set"
    for edited in (False, True):
        specks.convert(fields, "yolo", out, overwrite=True)
        if version == 1:
            (out / MANIFEST).write_text(json.dumps(list(json.loads((out / MANIFEST).read_text()))))
        if edited:
            label = next((out / "labels").rglob("*.txt"))
            label.write_text("0 .1 .1 .05 .05")
            os.utime(label, (0, label.stat().st_mtime + 5))
    with pytest.raises(specks.SpecksError, match=f"{label.name} has changed"):
        specks.convert(fields, "yolo", out, overwrite=True)
    assert label.read_text() == "0 .1 .1 .05 .05"


@pytest.fixture
def refuse_renames(monkeypatch):
    """Stands in for Windows, which refuses to rename a file that another program holds, or its folder."""
    replace = Path.replace
    monkeypatch.setattr("specks.core.output.RENAME_PAUSES", (0, 0, 0))

    def refuse(pattern, times):
        refusals = iter(range(times))

        def held(source, target):
            if source.match(pattern) and next(refusals, None) is not None:
                raise PermissionError(13, "Access is denied")
            return replace(source, target)

        monkeypatch.setattr(Path, "replace", held)

    return refuse


def write_table(out, text):
    with staged(out, "data set", overwrite=True) as folder:
        (folder / "table").write_text(text)


@pytest.mark.parametrize("held", ["new", "out"])
def test_a_refused_rename_is_tried_again_and_loses_neither_output(held, refuse_renames, tmp_path):
    write_table(tmp_path / "out", "first")
    refuse_renames(held, 3)
    write_table(tmp_path / "out", "second")
    refuse_renames(held, 99)
    with pytest.raises(specks.SpecksError, match="is kept in") as refusal:
        write_table(tmp_path / "out", "third")
    drop_leftovers(tmp_path / "out")
    (kept,) = tmp_path.glob(".out.*/new")
    assert str(kept) in str(refusal.value) and (kept / "table").read_text() == "third"
    assert (tmp_path / "out/table").read_text() == "second"


def test_training_outlives_a_checkpoint_that_cannot_be_written(refuse_renames, fields, tmp_path, run):
    refuse_renames("*.checkpoint/*", 99)
    code, _, messages = run("train", fields, "--out", tmp_path / "model", "--steps", 2, "--no-pretrained")
    assert code == 0 and "Training goes on" in messages and (tmp_path / "model/model.json").exists()
