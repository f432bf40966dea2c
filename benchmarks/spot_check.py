"""Measure the spot check through `predict`, `spot_check` and the report's computation, with labels for a person.

    python benchmarks/spot_check.py counts WORK MODEL DATA [MODEL DATA ...] [--questions 30 60 100 200] [--scale S]
    python benchmarks/spot_check.py speed WORK MODEL DATA

Each folder of DATA is a specimen. `counts` prints the count error, and the coverage and median width of the intervals
of classes with 20 objects or more. A draw cannot be repeated, so each of `--draws` predicts the images under new
names. `speed` predicts 3,000 copies of the images, and draws their questions.

The labels answer by taking a box for a label's at an IoU of 0.5. The count error is the sum of |count - labelled| over
specimens and classes, as a share of all labels.
"""

import argparse
import time
from collections import Counter, defaultdict
from itertools import cycle
from pathlib import Path

import numpy as np

import specks
from specks.assays.analysis import AssayOptions, assess_source
from specks.assays.quantities import Quantities
from specks.assays.sources import read_counts
from specks.core import geometry
from specks.core.objects import Objects
from specks.labels import load

FIELDS = 3000


def answer(question, truth: Objects, names: list[str], iou: float) -> object:
    """Answer as the labels would, with no memory of the other questions."""
    box = np.array([question.box])
    if question.kind == "setup":
        return True
    if question.kind == "crop":
        overlaps = geometry.ious(truth.boxes, box)[:, 0]
        return names[truth.classes[overlaps.argmax()]] if overlaps.max(initial=0) >= iou else None
    missed = truth[geometry.ious(truth.boxes, question.marks).max(1, initial=0) < iou]
    centres = geometry.centres(missed.boxes)
    inside = ((centres >= box[0, :2]) & (centres < box[0, 2:])).all(1)
    return [(x, y, names[label]) for (x, y), label in zip(centres[inside], missed.classes[inside], strict=True)]


def linked(samples, folder: Path, names: list[str]) -> Path:
    for sample, name in zip(samples, names, strict=False):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).symlink_to(sample.path)
    return folder


def checked(model: str, data: Path, work: Path, draw: int, options: argparse.Namespace):
    """Yield the number of questions, the specimen's status, a class's row, and its labelled count."""
    dataset = load(data, specks.LabelOptions(ignore=tuple(options.ignore)))
    places = [f"{Path(one.name).parent.name or 'all'}/{draw}-{one.path.name}" for one in dataset.samples]
    images = linked(dataset.samples, work / "images", places)
    results = specks.predict(model, images, work / "results", scale=options.scale, outlines=False)
    truth = dict(zip(places, (one.objects for one in dataset.samples), strict=True))
    known = results.run.model.classes
    names = [name if name in known else known[0] for name in dataset.classes]
    labelled = Counter((place.split("/")[0], names[label]) for place, own in truth.items() for label in own.classes)
    for questions in options.questions:
        for question in specks.spot_check(results, questions, layout="fields") if questions else ():
            question.answer(answer(question, truth[question.image], names, options.iou))
        source = read_counts(results.folder, specks.LabelOptions(), None, None)
        for result in assess_source(source, AssayOptions("count", Quantities(layout="fields"), edges="all"))[0]:
            for row, *_ in result.by_class:
                yield questions, result.status, row, labelled[result.specimen.name, row.name]


def counts(options: argparse.Namespace) -> None:
    found = defaultdict(list)
    for draw in range(options.draws):
        for at, (model, data) in enumerate(zip(options.pairs[::2], options.pairs[1::2], strict=True)):
            for questions, *rest in checked(model, Path(data), options.work / f"{draw}-{at}", draw, options):
                found[questions].append(rest)
    for questions, own in found.items():
        error = sum(abs(row.count - true) for _, row, true in own) / sum(true for *_, true in own)
        large = [(row, true) for _, row, true in own if true >= 20 and row.count_high is not None]
        held = [row.count_low <= true <= row.count_high for row, true in large]
        widths = [(row.count_high - row.count_low) / true for row, true in large]
        present = sum(row.count > 0 and not true and row.status == "ok" for _, row, true in own)
        first = own[0][1].name
        print(
            f"{questions} questions: count error {error:.1%};",
            f"{np.mean(held):.1%} of {len(held)} intervals hold, median width {np.median(widths):.0%};" if held else "",
            f"absent classes present and ok: {present} of {sum(not true for *_, true in own)};",
            dict(Counter(status for status, row, _ in own if row.name == first)),
        )


def speed(options: argparse.Namespace) -> None:
    model, data = options.pairs
    samples = load(Path(data), specks.LabelOptions(ignore=tuple(options.ignore))).samples
    copies = zip(range(FIELDS), cycle(samples))
    names = [f"{at // len(samples)}-{Path(one.name).parent.name}/{one.path.name}" for at, one in copies]
    images, times = linked(cycle(samples), options.work / "images", names), [time.process_time()]
    results = specks.predict(model, images, options.work / "results")
    times.append(time.process_time())
    questions = sum(1 for _ in specks.spot_check(results))
    predicting, drawing = np.diff([*times, time.process_time()])
    print(f"CPU seconds: predict {predicting:.1f}, drawing {questions:,} questions {drawing:.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["counts", "speed"])
    parser.add_argument("work", type=Path, help="a new folder")
    parser.add_argument("pairs", nargs="+", metavar="MODEL DATA")
    parser.add_argument("--questions", type=int, nargs="+", default=[0, 30, 60, 100, 200])
    parser.add_argument("--draws", type=int, default=1)
    parser.add_argument("--scale", type=float)
    parser.add_argument("--iou", type=float, default=0.5, help="at which a box is a label's")
    parser.add_argument("--ignore", nargs="*", default=[])
    arguments = parser.parse_args()
    {"counts": counts, "speed": speed}[arguments.part](arguments)
