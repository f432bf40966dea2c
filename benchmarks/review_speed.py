"""Time the start of a review of 10,000 images, the answer to a click among 1,000, and panning 5,000 objects.

    python benchmarks/review_speed.py ../shared/data/urine WORK

WORK keeps the simulated fields between runs. The clicks are on copies of the labelled set's images, on its labels.
"""

import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np
from ledger import Ledger, processor, publish
from PIL import Image
from playwright.sync_api import sync_playwright

from specks.core import geometry
from specks.labels import load
from specks.simulate import field, write_fields

IMAGES, OBJECTS, DISTINCT, RUNS = 10_000, 5_000, 20, 3
FIELDS, ANSWERS = 1_000, 10
FOLDERS = {"few": f"{DISTINCT} labelled", "bare": f"{IMAGES:,} bare", "labelled": f"{IMAGES:,} labelled"}
TRANSPORT = httpx.HTTPTransport()  # Making one takes long enough to show in the times.

# Pans in a circle, one step a frame, and gives the milliseconds between frames.
PAN = """async (zoom) => {
    const {stage} = await import(document.querySelector("[type=module]").src.replace("main", "viewer"));
    stage.fit();
    stage.look(stage.middle, stage.zoom * zoom);
    await new Promise((resume) => setTimeout(resume, 700));
    const times = [];
    for (let frame = 0; frame <= 150; frame++) {
        stage.panBy([6 * Math.cos(frame / 12), 6 * Math.sin(frame / 12)]);
        times.push(await new Promise(requestAnimationFrame));
    }
    return times.slice(1).map((time, at) => time - times[at]);
}"""


def make_inputs(work):
    if (work / "crowd" / "boxes.csv").exists():
        return
    write_fields(work / "few", DISTINCT, seed=0)
    for folder in ("bare", "labelled/images", "labelled/labels", "crowd"):
        (work / folder).mkdir(parents=True)
    shutil.copy(work / "few" / "classes.txt", work / "labelled")
    for number in range(IMAGES):
        name = f"field-{number % DISTINCT + 1:03}"
        for kind, suffix, folder in (("images", "jpg", "bare"), ("images", "jpg", ""), ("labels", "txt", "")):
            copy = work / (folder or f"labelled/{kind}") / f"{number:05}.{suffix}"
            os.link(work / "few" / kind / f"{name}.{suffix}", copy)
    pixels, objects = field(0, (640, 480), count=50)
    Image.fromarray(np.tile(pixels, (11, 10, 1))).save(work / "crowd" / "slide.jpg")
    corners = [(640 * x, 480 * y) * 2 for y in range(11) for x in range(10)]
    boxes = np.concatenate([objects.boxes + corner for corner in corners])[:OBJECTS]
    assert len(boxes) == OBJECTS
    header = "image,class,x_min,y_min,x_max,y_max"
    np.savetxt(work / "crowd" / "boxes.csv", boxes, "slide.jpg,oocyst" + ",%.1f" * 4, header=header, comments="")


@contextmanager
def served(folder):
    """The link and the API of a fresh review."""
    with TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "specks", "review", folder, "--no-browser", "--edits", f"{scratch}/edits"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
            try:
                link = httpx.URL(server.stdout.readline().strip())
                options = {"base_url": f"http://{link.netloc.decode()}/api/", "transport": TRANSPORT}
                with httpx.Client(
                    **options, headers={"Authorization": f"Bearer {link.params['token']}"}, timeout=60
                ) as api:
                    yield str(link), api
            finally:
                server.kill()  # Its worker ends with it.


def start(browser, folder):
    """Seconds from the command to its link, to a first saved edit through the API, and to an editable page."""
    began = time.perf_counter()
    with served(folder) as (_, api):
        seconds = {"link": time.perf_counter() - began}
        (row,) = api.get("images").json()["images"][:1]
        api.post("edits", json={"changes": [{"image": row["image"], "revision": 0, "done": True}]}).raise_for_status()
        seconds["saved"] = time.perf_counter() - began
    with browser.new_page(viewport={"width": 1280, "height": 720}) as page:
        began = time.perf_counter()
        with served(folder) as (link, _):
            page.goto(link, wait_until="commit")
            while not page.locator("#done:enabled").count():  # Playwright's own waiting backs off to half a second.
                time.sleep(0.05)
            return seconds | {"editable": time.perf_counter() - began}


