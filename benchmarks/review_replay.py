"""Replay the review loop on urine, with its published labels standing in for the person.

    python benchmarks/review_replay.py ../shared/data/urine WORK

The images of `train` are served bare, and edits, training and the order of images all go through the app's API. The
loop ends when AP50 on the published `val` reaches the target; `test` is scored once, after that. Then, with no
proposals, every box is drawn in as many images taken at random, and one model is trained for as many steps.
A stopped run goes on from WORK, which holds the edits and the models.
"""

import resource
import shutil
import sys
import time
from itertools import accumulate
from pathlib import Path

import httpx
import numpy as np
from ledger import Ledger, processor, publish

import specks
from specks.app.models import models_folder
from specks.core import geometry
from specks.labels import LabelOptions, load
from specks.labels.edits import Reviewed, find_edits

TARGET = 0.70
BATCHES = (20, 20, 30, 40, 60)
"""The images that are finished before each training."""
STEPS = 300
KEPT, SAME = 0.7, 0.3
"""A proposal's box is left alone from the first IoU with its label, and moved from the second. Below, it is wrong."""


def corrections(proposals, sample, classes):
    """What a person would send for one image."""
    labels = [(classes[label], box.tolist()) for label, box in zip(sample.objects.classes, sample.objects.boxes)]  # noqa: B905
    items = [{"id": one["id"], "label": one["label"], "box": one["box"], "state": "rejected"} for one in proposals]
    drawn = {at: {"id": f"p{at}", "label": label, "box": box} for at, (label, box) in enumerate(labels)}
    overlaps = geometry.ious(np.reshape([one["box"] for one in proposals], (-1, 4)), sample.objects.boxes)
    while overlaps.size and (best := overlaps.max()) >= SAME:
        at, true = np.unravel_index(overlaps.argmax(), overlaps.shape)
        right = drawn.pop(true)
        items[at] |= {"label": right["label"], "state": "accepted"} | ({"box": right["box"]} if best < KEPT else {})
        overlaps[at], overlaps[:, true] = 0, 0
    return [*items, *drawn.values()]


class Replay:
    def __init__(self, dataset, images, edits):
        self.dataset, self.images, self.edits = dataset, images, edits
        self.truth = {sample.path.name: sample for sample in dataset.labelled("train")}

    def round(self, finished, steps):
        """Finish images until there are `finished`, and train."""
        with (
            specks.review(self.images, browser=False, labels=LabelOptions(edits=self.edits)) as review,
            httpx.Client(base_url=f"http://127.0.0.1:{review.port}/api/", params={"token": review.token}) as api,
        ):
            api.timeout = None
            known = [one["name"] for one in settled(api)["classes"]]
            for name in (name for name in self.dataset.classes if name not in known):
                api.post("classes", json={"name": name}).raise_for_status()
            rows = api.get("images").json()["images"]
            waiting = [rows[at] for at in np.random.default_rng(0).permutation(len(rows))]
            waiting = sorted((row for row in waiting if row["status"] != "done"), key=lambda row: -row["usefulness"])
            for row in waiting[: finished - (len(rows) - len(waiting))]:
                self._finish(api, row["image"])
            before = child_minutes()
            api.post("training", json={"steps": steps}).raise_for_status()
            state = settled(api)
        assert state["training"]["phase"] == "finished", state["training"]
        edits = find_edits(self.images, self.edits)
        done = [key for key, picture in edits.pictures.items() if picture.done]
        reviewed = Reviewed.of((edits.pictures[key] for key in done), len(done))
        return {
            "model": state["model"],
            "images": len(done),
            "boxes": sum(len(self.truth[name].objects) for name, _ in done),
            **{kind: getattr(reviewed, kind) for kind in ("accepted", "added", "changed", "removed")},
            "steps": steps,
            "cpu_minutes": child_minutes() - before,
            "processor": processor(),
        }

    def scored(self, result, split):
        """Over all the set's classes: one that the model has not met yet scores 0."""
        scores = specks.evaluate(models_folder(self.edits) / result["model"], self.dataset, split=split).classes
        return result | {split: np.mean([scores[n].ap50 if n in scores else 0 for n in self.dataset.classes])}

    def _finish(self, api, name):
        picture = api.get("image", params={"image": name}).json()
        items = corrections(picture["items"], self.truth[name], self.dataset.classes)
        change = {"image": name, "revision": picture["revision"], "items": items, "done": True}
        api.post("edits", json={"changes": [change]}).raise_for_status()


def settled(api):
    while True:
        state = api.get("state").json()
        if state["ready"] and state["training"]["phase"] != "running" and not state["proposing"]["running"]:
            return state
        time.sleep(1)


def child_minutes():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (usage.ru_utime + usage.ru_stime) / 60


def show(ledger, keys):
    def row(title, one, minutes):
        edits = f"{one['added'] + one['changed'] + one['removed']} ({one['added']}, {one['changed']}, {one['removed']})"
        scores = (f"{one[split]:.3f}" if split in one else "" for split in ("val", "test"))
        return [title, one["images"], one["boxes"], edits, f"{minutes:.1f}", *scores]

    minutes = accumulate(ledger[key]["cpu_minutes"] for key in keys)
    rows = [row(key.capitalize(), ledger[key], spent) for key, spent in zip(keys, minutes, strict=True)]
    if "drawing" in ledger:
        rows.append(row("Every box drawn, random images", ledger["drawing"], ledger["drawing"]["cpu_minutes"]))
    header = ["", "Images", "Objects", "Edits (drawn, changed, deleted)", "CPU minutes", "AP50, val", "AP50, test"]
    publish("review.md", "replay", header, rows)


def main(data, work):
    ledger, dataset, images = Ledger("review-replay"), load(data, LabelOptions(exif="stored")), work / "images"
    images.mkdir(parents=True, exist_ok=True)
    for sample in dataset.labelled("train"):
        shutil.copy(sample.path, images)

    def measure(key, replay, finished, steps):
        if key not in ledger:
            ledger.record(key, replay.round(finished, steps))
        score(key, replay, "val")

    def score(key, replay, split):
        if split not in ledger[key]:
            ledger.record(key, replay.scored(ledger[key], split))

    loop, drawing = (Replay(dataset, images, work / f"{name}.sqlite") for name in ("loop", "drawing"))
    keys = []
    for number, finished in enumerate(accumulate(BATCHES), 1):
        keys.append(f"round {number}")
        measure(keys[-1], loop, finished, STEPS)
        show(ledger, keys)
        if ledger[keys[-1]]["val"] >= TARGET:
            break
    score(keys[-1], loop, "test")
    show(ledger, keys)
    measure("drawing", drawing, finished, sum(ledger[key]["steps"] for key in keys))
    score("drawing", drawing, "test")
    show(ledger, keys)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
