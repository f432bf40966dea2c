"""Refit the detector's last layer to examples: which cells hold an object, and where its box lies."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from specks.core import geometry
from specks.images import View
from specks.inference.crop_encoder import ORIENTATIONS
from specks.inference.probe import LinearProbe, fit_odds
from specks.inference.tiling import CONTEXT, FILL
from specks.metrics.calibration import sigmoid
from specks.training.examples.graph import STRIDE, OpenedGraph, cell_centres, encode_boxes

OBJECTNESS = 4
"""The head's output that follows the box's four."""
POSES = ORIENTATIONS[[0, 7, 3, 4]]
PENALTY, BOX_PENALTY = 0.04, 1.0
TRUST = 2 / 3
"""The share of the fitted correction that is applied. The generalist knows more than a few examples show."""
EXAMPLE_LOGITS = 0.8, 1.5
"""The median example keeps the objectness that the generalist gives it, within these. So clear examples do not raise
the threshold, and faint ones do not lift the background with them."""
MOST_ROWS = 1000
"""Of central cells, of rims and of hard negatives. It keeps a fit quick however many answers there are."""
RIM_WEIGHT, UNLABELLED_WEIGHT = 2.0, 2.0
"""Of an example's rim, and of all unlabelled cells together, for each example."""
CELL_WEIGHT = 0.1
"""Of each cell of known background that is mined as a hard negative."""


@dataclass(frozen=True, eq=False)
class BoxCells:
    """The features of the cells of one marked box, in each of `POSES`."""

    central: np.ndarray
    sides: np.ndarray
    """(len(central), 4): the outputs with which each central cell would give the box."""
    starts: np.ndarray
    """The index in `central` at which each pose begins."""
    rim: np.ndarray


