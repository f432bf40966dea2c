"""CPU seconds of loading, `inspect` and `convert`, at a usual size and at ten times that.

    python benchmarks/labels.py [../shared/data]

Made-up sets grow along one axis at a time. Given the folder of real data, it times loading three of its sets.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

import specks
from specks.labels import load

AXES = {
    "images": ((1, 100, 10), (1, 1000, 10)),
    "specimen folders": ((50, 2, 10), (500, 2, 10)),
    "objects in an image": ((1, 4, 1000), (1, 4, 10000)),
}
"""Folders, images in each and objects in each of those, at both sizes."""


def seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def make(root: Path, folders: int, images: int, objects: int) -> None:
    """Write YOLO labels as LabelImg does, with a list of classes in each folder and names that recur."""
    random = np.random.default_rng(0)
    for folder in (root / f"ewe{number}" for number in range(folders)):
        folder.mkdir(parents=True)
        (folder / "classes.txt").write_text("egg\n")
        for number in range(images):
            pixels = cv2.resize(random.integers(0, 256, (12, 16), np.uint8), (128, 96), interpolation=cv2.INTER_CUBIC)
            cv2.imwrite(str(folder / f"{number}.jpg"), pixels)
            rows = (f"0 {x:.5f} {y:.5f} 0.1 0.1\n" for x, y in random.uniform(0.1, 0.9, (objects, 2)))
            (folder / f"{number}.txt").write_text("".join(rows))


def timings(shape: tuple[int, int, int]) -> dict[str, float]:
    with TemporaryDirectory() as folder:
        data, coco = Path(folder, "data"), Path(folder, "coco")
        make(data, *shape)
        return {
            "load YOLO": seconds(load, data),
            "convert": seconds(specks.convert, data, "coco", coco),
            "load COCO": seconds(load, coco),
            "inspect": seconds(specks.inspect, data),
        }


if __name__ == "__main__":
    timings((2, 2, 2))  # Imports.
    for name in ("urine", "malaria", "corpus/nuclei") if sys.argv[1:] else ():
        print(f"load {name}: {seconds(load, Path(sys.argv[1], name)):.2f} s", flush=True)
    for axis, shapes in AXES.items():
        usual, large = map(timings, shapes)
        for step, before in usual.items():
            print(f"{axis}, {step}: {before:.2f} s, {large[step]:.2f} s, {large[step] / before:.1f} times", flush=True)
