"""Score, time and draw the bundled outliner.

    python benchmarks/outliner.py score DATA_FOLDER [--tuning]
    python benchmarks/outliner.py speed
    python benchmarks/outliner.py draw DATA_FOLDER PICTURE.png

`score` and `speed` print their tables and store them. With --tuning, the sets that the outliner never saw are
scored on their training parts, and nothing is recorded.

A jittered box has each side moved by 5% of its length (standard deviation), and a loose one is a fifth wider. A click
falls near the middle, with the image's median size, off by about 25%, or with none. A refused click scores 0.
"""

import argparse
import time
import tracemalloc
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from held_out import labelled
from ledger import Ledger, processor, publish

from recipes.outliner import SHARES, corpus, loaded
from recipes.scene_pool import loosened
from recipes.scenes import scene
from specks.core import geometry
from specks.core.measure import mean_intensities, measure
from specks.core.objects import Objects
from specks.images import ImageReader
from specks.inference.outliner import UNSURE, OutlinerStage
from specks.metrics.outlines import polygon, shape_ious

TUNING_IMAGES = {"sperm-seg": 25, "eggs": 61, "yeast": 2, "nuclei": 15, "phase-cells": 2, "axons": 1}
SCORED = ("sperm-seg", "eggs", "yeast", "nuclei", "phase-cells", "axons")
DRAWN = (
    "urine",
    "bccd",
    "malaria",
    "busi",
    "idrid",
    "ct-nodules",
    "corpus/blood",
    "corpus/chamber",
    "corpus/live-dead",
    "corpus/live-sperm",
)
READER = ImageReader()


def scored_samples(data, name, tuning):
    if name == "nuclei" and not tuning:
        return loaded(data / "corpus/nuclei").labelled("test")[::4]
    if name in SHARES:
        return corpus(data, name, validation=True)
    return labelled(data, name)[0 if tuning else 1]


def dice(a, b):
    iou = shape_ious(polygon(a), polygon(b))
    return 2 * iou / (1 + iou)


def ellipse(box):
    angles = np.linspace(0, 2 * np.pi, 64, endpoint=False)
    return geometry.centres(box) + geometry.extents(box) / 2 * np.column_stack([np.cos(angles), np.sin(angles)])


def score_set(stage, samples):
    """Return mean Dice coefficients with each label's largest piece, and how well the unsure outlines are told."""
    rng, rows = np.random.default_rng(0), []
    for sample in (sample for sample in samples if len(sample.objects)):
        boxes = sample.objects.boxes
        truths = [max(outline, key=lambda ring: polygon(ring).area) for outline in sample.objects.outlines]
        jittered = boxes + np.tile(geometry.extents(boxes), 2) * rng.normal(0, 0.05, boxes.shape)
        clicks = np.array([polygon(ring).representative_point().coords[0] for ring in truths])
        clicks += geometry.extents(boxes).min(1, keepdims=True) * rng.normal(0, 0.08, clicks.shape)
        with READER.view_sample(sample) as view:
            tries = [stage(view, Objects.of(one)) for one in (boxes, jittered, loosened(boxes, 1.2))]
            tries.append(stage.at_clicks(view, clicks, np.median(geometry.sizes(boxes)) * rng.lognormal(0, 0.25)))
            tries.append(stage.at_clicks(view, clicks))
        for index, truth in enumerate(truths):
            dices = [dice(one.outlines[index][0], truth) if one.outlines[index] else 0 for one in tries]
            rows.append([*dices, dice(ellipse(boxes[index]), truth), tries[0].outline_scores[index] < UNSURE])
    table = np.array(rows)
    unsure = table[:, -1] > 0
    return dict(
        zip(("box", "jittered", "loose", "click", "bare_click", "ellipse", "unsure"), table.mean(0), strict=True)
    ) | {
        "objects": len(table),
        "when_unsure": table[unsure, 0].mean() if unsure.any() else None,
    }


