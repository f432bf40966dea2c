"""Average precision, as COCO defines it."""

import numpy as np

from specks.metrics.matching import AREAS, FALSE, HIT, IOUS, Matches

RECALLS = np.linspace(0, 1, 101)


def precision_curves(matches: Matches, area: str = "all", weights: np.ndarray | None = None) -> np.ndarray:
    """(classes, IoUs, RECALLS) precision, NaN for a class with no labels. `weights` repeats images, for a bootstrap."""
    column = list(AREAS).index(area)
    weights = np.ones(len(matches.truth)) if weights is None else weights
    totals = weights @ matches.truth[..., column]
    curves = np.full((len(totals), len(IOUS), len(RECALLS)), np.nan)
    for label in np.flatnonzero(totals):
        mine = matches.classes == label
        outcomes, weight = matches.outcomes[mine, column].T, weights[matches.images[mine]]
        hits, false = ((outcomes == HIT) * weight).cumsum(1), ((outcomes == FALSE) * weight).cumsum(1)
        precision = np.pad(hits / np.maximum(hits + false, 1), ((0, 0), (0, 1)))
        envelope = np.maximum.accumulate(precision[:, ::-1], 1)[:, ::-1]
        for level, recall in enumerate(hits / totals[label]):
            curves[label, level] = envelope[level, np.searchsorted(recall, RECALLS)]
    return curves


def average_precision(matches: Matches, area: str = "all", weights: np.ndarray | None = None) -> np.ndarray:
    """(classes, IoUs), NaN for a class with no labels."""
    return precision_curves(matches, area, weights).mean(-1)


def mean_or_none(values: np.ndarray) -> float | None:
    known = values[~np.isnan(values)]
    return float(known.mean()) if known.size else None
