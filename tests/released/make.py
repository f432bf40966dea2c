"""Write files/VERSION with a released specks, from simulated fields. `RELEASES` has the commit of each version.

    git worktree add ../released 89f87e7
    PYTHONPATH=../released/src python tests/released/make.py

A sperm model holds SAM's decoder, 16 MB whatever its settings. So its folder has only the JSON files of that
release's `sperm-heads`, and the checksums of its other files, which the tests take from the package or from git.
"""

import hashlib
import json
import shutil
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import nibabel
import numpy as np
from figures import MADE_IN, figures_of, listed, reviewing
from PIL import Image

import specks
from specks.simulate import field, write_fields
from specks.simulate.smear import smear

HERE, ROOT = Path(__file__).parent, Path(MADE_IN)
SIZE = (384, 320)


def write_images():
    write_fields(ROOT / "fields", 5, seed=5, size=SIZE)
    (ROOT / "smears").mkdir()
    for number in (1, 2):
        drawn = smear([7, number], 512, 48)
        Image.fromarray(drawn.pixels).save(ROOT / f"smears/{number}.jpg", quality=92)
        shapes = [{"label": "Head", "points": ring.round(1).tolist()} for ring in drawn.outlines]
        (ROOT / f"smears/{number}.json").write_text(json.dumps({"shapes": shapes}), encoding="utf-8")
    slices = [field(seed, (192, 160), count)[0] for seed, count in ((1, 0), (2, 2), (2, 2), (2, 2), (1, 0))]
    voxels = np.stack([np.asarray(Image.fromarray(pixels).convert("L")).T for pixels in slices], axis=-1)
    (ROOT / "volume").mkdir()
    nibabel.save(nibabel.Nifti1Image(voxels, np.diag([-0.5, -0.5, 2, 1])), ROOT / "volume/scan.nii.gz")


def write_models(scratch):
    write_fields(scratch / "training", 100, seed=1, size=SIZE)
    for file in sorted((scratch / "training/images").iterdir())[::4]:  # so that it finds them in a grey volume too
        Image.open(file).convert("L").convert("RGB").save(file, quality=90)
    small = specks.Overrides(trunk="mobilenetv4_conv_small_035", set=("network.width=16", "network.context=1"))
    start = specks.Start(no_pretrained=True)
    specks.train(scratch / "training", ROOT / "detector", steps=400, seed=0, overrides=small, start=start)
    shutil.copytree(Path(specks.__file__).parent / "bundled/sperm-heads", ROOT / "sperm")


def write_results():
    specks.predict(ROOT / "detector", ROOT / "fields/images", ROOT / "results", runtime="onnx")
    specks.predict(ROOT / "detector", ROOT / "volume", ROOT / "volume-results", runtime="onnx")
    specks.predict(ROOT / "sperm", ROOT / "smears", ROOT / "sperm-results", runtime="onnx", pixel_size=0.08)


def settle(client):
    while True:
        state = client.get("state").json()
        if state["ready"] and state["training"]["phase"] != "running" and not state["proposing"]["running"]:
            assert state["training"]["phase"] != "failed", state
            return
        time.sleep(0.2)


def edit(client):
    """In the fullest image: reject, move, reclassify, draw and ignore. Finish it and one more."""
    settle(client)
    client.post("classes", json={"name": "cyst"}).raise_for_status()
    first, second = (row["image"] for row in sorted(listed(client), key=lambda row: -row["count"])[:2])
    for name in (first, second):
        image = client.get("image", params={"image": name}).json()
        items = [{key: item[key] for key in ("id", "label", "box")} | {"state": "accepted"} for item in image["items"]]
        if name == first:
            items[0]["state"] = "rejected"
            items[1]["box"] = [side + 2 for side in items[1]["box"]]
            items[2]["label"] = "cyst"
            items.append({"id": "p1", "label": "oocyst", "box": [40, 250, 70, 280]})
            items.append({"id": "p3", "label": "cyst", "box": [150, 5, 180, 30]})
            items.append({"id": "p2", "label": "", "kind": "ignore", "box": [0, 0, 12, 12]})
        change = {"image": name, "revision": image["revision"], "items": items, "done": True}
        answer = client.post("edits", json={"changes": [change]})
        assert answer.is_success, answer.text


def write_reviews():
    shutil.copytree(ROOT / "results", ROOT / "reviewed-results")
    with reviewing(ROOT / "reviewed-results") as client:
        edit(client)
    shutil.copytree(ROOT / "fields", ROOT / "reviewed-fields")
    with reviewing(ROOT / "reviewed-fields", model=ROOT / "detector") as client:
        edit(client)
        for _ in range(2):
            client.post("training", json={"steps": 2, "start": "current"}).raise_for_status()
            settle(client)


def write_drawn():
    """What version 2 added: a field of view, a region, a drawn outline, a pixel size and stored quantities."""
    (ROOT / "eyepiece").mkdir()
    x, y = np.meshgrid(np.arange(SIZE[0]) - SIZE[0] / 2, np.arange(SIZE[1]) - SIZE[1] / 2)
    for seed in (1, 2):
        pixels = field(seed, SIZE, 6)[0] * (np.hypot(x, y) < 155)[..., None].astype(np.uint8)
        Image.fromarray(pixels).save(ROOT / f"eyepiece/{seed}.jpg", quality=90)
    specks.predict(ROOT / "detector", ROOT / "eyepiece", ROOT / "drawn-results", runtime="onnx")
    with reviewing(ROOT / "drawn-results") as client:
        settle(client)
        ring = [[150, 100, 180, 104, 176, 130, 152, 126]]
        items = [{"id": "p1", "label": "oocyst", "box": [150, 100, 180, 130], "drawn": ring}]
        items.append({"id": "p2", "label": "", "kind": "region", "box": [0, 0, 260, 320]})
        revision = client.get("image", params={"image": "1.jpg"}).json()["revision"]
        change = {"image": "1.jpg", "revision": revision, "items": items}
        quantities = {"faeces_g": 4, "suspension_ml": 60, "depth_mm": 1.5}
        client.post("edits", json={"changes": [change]}).raise_for_status()
        client.put("pixel-size", json={"pixel_size": 0.7}).raise_for_status()
        client.put("quantities", params={"image": "1.jpg"}, json=quantities).raise_for_status()


def keep(scratch, version):
    folder = HERE / f"files/{version}"
    weights = {}
    for file in sorted((ROOT / "sperm").iterdir()):
        if file.suffix != ".json":
            weights[file.name] = hashlib.sha256(file.read_bytes()).hexdigest()
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(ROOT, folder)
    for name in weights:
        (folder / "sperm" / name).unlink()
    expected = {name: figure(ROOT, scratch / name) for name, figure in figures_of(version).items()}
    expected["sperm weights"] = weights
    lines = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in expected.items())
    (folder / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


if __name__ == "__main__":
    ROOT.mkdir()
    with TemporaryDirectory() as folder:
        write_images()
        write_models(Path(folder))
        version = json.loads((ROOT / "detector/model.json").read_bytes())["format_version"]
        write_results()
        write_reviews()
        if version > 1:
            write_drawn()
        keep(Path(folder), version)
    shutil.rmtree(ROOT)
