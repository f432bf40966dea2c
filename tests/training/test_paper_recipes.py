import math
from dataclasses import replace

import pytest

import specks
from specks.labels import load
from specks.training.presets import paper_recipe


@pytest.mark.slow
@pytest.mark.parametrize("arch", ["yolov5s", "yolo-ga", "dp-yolo", "ecnn"])
def test_a_papers_recipe_trains_to_the_end_of_its_epochs(arch, fields, tmp_path):
    small = specks.Overrides(crop=64, batch=5, set=("long_side=64", "epochs=1"))
    options = {"overrides": small, "start": specks.Start(no_pretrained=True), "device": "cpu"}
    record = specks.train(fields, tmp_path / "model", arch=arch, recipe="paper", **options).read_record()
    assert record.steps == math.ceil(len(record.images["train"]) / 5)
    assert record.plan["optimiser"] == paper_recipe(arch)["optimiser"].model_dump()
    assert set(record.images["train"]).isdisjoint(record.images["val"])
    assert all(0 < point.loss < math.inf for point in record.curve)


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["planner", "paper"])
def test_a_papers_system_gets_no_crop_classifier(recipe, fields, tmp_path, monkeypatch):
    tried = []
    monkeypatch.setattr("specks.training.detector.FEWEST_STEPS", 1)
    monkeypatch.setattr("specks.training.second_look.SecondLook.add", lambda *given, **_: tried.append(given))
    two = replace(load(fields), classes=("oocyst", "bubble"))
    small = specks.Overrides(crop=64, batch=2, set=("long_side=64",))
    specks.train(two, tmp_path / "model", arch="yolov5s", recipe=recipe, steps=1, overrides=small, device="cpu")
    assert bool(tried) == (recipe == "planner")
