"""The figures by which a detector is judged."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from specks.metrics.matching import AREAS, FALSE, HIT, Matches
from specks.metrics.precision import average_precision, mean_or_none


@dataclass(frozen=True)
class Scores:
    """For one class or for all. None marks a figure with nothing to be measured on.

    AP is a mean over classes. The rest pool the objects, and hold at the thresholds and IoU 0.5.
    """

    objects: int
    found: int
    ap: float | None
    ap50: float | None
    ap75: float | None
    ap_small: float | None
    ap_medium: float | None
    ap_large: float | None
    precision: float | None
    recall: float | None
    f1: float | None
    mean_iou: float | None
    false_per_image: float
    false_per_empty_image: float | None
    count_error: float
    """The mean over images of |found - labelled|."""
    count_bias: float
    """The mean over images of found - labelled."""


def outcome_counts(matches: Matches, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Hits and false alarms at the thresholds, each (images, classes)."""
    kept = matches.scores >= thresholds[matches.classes]
    return matches.tally(kept & (matches.outcome == HIT)), matches.tally(kept & (matches.outcome == FALSE))


def score(matches: Matches, thresholds: np.ndarray) -> tuple[Scores, list[Scores]]:
    """The scores over all classes, and those of each."""
    precision = {area: average_precision(matches, area) for area in AREAS}
    all_hits, all_false = outcome_counts(matches, thresholds)
    matched = (matches.scores >= thresholds[matches.classes]) & (matches.outcome == HIT)
    empty = matches.true_counts.sum(1) == 0

    def over(labels: Sequence[int]) -> Scores:
        hits, false, true = (counts[:, labels].sum(1) for counts in (all_hits, all_false, matches.true_counts))
        found = hits + false
        ap = precision["all"][labels]
        return Scores(
            objects=int(true.sum()),
            found=int(found.sum()),
            ap=mean_or_none(ap),
            ap50=mean_or_none(ap[:, 0]),
            ap75=mean_or_none(ap[:, 5]),
            ap_small=mean_or_none(precision["small"][labels]),
            ap_medium=mean_or_none(precision["medium"][labels]),
            ap_large=mean_or_none(precision["large"][labels]),
            precision=_ratio(hits.sum(), found.sum()),
            recall=_ratio(hits.sum(), true.sum()),
            f1=_ratio(2 * hits.sum(), found.sum() + true.sum()),
            mean_iou=mean_or_none(matches.overlaps[matched & np.isin(matches.classes, labels)]),
            false_per_image=float(false.mean()),
            false_per_empty_image=mean_or_none(false[empty]),
            count_error=float(np.abs(found - true).mean()),
            count_bias=float((found - true).mean()),
        )

    labels = list(range(len(thresholds)))
    return over(labels), [over([label]) for label in labels]


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
