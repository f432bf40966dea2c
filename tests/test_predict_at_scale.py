"""Slides, killed runs and clusters all give the rows of one plain run."""

import errno
import os
import pickle
import shutil
import signal
import socket
import subprocess
import sys
import time
from functools import partial

import numpy as np
import pytest
import tifffile
from fakes import fake_model, save, squares

import specks
from specks import SpecksError, simulate
from specks.core import parallel
from specks.core.workers import Workers
from specks.inference import cluster, jobs, prediction
from specks.inference.blank_tiles import blank_tile_limit
from specks.inference.runtime import OnnxNetwork
from specks.model.folder import GRAPH, INT8_GRAPH
from specks.results import tables

SEAM = 960
"""Where the square model's first two tiles part, and their next two at 1,856."""
CORNERS = [(SEAM - 8, 100), (SEAM - 7, SEAM - 8), (300, SEAM - 12), (1850, 1849), (1850, 40)]


def rows(folder):
    return [(folder / name).read_bytes() for name in ("objects.csv", "images.csv")]


class After(specks.Progress):
    """Calls `action` once, when the share `done` has been counted."""

    def __init__(self, done, action):
        self.done, self.action = done, action

    def update(self, task, fraction, detail=""):
        if fraction >= self.done:
            self.done = np.inf
            self.action()


def done_here(monkeypatch):
    """Return a list that gains each job that this process does itself."""
    done, scan = [], prediction.scan

    class Noting:
        def __call__(self, *arguments):
            done.extend(arguments[-1])
            return scan(*arguments)

        def __reduce__(self):
            return partial, (scan,)

    monkeypatch.setattr(prediction, "scan", Noting())
    return done


def interrupt():
    raise KeyboardInterrupt


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("many") / "in"
    for number in range(40):
        save(folder / f"{number}.png", squares([(10 + number, 20), (90, 30 + number)][: number % 3]))
    (folder / "7 broken.png").write_bytes(b"not a picture")
    return folder


@pytest.fixture(scope="module")
def plain(square_model, folder):
    return rows(specks.predict(square_model, folder, folder.with_name("plain")).folder)


@pytest.fixture
def slide(tmp_path, monkeypatch):
    monkeypatch.setattr(jobs, "REGION_TILES", 2)
    tifffile.imwrite(tmp_path / "slide.tif", squares(CORNERS, (2100, 2100)), tile=(256, 256), compression="zlib")
    return tmp_path / "slide.tif"


def test_a_slide_is_counted_once_across_seams_and_its_glass_is_skipped(slide, tmp_path, monkeypatch):
    calls, run = [], OnnxNetwork.run
    monkeypatch.setattr(OnnxNetwork, "run", lambda self, pixels: calls.append(pixels.any()) or run(self, pixels))
    results = specks.predict(fake_model(tmp_path / "model", blank_tile_limit=10), slide, tmp_path / "out", scale=1)
    assert sorted((float(row["x_min"]), float(row["y_min"])) for row in results.objects()) == sorted(CORNERS)
    assert [row["count"] for row in results.images()] == ["5"]
    assert 0 < len(calls) < 9


def test_glass_is_fainter_than_the_faintest_object():
    pixels, box = np.full((64, 64, 3), 200, np.uint8), np.array([[20, 20, 40, 40.0]])
    faint, bold = pixels.copy(), pixels.copy()
    faint[20:40, 20:40], bold[20:40, 20:40] = 194, 20
    assert (
        blank_tile_limit([(faint, box)]) == 3
        and blank_tile_limit([(bold, box)]) == 12
        and blank_tile_limit([(pixels, box)]) == 0
    )


