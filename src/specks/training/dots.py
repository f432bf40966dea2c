"""Work out how large objects are that were marked only by dots, so that the dots can teach a detector."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from specks.core import geometry
from specks.core.dataset import Dataset, Sample
from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.images import ImageReader
from specks.inference.outliner import OutlinerStage

MOST_DOTS, DOT_MARGIN = 30, 1.25
"""The dots of a class that are outlined, and how much wider than an outline people draw a box."""


def with_squares(dataset: Dataset, sizes: dict[str, float]) -> Dataset:
    """Turn each dot of a class in `sizes` into a square of that side. Other dots stay, and are ignored."""

    def squared(sample: Sample) -> Sample:
        known = np.array([name in sizes for name in sample.point_classes], bool)
        names, others = (tuple(compress(sample.point_classes, which)) for which in (known, ~known))
        boxes = geometry.squares(sample.points[known], np.array([sizes[name] for name in names])[:, None])
        objects = Objects.join([sample.objects, Objects.of(boxes, [dataset.classes.index(name) for name in names])])
        return replace(sample, objects=objects, points=sample.points[~known], point_classes=others)

    return replace(dataset, samples=tuple(map(squared, dataset.samples)))


def size_at_dots(samples: Sequence[Sample], name: str, reader: ImageReader) -> float:
    """Estimate the side, in pixels, of the boxes of one class by outlining the objects under some of its dots."""
    outliner, found = OutlinerStage(), Objects.of()
    for sample in samples:
        dots = sample.points[np.array(sample.point_classes, object) == name][: MOST_DOTS - len(found)]
        if len(dots):
            with reader.view_sample(sample) as view:
                found = Objects.join([found, outliner.at_clicks(view, dots)])
    if not len(found := found[found.outline_scores > 0]):
        raise SpecksError(f"Nothing can be seen at the dots of {name!r}. Check them with 'specks inspect --out'.")
    return DOT_MARGIN * float(np.median(geometry.sizes(found.boxes)))
