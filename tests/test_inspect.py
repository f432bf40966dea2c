import json
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
from PIL import Image

import specks


def write_picture(path, seed):
    path.parent.mkdir(parents=True, exist_ok=True)
    texture = np.random.default_rng(seed).integers(0, 256, (30, 40, 3), np.uint8)
    cv2.imwrite(str(path), cv2.resize(texture, (200, 150), interpolation=cv2.INTER_CUBIC))


@pytest.fixture
def data(tmp_path):
    """A negative, an unlabelled image, a broken one, and a copy across splits that is labelled differently."""
    folder = tmp_path / "data"
    egg, other = "0 0.3 0.3 0.2 0.2\n", "1 0.7 0.6 0.1 0.2\n"
    files = [
        ("train/a", 0, egg + other),
        ("train/b", 1, ""),
        ("train/c", 2, None),
        ("val/d", 0, egg),
        ("val/e", 3, other),
    ]
    for name, seed, text in files:
        write_picture(folder / f"images/{name}.png", seed)
        if text is not None:
            (folder / f"labels/{name}.txt").parent.mkdir(parents=True, exist_ok=True)
            (folder / f"labels/{name}.txt").write_text(text)
    (folder / "images/train/broken.png").write_bytes(b"not a picture")
    (folder / "data.yaml").write_text("names: [egg, '<b>$x_$</b>']\n")
    return folder


def test_json_gives_counts_duplicates_and_faults(run, data):
    code, out, _ = run("inspect", data, "--json")
    result = json.loads(out)
    assert code == 0
    assert [result[key] for key in ("labelled", "negative", "unlabelled", "objects")] == [4, 1, 1, 4]
    assert result["splits"]["val"]["classes"] == {"egg": 1, "<b>$x_$</b>": 1}
    assert result["variation"]["classes"]["egg"] == {"mean": 0, "examples": 2}
    (pair,) = result["duplicates"]
    assert (pair["a"], pair["b"], pair["leak"]) == ("images/train/a.png", "images/val/d.png", True)
    assert pair["disagreement"] == "1 object has no match in the other image"
    assert [note["file"] for note in result["notes"] if note["level"] == "error"] == ["images/train/broken.png"]
    named = {note["kind"]: note["file"] for note in result["notes"]}
    assert (named["negative"], named["unlabelled"]) == ("images/train/b.png", "images/train/c.png")


def test_the_terminal_shows_the_same(run, data):
    code, out, _ = run("inspect", data)
    assert code == 0
    for expected in ("<b>$x_$</b>", "broken.png", "1 across splits, 1 labelled differently"):
        assert expected in out


def test_label_options_apply(run, data):
    result = json.loads(run("inspect", data, "--json", "--ignore", "egg")[1])
    assert (result["objects"], result["ignore_regions"]) == (2, 2)


def test_the_page_is_whole_and_is_not_replaced_unasked(run, data, tmp_path):
    before = sorted(data.rglob("*"))
    assert run("inspect", data, "--out", tmp_path / "out")[0] == 0
    html = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "<b>$x" not in html
    assert html.count("data:image/png") == 7
    for expected in ("DSSIM", "train · negative", "train · unlabelled"):
        assert expected in html
    assert json.loads((tmp_path / "out/inspection.json").read_text())["objects"] == 4
    code, _, err = run("inspect", data, "--out", tmp_path / "out")
    assert (code, "--overwrite" in err) == (1, True)
    assert sorted(data.rglob("*")) == before


def test_class_folders(tmp_path):
    for seed, name in enumerate(["round/a", "round/b", "long/c"]):
        write_picture(tmp_path / f"data/{name}.png", seed)
    shutil.copy(tmp_path / "data/round/a.png", tmp_path / "data/long/d.png")
    inspection = specks.inspect(tmp_path / "data", tmp_path / "out")
    assert inspection.census.total.tags == {"long": 2, "round": 2}
    assert set(inspection.variation) == {"long", "round"}
    assert [note.kind for note in inspection.notes if note.level != "info"] == ["duplicate-labels-disagree"]


def test_one_object_is_enough_for_a_page(tmp_path):
    write_picture(tmp_path / "data/a.png", 0)
    (tmp_path / "data/a.txt").write_text("0 0.5 0.5 0.2 0.2\n")
    assert specks.inspect(tmp_path / "data", tmp_path / "out").census.total.objects == 1
    assert "Correlogram" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_an_image_that_a_setting_turned_is_drawn_first(tmp_path):
    for number in range(20):
        write_picture(tmp_path / f"data/{number}.jpg", number)
        (tmp_path / f"data/{number}.txt").write_text("0 0.5 0.5 0.2 0.2\n")
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (200, 150)).save(tmp_path / "data/13.jpg", exif=exif)
    specks.inspect(tmp_path / "data", tmp_path / "out", specks.LabelOptions(exif="stored"))
    html = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert html.split("<figcaption><b>")[1].startswith("13.jpg")


def test_parts_are_counted_as_wholes_too(tmp_path):
    write_picture(tmp_path / "a.png", 0)
    (tmp_path / "parts.csv").write_text("image,x,y,w,h,part_of\na,0,0,9,9,1\na,9,9,9,9,1\na,30,9,9,9,2\na,50,9,9,9,")
    total = specks.inspect(tmp_path).census.total
    assert (total.objects, total.wholes) == (4, 2)


def test_it_needs_no_torch_and_plots_only_for_a_page(data):
    code = "import sys, specks; specks.inspect(sys.argv[1]); print({'torch', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code, data], text=True).strip() == "set()"


def test_bare_images_point_to_review(run, tmp_path):
    write_picture(tmp_path / "a.png", 0)
    assert "'specks review'" in " ".join(run("inspect", tmp_path)[1].split())


def test_a_set_of_points_gets_a_page(tmp_path):
    write_picture(tmp_path / "data/a.png", 0)
    (tmp_path / "data/a.csv").write_text("class,x,y\ncell,5,6\ncell,50,60")
    inspection = specks.inspect(tmp_path / "data", tmp_path / "out")
    assert (inspection.census.total.points, inspection.notes) == ({"cell": 2}, ())
    assert "2 points" in (tmp_path / "out/report.html").read_text(encoding="utf-8")