@pytest.mark.slow
def test_a_slide_goes_on_from_its_last_region(square_model, slide, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        specks.predict(square_model, slide, tmp_path / "out", progress=After(0.5, interrupt))
    results = specks.predict(square_model, slide, tmp_path / "out", resume=True)
    assert sorted((float(row["x_min"]), float(row["y_min"])) for row in results.objects()) == sorted(CORNERS)


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_killed_run_goes_on_to_the_same_rows(square_model, folder, plain, tmp_path, monkeypatch):
    script = (
        "import os, sys, specks\n"
        "class Die(specks.Progress):\n"
        "    def update(self, task, fraction, detail): fraction > 0.5 and os.kill(os.getpid(), 9)\n"
        "specks.predict(*sys.argv[1:], progress=Die())"
    )
    out = tmp_path / "out"
    assert subprocess.run([sys.executable, "-c", script, square_model, folder, out]).returncode == -signal.SIGKILL
    assert not out.exists()
    with (tmp_path / "out.checkpoint").open("ab") as journal:
        journal.write(b'[{"page": 0, "num')
    with pytest.raises(SpecksError, match="--resume"):
        specks.predict(square_model, folder, out)
    with pytest.raises(SpecksError, match="differ"):
        specks.predict(square_model, folder, out, resume=True, min_score=0.1)

    done = done_here(monkeypatch)
    assert rows(specks.predict(square_model, folder, out, resume=True).folder) == plain
    # The broken file is tried again.
    assert len(done) == 20 + 1 and list(tmp_path.iterdir()) == [out]


def test_outlines_and_thumbnails_outlive_a_resume(fields, tmp_path):
    inputs = "simulated-oocysts", sorted((fields / "images").iterdir())[:3]
    with pytest.raises(KeyboardInterrupt):
        specks.predict(*inputs, tmp_path / "out", progress=After(0.6, interrupt))
    resumed, whole = specks.predict(*inputs, tmp_path / "out", resume=True), specks.predict(*inputs, tmp_path / "whole")
    assert resumed.run.checksums == whole.run.checksums and all(map(len, resumed.outlines)) and len(resumed)


def test_a_full_disk_leaves_nothing_that_looks_finished(square_model, folder, plain, tmp_path, monkeypatch, run):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(tables.Tables, "write", full)
        code, _, messages = run("predict", square_model, folder, "--out", tmp_path / "out")
    assert code == 1 and "No space" in messages and [path.name for path in tmp_path.iterdir()] == ["out.checkpoint"]
    assert rows(specks.predict(square_model, folder, tmp_path / "out", resume=True).folder) == plain


def test_an_image_that_vanishes_once_counted_costs_nothing(square_model, folder, plain, tmp_path):
    images = shutil.copytree(folder, tmp_path / "in")
    results = specks.predict(square_model, images, tmp_path / "out", progress=After(0.5, (images / "0.png").unlink))
    assert rows(results.folder) == plain


def test_an_image_that_vanishes_before_a_resume_fails_by_name(square_model, folder, tmp_path):
    images = shutil.copytree(folder, tmp_path / "in")
    with pytest.raises(KeyboardInterrupt):
        specks.predict(square_model, images, tmp_path / "out", progress=After(0.5, interrupt))
    (images / "39.png").unlink()
    save(images / "1.png", squares([]))
    results = specks.predict(square_model, images, tmp_path / "out", resume=True)
    assert list(results.failed) == ["7 broken.png", "39.png"]
    assert [row["count"] for row in results.images()][:3] == ["0", "0", "2"]


def test_a_drive_that_drops_and_returns_is_resumed_to_the_same_rows(square_model, folder, plain, tmp_path, monkeypatch):
    images, out = shutil.copytree(folder, tmp_path / "in"), tmp_path / "out"
    drop = After(0.02, lambda: images.rename(tmp_path / "away"))
    monkeypatch.setattr(parallel, "BATCH_IMAGES", 4)
    dropped = specks.predict(square_model, images, out, workers=1, progress=drop)
    assert "39.png" in dropped.failed and "--resume" in dropped.run.warnings[0]
    (tmp_path / "away").rename(images)
    assert rows(specks.predict(square_model, images, out, resume=True).folder) == plain
    assert not (tmp_path / "out.checkpoint").exists()


@pytest.mark.parametrize("names", [["RFP", "GFP", "DAPI"], ["DAPI", "GFP", "Cy5"]])
def test_a_resume_with_other_channel_columns_gives_the_rows_of_a_fresh_run(names, tmp_path):
    def write(name, channels):
        metadata = {"axes": "CYX", "Channel": {"Name": channels}}
        pixels = np.moveaxis(simulate.field(1, (256, 256), count=3)[0], 2, 0)
        tifffile.imwrite(images / name, pixels, ome=True, photometric="minisblack", metadata=metadata)

    (images := tmp_path / "in").mkdir()
    (images / "1.ome.tif").touch()
    write("2.ome.tif", ["DAPI", "GFP", "RFP"])
    count = partial(specks.predict, "simulated-oocysts", images, scale=1)
    with pytest.raises(KeyboardInterrupt):
        count(tmp_path / "out", progress=After(1, interrupt))
    write("1.ome.tif", names)
    resumed, fresh = count(tmp_path / "out", resume=True), count(tmp_path / "fresh")
    assert rows(resumed.folder) == rows(fresh.folder) and len(fresh)


@pytest.mark.parametrize("frames_at_first", [0, 2])
def test_a_stack_that_is_completed_during_the_run_fails_by_name(frames_at_first, square_model, tmp_path, monkeypatch):
    def write(frames):
        tifffile.imwrite(stack, np.stack([squares([(20, 20)])] * frames), photometric="rgb")

    (stack := tmp_path / "stack.tif").touch()
    if frames_at_first:
        write(frames_at_first)
    monkeypatch.setattr(prediction, "plan_jobs", lambda *given: write(5) or jobs.plan_jobs(*given))
    results = specks.predict(square_model, [save(tmp_path / "a.png", squares([])), stack], tmp_path / "out")
    assert list(results.failed) == ["stack.tif"] and "has changed" in results.failed["stack.tif"]


def test_a_file_in_the_journals_place_is_never_replaced(square_model, folder, tmp_path):
    (tmp_path / "out.checkpoint").write_text("mine")
    with pytest.raises(SpecksError, match="not from a prediction"):
        specks.predict(square_model, folder, tmp_path / "out", overwrite=True)
    assert (tmp_path / "out.checkpoint").read_text() == "mine"


@pytest.mark.slow
def test_worker_processes_take_over_and_give_the_same_rows(square_model, folder, plain, tmp_path, monkeypatch):
    def once_ready(workers, count):
        start(workers, count)
        while len(workers._idle) < count:
            time.sleep(0.01)

    done, start = done_here(monkeypatch), Workers.start
    monkeypatch.setattr(Workers, "start", once_ready)
    assert rows(specks.predict(square_model, folder, tmp_path / "out", workers=2).folder) == plain
    assert len(done) < 41


@pytest.mark.slow
def test_a_script_without_a_main_guard_runs_once(square_model, folder, plain, tmp_path):
    script = tmp_path / "count.py"
    script.write_text("import sys, specks\nprint('ran')\nspecks.predict(*sys.argv[1:], workers=2)")
    ran = subprocess.run([sys.executable, script, square_model, folder, tmp_path / "out"], capture_output=True)
    assert (ran.stdout.split(), ran.stderr) == ([b"ran"], b"") and rows(tmp_path / "out") == plain


@pytest.mark.parametrize("size", [1, 3])
def test_rows_do_not_depend_on_the_batches(size, fields, tmp_path, monkeypatch):
    images = sorted((fields / "images").iterdir())[:6]
    monkeypatch.setattr(prediction, "in_batches", lambda due, *_: [due])
    together = specks.predict("simulated-oocysts", images, tmp_path / "together", scale=1)
    monkeypatch.setattr(prediction, "in_batches", lambda due, *_: parallel.in_groups(due, size))
    apart = specks.predict("simulated-oocysts", images, tmp_path / "apart", scale=1)
    assert together.run.checksums == apart.run.checksums and len(together)


@pytest.mark.parametrize("change", [lambda graph: graph.write_bytes(graph.read_bytes() + b"2\0"), os.remove])
def test_a_worker_whose_copy_of_an_older_model_differs_is_refused(change, square_model, tmp_path, monkeypatch):
    """The added bytes are an empty description, so the graph still loads."""

    def elsewhere(address, progress, work, batches):
        change(model / INT8_GRAPH)
        return [cluster._call(specks.__version__, pickle.dumps(partial(work, batch))) for batch in batches]

    model = shutil.copytree(square_model, tmp_path / "model")
    shutil.copy(model / GRAPH, model / INT8_GRAPH)
    monkeypatch.setattr(prediction, "spread", elsewhere)
    with pytest.raises(SpecksError, match=r"same model.*(was changed|no 8-bit)"):
        specks.predict(model, save(tmp_path / "a.png", squares([])), tmp_path / "out", cluster="unused")


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_gives_the_same_rows(square_model, folder, plain, tmp_path):
    from distributed import Client

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address, quiet = f"tcp://127.0.0.1:{port}", ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
    commands = [["scheduler", "--port", str(port)], *[["worker", address, "--nthreads", "1", "--no-nanny"]] * 2]
    processes = [
        subprocess.Popen([sys.executable, "-m", "dask", *command, *quiet, "--no-dashboard"], cwd=tmp_path)
        for command in commands
    ]
    try:
        with Client(address, timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
        killing = After(0.3, processes[1].kill)
        results = specks.predict(square_model, folder, tmp_path / "out", cluster=address, progress=killing)
        assert processes[1].wait(10) != 0 and processes[2].poll() is None
    finally:
        for process in processes:
            process.kill()
            process.wait()
    assert rows(results.folder) == plain
