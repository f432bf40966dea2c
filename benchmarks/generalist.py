"""Score the bundled generalist.

    python benchmarks/generalist.py DATA_FOLDER [--tuning]

It rewrites its table in docs/benchmarks.md. With --tuning it uses training images, and records nothing.

All classes count as one, and dots are scored by distance. Precision and recall hold at the median size of each set's
training labels, and at the stored threshold.
"""

import argparse
from pathlib import Path

import numpy as np
from held_out import HELD_OUT, labelled
from ledger import Ledger, publish

from recipes.generalist import FOLDER, SIZE, one_class, usual_size
from specks.images import ImageReader
from specks.inference.pipeline import Pipeline, PipelineOptions
from specks.metrics.matching import match
from specks.metrics.scores import score
from specks.model.folder import open_model

MARROW_NUCLEUS = 28
RANKING_FLOOR = 0.03
READER = ImageReader()


def scored_images(data, name, tuning):
    """Return a set's images as one class, and its objects' usual size, which comes from its training images."""
    train, test = (list(map(one_class, samples)) for samples in labelled(data, name)[:2])
    size = MARROW_NUCLEUS if name == "marrow-points" else usual_size(train)
    return train[:: max(1, len(train) // HELD_OUT[name])] if tuning else test, size


def scores_at(model, samples, size):
    """Return the scores at a given size or, with None, at the estimated one, and the median size that was used."""
    pipeline = Pipeline(model.detector, PipelineOptions(size=size))
    predictions = pipeline.run_samples(samples, READER, RANKING_FLOOR)
    found = [(one.ranked, one.setup.object_size or SIZE) for one in predictions]
    ranked, sizes = zip(*found, strict=True)
    return score(match(samples, ranked, 1), pipeline.cutoffs)[0], float(np.median(sizes))


def benchmark(data, tuning):
    model, ledger, rows = open_model(FOLDER), Ledger("generalist"), []
    for name in HELD_OUT:
        samples, size = scored_images(data, name, tuning)
        (given, _), (estimated, estimate) = scores_at(model, samples, size), scores_at(model, samples, None)
        result = {"ap50": given.ap50, "precision": given.precision, "recall": given.recall}
        result |= {"ap50_estimated": estimated.ap50}
        rows.append([name, len(samples), f"{size:.0f}", f"{estimate:.0f}", *result.values()])
        if not tuning:
            ledger.record(name, result | {"images": len(samples), "size": size, "estimate": estimate})
    rows.append(["Mean", "", "", "", *np.mean([row[4:] for row in rows], 0)])
    rows = [[*row[:4], *(f"{figure:.3f}" for figure in row[4:])] for row in rows]
    header = ["Set", "Images", "Size, px", "Estimate", "AP50", "Precision", "Recall", "AP50 at the estimate"]
    if tuning:
        print(header, *rows, sep="\n")
    else:
        publish("benchmarks.md", "generalist", header, rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tuning", action="store_true")
    benchmark(**vars(parser.parse_args()))


if __name__ == "__main__":
    main()
