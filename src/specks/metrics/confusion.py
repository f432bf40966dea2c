"""What became of each label and each counted detection: a hit, another class, a miss or a false alarm."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from specks.core import geometry
from specks.core.dataset import Sample
from specks.core.objects import Objects
from specks.metrics.matching import FALSE, IOUS, match_image

BACKGROUND = -1


@dataclass(frozen=True, eq=False)
class Case:
    """One thing in one image. Either class may be BACKGROUND."""

    image: int
    labelled: int
    found: int
    box: np.ndarray
    """The label's, or else the detection's."""
    score: float
    """The detection's. For a miss, the best that any box on the label reached."""
    overlap: float
    """The IoU with its partner. For a miss or a false alarm, with the nearest box of the other side."""
    pair: tuple[int, int] = (-1, -1)
    """The indices of the label and of the detection in their image, where it has both."""


def cases(samples: Sequence[Sample], found: Sequence[Objects], thresholds: np.ndarray) -> list[Case]:
    """`thresholds` is (images, classes). Hits are those of precision and recall; the rest pair across classes."""
    return [
        case
        for image, parts in enumerate(zip(samples, found, thresholds, strict=True))
        for case in _cases(image, *parts)
    ]


def confusion_matrix(every: Sequence[Case], class_count: int) -> np.ndarray:
    """Rows are what was labelled and columns what was found. The last of each is the background."""
    matrix = np.zeros((class_count + 1, class_count + 1), int)
    for case in every:
        matrix[case.labelled, case.found] += 1
    return matrix


def worst(every: Sequence[Case], most: int) -> dict[str, list[Case]]:
    """The misses that scored least, the larger first, and the false alarms and wrong classes that scored most."""
    misses = [case for case in every if case.found == BACKGROUND]
    wrong = sorted((case for case in every if case.found not in (BACKGROUND, case.labelled)), key=lambda c: -c.score)
    return {
        "misses": sorted(misses, key=lambda case: (case.score, -geometry.areas(case.box)))[:most],
        "false_alarms": [case for case in wrong if case.labelled == BACKGROUND][:most],
        "wrong_class": [case for case in wrong if case.labelled != BACKGROUND][:most],
    }


def _cases(image: int, sample: Sample, found: Objects, thresholds: np.ndarray) -> list[Case]:
    labels = sample.objects
    order = np.argsort(-found.scores, kind="stable")
    order = order[(found.scores >= thresholds[found.classes])[order]]
    outcomes, overlaps, partners = match_image(sample, found[order])
    free = np.ones(len(labels), bool)
    free[partners[partners >= 0]] = False
    result = []
    for index, outcome, overlap, partner in zip(order.tolist(), outcomes[:, 0, 0], overlaps, partners, strict=True):
        label, score = int(found.classes[index]), float(found.scores[index])
        if outcome == FALSE:
            ious = geometry.ious(found.boxes[[index]], labels.boxes)[0]
            if (overlap := (ious * free).max(initial=0)) < IOUS[0]:
                result.append(Case(image, BACKGROUND, label, found.boxes[index], score, float(ious.max(initial=0))))
                continue
            partner = (ious * free).argmax()
            free[partner] = False
        if partner >= 0:
            truth, box = int(labels.classes[partner]), labels.boxes[partner]
            result.append(Case(image, truth, label, box, score, float(overlap), (int(partner), index)))
    for box, truth in zip(labels.boxes[free], labels.classes[free].tolist(), strict=True):
        ious = geometry.ious(box[None], found.boxes)[0]
        best = float(found.scores[ious >= IOUS[0] / 2].max(initial=0))
        result.append(Case(image, truth, BACKGROUND, box, best, float(ious[order].max(initial=0))))
    return result
