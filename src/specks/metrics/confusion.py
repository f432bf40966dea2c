"""What became of each label and each counted detection: a hit, another class, a miss or a false alarm."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count

import numpy as np

from specks.core import geometry
from specks.core.dataset import Sample
from specks.core.objects import Objects
from specks.metrics.matching import FALSE, HIT_IOU, match_image, neighbours

BACKGROUND = -1
_ALONE = np.zeros(0, int), np.zeros(0)


@dataclass(frozen=True, eq=False)
class Case:
    """A label, a detection or a pair of them in one image. Either class may be BACKGROUND."""

    image: int
    labelled: int
    found: int
    box: np.ndarray
    """The label's, or else the detection's."""
    score: float
    """The detection's. For a miss, the best that any box on the label reached."""
    overlap: float
    """The IoU with its partner. For a miss or a false alarm, with the nearest box of the other side."""
    pair: tuple[int, int]
    """The indices of the label and of the detection in their image, or -1."""


def cases(samples: Sequence[Sample], found: Sequence[Objects], thresholds: np.ndarray) -> list[Case]:
    """Pair labels and counted detections: first the hits, then across classes. `thresholds` is (images, classes)."""
    return list(chain.from_iterable(map(_cases, count(), samples, found, thresholds)))


def confusion_matrix(every: Sequence[Case], class_count: int) -> np.ndarray:
    """Count the cases by labelled class (rows) and found class (columns). The last of each is the background."""
    matrix = np.zeros((class_count + 1, class_count + 1), int)
    for case in every:
        matrix[case.labelled, case.found] += 1
    return matrix


def worst(every: Sequence[Case], most: int) -> dict[str, list[Case]]:
    """Return the misses that scored least, the larger first, and the other errors that scored most."""
    misses = sorted((c for c in every if c.found == BACKGROUND), key=lambda c: (c.score, -geometry.areas(c.box)))
    wrong = sorted((c for c in every if c.found not in (BACKGROUND, c.labelled)), key=lambda c: -c.score)
    return {
        "misses": _of_each_class(misses, most),
        "false_alarms": _of_each_class([case for case in wrong if case.labelled == BACKGROUND], most),
        "wrong_class": _of_each_class([case for case in wrong if case.labelled != BACKGROUND], most),
    }


def _of_each_class(ranked: list[Case], most: int) -> list[Case]:
    """Take cases from each class in turn, so that the commonest does not fill the list. The order is kept."""
    counters: dict[tuple[int, int], Iterator[int]] = defaultdict(count)
    turns = [next(counters[case.labelled, case.found]) for case in ranked]
    return [ranked[index] for index in sorted(np.argsort(turns, kind="stable")[:most])]


def _cases(image: int, sample: Sample, found: Objects, thresholds: np.ndarray) -> list[Case]:
    labels = sample.objects
    order = np.argsort(-found.scores, kind="stable")
    counted = found.scores >= thresholds[found.classes]
    order = order[counted[order]]
    outcomes, overlaps, partners = match_image(sample, found[order])
    free = np.ones(len(labels), bool)
    free[partners[partners >= 0]] = False
    result, labels_near = [], neighbours(found.boxes, labels.boxes)
    for index, outcome, overlap, partner in zip(order.tolist(), outcomes[:, 0, 0], overlaps, partners, strict=True):
        label, score = int(found.classes[index]), float(found.scores[index])
        if outcome == FALSE:
            near, ious = labels_near.get(index, _ALONE)
            if (overlap := (ious * free[near]).max(initial=0)) < HIT_IOU:
                nearest = float(ious.max(initial=0))
                result.append(Case(image, BACKGROUND, label, found.boxes[index], score, nearest, (-1, index)))
                continue
            partner = near[(ious * free[near]).argmax()]
            free[partner] = False
        if partner >= 0:
            truth, box = int(labels.classes[partner]), labels.boxes[partner]
            result.append(Case(image, truth, label, box, score, float(overlap), (int(partner), index)))
    found_near = neighbours(labels.boxes, found.boxes)
    for missed in np.flatnonzero(free).tolist():
        truth, box = int(labels.classes[missed]), labels.boxes[missed]
        near, ious = found_near.get(missed, _ALONE)
        best = float(found.scores[near[ious >= HIT_IOU / 2]].max(initial=0))
        nearest = float(ious[counted[near]].max(initial=0))
        result.append(Case(image, truth, BACKGROUND, box, best, nearest, (missed, -1)))
    return result
