"""Score the bundled generalist with no labels, on the sets of `examples.py` with all classes as one.

python benchmarks/generalist.py ../shared/data LARGER_SETS [--sets colonies eggs]
"""

from dataclasses import replace

import numpy as np
from examples import READER, arguments, labelled, publish_sets
from ledger import Ledger, commit_name

from specks.core import geometry
from specks.inference.pipeline import Pipeline, PipelineOptions
from specks.metrics.matching import match
from specks.metrics.scores import score
from specks.model.folder import open_model

RANKING_FLOOR = 0.03


def scores_at(samples, size):
    """Return the scores at a given size or, with None, at the estimated one."""
    pipeline = Pipeline(open_model("generalist"), PipelineOptions(size=size, outlines=False))
    found = [one.ranked for one in pipeline.run_samples(samples, READER, RANKING_FLOOR)]
    return score(match(samples, found, 1), pipeline.cutoffs)[0]


def main():
    asked, ledger = arguments(__doc__).parse_args(), Ledger("generalist")
    for name in asked.sets:
        train, test, _ = labelled(asked.folders, name)
        test = [replace(one, objects=one.objects.with_columns(classes=None)) for one in test]
        size = float(np.median(np.concatenate([geometry.sizes(one.objects.boxes) for one in train])))
        alone, given = scores_at(test, None), scores_at(test, size)
        scores = [alone.ap50, alone.precision, alone.recall, given.ap50]
        ledger.record(name, {"commit": commit_name("HEAD"), "scores": scores, "size": size})
    header = ["AP50", "Precision", "Recall", "AP50 with `--size`"]
    publish_sets("generalist", header, {name: one["scores"] for name, one in ledger.items()}, ["{:.2f}"] * len(header))


if __name__ == "__main__":
    main()
