import csv
import subprocess
import sys

import numpy as np
import pytest

import specks
from specks.core import geometry
from specks.simulate import field


@pytest.mark.slow
def test_the_demo_counts_nearly_right_without_torch(tmp_path):
    script = "import sys; sys.modules['torch'] = None; from specks.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", script, "demo"], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    _, found, learnt, answered, true = next(
        line for line in done.stdout.splitlines() if line.split()[:1] == ["all"]
    ).split()
    assert int(true) > 50 and abs(int(found) - int(true)) <= 0.03 * int(true)
    assert abs(int(answered) - int(true)) <= min(0.15 * int(true), abs(int(learnt) - int(true)))
    assert "simulated" in done.stdout and "specks train" in done.stdout
    assert "simulated" in (tmp_path / "specks-demo/report.html").read_text(encoding="utf-8")

    assert "per gram" in done.stdout
    page = (tmp_path / "specks-demo/faecal/report.html").read_text(encoding="utf-8")
    assert "simulated" in page and "answered by the simulator" in page
    with (tmp_path / "specks-demo/faecal/specimens.csv").open(encoding="utf-8") as file:
        lambs = list(csv.DictReader(file))
    assert len(lambs) == 4 and 0.85 * int(found) < sum(int(lamb["count"]) for lamb in lambs) <= int(found)
    assert all(lamb["status"] == "ok" and 0 < int(lamb["checked"]) < 25 for lamb in lambs)
    examined_ml = 3 * 640 * 480 * 0.0007**2 * 1.5 / 1000
    for lamb in lambs:
        assert float(lamb["value"]) == pytest.approx(int(lamb["count"]) * 60 / (4 * examined_ml))


def test_fields_repeat_with_their_seed():
    (first, boxes), (again, _), (other, _) = (field(seed, (200, 160), count=4) for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other) and len(boxes) == 4


def test_some_oocysts_touch_but_none_lies_on_another():
    _, objects = field(0, count=30)
    overlaps = np.triu(geometry.ious(objects.boxes, objects.boxes), 1)
    assert 0 < overlaps.max() < 0.3


@pytest.mark.slow
def test_debris_is_not_taken_for_objects_at_another_scale(tmp_path):
    from fakes import save

    from specks.simulate import field

    for seed in range(3):
        save(tmp_path / f"negative/{seed}.png", field(seed, count=0)[0])
    results = specks.predict("simulated-oocysts", tmp_path / "negative", tmp_path / "out")
    assert results.counts == {"oocyst": 0} and not results.run.warnings
    assert not specks.demo(tmp_path / "demo").results.run.warnings


def test_bundled_models_carry_their_credit_and_no_pickles():
    models = specks.models()
    assert {"blood-cells", "simulated-oocysts"} <= {model.name for model in models}
    for model in models:
        assert model.card.credit and model.card.licence
        assert {file.suffix for file in model.folder.iterdir()} == {".json", ".onnx", ".safetensors"}
        assert sum(file.stat().st_size for file in model.folder.iterdir()) < (
            25e6 if model.card.arch == "sperm-head" else 15e6
        )


def test_blood_cells_finds_blood_cells(shared_data):
    assert specks.evaluate("blood-cells", shared_data / "bccd", split="val").overall.ap50 > 0.85
