"""Refit the detector's last layer to examples: which cells hold an object, and where its box lies."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from specks.core import geometry
from specks.images import View
from specks.inference.crop_encoder import ORIENTATIONS
from specks.inference.probe import LinearProbe, fit_odds
from specks.inference.tiling import FILL
from specks.metrics.calibration import sigmoid
from specks.training.examples.graph import STRIDE, OpenedGraph, cell_centres, encode_boxes

OBJECTNESS = 4
"""The head's output that follows the box's four."""
ZOOM = 0.12
PENALTY, BOX_PENALTY = 0.04, 1.0
TRUST = 2 / 3
"""The share of the fitted correction that is applied. The generalist knows more than a few examples show."""
EXAMPLE_LOGIT = 2.0
"""The head is shifted so that its examples have this objectness on average."""
MOST_ROWS = 1000
"""Of central cells, and again of rims. It keeps a fit quick however many answers there are."""
RIM_WEIGHT, UNLABELLED_WEIGHT = 2.0, 2.0
"""Of an example's rim, and of all unlabelled cells together, for each example."""


@dataclass(frozen=True, eq=False)
class BoxCells:
    """The features of the cells of one marked box, in eight orientations."""

    central: np.ndarray
    sides: np.ndarray
    """(len(central), 4): the outputs with which each central cell would give the box."""
    rim: np.ndarray


def box_cells(graph: OpenedGraph, view: View, box: np.ndarray, scale: float) -> BoxCells:
    """Run the detector on a box and its surroundings, turned every way and a little moved and zoomed."""
    rng, extent, centre = np.random.default_rng(0), geometry.extents(box) * scale, geometry.centres(box)
    side = int(np.clip(np.ceil((1.3 * extent.max() + 40) / 16), 5, 24)) * 16
    low, high = geometry.clip(geometry.squares(centre, 1.3 * side / scale), *view.size).reshape(2, 2).astype(int)
    size = np.maximum(((high - low) * scale).round().astype(int), 1)
    pixels, origin = view.read(tuple(np.r_[low, high].tolist()), tuple(size)), (centre - low) * size / (high - low)
    poses = ORIENTATIONS * np.exp(rng.uniform(-ZOOM, ZOOM, (len(ORIENTATIONS), 1, 1)))
    places, halves = side / 2 + rng.uniform(-0.5, 0.5, (len(poses), 2)) * STRIDE, np.abs(poses) @ extent / 2
    patches = [
        cv2.warpAffine(pixels, np.c_[pose, place - 0.5 - pose @ (origin - 0.5)], (side, side), borderValue=(FILL,) * 3)
        for pose, place in zip(poses, places, strict=True)
    ]
    centres = cell_centres(side // STRIDE, side // STRIDE)
    features = graph(np.vstack(patches)).reshape(len(poses), len(centres), -1)

    def distances(radii: np.ndarray) -> np.ndarray:
        return np.square((centres - places[:, None]) / radii[:, None]).sum(2)

    central, outward = distances(np.maximum(halves / 2, 6)) < 1, distances(np.maximum(halves, 10))
    pose, cell = np.nonzero(central)
    sides = encode_boxes(np.hstack([places - halves, places + halves])[pose], centres[cell])
    return BoxCells(features[central], sides, features[(outward > 0.6) & (outward < 1.3) & ~central][::2])


def fit_head(
    base: LinearProbe, examples: Sequence[BoxCells], rejected: Sequence[BoxCells], unlabelled: np.ndarray
) -> LinearProbe:
    """Correct the generalist's head, so that it finds objects like the examples and boxes them as they were boxed.

    The `unlabelled` cells hold objects too. They only set what a cell must stand out from.
    """
    most = max(MOST_ROWS // (len(examples) + len(rejected)), 4)
    groups = [
        *((one.central, [1, 0]) for one in examples),
        *((one.rim, [0, RIM_WEIGHT]) for one in examples),
        *((one.central, [0, 1]) for one in rejected),
    ]
    groups = [(cells[:: 1 + len(cells) // most], weights) for cells, weights in groups]
    groups.append((unlabelled, [0, UNLABELLED_WEIGHT * len(examples)]))
    features = np.concatenate([cells for cells, _ in groups])
    targets = np.concatenate([np.full((len(cells), 2), weights) / max(len(cells), 1) for cells, weights in groups])
    spread = features.std(0)
    scale = (spread + 0.2 * spread.mean() + 1e-6) * np.sqrt(len(spread))
    prior = base(features)[:, OBJECTNESS]
    odds = prior + fit_odds(features, targets, PENALTY, scale, prior)(features)[:, 0]
    # Unlabelled cells that now score like the examples are likely objects, so the second fit lets them go.
    weak = slice(len(features) - len(unlabelled), None)
    targets[weak] *= sigmoid(2 * (np.quantile(odds[targets[:, 0] > 0], 0.25) - odds[weak, None]))
    change = fit_odds(features, targets, PENALTY, scale, prior)

    weights, bias = base.weights.copy(), base.bias.copy()
    weights[:, OBJECTNESS:][:, :1] += TRUST * change.weights
    bias[OBJECTNESS] += EXAMPLE_LOGIT - box_logits(LinearProbe(weights=weights, bias=bias), examples).mean()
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
    """Return the highest objectness logit that a head gives each box."""
    return np.array([head(one.central)[:, OBJECTNESS].max() for one in boxes])
