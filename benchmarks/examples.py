"""Learn from five scattered examples a class, on sets that the generalist never saw.

    python benchmarks/examples.py ../shared/data LARGER_SETS [--seeds 3] [--sets colonies eggs]

LARGER_SETS is the folder that ../shared/data/more.py writes. Examples are labels of the training images, drawn at
random. The saved model is scored on other images. `review_replay.py` goes on from one example, through patches.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from ledger import publish

from specks.core import geometry
from specks.core.objects import Objects
from specks.images import ImageReader
from specks.inference.pipeline import Pipeline, PipelineOptions
from specks.labels import LabelOptions, load
from specks.metrics.matching import match, under_every_class
from specks.metrics.scores import score
from specks.training.examples.learner import FAINTEST, Learner

READER = ImageReader()
SETS = {
    "colonies": ("colonies/train", "colonies/test", 10),
    "seeds-1": ("seeds/kind-1", None, 3),
    "yeast": ("yeast/train", "yeast/test", 4),
    "seeds-2": ("seeds/kind-2", None, 3),
    "seeds-3": ("seeds/kind-3", None, 3),
    "eggs": ("eggs", None, 30),
    "urine-b": ("urine-patients/b/known", "urine-patients/b/new", 40),
}
"""Each set's training and test folder, and how many images are scored. With one folder, its last images are."""
MOST_IMAGES = 60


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


def from_examples(train, test, classes, seed):
    rng, learner = np.random.default_rng(seed), Learner(READER)
    every = [(sample, sample.objects[at : at + 1]) for sample in train for at in range(len(sample.objects))]
    labels = np.array([one.classes[0] for _, one in every])
    marks = {one: replace(one, objects=Objects.of(), ignore=one.ignore[:0], labelled=False) for one in train}
    for label in np.unique(labels):
        for sample, one in (every[at] for at in rng.permutation(np.flatnonzero(labels == label))[:5]):
            marks[sample] = replace(marks[sample], objects=Objects.join([marks[sample].objects, one]))
    learner.fit(classes, [one for one in marks.values() if len(one.objects)], list(marks.values()))
    with TemporaryDirectory() as folder:
        return scores_of(learner.save(Path(folder) / "model"), test, classes)


def arguments(description):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", type=Path, nargs=2)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--sets", nargs="*", default=list(SETS))
    return parser


def cells(runs):
    """Return the mean AP50 and the mean size of the count's error, from (seeds, 2) scores."""
    ap50, error = np.abs(runs).mean(0)
    return [f"{ap50:.2f}", f"{error:.0%}"]


def main():
    asked, rows = arguments(__doc__).parse_args(), []
    for name in asked.sets:
        data = labelled(asked.folders, name)
        runs = [from_examples(*data, seed) for seed in range(asked.seeds)]
        print(name, np.round(runs, 3).tolist(), flush=True)
        rows.append([name, *cells(runs)])
    if asked.sets == list(SETS):
        publish("benchmarks.md", "examples", ["Set", "AP50", "Error of the count"], rows)


if __name__ == "__main__":
    main()
