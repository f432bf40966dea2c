"""The conversion between `Objects` and a review's items."""

import math
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np

from specks.core.objects import Objects
from specks.labels.edits.records import Box, Item, Outline


def to_items(
    objects: Objects, classes: Sequence[str], ids: Iterable[str], origin: Literal["model", "file"]
) -> list[Item]:
    """Return an unchecked item for each object: a model's proposal, or a file's label."""
    class_scores = np.nan_to_num(objects.probabilities).max(1) if objects.probabilities.shape[1] else None
    return [
        Item(
            name,
            classes[objects.classes[at]],
            as_box(objects.boxes[at]),
            "proposed" if origin == "model" else "given",
            origin,
            score=float(objects.scores[at]) if origin == "model" else None,
            class_score=1.0 if class_scores is None else float(class_scores[at]),
            outline=as_outline(objects.outlines[at]),
            direction=None if math.isnan(objects.directions[at]) else round(float(objects.directions[at]), 1),
            group=int(objects.groups[at]),
        )
        for at, name in zip(range(len(objects)), ids, strict=False)
    ]


def to_objects(items: Sequence[Item], classes: Sequence[str]) -> Objects:
    """Return items as they now stand. Those with no score from a model score 1."""
    return Objects.of(
        [item.box for item in items],
        [classes.index(item.label) for item in items],
        [1 if item.score is None else item.score for item in items],
        [polygons(item.current_outline) for item in items],
        [item.group for item in items],
        directions=[math.nan if item.current_direction is None else item.current_direction for item in items],
    )


def as_box(corners: np.ndarray) -> Box:
    """Return (4,) corners as they are stored, to a hundredth of a pixel."""
    x0, y0, x1, y1 = corners.round(2).tolist()
    return x0, y0, x1, y1


def as_outline(pieces: Iterable[np.ndarray]) -> Outline:
    """Return (K, 2) polygons as they are stored."""
    return tuple(tuple(piece.ravel().round(2).tolist()) for piece in pieces)


def polygons(outline: Outline) -> tuple[np.ndarray, ...]:
    """Return a stored outline as (K, 2) polygons."""
    return tuple(np.reshape(piece, (-1, 2)).astype(float) for piece in outline)
