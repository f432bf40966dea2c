"""Pair detections with labels, by COCO's rules but with no cap on their number."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from specks.core import geometry
from specks.core.dataset import Sample
from specks.core.objects import Objects

IOUS = np.linspace(0.5, 0.95, 10)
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


def _in_range(boxes: np.ndarray) -> np.ndarray:
    area = geometry.areas(boxes)[:, None]
    return (area >= _LOW) & (area <= _HIGH)


def match_image(sample: Sample, found: Objects) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Match detections sorted by falling score. Return the outcomes, and at IoU 0.5 the IoU and the label or -1."""
    labels = sample.objects
    outcomes = np.full((len(found), len(AREAS), len(IOUS)), FALSE, np.int8)
    outcomes[~_in_range(found.boxes)] = UNSCORED
    overlaps, partners = np.zeros(len(found)), np.full(len(found), -1)
    counted = _in_range(labels.boxes).T[:, None]
    taken = np.zeros((len(AREAS), len(IOUS), len(labels)), bool)
    for index, (near, iou) in neighbours(found.boxes, labels.boxes, IOUS[0]).items():
        alike = labels.classes[near] == found.classes[index]
        if not alike.any():
            continue
        near, iou = near[alike][::-1], iou[alike][::-1]  # COCO gives a tie to the later label
        free = ~taken[..., near] & (iou >= IOUS[:, None])
        best = np.where(free, iou + counted[..., near], -1).argmax(-1)  # labels of the size scored come first
        area, level = np.nonzero(free.any(-1))
        label = near[best[area, level]]
        taken[area, level, label] = True
        outcomes[index, area, level] = np.where(counted[area, 0, label], HIT, UNSCORED)
        if free[0, 0].any():
            overlaps[index], partners[index] = iou[best[0, 0]], label[0]
    excused = _excused(sample, found.boxes)[:, None]
    outcomes[(outcomes == FALSE) & excused] = UNSCORED
    return outcomes, overlaps, partners


def touching(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted indices into `a` and `b` of each pair of boxes that meet, in near linear time."""
    import shapely  # a model's card imports this module, and prediction starts faster without shapely

    rows, columns = shapely.STRtree(shapely.box(*b.T)).query(shapely.box(*a.T))
    order = np.lexsort((columns, rows))
    return rows[order], columns[order]


def neighbours(a: np.ndarray, b: np.ndarray, least: float = 0) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """Map each box of `a` that meets some of `b` by an IoU of `least`, in order, to their indices and those IoUs."""
    rows, columns = touching(a, b)
    shared = _shared(a[rows], b[columns])
    ious = shared / np.maximum(geometry.areas(a)[rows] + geometry.areas(b)[columns] - shared, 1e-12)
    rows, columns, ious = (values[ious >= least] for values in (rows, columns, ious))
    edges = np.flatnonzero(np.diff(rows, prepend=-1, append=-1)).tolist()
    return {int(rows[start]): (columns[start:end], ious[start:end]) for start, end in pairwise(edges)}


def holding(boxes: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the box and the point for each point that lies in a box."""
    rows, columns = touching(boxes, geometry.squares(points, 0))
    inside = (points[columns] < boxes[rows, 2:]).all(1)
    return rows[inside], columns[inside]


def _shared(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return geometry.areas(np.hstack([np.maximum(a[:, :2], b[:, :2]), np.minimum(a[:, 2:], b[:, 2:])]))


def _excused(sample: Sample, boxes: np.ndarray) -> np.ndarray:
    """Tell whether each box lies in an ignore region or holds a point, as (D, IoUs)."""
    inside, (rows, regions) = np.zeros(len(boxes)), touching(boxes, sample.ignore)
    np.maximum.at(inside, rows, _shared(boxes[rows], sample.ignore[regions]) / geometry.areas(boxes[rows]).clip(1e-12))
    inside[holding(boxes, sample.points)[0]] = 1
    return inside[:, None] >= IOUS
