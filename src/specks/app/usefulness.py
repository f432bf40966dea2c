"""Which image to label next: active learning by uncertainty sampling."""

from collections.abc import Sequence

import numpy as np

from specks.core.objects import Objects

FLOOR = 0.1
"""Detections from this score up count as doubt, also those too weak to be proposed."""


def usefulness(found: Objects, labels: Sequence[int]) -> float:
    """Return the model's doubt in one image, weighted to the classes that have few `labels` so far.

    Doubt is the variance of being right, p(1 - p). Each class's sum enters by its root, so that a few doubts about
    several classes outrank a crowd of one.
    """
    doubt = np.bincount(found.classes, found.scores * (1 - found.scores), len(labels))
    return round(float(np.sqrt(doubt / (1 + np.asarray(labels))).sum()), 5)
