"""Average precision, as COCO defines it."""

import numpy as np

from specks.metrics.matching import AREAS, FALSE, HIT, IOUS, Matches

RECALLS = np.linspace(0, 1, 101)


def precision_curves(matches: Matches) -> np.ndarray:
    """Return (classes, RECALLS) precision at IoU 0.5, NaN for a class with no labels."""
    totals = matches.true_counts.sum(0)
    curves = np.full((len(totals), len(RECALLS)), np.nan)
    for label in np.flatnonzero(totals):
        mine = matches.classes == label
        hits, precision = _staircase(matches.outcome[mine], matches.images[mine], np.ones((len(matches.truth), 1)))
        curves[label] = np.append(precision, 0)[np.searchsorted(hits[:, 0] / totals[label], RECALLS)]
    return curves


def average_precision(matches: Matches, area: str = "all", weights: np.ndarray | None = None) -> np.ndarray:
    """Return AP as (classes, IoUs), NaN for a class with no labels.

    `weights` repeats images, for a bootstrap. With (draws, images) of them, the result is (draws, classes, IoUs).
    """
    column = list(AREAS).index(area)
    weights = np.ones(len(matches.truth)) if weights is None else weights
    draws = np.ascontiguousarray(np.atleast_2d(weights).T, float)
    totals = matches.truth[..., column].T @ draws
    ap = np.full((draws.shape[1], len(totals), len(IOUS)), np.nan)
    for label in np.flatnonzero(totals.any(1)):
        mine = matches.classes == label
        images = matches.images[mine]
        for level, outcomes in enumerate(matches.outcomes[mine, column].T):
            hits, precision = _staircase(outcomes, images, draws)
            reached = np.searchsorted(RECALLS, hits / totals[label].clip(1), "right")
            ap[:, label, level] = (np.diff(reached, axis=0, prepend=0) * precision).sum(0) / len(RECALLS)
    ap[totals.T == 0] = np.nan
    return ap if weights.ndim == 2 else ap[0]


def _staircase(outcomes: np.ndarray, images: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the hits so far and the interpolated precision at each hit, (hits, draws), from (images, draws).

    Precision rises only at a hit, so the far more numerous false alarms between two are summed in one sparse product.
    """
    from scipy.sparse import coo_array

    hit, false = outcomes == HIT, outcomes == FALSE
    between = coo_array((np.ones(false.sum()), (hit.cumsum()[false], images[false])), (hit.sum() + 1, len(weights)))
    hits, alarms = weights[images[hit]].cumsum(0), (between.tocsr() @ weights)[:-1].cumsum(0)
    return hits, np.maximum.accumulate((hits / np.maximum(hits + alarms, 1))[::-1])[::-1]
