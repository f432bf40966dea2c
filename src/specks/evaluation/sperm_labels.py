"""Labelled sperm heads, from fields in which the heads, or their parts, are marked."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import shapely

from specks.core import geometry
from specks.core.dataset import Dataset, Sample
from specks.core.measure import Shape
from specks.core.objects import Objects
from specks.labels import sperm_names as names
from specks.labels.splits import linked
from specks.metrics.outlines import outline_shapes

SEAM = 0.04
"""Gaps between a head's parts are closed up to about twice this share of its size."""


@dataclass(frozen=True, eq=False)
class SpermLabel:
    """One head, in the pixels of its image."""

    box: np.ndarray
    outline: np.ndarray | None = None
    acrosome: np.ndarray | None = None
    """A point in or on it."""
    name: str | None = None

    @property
    def direction(self) -> np.ndarray | None:
        """The unit vector from the outline's centroid towards the acrosome, where both are labelled."""
        if self.outline is None or self.acrosome is None:
            return None
        towards = self.acrosome - Shape.of(self.outline).centroid
        reach = float(np.hypot(*towards))
        return towards / reach if reach > 0.02 * geometry.sizes(self.box) else None


def class_names(dataset: Dataset) -> list[str]:
    """Return the names in the labels that say something of a head's class."""
    classes, samples = dataset.classes, dataset.labelled()
    used = {classes[label] for sample in samples for label in sample.objects.classes}
    used = {name for name in used if not names.is_other_part(name)} if used else {s.tag for s in samples if s.tag}
    return [name for name in dict.fromkeys([*classes, *sorted(used)]) if name in used and names.says_class(name)]


def head_boxes(dataset: Dataset) -> Dataset:
    """Return the data set as heads are trained and scored on it: each head is one object of one class."""
    samples = tuple(_with_head_boxes(sample, dataset.classes) for sample in dataset.samples)
    return replace(dataset, samples=samples, classes=(names.HEAD,))


def _with_head_boxes(sample: Sample, classes: Sequence[str]) -> Sample:
    heads = [label for label in labels_of(sample, classes) if not names.is_not_a_head(label.name)]
    objects = Objects.of([h.box for h in heads], outlines=[[] if h.outline is None else [h.outline] for h in heads])
    regions = np.array([names.key(name) != "acrosome" for name in sample.point_classes], bool)
    kept = tuple(name for name, keep in zip(sample.point_classes, regions, strict=True) if keep)
    points = sample.points[regions] if len(regions) else sample.points
    return replace(sample, objects=objects, points=points, point_classes=kept)


def labels_of(sample: Sample, classes: Sequence[str]) -> list[SpermLabel]:
    """Join parts into heads: those that share a group, and an acrosome with the head that it touches."""
    objects = sample.objects
    objects = objects[np.array([not names.is_other_part(classes[label]) for label in objects.classes], bool)]
    called = [classes[label] for label in objects.classes]
    shapes = outline_shapes(objects)
    shapes = np.where(shapely.area(shapes) > 0, shapes, shapely.box(*objects.boxes.T))
    caps = [index for index, name in enumerate(called) if names.key(name) == "acrosome"]
    bodies = [index for index in range(len(objects)) if index not in caps]
    ties: list[list[object]] = [[i, *[("group", group)] * bool(group >= 0)] for i, group in enumerate(objects.groups)]
    for cap in caps if bodies else ():
        gaps = shapely.distance(shapes[cap], [shapes[body] for body in bodies])
        if objects.groups[cap] < 0 and gaps.min() <= 2 * SEAM * geometry.sizes(objects.boxes[cap]):
            ties[cap].append(bodies[gaps.argmin()])
    points = zip(sample.points, sample.point_classes, strict=False)
    tips = [shapely.Point(point) for point, name in points if names.key(name) == "acrosome"]
    labels = []
    for members in linked(ties):
        name = next((called[index] for index in members if names.says_class(called[index])), None)
        outlined = all(len(objects.outlines[index]) for index in members)
        marks = [shapes[index].centroid for index in members if index in caps] or tips
        for piece in _joined([shapes[index] for index in members]):
            ring = np.array(piece.exterior.coords[:-1])
            near = [mark for mark in marks if piece.distance(mark) <= 2 * SEAM * piece.area**0.5]
            acrosome = np.array(near[0].coords[0]) if len(near) == 1 else None
            labels.append(SpermLabel(geometry.bounds(ring), ring if outlined else None, acrosome, name))
    return labels


def _joined(parts: list[shapely.Geometry]) -> Iterator[shapely.Polygon]:
    """Yield one polygon, or one for each head of a sperm that has two."""
    whole = shapely.union_all(parts)
    seam = SEAM * whole.area**0.5
    closed = whole.buffer(seam, quad_segs=4).buffer(-seam, quad_segs=4) if len(parts) > 1 else whole.buffer(0)
    pieces = shapely.get_parts(closed)
    return (piece for piece in pieces if piece.area > 0.2 * max(shapely.area(pieces)))