def answers(data, work):
    """Milliseconds from each click, and from each rejection, to the open image's new proposals."""
    dataset = load(data)
    samples = dataset.labelled("train")
    first = min(samples, key=lambda sample: abs(len(sample.objects) - 2 * ANSWERS))
    (work / "clicks").mkdir(exist_ok=True)
    for number in range(FIELDS):
        shutil.copyfile((samples[number % len(samples)] if number else first).path, work / "clicks" / f"{number}.jpg")
    times, which = {"click": [], "answer": []}, {"image": "0.jpg"}
    with served(work / "clicks") as (_, api):
        for name in dataset.classes:
            api.post("classes", json={"name": name})
        picture = api.get("image", params=which | {"shown": True}).json()
        api.post("proposals", params=which)  # as the page does
        for turn in range(2 * ANSWERS):
            time.sleep(1)  # A person looks, and the other images are searched meanwhile.
            began = time.perf_counter()
            if turn < ANSWERS:
                usual = float(np.median(geometry.sizes(first.objects.boxes[:turn]))) if turn else None
                question = {"point": geometry.centres(first.objects.boxes[turn]).tolist(), "size": usual}
                item = api.post("outline", params=which, json=question).json()
                item |= {"id": f"p{turn}", "label": dataset.classes[first.objects.classes[turn]]}
            elif waiting := [one for one in picture["items"] if one["state"] == "proposed"]:
                item = {key: waiting[-1][key] for key in ("id", "label", "box")}
                item |= {"state": "rejected" if turn % 2 else "accepted", "offered": dict(item)}
            else:
                break
            change = which | {"revision": picture["revision"], "items": [item]}
            api.post("edits", json={"changes": [change]}).raise_for_status()
            picture = api.post("proposals", params=which).raise_for_status().json()
            times["click" if turn < ANSWERS else "answer"].append(1000 * (time.perf_counter() - began))
    return times


@contextmanager
def training(data):
    """Train on every core at the lowest priority, as the app does when it fine-tunes."""
    with TemporaryDirectory() as scratch:
        command = ["nice", "-n", "19", sys.executable, "-m", "specks", "train", data, "--out", f"{scratch}/model"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as trainer:
            try:
                time.sleep(15)  # It reads its images first.
                yield
                assert trainer.poll() is None
            finally:
                trainer.kill()


def main(data, work):
    make_inputs(work)
    ledger = Ledger("review-speed")
    ledger.record("answers", answers(data, work) | {"processor": processor()})
    with training(data):
        ledger.record("answers while training", answers(data, work) | {"processor": processor()})
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name in FOLDERS:
            runs = [start(browser, work / name) for _ in range(RUNS)]
            ledger.record(name, {key: np.median([run[key] for run in runs]) for key in runs[0]})
        with served(work / "crowd") as (link, _), browser.new_page(viewport={"width": 1280, "height": 720}) as page:
            page.goto(link)
            page.locator("#result .line").wait_for()  # The server is idle from then on.
            for zoom in (1, 8):
                ledger.record(f"pan {zoom}", {"fps": 1000 / np.mean(page.evaluate(PAN, zoom))})
    rows = [
        [title, *(f"{ledger[name][key]:.1f} s" for key in ("link", "saved", "editable"))]
        for name, title in FOLDERS.items()
    ]
    publish("benchmarks.md", "review-start", ["Images", "Link", "An edit saved, by the API", "Page editable"], rows)
    rows = [["The first click"], ["Later clicks"], ["Accepting or rejecting"]]
    for times in (ledger["answers"], ledger["answers while training"]):
        for row, own in zip(rows, (times["click"][:1], times["click"][1:], times["answer"]), strict=True):
            row.append(f"{np.median(own):,.0f} ms" + f" (at most {max(own):,.0f})" * (len(own) > 1))
    publish("benchmarks.md", "review-answers", ["To the open image's new proposals", "Median", "While training"], rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
