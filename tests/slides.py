"""Specimens for the assays' tests: in memory, or as labelled folders."""

import csv
from pathlib import Path

import numpy as np
from PIL import Image

from specks.assays.quantities import Quantities
from specks.assays.specimens import Counting, Field, Specimen
from specks.core.dataset import Sample
from specks.core.objects import Objects
from specks.metrics.errors import ModelErrors


def grid(count, side=10):
    """Boxes that keep clear of each other, and of the frame of a 200 px image."""
    corners = np.array([(10 + 15 * (at % 12), 10 + 15 * (at // 12 % 12)) for at in range(count)]).reshape(-1, 2)
    return np.hstack([corners, corners + side])


def field(boxes=(), classes=None, scores=None, size=(1000, 1000), pixel_size=None, name="a.png", **facts):
    objects = Objects.of(grid(boxes) if isinstance(boxes, int) else boxes, classes, scores)
    return Field(Sample(name, Path(name), *size, objects, pixel_size=pixel_size), **facts)


def specimen(*fields, name="ewe", **quantities):
    return Specimen(name, fields, Quantities(**quantities))


def model(confusion=((98, 2), (2, 0)), classes=("oocyst",), images=20, **facts):
    """What a report knows of a model. `confusion` has the background last."""
    errors = confusion and ModelErrors(images=images, confusion=confusion)
    return Counting(by_model=True, errors=errors, members={name: (at,) for at, name in enumerate(classes)}, **facts)


def labelled(folder, counts, classes=("oocyst",)):
    """A noisy 200 px image with YOLO labels for each name. A count is of the first class; a list, of each."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "classes.txt").write_text("\n".join(classes), encoding="utf-8")
    for seed, (name, count) in enumerate(counts.items()):
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.random.default_rng(seed).integers(150, 220, (200, 200), np.uint8)).save(path)
        labels = np.repeat(np.arange(np.size(count)), count)
        lines = [
            f"{c} {(x + 5) / 200} {(y + 5) / 200} 0.05 0.05\n"
            for c, (x, y, *_) in zip(labels, grid(len(labels)), strict=True)
        ]
        path.with_suffix(".txt").write_text("".join(lines))
    return folder


def table(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))
