"""Train for 30 seconds on three whole images of each set that the generalist never saw, and score the test images.

    python benchmarks/three_images.py DATA_FOLDER WORK_FOLDER [--seeds N] [--starts ...] [--released SRC] [--tuning]

`imagenet` takes as many steps as `generalist` did. `released` runs the specks in SRC, the `src` folder of a checkout of
0.1.0. A stopped run goes on, and the table of docs/benchmarks.md is rewritten.
"""

import argparse
import csv
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
from held_out import HELD_OUT, labelled
from ledger import Ledger, publish

from specks.core import geometry
from specks.images import ImageReader
from specks.inference.detection import RANKING_FLOOR
from specks.inference.pipeline import Pipeline, PipelineOptions
from specks.metrics.matching import is_dot, match, under_every_class
from specks.metrics.scores import score
from specks.model.folder import open_model

STARTS = {"generalist": "From the generalist", "imagenet": "From ImageNet, equal steps", "released": "0.1.0"}


def write_labels(samples, classes, folder):
    """Copy the images, and write their boxes or dots as a table. Return the options that read it."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    dots, rows = is_dot(samples[0].objects.boxes).all(), []
    for number, sample in enumerate(samples):
        name = shutil.copyfile(sample.path, folder / f"{number}{sample.path.suffix}").name
        boxes = geometry.centres(sample.objects.boxes) if dots else sample.objects.boxes
        rows += [[name, classes[label], *box] for label, box in zip(sample.objects.classes, boxes, strict=True)]
        rows += [[name, "ignored", *box] for box in sample.ignore]
    with (folder / "labels.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [["image", "class", *(("x", "y") if dots else ("xmin", "ymin", "xmax", "ymax"))], *rows]
        )
    return ["--exif", "viewer", *(["--ignore", "ignored"] if any(row[1] == "ignored" for row in rows) else [])]


def scored(folder, samples, classes):
    model = open_model(folder)
    labels = np.array([classes.index(name) for name in model.card.classes])
    pipeline = Pipeline(model, PipelineOptions(outlines=False))
    found = [prediction.ranked for prediction in pipeline.run_samples(samples, ImageReader(), RANKING_FLOOR)]

    def matched(found):
        return match(samples, [replace(objects, classes=labels[objects.classes]) for objects in found], len(classes))

    cutoffs = np.ones(len(classes))
    cutoffs[labels] = model.card.cutoffs()
    scores = score(matched(found), cutoffs, matched(map(under_every_class, found)))[0]
    return {"ap50": scores.ap50, "count": scores.found / scores.objects, "steps": model.read_record().steps}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--starts", nargs="*", choices=STARTS, default=["generalist", "imagenet"])
    parser.add_argument("--released", type=Path)
    parser.add_argument("--tuning", action="store_true", help="score other training images, and record nothing")
    arguments, ledger = parser.parse_args(), Ledger("three-images")
    for name in HELD_OUT:
        train, test, classes = labelled(arguments.data, name)
        for seed, start in product(range(arguments.seeds), arguments.starts):
            if (key := f"{name}/{start}/{seed}") in ledger and not arguments.tuning:
                continue
            order = [train[i] for i in np.random.default_rng(seed).permutation(len(train)) if len(train[i].objects)]
            data, out = arguments.work / "data", arguments.work / key.replace("/", "-")
            options = [*write_labels(order[:3], classes, data), "--seed", seed, "--out", out, "--overwrite"]
            if start == "imagenet":
                options += ["--imagenet", "--steps", ledger[f"{name}/generalist/{seed}"]["steps"]]
            else:
                options += ["--minutes", 0.5]
            source = {"PYTHONPATH": str(arguments.released)} if start == "released" else {}
            command = [sys.executable, "-m", "specks", "train", data, *map(str, options)]
            if subprocess.run(command, env=os.environ | source, stdout=subprocess.DEVNULL, check=not source).returncode:
                continue  # 0.1.0 refuses dots
            if arguments.tuning:
                print(key, scored(out, order[3 : 3 + HELD_OUT[name]], classes), flush=True)
            else:
                ledger.record(key, scored(out, test, classes))
    rows = []
    for start, title in STARTS.items():
        runs = [[one["ap50"] for key, one in ledger.items() if key.startswith(f"{name}/{start}/")] for name in HELD_OUT]
        if means := [np.mean(own) for own in runs if own]:
            cells = [f"{np.mean(own):.2f}" if own else "refused" for own in runs]
            rows.append([title, max(map(len, runs)), *cells, f"{np.mean(means):.3f}"])
    publish("benchmarks.md", "three-images", ["Start", "Seeds", *HELD_OUT, "Mean"], rows)


if __name__ == "__main__":
    main()
