"""Non-maximum suppression and box voting."""

import math
from collections.abc import Iterator

import numpy as np

from specks.core import geometry
from specks.core.objects import Objects

VOTE_SHARE = 0.5
"""A candidate helps to place the box of its object if it has this share of the best candidate's score."""


def nms_clusters(boxes: np.ndarray, scores: np.ndarray, iou: float, floor: float) -> Iterator[tuple[int, np.ndarray]]:
    """Greedy non-maximum suppression: each surviving index, best first, with the indices that it absorbs.

    Classes are not told apart, so an object that scores for two is counted once. There is no cap and no time limit.
    """
    order = np.argsort(boxes[:, 0], kind="stable")
    x0, y0, x1, y1 = np.ascontiguousarray(boxes[order].T)
    area, ranked = (x1 - x0) * (y1 - y0), scores[order]
    # A box that overlaps another by `iou` is at most 1 / iou times as wide, which bounds where it can begin.
    starts, stops = np.array([np.searchsorted(x0, x1 - (x1 - x0) / iou), np.searchsorted(x0, x1, "right")]).tolist()
    # Two boxes overlap by `iou` if they share the sum of their `quotas`. That of an absorbed one is infinite.
    corners, quotas = np.array([-x0, -y0, x1, y1]), area * (iou / (1 + iou))
    for best in np.argsort(-ranked, kind="stable")[: np.count_nonzero(ranked >= floor)].tolist():
        if (quota := quotas.item(best)) == math.inf:
            continue
        near = slice(starts[best], stops[best])
        shared = np.minimum(corners[:, near], corners[:, best, None])
        sides = np.maximum(shared[:2] + shared[2:], 0)
        members = (sides[0] * sides[1] - quota >= quotas[near]).nonzero()[0] + near.start
        quotas[members] = math.inf
        yield order[best], order[members]


def nms_with_voting(
    boxes: np.ndarray,
    scores: np.ndarray,
    iou: float,
    floor: float,
    joint: bool = False,
    limit: tuple[float, int] | None = None,
    size: tuple[int, int] | None = None,
) -> Objects:
    """Reduce a network's candidates to the objects that reach `floor`. Each is the same whatever the floor.

    An object's score is the sum of its class scores, so that doubt between classes cannot make it vanish, and its class
    probabilities are their shares. With `joint`, it has the score of its best class, and no probabilities.
    `limit` is a score, and the most objects under it to give. Boxes are first cut to any frame of `size`.
    """
    by_class = np.ascontiguousarray(scores.T)
    top = by_class.max(0) if joint else by_class.sum(0).clip(max=1)
    chosen = np.flatnonzero(top >= VOTE_SHARE * floor)
    boxes = (geometry.clip(boxes[chosen], *size) if size else boxes[chosen]).astype(np.float64)
    has_area = (boxes[:, 2:] > boxes[:, :2]).all(1)
    boxes, scores, top = boxes[has_area], scores[chosen[has_area]], top[chosen[has_area]].astype(np.float64)
    clusters, (faint, spare) = {}, limit or (0, 0)
    for index, cluster in nms_clusters(boxes, top, iou, floor):
        if top[index] < faint and (spare := spare - 1) < 0:
            break
        clusters[index] = cluster
    if not clusters:
        return Objects.of()
    kept, members = np.array(list(clusters)), np.concatenate(list(clusters.values()))
    sizes = np.array([len(cluster) for cluster in clusters.values()])
    best = np.repeat(kept, sizes)
    votes = np.maximum(top[members] - VOTE_SHARE * top[best], 0) + 1e-12 * (members == best)
    sums = np.add.reduceat(votes[:, None] * np.c_[np.ones(len(top)), boxes, scores][members], sizes.cumsum() - sizes)
    placed, voted = sums[:, 1:5] / sums[:, :1], sums[:, 5:] + 1e-30
    if joint or len(by_class) == 1:
        return Objects.of(placed, scores[kept].argmax(1), top[kept])
    return Objects.of(placed, voted.argmax(1), top[kept], probabilities=voted / voted.sum(1, keepdims=True))


def nms(objects: Objects, iou: float) -> np.ndarray:
    """Return the indices of the objects that survive suppression, best first."""
    return np.array([best for best, _ in nms_clusters(objects.boxes, objects.scores, iou, 0)], int)
