import csv
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk
from fakes import SIDE, fake_model, save, squares

import specks
from specks import SpecksError

GRID = [(x, y) for x in (10, 50, 90, 130) for y in (10, 50, 90)]


def table(file):
    with file.open(newline="", encoding="utf-8") as text:
        return list(csv.DictReader(text))


def test_rows_hold_the_objects_in_image_pixels(square_model, tmp_path):
    save(tmp_path / "in/slide 1/a.png", squares([(30, 40)]) + squares([(0, 80)], colour=(0, 255, 0)))
    save(tmp_path / "in/slide 2/a.png", squares([]))
    results = specks.predict(square_model, tmp_path / "in", tmp_path / "out", pixel_size=0.5)
    red, green = sorted(results.objects(), key=lambda row: row["at_edge"])
    assert list(red)[:11] == [
        "image",
        "class",
        "score",
        "x_min",
        "y_min",
        "x_max",
        "y_max",
        "id",
        "frame",
        "at_edge",
        "source",
    ]
    assert [float(red[key]) for key in ("x_min", "y_min", "x_max", "y_max", "box_width_um")] == [30, 40, 45, 55, 7.5]
    assert (red["image"], red["class"], red["source"]) == ("slide 1/a.png", "red", "model")
    assert (green["class"], green["at_edge"]) == ("green", "1")
    assert [(row["image"], row["count"]) for row in results.images()] == [
        ("slide 1/a.png", "2"),
        ("slide 2/a.png", "0"),
    ]
    assert results.counts == {"red": 1, "green": 1}


def test_two_thousand_objects_in_one_image_are_two_thousand(square_model, tmp_path):
    corners = [(5 + 24 * x, 5 + 24 * y) for x in range(50) for y in range(40)]
    image = save(tmp_path / "crowd.png", squares(corners, (1210, 970)))
    assert len(list(specks.predict(square_model, image, tmp_path / "out").objects())) == 2000


def test_a_failed_image_is_not_a_zero_and_the_rest_go_on(square_model, tmp_path, run):
    save(tmp_path / "in/good.png", squares(GRID))
    (tmp_path / "in/bad.png").write_bytes(b"not a picture")
    code, _, messages = run("predict", square_model, tmp_path / "in", "--out", tmp_path / "out")
    bad, good = table(tmp_path / "out/images.csv")
    assert code == 1 and "bad.png" in messages
    assert (bad["status"], bad["count"], bad["count_red"]) == ("failed", "", "") and bad["reason"]
    assert (good["status"], good["count"]) == ("ok", "12")


def test_min_score_replaces_the_thresholds_both_ways(square_model, tmp_path):
    image = save(tmp_path / "a.png", squares([(20, 20)]) + squares([(80, 80)], colour=(140, 0, 0)))
    counts = [
        specks.predict(square_model, image, tmp_path / str(s), min_score=s).counts["red"] for s in (None, 0.4, 0.95)
    ]
    assert counts == [1, 2, 0]


def test_names_stay_text_in_spreadsheets_and_pages(tmp_path):
    model = fake_model(tmp_path / "model", classes=("=1+1", "<b>x</b>"))
    save(tmp_path / "in/=1+1.png", squares([(20, 20)]) + squares([(60, 60)], colour=(0, 255, 0)))
    results = specks.predict(model, tmp_path / "in", tmp_path / "out")
    for name in ("objects.csv", "images.csv"):
        rows = table(tmp_path / "out" / name)
        assert rows[0]["image"] == "./=1+1.png"
        assert not any(cell.startswith("=") for row in rows for cell in (*row, *row.values()))
    assert {(row["image"], row["class"]) for row in results.objects()} == {
        ("=1+1.png", "=1+1"),
        ("=1+1.png", "<b>x</b>"),
    }
    page = results.page.read_text(encoding="utf-8")
    assert "<b>x</b>" not in page and "&lt;b&gt;x&lt;/b&gt;" in page


def test_a_model_that_knows_its_pixel_size_follows_another_objective(tmp_path):
    model = fake_model(tmp_path / "model", pixel_size=1.0)
    image = save(tmp_path / "a.png", squares(GRID, zoom=3))
    results = specks.predict(model, image, tmp_path / "out", pixel_size=1 / 3)
    assert [float(row["box_width_um"]) for row in results.objects()] == [SIDE] * len(GRID)
    assert not results.run.warnings


def test_a_volume_gives_one_finding_in_patient_coordinates(square_model, tmp_path):
    slices = np.stack([squares([(30, 40)] if 2 <= z <= 4 else []) for z in range(7)])
    volume = sitk.GetImageFromArray(slices, isVector=True)
    volume.SetSpacing((0.5, 0.5, 2))
    volume.SetOrigin((-10, 5, 100))
    sitk.WriteImage(volume, tmp_path / "scan.mha")
    results = specks.predict(square_model, tmp_path / "scan.mha", tmp_path / "out")
    (finding,) = results.findings()
    assert [float(finding[key]) for key in ("x_mm", "y_mm", "z_mm", "diameter_mm")] == [8.5, 28.5, 106, 7.5]
    assert [(row["frame"], row["finding"]) for row in results.objects()] == [("2", "1"), ("3", "1"), ("4", "1")]


def test_results_are_replaced_only_when_asked_and_never_with_a_users_file_inside(square_model, tmp_path):
    image, out = save(tmp_path / "in/a.png", squares(GRID)), tmp_path / "out"
    specks.predict(square_model, image, out)
    with pytest.raises(SpecksError, match="--overwrite"):
        specks.predict(square_model, image, out)
    assert specks.predict(square_model, image, out, overwrite=True, min_score=1).counts["red"] == 0
    (out / "notes.txt").write_text("mine")
    for folder in (out, image.parent):
        with pytest.raises(SpecksError):
            specks.predict(square_model, image, folder, overwrite=True)
    assert (out / "notes.txt").exists() and image.exists()


def test_an_interrupted_run_leaves_no_results(square_model, tmp_path):
    class Interrupt(specks.Progress):
        def update(self, *_):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        specks.predict(square_model, save(tmp_path / "a.png", squares(GRID)), tmp_path / "out", progress=Interrupt())
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.png", "out.checkpoint"]


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format_version": 99}, "later specks"), ({"scale": 1e9}, "scale"), ({"classes": ["red"]}, "thresholds")],
)
def test_a_bad_model_card_is_refused_with_the_cause(square_model, tmp_path, change, message):
    card = shutil.copytree(square_model, tmp_path / "model") / "model.json"
    card.write_text(json.dumps(json.loads(card.read_text()) | change))
    with pytest.raises(SpecksError, match=message):
        specks.predict(card.parent, save(tmp_path / "a.png", squares([])), tmp_path / "out")


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_predict_opens_no_network_connection(square_model, tmp_path):
    image, trace = save(tmp_path / "a.png", squares(GRID)), tmp_path / "trace"
    command = [sys.executable, "-m", "specks", "predict", square_model, image, "--out", tmp_path / "out"]
    subprocess.run(["strace", "-f", "-e", "trace=network,execve", "-o", trace, *command], check=True)
    assert "execve" in trace.read_text() and "AF_INET" not in trace.read_text()


def test_predicting_loads_neither_torch_nor_scipy(square_model, tmp_path):
    script = "import sys, specks; specks.predict(*sys.argv[1:]); sys.exit(bool({'torch', 'scipy'} & set(sys.modules)))"
    image = save(tmp_path / "a.png", squares(GRID))
    assert subprocess.run([sys.executable, "-c", script, square_model, image, tmp_path / "out"]).returncode == 0
