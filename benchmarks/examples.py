"""Outline first clicks and learn from five scattered examples a class, on sets that the generalist never saw.

    python benchmarks/examples.py ../shared/data LARGER_SETS [--seeds 3] [--sets colonies eggs]

LARGER_SETS is the folder that ../shared/data/more.py writes. Examples are labels of the training images, drawn at
random. The saved model is scored on other images. A wrong example is a box of the usual size on background: the table
gives how far the count moves when it joins seven right ones. A click falls near the middle of a label, with no size.
`review_replay.py` goes on from one example, through patches.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from ledger import Ledger, commit_name, publish

from specks.core import geometry
from specks.core.objects import Objects
from specks.images import ImageReader
from specks.inference.outliner import OutlinerStage
from specks.inference.pipeline import Pipeline, PipelineOptions
from specks.labels import LabelOptions, load
from specks.metrics.matching import match, under_every_class
from specks.metrics.outlines import polygon
from specks.metrics.scores import score
from specks.training.examples.learner import FAINTEST, Learner

READER = ImageReader()
SETS = {
    "colonies": ("colonies/train", "colonies/test", 10),
    "seeds-1": ("seeds/kind-1", None, 3),
    "seeds-2": ("seeds/kind-2", None, 3),
    "yeast": ("yeast/train", "yeast/test", 4),
    "urine-b": ("urine-patients/b/known", "urine-patients/b/new", 40),
    "seeds-3": ("seeds/kind-3", None, 3),
    "eggs": ("eggs", None, 30),
    "tissue-nuclei": ("tissue-nuclei/train", "tissue-nuclei/test", 20),
}
"""Each set's training and test folder, and how many images are scored. With one folder, its last images are."""
HELD_BACK = 3
"""The last sets guide no choice."""
MOST_IMAGES, CLICKS = 40, 100


def labelled(folders, name):
    """Return a set's training images, its test images and its classes."""
    *places, scored = SETS[name]
    root = next(folder for folder in folders if (folder / places[0]).is_dir())
    sets = [load(root / place, LabelOptions(ignore=("other",) * (name == "urine-b"))) for place in places if place]
    train, test = ([_without_specks(one) for one in own.labelled()] for own in (sets[0], sets[-1]))
    train, test = (train, test) if len(sets) > 1 else (train[:-scored], test[-scored:])
    assert sets[0].classes == sets[-1].classes
    return _spread(train, MOST_IMAGES), _spread(test, scored), sets[0].classes


def _spread(samples, most):
    return [samples[at] for at in np.linspace(0, len(samples) - 1, min(most, len(samples)), dtype=int)]


def _without_specks(sample):
    """Drop the stray pixels of a mask."""
    return replace(sample, objects=sample.objects[geometry.sizes(sample.objects.boxes) > 3])


def scores_of(model, samples, classes):
    """Return AP50, and the error of the total count. A class that the model lacks scores nothing."""
    pipeline, own = (
        Pipeline(model, PipelineOptions(outlines=False)),
        np.array([*map(classes.index, model.card.classes)]),
    )
    predictions = list(pipeline.run_samples(samples, READER, FAINTEST))

    def renumbered(objects):
        return objects.with_columns(classes=own[objects.classes], probabilities=None)

    found = [renumbered(one.ranked) for one in predictions]
    ranking = match(samples, [renumbered(under_every_class(one.ranked)) for one in predictions], len(classes))
    ap50 = score(match(samples, found, len(classes)), np.full(len(classes), 0.5), ranking)[0].ap50
    counted = sum(
        np.sum(~geometry.contains(sample.ignore, geometry.centres(one.objects.boxes)).any(0))
        for sample, one in zip(samples, predictions, strict=True)
    )
    return ap50, float(counted / sum(len(sample.objects) for sample in samples) - 1)


def drawn(samples, rng):
    """Return each label with its image, in a random order."""
    every = [(sample, sample.objects[at : at + 1]) for sample in samples for at in range(len(sample.objects))]
    return [every[at] for at in rng.permutation(len(every))]


