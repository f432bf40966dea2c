"""Sensitivity against false positives per image, by the rules of LUNA16 (Setio et al., Medical Image Analysis 42:1).

A mark hits a lesion of its class when it is closer to the centre than the radius, which is half the box's mean side.
A lesion that is labelled by a dot takes the radius of the mark.
Further marks on a lesion that is hit count neither way, nor do marks on ignore regions.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from specks.core import geometry
from specks.core.dataset import Sample
from specks.core.objects import Objects
from specks.metrics.matching import holding, touching
from specks.metrics.scores import with_total

RATES = 2.0 ** np.arange(-3, 4)
"""CPM is the mean sensitivity at these false positives per image."""


@dataclass(frozen=True, eq=False)
class Froc:
    """The false marks, and the best mark of each lesion that was hit, by falling score."""

    images: np.ndarray
    scores: np.ndarray
    hit: np.ndarray
    lesions: np.ndarray
    """(images,) number of labelled objects."""

    def curve(self, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return false positives per image and sensitivity, from the origin through every distinct score.

        `weights` repeats images. With no lesion the sensitivity is NaN.
        """
        weights = np.ones(len(self.lesions)) if weights is None else weights
        ends = np.flatnonzero(np.diff(self.scores, append=-np.inf))
        each = weights[self.images]
        hits, marks = (np.append(0, counts.cumsum()[ends]) for counts in (each * self.hit, each))
        return (marks - hits) / weights.sum(), hits / (weights @ self.lesions or np.nan)

    def sensitivities(self, weights: np.ndarray | None = None) -> np.ndarray:
        """Return the sensitivities at `RATES`. Beyond its last mark the curve stays level."""
        return np.interp(RATES, *self.curve(weights))

    def cpm(self, weights: np.ndarray | None = None) -> float:
        return float(self.sensitivities(weights).mean())


def frocs(samples: Sequence[Sample], found: Sequence[Objects], class_count: int) -> list[Froc]:
    """Return a curve for each class, then one for all."""
    marks, hits = zip(*(_marks(sample, objects) for sample, objects in zip(samples, found, strict=True)), strict=True)
    every, hit = Objects.join(marks), np.concatenate(hits)
    images = np.repeat(np.arange(len(samples)), [len(part) for part in marks])
    lesions = with_total(np.array([sample.objects.counts(class_count) for sample in samples]))
    order = np.argsort(-every.scores, kind="stable")
    chosen = [*(order[every.classes[order] == label] for label in range(class_count)), order]
    return [Froc(images[rows], every.scores[rows], hit[rows], lesions[:, at]) for at, rows in enumerate(chosen)]


def _marks(sample: Sample, found: Objects) -> tuple[Objects, np.ndarray]:
    labels, places = sample.objects, geometry.centres(found.boxes)
    centres, radii = geometry.centres(labels.boxes), geometry.extents(labels.boxes).mean(1) / 2
    lesions, marks = touching(geometry.squares(centres, 2 * radii[:, None]), found.boxes)
    reach = np.where(radii[lesions] > 0, radii[lesions], geometry.extents(found.boxes[marks]).mean(1) / 2)
    hit = np.hypot(*(places[marks] - centres[lesions]).T) < reach
    hit &= found.classes[marks] == labels.classes[lesions]
    lesions, marks = lesions[hit], marks[hit]
    order = np.lexsort((-found.scores[marks], lesions))
    best = marks[order][np.unique(lesions[order], return_index=True)[1]]
    false = np.ones(len(found), bool)
    false[np.concatenate([marks, holding(sample.ignore, places)[1], holding(found.boxes, sample.points)[0]])] = False
    rows = np.concatenate([best, np.flatnonzero(false)])
    return found[rows], np.arange(len(rows)) < len(best)
