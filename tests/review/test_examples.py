from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

import specks
from specks.app.worker import Worker
from specks.core import geometry
from specks.core.objects import Objects
from specks.images import ImageReader
from specks.labels import load
from specks.training.examples import fine_tuning
from specks.training.examples.learner import Learner

pytestmark = pytest.mark.slow


def test_proposals_follow_every_answer_and_are_never_stored_as_labels(ewe, truth, serve):
    client = serve(ewe, learning=True)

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
    assert client.read("gallery", shelf="rejected")["counts"] == {"oocyst": 1} and not load(ewe).labelled()

    client.change("0.jpg", *(example | {"state": "rejected"} for example in examples)).raise_for_status()
    assert client.settled()["classes"][0]["proposals"] == 0


def test_the_first_click_loads_no_network_once_an_image_is_shown(ewe, truth, serve, monkeypatch):
    client = serve(ewe, learning=True)
    client.post("proposals", params={"image": "0.jpg"}).raise_for_status()
    monkeypatch.delattr("specks.training.examples.learner.OpenedGraph")
    client.post("classes", json={"name": "oocyst"})
    client.change("0.jpg", {"id": "p0", "label": "oocyst", "box": truth["0.jpg"].objects.boxes[0].tolist()})
    items = client.post("proposals", params={"image": "0.jpg"}).raise_for_status().json()["items"]
    assert any(item["state"] == "proposed" for item in items)


def test_the_screen_a_restart_the_saved_model_and_the_report_give_one_count(ewe, truth, connect, tmp_path):
    def boxes(client):
        client.settled()
        return [[item["box"] for item in client.read("image", image=name)["items"]] for name in truth]

    with specks.review(ewe, browser=False) as review:
        client = connect(review.url)
        client.post("classes", json={"name": "oocyst"})
        for at, box in enumerate(truth["0.jpg"].objects.boxes[:3].tolist()):
            client.change("0.jpg", {"id": f"p{at}", "label": "oocyst", "box": box}).raise_for_status()
            client.post("proposals", params={"image": "0.jpg"}).raise_for_status()
        shown = boxes(client)
        saved = specks.predict(client.read("state")["model_folder"], ewe, tmp_path / "results").fields().fields
        for own, field in zip(shown[1:], saved[1:], strict=True):
            assert np.reshape(own, (-1, 4)) == pytest.approx(field.objects.boxes, abs=0.02)
        client.post("report", params={"assay": "count"}).raise_for_status()
        assert client.read("specimen", image="0.jpg", assay="count")["lines"][0]["count"] == sum(map(len, shown)) > 3
    with specks.review(ewe, browser=False) as review:
        client = connect(review.url)
        assert boxes(client) == shown
        before = (ewe / ".specks/review-models/examples/detector.onnx").read_bytes()
        for name in truth:
            found = [
                {key: item[key] for key in ("id", "label", "box")} for item in client.read("image", image=name)["items"]
            ]
            client.change(name, *(item | {"offered": item} for item in found), done=True).raise_for_status()
        assert Path(client.settled()["model_folder"], "detector.onnx").read_bytes() != before


@pytest.mark.parametrize("change", ["smaller", "eyepiece"])
def test_the_app_finds_what_predict_does_off_scale_and_through_an_eyepiece(change, ewe, serve, tmp_path):
    for file in ewe.iterdir():
        pixels = cv2.imread(str(file))
        if change == "smaller":
            pixels = cv2.resize(pixels, None, fx=0.4, fy=0.4, interpolation=cv2.INTER_AREA)
        else:
            pixels = pixels * cv2.circle(np.zeros_like(pixels), (192, 160), 150, (1, 1, 1), -1)
        cv2.imwrite(str(file), pixels)
    fields = specks.predict("simulated-oocysts", ewe, tmp_path / "results").fields()
    client = serve(ewe, "simulated-oocysts")
    for field in fields:
        shown = [item["box"] for item in client.read("image", image=field.name)["items"]]
        assert np.reshape(shown, (-1, 4)) == pytest.approx(field.objects.boxes, abs=0.02)
    assert sum(len(field.objects) for field in fields) > 3


def make_right(client, truth):
    """Ask for a patch, and finish it with the true boxes in place of its proposals."""
    patch = client.post("patch").raise_for_status().json()
    boxes = truth[patch["image"]].objects.boxes
    boxes = boxes[geometry.contains(np.array([patch["box"]]), geometry.centres(boxes))[0]].tolist()
    labels = [{"id": f"p{box}", "label": "oocyst", "box": box} for box in boxes]
    area = {"kind": "patch", "label": ""} | {key: patch[key] for key in ("id", "box", "predicted")}
    client.change(patch["image"], *labels, area, request=patch["id"]).raise_for_status()
    return patch, len(boxes)


