"""What the app asks of a person next, and how well the model predicted each patch before it was corrected."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from specks.app.workspace import Workspace
from specks.core import geometry
from specks.labels.edits.areas import is_within
from specks.labels.edits.records import Box, ImageState, Item
from specks.metrics.matching import HIT_IOU
from specks.training.examples.fine_tuning import FEWEST_PATCHES

MOST_PATCHES = 15
GOOD_ENOUGH = 0.85
"""It is time to stop once this share of the objects in the last `FEWEST_PATCHES` were predicted rightly. Patches lie
where the model is least sure, so it does better elsewhere."""
RARE, CROPS = 10, 5
"""After the first patch, each class calls for the second number of single crops, which may show further classes. So
does each later patch, while a class has fewer labels than the first."""


@dataclass(frozen=True)
class OfferedPatch:
    """A patch to make right. To finish it, send it to /api/edits as an item of the kind `patch`."""

    image: str
    frame: int
    id: str
    box: Box
    predicted: tuple[tuple[str, Box], ...]


@dataclass(frozen=True)
class PatchScore:
    """The objects that the model found in a patch, those that a person left there, and those that are both."""

    id: str
    found: int
    labelled: int
    right: int


@dataclass(frozen=True)
class Guide:
    step: Literal["example", "patch", "crops", "check"]
    """Mark a first example, make a patch right, answer single crops, or go on to the spot check."""
    patches: list[PatchScore]
    is_accurate: bool = False
    """Whether the last patches were predicted well."""
    crops: int = 0
    """How many single crops are still to be answered."""


def finished_patches(workspace: Workspace) -> list[tuple[ImageState, Item]]:
    """Return each patch with its image, in the order in which they were asked for."""
    with workspace.lock:
        patches = [(p, i) for p in workspace.pictures.values() if p.edited for i in p.items if i.kind == "patch"]
    return sorted(patches, key=lambda pair: (len(pair[1].id), pair[1].id))


def guide(workspace: Workspace) -> Guide:
    with workspace.lock:
        labels = {name: sums["labels"] for name, sums in workspace.totals.items() if sums["labels"]}
        waiting = int(sum(sums["proposals"] for sums in workspace.totals.values()))
        edited = [picture for picture in workspace.pictures.values() if picture.edited]
    scores = [_score(picture, patch) for picture, patch in finished_patches(workspace)]
    if not labels:
        return Guide("example", scores)
    answered = sum(
        item.origin == "model"
        and item.state != "proposed"
        and not is_within(item.box, picture.boxes("patch") or [(0, 0, 0, 0)])
        for picture in edited
        for item in picture.items
    )
    due = CROPS * (len(labels) + len(scores) - 1) - answered
    if scores and (len(scores) == 1 or min(labels.values()) < RARE) and (crops := min(due, waiting)) > 0:
        return Guide("crops", scores, crops=crops)
    last = scores[-FEWEST_PATCHES:]
    objects, right = sum(max(one.found, one.labelled) for one in last), sum(one.right for one in last)
    is_accurate = len(scores) >= FEWEST_PATCHES and right >= max(GOOD_ENOUGH * objects, RARE)
    return Guide("check" if is_accurate or len(scores) >= MOST_PATCHES else "patch", scores, is_accurate=is_accurate)


def _score(picture: ImageState, patch: Item) -> PatchScore:
    labels = [item for item in picture.items if item.is_counted and item.is_label]
    overlaps = geometry.ious(
        np.reshape([box for _, box in patch.predicted], (-1, 4)), np.reshape([item.box for item in labels], (-1, 4))
    )
    alike = np.array([name for name, _ in patch.predicted], str)[:, None] == np.array([i.label for i in labels], str)
    hits = (overlaps >= HIT_IOU) & alike
    # A corrected box may have its centre just outside.
    is_labelled = hits.any(0) | np.array([is_within(item.box, [patch.box]) for item in labels], bool)
    right = min(hits.any(0).sum(), hits.any(1).sum())
    return PatchScore(patch.id, len(patch.predicted), int(is_labelled.sum()), int(right))
