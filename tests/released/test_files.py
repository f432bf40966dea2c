"""Models, results and reviews that each release wrote open whole, and give the figures that it gave."""

import hashlib
import json
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from released.figures import MADE_IN, RELEASES, figures_of, listed, reviewing

import specks

HERE = Path(__file__).parent
SLOW = {"predict_sperm", "explain_detector", "explain_sperm", "review_results"}


@pytest.fixture(params=RELEASES)
def version(request):
    return request.param


def expected(root):
    return json.loads((root / "expected.json").read_bytes())


@pytest.fixture
def root(version, tmp_path):
    """A copy of the files, as if they had been written where it lies."""
    root = shutil.copytree(HERE / f"files/{version}", tmp_path / "released")
    for record in root.glob("*/run.json"):
        record.write_text(record.read_text("utf-8").replace(MADE_IN, root.as_posix()), "utf-8")
    for edits in root.glob("*/.specks/review.sqlite"):
        with closing(sqlite3.connect(edits)) as sql, sql:
            sql.execute("UPDATE settings SET content = replace(content, ?, ?)", (MADE_IN, root.as_posix()))
    return root


def add_sperm_weights(root, version):
    """Complete the sperm model with the release's own files: the package's while they are unchanged, or else git's."""
    for name, checksum in expected(root)["sperm weights"].items():
        bundled = Path(specks.__file__).parent / "bundled/sperm-heads" / name
        content = bundled.read_bytes() if bundled.exists() else b""
        if hashlib.sha256(content).hexdigest() != checksum:
            command = ["git", "-C", HERE, "show", f"{RELEASES[version]}:src/specks/bundled/sperm-heads/{name}"]
            content = subprocess.run(command, capture_output=True).stdout if shutil.which("git") else b""
        if hashlib.sha256(content).hexdigest() != checksum:
            pytest.skip("The released sperm model's weights are neither in the package nor in git's history")
        (root / "sperm" / name).write_bytes(content)


def nearly(value):
    """Counts and words are exact. Measures may differ by processor, and by the rounding of an outline."""
    if isinstance(value, dict):
        return {key: nearly(item) for key, item in value.items()}
    if isinstance(value, list):
        return [nearly(item) for item in value]
    return pytest.approx(value, rel=0.005, abs=0.011) if isinstance(value, float) else value


CASES = [
    pytest.param(version, name, marks=[pytest.mark.slow] if name in SLOW else [])
    for version in RELEASES
    for name in figures_of(version)
]


@pytest.mark.parametrize(("version", "name"), CASES)
def test_the_figures_are_those_of_the_release(version, name, root, tmp_path):
    if name in ("predict_sperm", "explain_sperm"):
        add_sperm_weights(root, version)
    before = {file: file.read_bytes() for file in root.rglob("*") if file.is_file() and file.suffix != ".sqlite"}
    assert json.loads(json.dumps(figures_of(version)[name](root, tmp_path / "out"))) == nearly(expected(root)[name])
    assert [file for file, content in before.items() if file.read_bytes() != content] == []


def test_the_default_runtime_gives_the_same_count(root, tmp_path):
    results = specks.predict(root / "detector", root / "fields/images", tmp_path / "out")
    assert results.counts == expected(root)["predict_detector"]["counts"]


def test_a_released_review_takes_further_edits(root):
    with reviewing(root / "reviewed-results") as client:
        name, count = next((row["image"], row["count"]) for row in listed(client) if row["status"] == "done")
        revision = client.get("image", params={"image": name}).json()["revision"]
        items = [{"id": "p9", "label": "cyst", "box": [300, 10, 330, 40]}]
        change = {"image": name, "revision": revision, "items": items}
        client.post("edits", json={"changes": [change]}).raise_for_status()
    with reviewing(root / "reviewed-results") as client:
        assert next(row["count"] for row in listed(client) if row["image"] == name) == count + 1


@pytest.mark.slow
@pytest.mark.parametrize("parent", ["detector", "reviewed-fields/.specks/review-models/round-2"])
def test_training_goes_on_from_a_released_detector(parent, root, tmp_path):
    model = specks.train(root / "fields", tmp_path / "model", steps=1, from_model=root / parent)
    assert specks.evaluate(model, root / "fields", split="all").overall.ap50 > 0.8


@pytest.mark.slow
def test_a_released_sperm_model_is_scored_and_trained_further(version, root, tmp_path):
    add_sperm_weights(root, version)
    specks.evaluate(root / "sperm", root / "smears", split="all", out=tmp_path / "scores")
    assert (tmp_path / "scores/evaluation.json").is_file()
    settings = ("steps.classes=1", "simulated=2", "detector_fields=4", "detector.batch=2")
    options = {"overrides": specks.Overrides(batch=4, set=settings), "start": specks.Start(no_pretrained=True)}
    model = specks.train(root / "smears", tmp_path / "model", steps=4, from_model=root / "sperm", **options)
    heads = sum(specks.predict(model, root / "smears", tmp_path / "out").counts.values())
    assert heads >= len(expected(root)["predict_sperm"]["classes"]) / 2