def begin(client, truth):
    client.post("classes", json={"name": "oocyst"})
    box = truth["0.jpg"].objects.boxes[0].tolist()
    client.change("0.jpg", {"id": f"p{box}", "label": "oocyst", "box": box}).raise_for_status()


def test_a_patch_is_scored_kept_and_undone_and_leaves_its_image_unfinished(ewe, truth, serve):
    client = serve(ewe, learning=True)
    assert client.read("state")["guide"]["step"] == "example" and client.post("patch").status_code == 422
    begin(client, truth)
    patch, count = make_right(client, truth)
    state = client.settled()
    (score,) = state["guide"]["patches"]
    assert patch["image"] == "0.jpg" and (score["found"], score["labelled"]) == (len(patch["predicted"]), count)
    assert count / 2 <= score["right"] <= count and state["training"]["phase"] == "idle"
    assert not client.read("image", image="0.jpg")["done"] and not load(ewe).labelled()
    assert load(ewe, examples=True).samples[0].finished.tolist() == [patch["box"]]
    assert serve(ewe, learning=True).read("state")["guide"] == state["guide"]
    client.post("undo", json={"of": patch["id"]}).raise_for_status()
    assert client.read("state")["guide"]["patches"] == []


def test_single_crops_follow_the_first_patch_and_not_the_next_once_no_class_is_rare(ewe, truth, serve):
    begin(client := serve(ewe, learning=True), truth)
    count = make_right(client, truth)[1]
    assert client.settled()["guide"]["step"] == "crops"
    assert count + make_right(client, truth)[1] >= 10
    assert client.settled()["guide"]["step"] == "patch"


@pytest.mark.parametrize("is_better", [True, False])
def test_three_patches_start_the_network_which_takes_over_only_if_it_is_better(
    is_better, ewe, truth, connect, monkeypatch
):
    def call(self, function, progress):
        """Train in this process, for two steps, and decide the comparison."""
        monkeypatch.setattr(fine_tuning, "STEPS", 2)
        scores = fine_tuning.fine_tune(*function.args, progress=progress)
        assert 0.5 < scores.new <= 1 and 0.5 < scores.in_use <= 1
        return replace(scores, new=scores.in_use + (0.01 if is_better else 0))

    def weights(client):
        return Path(client.settled()["model_folder"], "detector.safetensors").read_bytes()

    monkeypatch.setattr(Worker, "call", call)
    with specks.review(ewe, browser=False) as review:
        begin(client := connect(review.url), truth)
        patches = [make_right(client, truth)[0] for _ in range(2)]
        assert client.read("state")["training"]["phase"] == "idle"
        generalist = weights(client)
        patches.append(make_right(client, truth)[0])
        assert client.settled()["training"]["phase"] == "finished", client.read("state")["training"]
        tuned = weights(client)
        assert (tuned != generalist) == is_better and client.read("state")["model"] == "examples"
        client.post("undo", json={"of": patches[-1]["id"], "request": "undone"}).raise_for_status()
        assert weights(client) == generalist
        client.post("undo", json={"of": "undone"}).raise_for_status()
    with specks.review(ewe, browser=False) as review:
        client = connect(review.url)
        assert weights(client) == tuned and client.read("state")["training"]["phase"] == "idle"


def test_patches_that_hold_no_object_still_give_a_model_from_examples(bare, serve, tmp_path):
    (client := serve(bare)).post("classes", json={"name": "red"})
    client.change("a.png", {"id": "p1", "label": "red", "box": [20, 20, 35, 35]}).raise_for_status()
    patch = {"id": "patch-1", "label": "", "kind": "patch", "box": [80, 0, 160, 35]}
    for name in "abc":
        client.change(f"{name}.png", patch).raise_for_status()
    assert specks.train(bare, examples=True, out=tmp_path / "model").card.classes == ("red",)


def test_objects_can_be_ranked_after_another_thread_has_fitted_fewer_classes(labelled):
    sample = load(labelled, examples=True).samples[0]
    (learner := Learner(ImageReader())).fit(["red"], [sample])
    assert np.isfinite(learner.worth(sample, Objects.of([110, 80, 125, 95], [1]))).all()
