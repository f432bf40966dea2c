import pytest
from hypothesis import given
from hypothesis import strategies as st

import specks
from specks.core.output import cell_text, staged, text_cell


@given(st.text("=+-@' \ta1"))
def test_a_cell_is_never_a_formula_and_reads_back(text):
    cell = text_cell(text)
    assert not cell.lstrip().startswith(("=", "+", "-", "@")) and cell_text(cell) == text


def test_a_failed_replacement_keeps_the_old_folder(tmp_path):
    with staged(tmp_path / "out") as folder:
        (folder / "table").write_text("old")
    with pytest.raises(OSError, match="disk full"), staged(tmp_path / "out", overwrite=True) as folder:
        (folder / "table").write_text("new")
        raise OSError("disk full")
    assert (tmp_path / "out/table").read_text() == "old" and len(list(tmp_path.iterdir())) == 1


def test_a_report_never_replaces_the_images_behind_its_results(fields, tmp_path):
    specks.convert(fields, "yolo", tmp_path / "set")
    results = specks.predict("simulated-oocysts", tmp_path / "set/images", tmp_path / "results")
    with pytest.raises(specks.SpecksError, match="holds the input"):
        specks.report(results, "faecal", tmp_path / "set", factor=50, overwrite=True)
    assert len(list((tmp_path / "set/images").rglob("*.jpg"))) == 10
