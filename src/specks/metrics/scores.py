"""The figures by which a detector is judged.

Tables here have a column for each class, then one for all classes. Thresholds are (classes,), or (images, classes)
where the images met different models.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from specks.metrics.matching import AREAS, FALSE, HIT, Matches
from specks.metrics.precision import average_precision

Terms = dict[str, tuple[np.ndarray, np.ndarray]]
"""By figure, each image's term of its numerator and of its denominator: (images, classes + 1) each."""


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
    """Count hits and false positives at the thresholds, each (images, classes)."""
    kept = matches.counted(thresholds)
    return matches.tally(kept & (matches.outcome == HIT)), matches.tally(kept & (matches.outcome == FALSE))


def score(matches: Matches, thresholds: np.ndarray, ranking: Matches | None = None) -> tuple[Scores, list[Scores]]:
    """Return the scores over all classes, and those of each. AP is that of `ranking`, if it is given."""
    shares, ranking = fractions(matches, thresholds), ranking or matches
    figures = {name: ratio(part.sum(0), whole.sum(0)) for name, (part, whole) in shares.items()}
    figures |= ap_figures(ranking)
    figures |= {f"ap_{area}": _with_mean(average_precision(ranking, area).mean(-1)) for area in AREAS if area != "all"}
    true, found = shares["recall"][1].sum(0).tolist(), shares["precision"][1].sum(0).tolist()
    *by_class, overall = (Scores(true[index], found[index], **column(figures, index)) for index in range(len(true)))
    return overall, by_class


def fractions(matches: Matches, thresholds: np.ndarray) -> Terms:
    """Return the terms of the figures that hold at the thresholds."""
    hits, false = map(with_total, outcome_counts(matches, thresholds))
    true, found, each = with_total(matches.true_counts), hits + false, np.ones_like(hits)
    empty = each * (true[:, -1:] == 0)
    overlap = with_total(matches.tally(matches.counted(thresholds) & (matches.outcome == HIT), matches.overlaps))
    return {
        "precision": (hits, found),
        "recall": (hits, true),
        "f1": (2 * hits, found + true),
        "mean_iou": (overlap, hits),
        "false_per_image": (false, each),
        "false_per_empty_image": (false * empty, empty),
        "count_error": (np.abs(found - true), each),
        "count_bias": (found - true, each),
    }


def ap_figures(matches: Matches, weights: np.ndarray | None = None) -> dict[str, np.ndarray]:
    ap = average_precision(matches, weights=weights)
    return {"ap": _with_mean(ap.mean(-1)), "ap50": _with_mean(ap[..., 0]), "ap75": _with_mean(ap[..., 5])}


def column(figures: Mapping[str, np.ndarray], index: int) -> dict[str, Any]:
    return {name: None if np.isnan(row[index]) else float(row[index]) for name, row in figures.items()}


def with_total(table: np.ndarray) -> np.ndarray:
    return np.concatenate([table, table.sum(-1, keepdims=True)], -1)


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Divide, with NaN where `whole` is 0."""
    return np.divide(part, whole, out=np.full(part.shape, np.nan), where=whole > 0)


def _with_mean(table: np.ndarray) -> np.ndarray:
    mean = ratio(np.nansum(table, -1, keepdims=True), np.isfinite(table).sum(-1, keepdims=True))
    return np.concatenate([table, mean], -1)
