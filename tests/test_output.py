import errno
import json
import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import specks
from specks.core.output import MANIFEST, cell_text, reserved, staged, text_cell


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
    with reserved(tmp_path / "out"):  # which clears what killed runs left
        pass
    (kept,) = tmp_path.glob(".out.*/new")
    assert str(kept) in str(refusal.value) and (kept / "table").read_text() == "third"
    assert (tmp_path / "out/table").read_text() == "second"


def test_training_outlives_a_checkpoint_that_cannot_be_written(refuse_renames, fields, tmp_path, run):
    refuse_renames("*.checkpoint/*", 99)
    code, _, messages = run("train", fields, "--out", tmp_path / "model", "--steps", 2, "--no-pretrained")
    assert code == 0 and "Training goes on" in messages and (tmp_path / "model/model.json").exists()


@pytest.mark.parametrize(
    "name",
    ["desktop.ini", "Desktop.ini", "._table", "sub/._x", ".DS_Store", "Thumbs.db", "~$table.csv", "@eaDir/t/a.jpg"],
)
def test_what_a_file_manager_leaves_does_not_stop_a_replacement(name, tmp_path):
    write_table(tmp_path / "out", "first")
    (tmp_path / "out" / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / "out" / name).write_text("")
    write_table(tmp_path / "out", "second")
    assert (tmp_path / "out/table").read_text() == "second"


@pytest.mark.parametrize("name", ["my-desktop.ini", "a._b", "._x/notes.txt", ".specks/review.sqlite"])
def test_a_users_file_with_a_like_name_does(name, tmp_path):
    write_table(tmp_path / "out", "first")
    (tmp_path / "out" / name).parent.mkdir(exist_ok=True)
    (tmp_path / "out" / name).write_text("mine")
    with pytest.raises(specks.SpecksError, match="did not write"):
        write_table(tmp_path / "out", "second")


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_an_output_is_never_made_in_a_private_folder(tmp_path):
    """On Windows a file keeps the rights of the folder that it was made in, wherever it is moved."""
    (tmp_path / "ordinary").mkdir()
    with staged(tmp_path / "out", "data set") as folder:
        assert mode(folder) == mode(folder.parent) == mode(tmp_path / "ordinary")


def test_weights_have_ordinary_permissions(tmp_path):
    import torch

    from specks.training.checkpoint import save_tensors

    (tmp_path / "ordinary").touch()
    save_tensors({"weight": torch.zeros(1)}, tmp_path / "weights")
    assert mode(tmp_path / "weights") == mode(tmp_path / "ordinary")


@contextmanager
def other_run(out, kind):
    """A process that is in the middle of writing `out`. It finishes when it is sent a line."""
    script = (
        "import sys; from pathlib import Path; from specks.core.output import staged\n"
        "with staged(Path(sys.argv[1]), sys.argv[2]) as folder:\n"
        "    (folder / 'table').write_text('theirs'); print(flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", script, out, kind], stdin=-1, stdout=-1) as process:
        assert process.stdout.readline()
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("flags", [[], ["--overwrite"], ["--resume"]])
def test_a_second_run_is_refused_and_the_first_finishes(flags, square_model, fields, tmp_path, run):
    with other_run(tmp_path / "out", "prediction") as first:
        (tmp_path / "out.checkpoint").write_bytes(b"specks predict ")
        code, _, messages = run("predict", square_model, fields, "--out", tmp_path / "out", *flags)
        assert code == 1 and "Another specks is writing" in messages
        first.communicate(b"\n")
    assert first.returncode == 0 and (tmp_path / "out/table").read_text() == "theirs"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "out.checkpoint"]


@pytest.mark.parametrize("verb", ["convert", "report"])
def test_the_next_run_clears_what_a_killed_one_left(verb, fields, tmp_path, run):
    with other_run(tmp_path / "out", "data set"):
        pass
    assert len(list(tmp_path.glob(".out.*.partial/new/table"))) == 1
    options = ["--to", "coco"] if verb == "convert" else ["--assay", "faecal", "--factor", 50]
    assert run(verb, fields, "--out", tmp_path / "out", *options)[0] == 0
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_a_reserved_output_is_for_its_own_thread_alone(tmp_path):
    with reserved(tmp_path / "out"), ThreadPoolExecutor(1) as pool:
        write_table(tmp_path / "out", "mine")
        with pytest.raises(specks.SpecksError, match="Another specks"):
            pool.submit(write_table, tmp_path / "out", "theirs").result()
        pool.submit(write_table, tmp_path / "out.2", "theirs").result()
    assert (tmp_path / "out/table").read_text() == "mine" and not list(tmp_path.glob(".*"))


def test_a_share_with_no_locks_is_written_and_nothing_there_is_cleared(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("filelock.FileLock.acquire", refuse)
    (tmp_path / ".out.0123abcd.partial/new").mkdir(parents=True)
    write_table(tmp_path / "out", "first")
    assert sorted(path.name for path in tmp_path.iterdir()) == [".out.0123abcd.partial", "out"]


def test_a_full_disk_is_named(tmp_path):
    with pytest.raises(specks.SpecksError, match=r"No space left.*Free some"), staged(tmp_path / "out", "model"):
        raise OSError(errno.ENOSPC, "No space left on device")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_training_clears_a_killed_run_and_names_a_full_disk(fields, tmp_path, monkeypatch, run):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / ".model.0123abcd.partial/new").mkdir(parents=True)
    monkeypatch.setattr(Path, "write_bytes", full)
    code, _, messages = run("train", fields, "--out", tmp_path / "model", "--steps", 1, "--no-pretrained")
    assert code == 1 and "Free some space" in messages
    assert [path.name for path in tmp_path.iterdir()] == ["model.checkpoint"]
