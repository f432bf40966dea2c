"""How often a report's 95% intervals hold the labels' value, and how wide they are.

    python benchmarks/model_error.py DATA MODEL [MODEL ...] [--ignore CLASS] [--split val]

The fields of the test split are dealt at random into specimens of 3 and of 10. Each class of each is one trial of the
count per image and, with several classes, one of its share. A model with no errors for them is validated on the
`val` split. With `--split val`, one half of that split validates the model and the other is dealt.
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from specks.assays.methods import assess
from specks.assays.results import Counting
from specks.assays.specimens import Specimen
from specks.core.progress import SILENT
from specks.evaluation.data import prepare_data
from specks.inference.pipeline import Pipeline, PipelineOptions
from specks.labels import LabelOptions
from specks.metrics.errors import measure_errors
from specks.model.folder import open_model
from specks.results.fields import Field

SIZES = (3, 10)
SPECIMENS = 60
COMMON = 10
"""Widths are for classes with this many labels in the specimen. With fewer, sampling alone is over 130%."""


def trials(labelled: list[Field], predicted: list[Field], classes: tuple[str, ...], counting: Counting) -> None:
    random, seen = np.random.default_rng(0), defaultdict(list)
    for size in SIZES:
        for _ in range(SPECIMENS):
            dealt = random.permutation(len(labelled))[:size]
            truth, found = (Specimen("", tuple(fields[at] for at in dealt)) for fields in (labelled, predicted))
            rows = (
                assess("count", *case).rows for case in ((truth, classes), (found, classes), (found, classes, counting))
            )
            for true, alone, row in zip(*rows, strict=True):
                if None not in (true.value, row.value):
                    held = [one.low <= true.value <= one.high for one in (row, alone)]
                    widths = [
                        (one.high - one.low) / true.value if true.count >= COMMON else np.nan for one in (row, alone)
                    ]
                    seen[row.unit].append([*held, *widths, row.status == "ok"])
    for unit, table in seen.items():
        held, held_alone, width, width_alone, ok = np.array(table, float).T
        print(
            f"  {unit}: held {held.mean():.1%} (sampling alone {held_alone.mean():.1%}); median width "
            f"{np.nanmedian(width):.0%} of the value ({np.nanmedian(width_alone):.0%}); ok {ok.mean():.0%}, of which "
            f"held {held @ ok / max(ok.sum(), 1):.1%}; {len(held)} trials"
        )


def main(data: Path, models: list[str], ignore: list[str], split: str) -> None:
    options = LabelOptions(ignore=tuple(ignore))
    dataset = prepare_data([data], options, SILENT, seed=0)
    for name in models:
        model = open_model(name)
        card, pipeline = model.card, Pipeline(model, PipelineOptions(outlines=False))
        labels = np.array([card.classes.index(one) if card.classes[1:] else 0 for one in dataset.classes])
        val, test = (
            [
                replace(s, objects=s.objects.with_columns(classes=labels[s.objects.classes]))
                for s in dataset.labelled(part)
            ]
            for part in ("val", "test")
        )
        errors = card.errors if set(dataset.classes) <= set(card.classes) else None
        if split == "val":
            val, test, errors = val[: len(val) // 2], val[len(val) // 2 :], None
        samples = test if errors else [*test, *val]
        found = [prediction.objects for prediction in pipeline.run_samples(samples, options.reader(dataset))]
        errors = errors or measure_errors(val, found[len(test) :], card.classes, card.cutoffs())
        # What lies in an ignore region is neither right nor wrong.
        labelled, predicted = (
            [Field(replace(s, objects=own)).within(outside=s.ignore) for s, own in zip(test, objects, strict=False)]
            for objects in ([s.objects for s in test], found)
        )
        overall = errors.of(range(len(card.classes)))
        print(f"{data.name}, {model.name}: {len(test)} fields; recall {overall.recall:.2f} in validation")
        members = {one: (label,) for label, one in enumerate(card.classes)}
        trials(labelled, predicted, card.classes, Counting(by_model=True, errors=errors, members=members))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--ignore", action="append", default=[])
    parser.add_argument("--split", choices=("val", "test"), default="test")
    main(**vars(parser.parse_args()))