def box_cells(graph: OpenedGraph, view: View, box: np.ndarray, scale: float) -> BoxCells:
    """Run the detector on a box and its surroundings, turned four ways and moved a little.

    The pixels are moved whole. Interpolation would blur them, and a head would learn to tell examples by that.
    """
    extent, centre = geometry.extents(box) * scale, geometry.centres(box)
    side = int(min(np.ceil((extent.max() + 2 * CONTEXT) / 16), 24)) * 16
    low, high = (
        geometry.clip(geometry.squares(centre, (side + 2 * STRIDE) / scale), *view.size).reshape(2, 2).astype(int)
    )
    size = np.maximum(((high - low) * scale).round().astype(int), 1)
    pixels, origin = view.read(tuple(np.r_[low, high].tolist()), tuple(size)), (centre - low) * size / (high - low)
    shifts = (side / 2 + STRIDE * np.arange(len(POSES))[:, None] / len(POSES) - POSES @ origin).round()
    places, halves = POSES @ origin + shifts, np.abs(POSES) @ extent / 2
    patches = [
        cv2.warpAffine(pixels, np.c_[pose, shift + (pose.sum(1) - 1) / 2], (side, side), borderValue=(FILL,) * 3)
        for pose, shift in zip(POSES, shifts, strict=True)
    ]
    centres = cell_centres(side // STRIDE, side // STRIDE)
    features = graph(np.vstack(patches)).reshape(len(POSES), len(centres), -1)

    def distances(radii: np.ndarray) -> np.ndarray:
        return np.square((centres - places[:, None]) / radii[:, None]).sum(2)

    central, outward = distances(np.maximum(halves / 2, 6)) < 1, distances(np.maximum(halves, 10))
    pose, cell = np.nonzero(central)
    sides = encode_boxes(np.hstack([places - halves, places + halves])[pose], centres[cell])
    starts = np.unique(pose, return_index=True)[1]
    return BoxCells(features[central], sides, starts, features[(outward > 0.6) & (outward < 1.3) & ~central])


def fit_head(
    base: LinearProbe,
    examples: Sequence[BoxCells],
    rejected: Sequence[BoxCells],
    background: Sequence[tuple[np.ndarray, np.ndarray]],
    unlabelled: np.ndarray,
) -> LinearProbe:
    """Correct the generalist's head, so that it finds objects like the examples and boxes them as they were boxed.

    `background` has the cells of each finished part, with the indices of those that hold no object. The `unlabelled`
    cells may hold objects, and only set what a cell must stand out from.
    """
    most, count = max(MOST_ROWS // (len(examples) + len(rejected)), 4), len(examples)
    groups = [
        *((one.central, [1, 0]) for one in examples),
        *((one.rim, [0, RIM_WEIGHT]) for one in examples),
        *((one.central, [0, 1]) for one in rejected),
    ]
    groups = [(cells[:: 1 + len(cells) // most], weights) for cells, weights in groups]
    groups.append((unlabelled, [0, UNLABELLED_WEIGHT * count]))
    features = np.concatenate([cells for cells, _ in groups])
    targets = np.concatenate([np.full((len(cells), 2), weights) / max(len(cells), 1) for cells, weights in groups])
    spread = features.std(0)
    scale = (spread + 0.2 * spread.mean() + 1e-6) * np.sqrt(len(spread))
    prior = LinearProbe(weights=base.weights[:, OBJECTNESS, None], bias=base.bias[OBJECTNESS, None])
    first = fit_odds(features, targets, PENALTY, scale, prior(features)[:, 0])
    odds = (prior(features) + first(features))[:, 0]
    # The second fit lets go of unlabelled cells that score like the examples, and adds the background that does.
    weak = slice(len(features) - len(unlabelled), None)
    targets[weak] *= sigmoid(2 * (np.quantile(odds[targets[:, 0] > 0], 0.25) - odds[weak, None]))
    for cells, free in background:
        logits = (cells @ (prior.weights + first.weights)[:, 0])[free]
        hard = cells[free[np.argsort(-logits, kind="stable")[: MOST_ROWS // len(background)]]]
        features, targets = np.r_[features, hard], np.r_[targets, np.full((len(hard), 2), [0, CELL_WEIGHT])]
    change = fit_odds(features, targets, PENALTY, scale, prior(features)[:, 0])

    weights, bias = base.weights.copy(), base.bias.copy()
    weights[:, OBJECTNESS:][:, :1] += TRUST * change.weights
    usual = np.clip(np.median(box_logits(base, examples)), *EXAMPLE_LOGITS)
    bias[OBJECTNESS] += usual - np.median(box_logits(LinearProbe(weights=weights, bias=bias), examples))
    sides = _fit_sides(base, examples, most, scale)
    weights[:, :OBJECTNESS] += sides.weights
    bias[:OBJECTNESS] += sides.bias
    return LinearProbe(weights=weights, bias=bias)


def _fit_sides(base: LinearProbe, examples: Sequence[BoxCells], most: int, scale: np.ndarray) -> LinearProbe:
    """Correct the box's sides: by one margin, as labs draw tight or loose, then by a ridge regression."""
    cells = [one.central[:: 1 + len(one.central) // most] for one in examples]
    errors = [
        one.sides[:: 1 + len(one.central) // most] - base(own)[:, :OBJECTNESS]
        for one, own in zip(examples, cells, strict=True)
    ]
    margin = np.median([own.mean() for own in errors])
    features, weights = np.concatenate(cells), np.concatenate([np.full(len(own), 1 / len(own)) for own in cells])
    mean = np.average(features, 0, weights)
    rows = (features - mean) / scale
    gram = rows.T * weights @ rows + BOX_PENALTY * np.eye(len(scale))
    slopes = np.linalg.solve(gram, rows.T * weights @ (np.concatenate(errors) - margin)) / scale[:, None]
    return LinearProbe(weights=slopes, bias=margin - mean @ slopes)


def box_logits(head: LinearProbe, boxes: Sequence[BoxCells]) -> np.ndarray:
    """Return the objectness logit that a head gives each box: that of its best cell, on average over the poses."""
    return np.array([np.maximum.reduceat(head(one.central)[:, OBJECTNESS], one.starts).mean() for one in boxes])
