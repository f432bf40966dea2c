"""Time the first view of 10,000 images, and panning an image of 5,000 objects, in headless Chromium.

    python benchmarks/review_speed.py WORK

WORK keeps the simulated fields between runs. Run it on a quiet machine.
"""

import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from ledger import Ledger, processor, publish
from PIL import Image
from playwright.sync_api import sync_playwright

from specks.simulate import field, write_fields

IMAGES, OBJECTS, DISTINCT, RUNS = 10_000, 5_000, 20, 3

# Pans in a circle, one step a frame, and gives the milliseconds between frames.
PAN = """async (zoom) => {
    const {stage} = await import(document.querySelector("script").src.replace("main", "viewer"));
    stage.fit();
    stage.look(stage.toImage(stage.middle), stage.zoom * zoom);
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
def opened(browser, folder):
    """The page, and the seconds from the command's start to its link, its first image, and its labels."""
    with TemporaryDirectory() as scratch, browser.new_page(viewport={"width": 1366, "height": 768}) as page:
        command = [sys.executable, "-m", "specks", "review", folder, "--no-browser", "--edits", f"{scratch}/edits"]
        began = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
            try:
                link = server.stdout.readline().strip()
                seconds = [time.perf_counter() - began]
                page.goto(link, wait_until="commit")
                for selector in ("canvas[data-shown]", "#done:enabled"):
                    # Playwright's own waiting backs off to half a second between looks.
                    while not page.locator(selector).count():
                        time.sleep(0.025)
                    seconds.append(time.perf_counter() - began)
                yield page, seconds
            finally:
                server.terminate()


def main(work):
    make_inputs(work)
    ledger = Ledger("review-speed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name in ("bare", "labelled"):
            runs = []
            for _ in range(RUNS):
                with opened(browser, work / name) as (_, seconds):
                    runs.append(seconds)
            medians = dict(zip(("link", "image", "editable"), np.median(runs, 0), strict=True))
            ledger.record(name, medians | {"processor": processor()})
        with opened(browser, work / "crowd") as (page, _):
            for zoom in (1, 3, 8):
                gaps = page.evaluate(PAN, zoom)
                ledger.record(f"pan {zoom}", {"fps": 1000 / np.mean(gaps), "slow_ms": np.percentile(gaps, 95)})
    rows = [
        [f"{IMAGES:,} {name} images", *(f"{ledger[name][key]:.1f} s" for key in ("link", "image", "editable"))]
        for name in ("bare", "labelled")
    ]
    publish("review.md", "start", ["From the start of the command", "Link", "First image", "Ready to edit"], rows)
    rows = [
        [title, f"{ledger[f'pan {zoom}']['fps']:.0f}", f"{ledger[f'pan {zoom}']['slow_ms']:.0f} ms"]
        for zoom, title in ((1, "All in view"), (3, "3 times closer"), (8, "8 times closer"))
    ]
    publish("review.md", "pan", [f"Panning {OBJECTS:,} objects", "Frames a second", "95% of frames within"], rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
