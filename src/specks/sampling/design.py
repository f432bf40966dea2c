"""The units of a specimen, their strata, and the order in which a person is asked about them."""

import math

import numpy as np
import shapely

from specks.core import geometry
from specks.core.objects import Objects

AREAS, UNLIKELY, POSSIBLE = -1, -2, -3
"""The strata of areas, and of candidates under the threshold. A counted candidate's stratum is its class."""
POSSIBLE_SCORE = 0.15
FAINT_IN_AN_IMAGE = 20
"""An image keeps this many candidates under the threshold, or as many as it counts. More would hide the picture."""
OBJECTS_IN_AN_AREA = 10
LARGEST_AREA = 1024, 40
"""The side of an area is at most this many pixels, or this many objects if that is more, so that a miss can be seen."""
SMALL_CLASS = 20
"""A class with no more candidates than this is shown whole, the smallest class first."""
LIKELIEST = 8
"""So many candidates are shown for the classes that the model did not count at all."""
SHARES = 0.17, 0.23, 0.6
"""Of the questions: areas, small classes, and the other candidates. What one cannot use goes to the others."""


def same_objects(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the (2, N) indices of the pairs of boxes that overlap enough to be one object, the closest pair first."""
    pairs = shapely.STRtree(shapely.box(*b.T)).query(shapely.box(*a.T))
    a, b = a[pairs[0]], b[pairs[1]]
    shared = (np.minimum(a, b)[:, 2:] - np.maximum(a, b)[:, :2]).prod(1)
    ious = shared / (geometry.areas(a) + geometry.areas(b) - shared).clip(1e-9)
    return pairs[:, np.argsort(-ious, kind="stable")[: np.count_nonzero(ious >= geometry.SAME_OBJECT)]]


def worth_asking(faint: Objects, counted: Objects) -> Objects:
    """Return the best candidates under the threshold, without those that repeat a better one. Areas cover the rest."""
    best = np.argsort(-faint.scores, kind="stable")[: max(FAINT_IN_AN_IMAGE, len(counted))]
    boxes = np.vstack([counted.boxes, faint.boxes[best]])
    kept = np.ones(len(boxes), bool)
    for worse, better in sorted((same_objects(faint.boxes[best], boxes).T + np.array([len(counted), 0])).tolist()):
        kept[worse] &= not (better < worse and kept[better])
    return faint[best[kept[len(counted) :]]]


def areas_of(size: tuple[int, int], counted: Objects) -> np.ndarray:
    """Return the (N, 4) boxes that tile an image. A sparse image is one area, and a crowded or large one several."""
    (width, height), (pixels, objects) = size, LARGEST_AREA
    side = max(pixels, objects * float(np.median(geometry.sizes(counted.boxes))) if len(counted) else 0)
    wanted = max(1, round(len(counted) / OBJECTS_IN_AN_AREA))
    columns = max(round(math.sqrt(wanted * width / height)), math.ceil(width / side))
    rows = max(round(wanted / columns), math.ceil(height / side))
    x, y = np.meshgrid(np.linspace(0, width, columns + 1).round(), np.linspace(0, height, rows + 1).round())
    return np.stack([x[:-1, :-1], y[:-1, :-1], x[1:, 1:], y[1:, 1:]], -1).reshape(-1, 4)


def strata_of(counted: Objects, faint: Objects, areas: int) -> np.ndarray:
    """Return the stratum of each counted candidate, each faint one and each area, in that order."""
    return np.r_[counted.classes, np.where(faint.scores < POSSIBLE_SCORE, UNLIKELY, POSSIBLE), np.full(areas, AREAS)]


def likeliest(classes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return the indices of the best-scored candidates, taking their classes by turns."""
    best, turns = np.argsort(-scores, kind="stable"), np.zeros(len(scores), int)
    for label in np.unique(classes):
        turns[classes[best] == label] = np.arange(np.count_nonzero(classes == label))
    return best[np.argsort(turns, kind="stable")[:LIKELIEST]]


def question_order(strata: np.ndarray, lots: np.ndarray, scores: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Return the indices of the units, in an order whose every beginning is a stratified random sample.

    So more questions extend a sample, and never replace it. Each stratum comes once first. After that the large strata
    get Neyman's allocation, by Wright's rule, with the model's scores as the guess at how mixed each is.

    Args:
        strata: (N,) as `strata_of` gives them.
        lots: (N,) random numbers. A stratum's units come in their order.
        scores: (N,) the model's chance that each candidate is real.
        chosen: Indices of units that are shown by choice and not by lot, such as the `likeliest`.
    """
    queue, rank = np.ones(len(strata), int), np.zeros(len(strata))
    by_lot = ~np.isin(np.arange(len(strata)), chosen)
    rank[chosen] = 1 + np.arange(len(chosen))  # by turns with the small classes, whose rank is their size
    for stratum in np.unique(strata[by_lot]):
        own = np.flatnonzero(by_lot & (strata == stratum))
        own, turn = own[np.argsort(lots[own])], np.arange(len(own))
        if stratum == AREAS:
            queue[own], rank[own] = 0, turn
        elif stratum >= 0 and len(own) <= SMALL_CLASS:
            rank[own] = np.where(turn, len(own) + turn / len(own), 0)
        else:
            real = np.clip(scores[own].mean(), 0.05, 0.95)  # No model is trusted further.
            queue[own], rank[own] = 2, np.sqrt(turn * (turn + 1) / (real * (1 - real))) / len(own)
    time = np.zeros(len(strata))
    for at, share in enumerate(SHARES):
        own = np.flatnonzero(queue == at)
        time[own[np.argsort(rank[own], kind="stable")]] = (np.arange(len(own)) + 1) / share
    return np.argsort(np.where(rank, time, 0), kind="stable")


def random_sample(lots: np.ndarray, answered: np.ndarray, settled: np.ndarray) -> np.ndarray:
    """Return which units of one stratum form its random sample: those up to the last answer before a gap.

    So a question that is skipped, or an object that a person chose to edit, never bends the sample. `settled` units are
    those that were answered or edited.
    """
    unbroken = lots < lots[~settled].min(initial=np.inf)
    return np.asarray(lots <= lots[unbroken & answered].max(initial=-np.inf))