def fitted(learner, train, classes, examples):
    marks = {one: replace(one, objects=Objects.of(), ignore=one.ignore[:0], labelled=False) for one in train}
    for sample, one in examples:
        marks[sample] = replace(marks[sample], objects=Objects.join([marks[sample].objects, one]))
    learner.fit(classes, [one for one in marks.values() if len(one.objects)], list(marks.values()))
    return learner


def from_examples(learner, train, test, classes, rng):
    every = drawn(train, rng)
    examples = [one for label in range(len(classes)) for one in [p for p in every if p[1].classes[0] == label][:5]]
    with TemporaryDirectory() as folder:
        return scores_of(fitted(learner, train, classes, examples).save(Path(folder) / "model"), test, classes)


def harm_of_a_wrong_example(learner, train, test, classes, rng):
    *right, (sample, last) = drawn(train, rng)[:8]
    places = rng.uniform(0.25, 0.75, (1000, 2)) * (sample.width, sample.height)
    boxes = geometry.squares(places, np.median([geometry.sizes(one.boxes) for _, one in right]))
    stray = boxes[geometry.intersections(boxes, np.r_[sample.objects.boxes, sample.ignore]).sum(1).argmin()]
    counts = []
    for examples in (right, [*right, (sample, Objects.of(stray, last.classes))]):
        fitted(learner, train, classes, examples)
        counts.append(sum(len(learner.propose(one, outlines=False).objects) for one in test))
    return counts[1] / max(counts[0], 1) - 1


def clicks_on(objects, rng):
    """Return a point near the middle of each object."""
    points = geometry.centres(objects.boxes)
    for at, outline in enumerate(objects.outlines):
        if outline:
            points[at] = max(map(polygon, outline), key=lambda piece: piece.area).representative_point().coords[0]
    return points + geometry.extents(objects.boxes).min(1, keepdims=True) * rng.normal(0, 0.08, points.shape)


def first_clicks(test, rng):
    """Return the share of clicks whose outline has its label's box, at an IoU of 0.5."""
    chosen, outliner, hits = drawn(test, rng)[:CLICKS], OutlinerStage(), []
    for sample in dict(chosen):
        objects = Objects.join([one for own, one in chosen if own is sample])
        with READER.view_sample(sample) as view:
            found = outliner.at_clicks(view, clicks_on(objects, rng))
        hits += [*(geometry.ious(found.boxes, objects.boxes).diagonal() >= 0.5) & (found.outline_scores > 0)]
    return float(np.mean(hits))


def arguments(description):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", type=Path, nargs=2)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--sets", nargs="*", default=list(SETS))
    return parser


def publish_sets(name, header, figures, cells):
    """Publish each set's `figures` and their means, once every set has them. `cells` take as many as they name."""
    if figures.keys() >= SETS.keys():
        rows = {one: figures[one] for one in SETS}
        means = {"Mean of all": [*SETS], f"Mean of the last {HELD_BACK}": [*SETS][-HELD_BACK:]}
        rows |= {title: np.mean([figures[one] for one in names], 0) for title, names in means.items()}
        lines = [[one, *"|".join(cells).format(*row).split("|")] for one, row in rows.items()]
        publish("benchmarks.md", name, ["Set", *header], lines)


def main():
    asked, ledger = arguments(__doc__).parse_args(), Ledger("examples")
    for name in asked.sets:
        data, learner = labelled(asked.folders, name), Learner(READER)
        rngs = list(map(np.random.default_rng, range(asked.seeds)))
        result = {"commit": commit_name("HEAD"), "five": [from_examples(learner, *data, rng) for rng in rngs]}
        result["wrong"] = [harm_of_a_wrong_example(learner, *data, rng) for rng in rngs]
        ledger.record(name, result | {"clicks": first_clicks(data[1], np.random.default_rng(0))})
    figures = {
        n: [*np.abs(one["five"]).mean(0), np.abs(one["wrong"]).mean(), one["clicks"]] for n, one in ledger.items()
    }
    header = ["Five examples", "Moved by a wrong example", "Right first clicks"]
    publish_sets("examples", header, figures, ["{:.2f}, {:.0%}", "{:.0%}", "{:.0%}"])


if __name__ == "__main__":
    main()
