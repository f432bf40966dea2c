import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

import specks
from specks.core import geometry
from specks.labels import load

pytestmark = pytest.mark.slow


@pytest.fixture
def truth(fields):
    """Five fields, the fullest first."""
    samples = sorted(load(fields).samples, key=lambda sample: -len(sample.objects))[:5]
    return {f"{at}.jpg": sample for at, sample in enumerate(samples)}


@pytest.fixture
def folder(truth, tmp_path):
    (tmp_path / "ewe").mkdir()
    for name, sample in truth.items():
        shutil.copy(sample.path, tmp_path / "ewe" / name)
    return tmp_path / "ewe"


def test_proposals_follow_every_answer_and_are_never_stored_as_labels(folder, truth, serve):
    client = serve(folder, learning=True)

    def proposals(name):
        own = client.post("proposals", params={"image": name}).raise_for_status().json()["items"]
        return [item for item in own if item["state"] == "proposed"]

    assert client.read("state")["model"] == "examples" and not proposals("1.jpg")
    client.post("classes", json={"name": "oocyst"})
    boxes = truth["0.jpg"].objects.boxes[:3].tolist()
    examples = [{"id": f"p{at}", "label": "oocyst", "box": box} for at, box in enumerate(boxes)]
    client.change("0.jpg", *examples).raise_for_status()
    found = proposals("1.jpg")
    overlaps = geometry.ious(truth["1.jpg"].objects.boxes, np.array([item["box"] for item in found]))
    assert (overlaps.max(1) > 0.5).mean() >= 0.5 and all(item["outline"] for item in found)

    client.settled()
    crops = client.read("gallery", limit=1000)["crops"]
    assert {crop["image"] for crop in crops} == set(truth) and not all(crop["counted"] for crop in crops)
    faint = next(crop for crop in crops if not crop["counted"])
    answer = {key: faint[key] for key in ("id", "label", "box")}
    client.change(faint["image"], answer | {"state": "rejected", "offered": answer}).raise_for_status()
    assert client.read("gallery", shelf="rejected")["counts"] == {"oocyst": 1} and not load(folder).labelled()

    client.change("0.jpg", *(example | {"state": "rejected"} for example in examples)).raise_for_status()
    assert client.settled()["classes"][0]["proposals"] == 0


def test_the_screen_a_restart_the_saved_model_and_the_report_give_one_count(folder, truth, connect, tmp_path):
    def boxes(client):
        client.settled()
        return [[item["box"] for item in client.read("image", image=name)["items"]] for name in truth]

    with specks.review(folder, browser=False) as review:
        client = connect(review.url)
        client.post("classes", json={"name": "oocyst"})
        for at, box in enumerate(truth["0.jpg"].objects.boxes[:3].tolist()):
            client.change("0.jpg", {"id": f"p{at}", "label": "oocyst", "box": box}).raise_for_status()
            client.post("proposals", params={"image": "0.jpg"}).raise_for_status()
        shown = boxes(client)
        saved = specks.predict(client.read("state")["model_folder"], folder, tmp_path / "results").fields().fields
        for own, field in zip(shown[1:], saved[1:], strict=True):
            assert np.reshape(own, (-1, 4)) == pytest.approx(field.objects.boxes, abs=0.02)
        client.post("report", params={"assay": "count"}).raise_for_status()
        assert client.read("specimen", image="0.jpg", assay="count")["lines"][0]["count"] == sum(map(len, shown)) > 3
    with specks.review(folder, browser=False) as review:
        client = connect(review.url)
        assert boxes(client) == shown
        before = (folder / ".specks/review-models/examples/detector.onnx").read_bytes()
        for name in truth:
            found = [
                {key: item[key] for key in ("id", "label", "box")} for item in client.read("image", image=name)["items"]
            ]
            client.change(name, *(item | {"offered": item} for item in found), done=True).raise_for_status()
        assert Path(client.settled()["model_folder"], "detector.onnx").read_bytes() != before


@pytest.mark.parametrize("change", ["smaller", "eyepiece"])
def test_the_app_finds_what_predict_does_off_scale_and_through_an_eyepiece(change, folder, serve, tmp_path):
    for file in folder.iterdir():
        pixels = cv2.imread(str(file))
        if change == "smaller":
            pixels = cv2.resize(pixels, None, fx=0.4, fy=0.4, interpolation=cv2.INTER_AREA)
        else:
            pixels = pixels * cv2.circle(np.zeros_like(pixels), (192, 160), 150, (1, 1, 1), -1)
        cv2.imwrite(str(file), pixels)
    fields = specks.predict("simulated-oocysts", folder, tmp_path / "results").fields()
    client = serve(folder, "simulated-oocysts")
    for field in fields:
        shown = [item["box"] for item in client.read("image", image=field.name)["items"]]
        assert np.reshape(shown, (-1, 4)) == pytest.approx(field.objects.boxes, abs=0.02)
    assert sum(len(field.objects) for field in fields) > 3