def score(data, tuning):
    stage, ledger = OutlinerStage(), Ledger("outliner")
    for name in SCORED:
        result = score_set(stage, scored_samples(data, name, tuning)[: TUNING_IMAGES[name] if tuning else None])
        if tuning:
            print(name, {key: value and round(float(value), 3) for key, value in result.items()})
        else:
            ledger.record(name, result)
    if not tuning:
        rows = [
            [
                name,
                f"{one['objects']:,}",
                *(f"{one[key]:.3f}" for key in ("box", "ellipse", "jittered", "loose", "click", "bare_click")),
                f"{one['unsure']:.1%}" + (f" ({one['when_unsure']:.2f})" if one["unsure"] else ""),
            ]
            for name, one in ((name, ledger[name]) for name in SCORED)
        ]
        header = [
            "Set",
            "Objects",
            "True box",
            "Ellipse in the box",
            "Jittered box",
            "Loose box",
            "Click",
            "Click, no size",
        ]
        header.append("Unsure (their Dice)")
        publish("benchmarks.md", "outliner-dice", header, rows)


def speed():
    """Time the stage and `measure` on one tile of touching objects, repeated to fill larger and larger images."""
    stage, ledger, rows = OutlinerStage(), Ledger("outliner"), []
    tiles = [scene([1, number], object_size=24) for number in range(16)]
    for across in (2, 4, 13, 19):
        places = [(tiles[n % len(tiles)], 256 * np.array(divmod(n, across)[::-1])) for n in range(across**2)]
        pixels = np.vstack([np.hstack([t[0] for t, _ in places[n : n + across]]) for n in range(0, across**2, across)])
        objects = Objects.of(np.vstack([tile[1].boxes + np.tile(corner, 2) for tile, corner in places]))
        with READER.view(pixels) as view:
            seconds = []
            for _ in range(5):
                began = time.process_time()
                measure(found := stage(view, objects))
                mean_intensities(found, view.size, partial(view.source.read, 0))
                seconds.append(time.process_time() - began)
            tracemalloc.start()
            stage(view, objects)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        result = {"ms": min(seconds) * 1000 / len(objects), "peak_mb": peak / 1e6, "processor": processor()}
        ledger.record(f"speed/{across}", result | {"objects": len(objects)})
        rows.append([f"{len(objects):,}", f"{result['ms']:.3f}", f"{result['peak_mb']:.0f}"])
    publish("benchmarks.md", "outliner-speed", ["Objects in the image", "CPU ms an object", "Peak MB of arrays"], rows)


def draw(data, picture, side=112, columns=14):
    """Draw a row of outlines for each set, from its true boxes: green, or red where the outliner is unsure."""
    stage, rng, rows = OutlinerStage(), np.random.default_rng(0), []
    sets = [scored_samples(data, name, True) for name in SCORED] + [loaded(data / name).labelled() for name in DRAWN]
    for samples in sets:
        row, samples = [], [sample for sample in samples if len(sample.objects)]
        reader = READER.suited_to(sample.path for sample in samples[:20])
        for sample in rng.choice(samples, columns):
            with reader.view_sample(sample) as view:
                found, box = stage(view, sample.objects), rng.choice(sample.objects.boxes)
                region = geometry.squares(geometry.centres(box), 2 * geometry.extents(box).max() + 4).astype(int)
                row.append(view.read(tuple(region.tolist()), (side, side)))
            for outline, expected in zip(found.outlines, found.outline_scores, strict=True):
                rings = [
                    (((r - region[:2]) * side / geometry.extents(region) - 0.5) * 8).astype(np.int32) for r in outline
                ]
                cv2.polylines(
                    row[-1], rings, True, (255, 0, 0) if expected < UNSURE else (0, 255, 0), 1, cv2.LINE_AA, 3
                )
        rows.append(np.hstack(row))
    cv2.imwrite(str(picture), np.vstack(rows)[..., ::-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["score", "speed", "draw"])
    parser.add_argument("paths", nargs="*", type=Path)
    parser.add_argument("--tuning", action="store_true")
    arguments = parser.parse_args()
    parts = {"score": lambda data: score(data, arguments.tuning), "speed": speed, "draw": draw}
    parts[arguments.part](*arguments.paths)


if __name__ == "__main__":
    main()
