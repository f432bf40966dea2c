"""Dots as labels. Scoring takes a box with no extent for a dot, and pairs it by distance."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from specks.core import geometry
from specks.core.dataset import Dataset, Sample
from specks.core.objects import Objects
from specks.metrics.matching import is_dot

WIDEST = 0.05
"""Of an image's longer side: the widest square that stands for a second reader's dot."""


def with_dots(dataset: Dataset, scored: Iterable[str]) -> Dataset:
    """Make objects of a data set's points. Those of a class outside it and `scored` stay ignore regions."""
    wanted = {name.casefold() for name in (*dataset.classes, *scored)}
    names = {name for sample in dataset.samples for name in sample.point_classes if name.casefold() in wanted}
    classes = (*dataset.classes, *sorted(names - set(dataset.classes)))

    def dotted(sample: Sample) -> Sample:
        if not (chosen := np.array([name in names for name in sample.point_classes], bool)).any():
            return sample
        called = np.array(sample.point_classes, object)
        dots = Objects.of(geometry.squares(sample.points[chosen], 0), list(map(classes.index, called[chosen])))
        objects = Objects.join([sample.objects, dots])
        return replace(sample, objects=objects, points=sample.points[~chosen], point_classes=tuple(called[~chosen]))

    return replace(dataset, samples=tuple(map(dotted, dataset.samples)), classes=classes)


def sized_for(sample: Sample, found: Objects) -> Objects:
    """Where both sides are dots, neither has a size. Give those `found` squares as wide as the labels lie apart."""
    dots, places = is_dot(found.boxes), sample.objects.boxes[is_dot(sample.objects.boxes), :2]
    if not (dots.any() and len(places)):
        return found
    side = min(np.median(KDTree(places).query(places, 2)[0][:, 1]), WIDEST * max(sample.width, sample.height))
    return replace(found, boxes=np.where(dots[:, None], geometry.squares(found.boxes[:, :2], side), found.boxes))
