import shutil

import numpy as np
import pytest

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
