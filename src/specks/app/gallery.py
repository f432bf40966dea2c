"""The objects of the whole folder as crops, with those that would teach most first."""

import heapq
import math
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from fastapi import APIRouter, Query

from specks.app.pixels import upright
from specks.app.session import Open
from specks.app.workspace import Detection
from specks.labels.edits.areas import is_within
from specks.labels.edits.patches import polygons
from specks.labels.edits.records import Box, ImageState, Item, Outline, State

router = APIRouter(tags=["labels"])

CropStatus = Literal["unchecked", "given", "accepted", "rejected"]
"""`unchecked` are a model's proposals, and `given` come from label files."""

_MARGIN = 1.7
"""A crop's side over its object's longer one."""


@dataclass(frozen=True)
class Crop:
    """`x`, `y`, `side` and `turn` are the arguments of /api/crop."""

    image: str
    frame: int
    revision: int
    id: str
    label: str
    box: Box
    state: State
    certainty: float | None
    counted: bool
    """False for an object that the model is in doubt about, and has left out."""
    score: float | None
    outline: Outline
    drawn: Outline
    x: float
    y: float
    side: float
    turn: float
    """Degrees clockwise that bring the object's front to the top."""
    shapes: list[list[float]]
    """Its outline or its box as polygons, x, y, x, y..., in fractions of the crop."""


@dataclass(frozen=True)
class Gallery:
    counts: dict[str, int]
    """The number of objects of each class that have this status."""
    crops: list[Crop]


@router.get("/gallery")
def gallery(
    workspace: Open,
    shelf: CropStatus = "unchecked",
    label: str | None = None,
    offset: Annotated[int, Query(ge=0)] = 0,
    limit: Annotated[int, Query(ge=0, le=1000)] = 100,
) -> Gallery:
    """The objects of all images. The least certain and those of rare classes come first."""
    with workspace.lock:
        pictures, counts = list(workspace.pictures.values()), dict.fromkeys(workspace.classes, 0)
    chosen = []
    for picture in pictures:
        found, regions = workspace.detection(picture.key), workspace.regions(picture)
        faint = found.faint.waiting(picture) if shelf == "unchecked" else []
        for at, item in enumerate((*picture.items, *faint)):
            if item.kind != "object" or _shelf(picture, item) != shelf or not is_within(item.box, regions):
                continue
            counts[item.label] = counts.get(item.label, 0) + 1
            if limit and label in (None, item.label):
                certainty = _certainty(item, found)
                rank = 1 - found.doubts[item.id] if found.doubts and item.id in found.doubts else certainty
                chosen.append(((rank is None, rank or 0), picture, item, certainty, at < len(picture.items)))
    first = heapq.nsmallest(offset + limit, chosen, key=lambda entry: entry[0])
    return Gallery(counts, [_crop(*entry[1:]) for entry in first[offset:]])


def _shelf(picture: ImageState, item: Item) -> CropStatus:
    if item.state == "proposed":
        return "unchecked"
    return "accepted" if item.state == "given" and picture.done else item.state


def _certainty(item: Item, found: Detection) -> float | None:
    """Return an object's score, times the chance of its class where a classifier chose that."""
    if item.score is None or (at := found.proposals.rows.get(item.id)) is None:
        return item.score
    return item.score * max((p for p in found.proposals.objects.probabilities[at].tolist() if p > 0), default=1)


def _crop(picture: ImageState, item: Item, certainty: float | None = None, counted: bool = True) -> Crop:
    x0, y0, x1, y1 = item.box
    x, y, extent = (x0 + x1) / 2, (y0 + y1) / 2, max(x1 - x0, y1 - y0, 8)
    pieces, turn = item.current_outline or ((x0, y0, x1, y0, x1, y1, x0, y1),), upright(item.current_direction)
    cos, sin = math.cos(math.radians(turn)), math.sin(math.radians(turn))
    turned = [(piece - (x, y)) @ np.array([[cos, sin], [-sin, cos]]) for piece in polygons(pieces)]
    side = _MARGIN * max(extent, *(2 * float(np.abs(piece).max()) for piece in turned))
    shapes = [(piece / side + 0.5).ravel().round(3).tolist() for piece in turned]
    what = item.id, item.label, item.box, item.state, certainty, counted, item.score, item.current_outline, item.drawn
    facts = picture.image, picture.frame, picture.revision, *what, x, y, side, turn, shapes
    return Crop(*facts)
