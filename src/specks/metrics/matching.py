"""Pair detections with labels, by COCO's rules but with no cap on their number.

A label whose box has no extent is a dot, and is paired by distance: see `overlapping`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from specks.core import geometry
from specks.core.dataset import Sample
from specks.core.objects import Objects

HIT_IOU = 0.5
"""The least IoU at which a detection hits a label."""
IOUS = np.linspace(HIT_IOU, 0.95, 10)
AREAS = {"all": (0, np.inf), "small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, np.inf)}
HIT, FALSE, UNSCORED = 1, 0, -1
_LOW, _HIGH = np.array(list(AREAS.values())).T


@dataclass(frozen=True, eq=False)
class Matches:
    """Every detection of a set of images, the best score first, and what became of it."""

    images: np.ndarray
    """(D,) index of each detection's image."""
    classes: np.ndarray
    scores: np.ndarray
    outcomes: np.ndarray
    """(D, areas, IoUs): HIT, FALSE or UNSCORED."""
    overlaps: np.ndarray
    """(D,) IoU with the label matched at 0.5, or 0."""
    truth: np.ndarray
    """(images, classes, areas) number of labelled objects."""

    @property
    def outcome(self) -> np.ndarray:
        """(D,) the outcome at IoU 0.5, over all sizes."""
        return self.outcomes[:, 0, 0]

    @property
    def true_counts(self) -> np.ndarray:
        """(images, classes)"""
        return self.truth[..., 0]

    def counted(self, thresholds: np.ndarray) -> np.ndarray:
        """(D,) whether each reaches its threshold, of (classes,) or (images, classes)."""
        return self.scores >= np.broadcast_to(thresholds, self.true_counts.shape)[self.images, self.classes]

    def tally(self, chosen: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        """(images, classes) number of the chosen detections, or the sum of their `values`."""
        counts = np.zeros_like(self.true_counts, None if values is None else float)
        np.add.at(counts, (self.images[chosen], self.classes[chosen]), 1 if values is None else values[chosen])
        return counts


def match(samples: Sequence[Sample], found: Sequence[Objects], class_count: int) -> Matches:
    """Match the detections of each image to its labels. Both sides must number their classes alike."""
    found = [objects[np.argsort(-objects.scores, kind="stable")] for objects in found]
    outcomes, overlaps, _ = zip(*(match_image(s, f) for s, f in zip(samples, found, strict=True)), strict=True)
    truth = np.zeros((len(samples), class_count, len(AREAS)), np.int64)
    for counts, sample in zip(truth, samples, strict=True):
        np.add.at(counts, sample.objects.classes, _in_range(sample.objects.boxes))
    every = Objects.join(found)
    order = np.argsort(-every.scores, kind="stable")
    images = np.repeat(np.arange(len(found)), [len(objects) for objects in found])
    columns = images, every.classes, every.scores, np.concatenate(outcomes), np.concatenate(overlaps)
    images, classes, scores, outcome, overlap = (column[order] for column in columns)
    return Matches(images, classes, scores, outcome, overlap, truth)


def under_every_class(found: Objects, floor: float = 0.001) -> Objects:
    """Repeat each object under every class, scored by score times probability, as average precision expects.

    Other classes than its own must reach `floor`. An object with no probabilities stays as it is.
    """
    joint = found.scores[:, None] * found.probabilities
    known = (joint > 0).any(1)
    is_own = np.arange(joint.shape[1]) == found.classes[:, None]
    rows, classes = np.nonzero(known[:, None] & ((joint >= floor) | is_own))
    return Objects.join([found[~known], replace(found[rows], classes=classes, scores=joint[rows, classes])])


def is_dot(boxes: np.ndarray) -> np.ndarray:
    return np.logical_not(geometry.extents(boxes).any(-1))


def as_dots(sample: Sample) -> Sample:
    """Return the sample with a dot at the centre of each label, so that it is matched by distance."""
    dots = geometry.squares(geometry.centres(sample.objects.boxes), 0)
    return replace(sample, objects=Objects.of(dots, sample.objects.classes))


def _in_range(boxes: np.ndarray) -> np.ndarray:
    area = geometry.areas(boxes)[:, None]
    return (area >= _LOW) & (area <= _HIGH)


def match_image(sample: Sample, found: Objects) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Match detections sorted by falling score. Return the outcomes, and at IoU 0.5 the IoU and the label or -1."""
    labels = sample.objects
    outcomes = np.full((len(found), len(AREAS), len(IOUS)), FALSE, np.int8)
    outcomes[~_in_range(found.boxes)] = UNSCORED
    overlaps, partners = np.zeros(len(found)), np.full(len(found), -1)
    counted, taken = _in_range(labels.boxes)[..., None], np.zeros((len(labels), len(AREAS), len(IOUS)), bool)
    rows, columns, ious = overlapping(found.boxes, labels.boxes)
    order = np.lexsort((columns, ious, rows))  # a detection's best label comes last; COCO gives a tie to the later
    waiting = order[((ious >= HIT_IOU) & (found.classes[rows] == labels.classes[columns]))[order]]
    while len(waiting):
        # Detections choose in order of score. All that have no earlier rival for any label can choose at once.
        earliest = np.full(len(labels), len(found))
        np.minimum.at(earliest, columns[waiting], rows[waiting])
        later = np.isin(rows[waiting], rows[waiting][earliest[columns[waiting]] < rows[waiting]])
        pairs, waiting = waiting[~later], waiting[later]
        free = ~taken[columns[pairs]] & (ious[pairs, None, None] >= IOUS)
        # Labels of the size that is scored come first.
        ranks = np.where(free, np.arange(len(pairs))[:, None, None] + len(pairs) * counted[columns[pairs]], -1)
        best = np.maximum.reduceat(ranks, np.flatnonzero(np.diff(rows[pairs], prepend=-1)))
        _, area, level = np.nonzero(best >= 0)
        won = pairs[best[best >= 0] % len(pairs)]
        taken[columns[won], area, level] = True
        outcomes[rows[won], area, level] = np.where(counted[columns[won], area, 0], HIT, UNSCORED)
        won = won[area + level == 0]
        overlaps[rows[won]], partners[rows[won]] = ious[won], columns[won]
    outcomes[(outcomes == FALSE) & excused(sample, found.boxes)[:, None]] = UNSCORED
    return outcomes, overlaps, partners


def touching(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted indices into `a` and `b` of each pair of boxes that meet, in near linear time."""
    import shapely  # a model's card imports this module, and prediction starts faster without shapely

    rows, columns = shapely.STRtree(shapely.box(*b.T)).query(shapely.box(*a.T))
    order = np.lexsort((columns, rows))
    return rows[order], columns[order]


def overlapping(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the indices into `a` and `b` of each pair of boxes that meet, and their IoU.

    Between a dot and a box, closeness stands in for IoU: 1 at the centre, and 0.5 on the ellipse that the box holds.
    """
    rows, columns = touching(a, b)
    a, b = a[rows], b[columns]
    shared = _shared(a, b)
    ious = shared / np.maximum(geometry.areas(a) + geometry.areas(b) - shared, 1e-12)
    offsets = (geometry.centres(a) - geometry.centres(b)) / (geometry.extents(a) + geometry.extents(b)).clip(1e-12)
    return rows, columns, np.where(is_dot(a) | is_dot(b), 1 - np.hypot(*offsets.T), ious)


def neighbours(a: np.ndarray, b: np.ndarray) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """Map each box of `a` that meets some of `b` to their indices and IoUs."""
    rows, columns, ious = overlapping(a, b)
    edges = np.flatnonzero(np.diff(rows, prepend=-1, append=-1)).tolist()
    return {int(rows[start]): (columns[start:end], ious[start:end]) for start, end in pairwise(edges)}


def holding(boxes: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the box and the point for each point that lies in a box."""
    rows, columns = touching(boxes, geometry.squares(points, 0))
    inside = (points[columns] < boxes[rows, 2:]).all(1)
    return rows[inside], columns[inside]


def _shared(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return geometry.areas(np.hstack([np.maximum(a[:, :2], b[:, :2]), np.minimum(a[:, 2:], b[:, 2:])]))


def excused(sample: Sample, boxes: np.ndarray) -> np.ndarray:
    """Tell whether each box lies in an ignore region or holds a point, as (D, IoUs)."""
    inside, (rows, regions) = np.zeros(len(boxes)), touching(boxes, sample.ignore)
    np.maximum.at(inside, rows, _shared(boxes[rows], sample.ignore[regions]) / geometry.areas(boxes[rows]).clip(1e-12))
    inside[holding(boxes, sample.points)[0]] = 1
    return inside[:, None] >= IOUS
