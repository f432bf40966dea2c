"""Sensitivity against false positives an image, by the rules of LUNA16 (Setio et al., Medical Image Analysis 42:1).

A mark hits a lesion of its class when it is closer to the centre than the radius, which is half the box's mean side.
Further marks on a lesion that is hit count neither way, nor do marks on ignore regions.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from specks.core import geometry
from specks.core.dataset import Sample
from specks.core.objects import Objects
from specks.metrics.scores import with_total

RATES = 2.0 ** np.arange(-3, 4)
"""CPM is the mean sensitivity at these false positives an image."""


@dataclass(frozen=True, eq=False)
class Froc:
    """The false marks, and the best mark of each lesion that was hit, by falling score."""

    images: np.ndarray
    scores: np.ndarray
    hit: np.ndarray
    lesions: np.ndarray
    """(images,) number of labelled objects."""

    def curve(self, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """False positives an image, and sensitivity, from the origin through every distinct score.

        `weights` repeats images. With no lesion the sensitivity is NaN.
        """
        weights = np.ones(len(self.lesions)) if weights is None else weights
        ends = np.flatnonzero(np.diff(self.scores, append=-np.inf))
        each = weights[self.images]
        hits, marks = (np.append(0, counts.cumsum()[ends]) for counts in (each * self.hit, each))
        return (marks - hits) / weights.sum(), hits / (weights @ self.lesions or np.nan)

    def sensitivities(self, weights: np.ndarray | None = None) -> np.ndarray:
        """At `RATES`. Beyond its last mark the curve stays level."""
        return np.interp(RATES, *self.curve(weights))

    def cpm(self, weights: np.ndarray | None = None) -> float:
        return float(self.sensitivities(weights).mean())


def frocs(samples: Sequence[Sample], found: Sequence[Objects], class_count: int) -> list[Froc]:
    """One for each class, then one for all."""
    marks, hits = zip(*(_marks(sample, objects) for sample, objects in zip(samples, found, strict=True)), strict=True)
    every, hit = Objects.join(marks), np.concatenate(hits)
    images = np.repeat(np.arange(len(samples)), [len(part) for part in marks])
    lesions = with_total(np.array([sample.objects.counts(class_count) for sample in samples]))
    order = np.argsort(-every.scores, kind="stable")
    chosen = [*(order[every.classes[order] == label] for label in range(class_count)), order]
    return [Froc(images[rows], every.scores[rows], hit[rows], lesions[:, at]) for at, rows in enumerate(chosen)]


def _marks(sample: Sample, found: Objects) -> tuple[Objects, np.ndarray]:
    labels, places = sample.objects, geometry.centres(found.boxes)
    false = geometry.contains(sample.ignore, places).sum(0) + geometry.contains(found.boxes, sample.points).sum(1) == 0
    radii = geometry.extents(labels.boxes).mean(1) / 2
    best = []
    for centre, radius, label in zip(geometry.centres(labels.boxes), radii, labels.classes, strict=True):
        near = np.flatnonzero((np.hypot(*(places - centre).T) < radius) & (found.classes == label))
        if near.size:
            best.append(near[found.scores[near].argmax()])
            false[near] = False
    rows = np.concatenate([np.array(best, int), np.flatnonzero(false)])
    return found[rows], np.arange(len(rows)) < len(best)
