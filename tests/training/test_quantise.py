import platform

import pytest

import specks
from specks import Overrides, SpecksError
from specks.training import quantise

pytestmark = pytest.mark.slow


def retrained(fields, out):
    """The demo's model, changed by next to nothing."""
    still = Overrides(batch=4, set=("optimiser.rate=0.000000001", "optimiser.frozen_stride=16"))
    return specks.train(fields, out, steps=1, from_model="simulated-oocysts", overrides=still, device="cpu")


@pytest.fixture(scope="module")
def model(fields, tmp_path_factory):
    return retrained(fields, tmp_path_factory.mktemp("int8") / "model")


def test_every_runtime_gives_the_same_counts_and_is_recorded(model, fields, tmp_path):
    runs = {name: specks.predict(model, fields, tmp_path / name, runtime=name) for name in ("onnx", "onnx-int8")}
    assert runs["onnx"].counts["oocyst"] > 20
    assert runs["onnx-int8"].counts["oocyst"] == pytest.approx(runs["onnx"].counts["oocyst"], abs=1)
    assert [run.run.runtime.split(", ")[-1] for run in runs.values()] == ["float32", "int8"]


@pytest.mark.parametrize(("limit", "value"), [("FEWEST_CELLS", 10**6), ("MOST_DEVIATION", 0)])
def test_a_copy_that_is_not_shown_to_give_the_same_scores_is_not_kept(fields, tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(quantise, limit, value)
    worse = retrained(fields, tmp_path / "worse")
    assert "float32" in specks.predict(worse, fields, tmp_path / "out").run.runtime
    with pytest.raises(SpecksError, match="no 8-bit graph"):
        specks.predict(worse, fields, tmp_path / "asked", runtime="onnx-int8")


def test_an_unknown_runtime_is_refused_with_those_that_exist(model, fields, tmp_path):
    with pytest.raises(SpecksError, match="onnx, onnx-int8 or gpu"):
        specks.predict(model, fields, tmp_path / "asked", runtime="openvino")


def test_explain_shows_the_detections_that_predict_gives(model, fields, tmp_path):
    image = fields / "images" / "field-001.jpg"
    results = specks.predict(model, image, tmp_path / "results")
    assert "int8" in results.run.runtime or platform.machine() not in ("x86_64", "AMD64")
    explained = specks.explain(model, image, tmp_path / "why")
    assert explained.objects.scores.tolist() == [float(row["score"]) for row in results.objects()] != []
