"""The page of `specks inspect`."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, zip_longest
from pathlib import Path

import numpy as np

from specks.core.dataset import Sample
from specks.core.errors import SpecksError
from specks.labels.audit.inspection import PERCENTILES, Inspection
from specks.labels.audit.variation import EXAMPLES, Example
from specks.reports.label_plots import label_plots
from specks.reports.page import MOST_CLASSES, MOST_ROWS, write_page
from specks.reports.pictures import MOST_DRAWN, Overlay, crop, overlay, thumbnail

SAMPLES = 12
"""The images that are drawn, and the pairs of duplicates. Up to a third are those whose labels were moved."""
EXAMPLES_SHOWN = 5
"""Of the most typical, and as many of the most unusual."""


def write_inspection(path: Path, inspection: Inspection, title: str) -> None:
    dataset = inspection.dataset
    plots, correlogram = label_plots(dataset.labelled()) if inspection.census.total.objects else ({}, None)
    ranked = sorted(inspection.pairs, key=lambda pair: (not pair.leak, not pair.disagreement, -pair.similarity))
    samples = {(sample.name, sample.frame): sample for sample in dataset.samples}
    pictured = [
        (pair, *(_drawn(inspection, samples[key], 380) for key in zip((pair.a, pair.b), pair.frames, strict=True)))
        for pair in ranked[:SAMPLES]
    ]
    write_page(
        path,
        "inspect.html",
        title=title,
        inspection=inspection,
        census=inspection.census,
        classes=dataset.classes,
        percentiles=PERCENTILES,
        samples=[(s, shown) for s in _spread(inspection) if (shown := _drawn(inspection, s, 760))],
        most_drawn=MOST_DRAWN,
        plots=plots,
        correlogram=correlogram,
        examples=dict(_examples(inspection)),
        example_count=EXAMPLES,
        pictured=list(filter(all, pictured)),
        pairs=ranked[:MOST_ROWS],
        note_limit=MOST_ROWS,
    )


def _spread(inspection: Inspection) -> list[Sample]:
    """Choose images to draw: those whose labels were moved, then a seeded sample of each class in turn."""
    everything = inspection.dataset.samples
    samples = inspection.dataset.labelled() or everything
    moved = {note.file for note in inspection.notes if note.kind in ("exif-turned", "resized-labels")}
    kinds: dict[object, list[Sample]] = defaultdict(list)
    for index in np.random.default_rng(0).permutation(len(samples)):
        sample = samples[index]
        marks = [("points", bool(len(sample.points))), ("ignore", bool(len(sample.ignore))), ("tag", sample.tag)]
        for kind in [*set(sample.objects.classes.tolist()), *(mark for mark in marks if mark[1])] or ["negative"]:
            kinds[kind].append(sample)
    # One negative says all that negatives can, and so does one unlabelled image.
    negatives = kinds.pop("negative", [])
    bare = [*negatives[:1], *[sample for sample in everything if not sample.labelled][:1]]
    doubtful = [sample for sample in samples if sample.name in moved][: SAMPLES // 3]
    turns = filter(None, chain(*zip_longest(*sorted(kinds.values(), key=len))))
    marked = list(dict.fromkeys([*doubtful, *turns]))[: SAMPLES - len(bare)]
    return list(dict.fromkeys([*marked, *bare, *negatives]))[:SAMPLES]


def _drawn(inspection: Inspection, sample: Sample, side: int) -> Overlay | None:
    """Draw a sample's labels, or return None for a broken image, which the notes name."""
    with suppress(SpecksError), inspection.reader.view_sample(sample) as view:
        size = (sample.width, sample.height)
        side = min(side, 2 * max(size))
        return overlay(view, size, sample.objects, ignore=sample.ignore, points=sample.points, side=side)
    return None


def _examples(inspection: Inspection) -> Iterator[tuple[str, list[list[tuple[Sample, Overlay]]]]]:
    """Yield crops of each class's most typical and most unusual examples."""

    def shown(example: Example, name: str) -> tuple[Sample, Overlay]:
        sample, box = example
        size = (sample.width, sample.height)
        with inspection.reader.view_sample(sample) as view:
            if inspection.census.total.objects:
                return sample, crop(view, size, np.array(box), inspection.dataset.classes.index(name))
            return sample, Overlay(thumbnail(view, size, 96))

    for name, variation in list(inspection.variation.items())[:MOST_CLASSES]:
        count = min(EXAMPLES_SHOWN, len(variation.examples) // 2)
        ends = (variation.examples[:count], variation.examples[-count:])
        yield name, [[shown(example, name) for example in end] for end in ends]
