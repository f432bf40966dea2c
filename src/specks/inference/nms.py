"""Non-maximum suppression and box voting."""

from collections.abc import Iterator

import numpy as np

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
    alive = np.ones(len(order), bool)
    for best in np.argsort(-ranked, kind="stable")[: np.count_nonzero(ranked >= floor)].tolist():
        if not alive[best]:
            continue
        near = slice(starts[best], stops[best])
        width = np.minimum(x1[near], x1[best]) - np.maximum(x0[near], x0[best])
        height = np.minimum(y1[near], y1[best]) - np.maximum(y0[near], y0[best])
        shared = np.maximum(width, 0) * np.maximum(height, 0)
        members = np.flatnonzero(alive[near] & (shared >= iou * (area[near] + area[best] - shared))) + near.start
        alive[members] = False
        yield order[best], order[members]


def nms_with_voting(boxes: np.ndarray, scores: np.ndarray, iou: float, floor: float) -> Objects:
    """Reduce a network's candidates to the objects that reach `floor`. Each is the same whatever the floor."""
    top = np.ascontiguousarray(scores.T).max(0)
    chosen = np.flatnonzero(top >= VOTE_SHARE * floor)
    chosen = chosen[(boxes[chosen, 2:] > boxes[chosen, :2]).all(1)]
    boxes, scores, top = boxes[chosen].astype(np.float64), scores[chosen], top[chosen].astype(np.float64)
    kept, placed = [], []
    for best, members in nms_clusters(boxes, top, iou, floor):
        votes = np.maximum(top[members] - VOTE_SHARE * top[best], 0) + 1e-12 * (members == best)
        kept.append(best)
        placed.append(votes @ boxes[members] / votes.sum())
    return Objects.of(placed, scores[kept].argmax(1), top[kept])


def nms(objects: Objects, iou: float) -> np.ndarray:
    """Return the indices of the objects that survive suppression, best first."""
    return np.array([best for best, _ in nms_clusters(objects.boxes, objects.scores, iou, 0)], int)
