"""Pair detections with labels, by COCO's rules but with no cap on their number."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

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
    """Both sides must number their classes alike."""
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
    """For detections by falling score: the outcomes, and at IoU 0.5 the overlap and the label's index or -1."""
    labels = sample.objects
    outcomes = np.full((len(found), len(AREAS), len(IOUS)), FALSE, np.int8)
    outcomes[~_in_range(found.boxes)] = UNSCORED
    overlaps, partners = np.zeros(len(found)), np.full(len(found), -1)
    counted = _in_range(labels.boxes).T[:, None]
    taken = np.zeros((len(AREAS), len(IOUS), len(labels)), bool)
    for index, iou in _candidates(found, labels):
        near = np.flatnonzero(iou >= IOUS[0])[::-1]  # COCO gives a tie to the later label
        free = ~taken[..., near] & (iou[near] >= IOUS[:, None])
        best = np.where(free, iou[near] + counted[..., near], -1).argmax(-1)  # labels of the size scored come first
        area, level = np.nonzero(free.any(-1))
        label = near[best[area, level]]
        taken[area, level, label] = True
        outcomes[index, area, level] = np.where(counted[area, 0, label], HIT, UNSCORED)
        if free[0, 0].any():
            overlaps[index], partners[index] = iou[label[0]], label[0]
    excused = _excused(sample, found.boxes)[:, None]
    outcomes[(outcomes == FALSE) & excused] = UNSCORED
    return outcomes, overlaps, partners


def _candidates(found: Objects, labels: Objects, block: int = 512) -> Iterator[tuple[int, np.ndarray]]:
    """Each detection that could match, with its IoU against every label. Blocks bound the memory."""
    for start in range(0, len(found), block):
        part = found[start : start + block]
        table = geometry.ious(part.boxes, labels.boxes) * (part.classes[:, None] == labels.classes)
        for row in np.flatnonzero((table >= IOUS[0]).any(1)):
            yield start + int(row), table[row]


def _excused(sample: Sample, boxes: np.ndarray) -> np.ndarray:
    """(D, IoUs): whether a box lies in an ignore region, or holds a point."""
    inside = geometry.intersections(boxes, sample.ignore).max(1, initial=0) / geometry.areas(boxes).clip(1e-12)
    return (inside[:, None] >= IOUS) | geometry.contains(boxes, sample.points).any(1, keepdims=True)
