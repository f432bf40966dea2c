"""How a person's edit, or a model's proposals, turn one state of a picture into the next."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from specks.core import geometry
from specks.core.errors import SpecksError
from specks.labels.edits.areas import is_within
from specks.labels.edits.items import as_box, as_outline, polygons
from specks.labels.edits.records import Box, ImageState, Item, Key, Kind, Outline, Settings, State

SAME_OBJECT = 0.4
"""A proposal that overlaps a settled object by this much (IoU) is that object."""


class Conflict(SpecksError):
    """An edit was made on a state that someone else has changed since."""


@dataclass(frozen=True)
class Offered:
    """A proposal as a person saw it."""

    label: str
    box: Box
    score: float | None = None
    outline: Outline = ()


@dataclass(frozen=True)
class Put:
    """How one item is to be from now on. A person's new item has an id of the caller's choice that starts with `p`."""

    id: str
    label: str
    box: Box
    state: State = "accepted"
    kind: Kind = "object"
    drawn: Outline | None = None
    """The outline that a person drew, which then sets the box. None keeps the item's own, unless the box changes."""
    offered: Offered | None = None
    """The proposal that this answers, so that the answer holds if a newer model has replaced it."""


@dataclass(frozen=True)
class Change:
    image: str
    revision: int
    """The revision of the picture that the person was looking at."""
    frame: int = 0
    items: tuple[Put, ...] = ()
    done: bool | None = None

    @property
    def key(self) -> Key:
        return self.image, self.frame


def changed(picture: ImageState, change: Change, settings: Settings = Settings(), live: bool = False) -> ImageState:
    """Apply a person's change. Proposals that arrived meanwhile are no conflict, but another person's edit is.

    `live` proposals come and go with no new revision, so the person may not have seen them.
    """
    if not picture.edited <= change.revision <= picture.revision:
        raise Conflict(f"{picture.image} was changed in another tab or program, so this edit was not saved.")
    items = {item.id: item for item in picture.items}
    for put in change.items:
        items[put.id] = _put(picture, items.get(put.id), put)
    kept = [item for item in items.values() if item.origin != "person" or item.state != "rejected"]
    if unseen := live or change.revision < picture.revision:
        answered = [items[put.id] for put in change.items if put.state != "proposed"]
        proposals = [item for item in kept if item.state == "proposed"]
        kept = [item for item in kept if item.state != "proposed"] + _apart(proposals, answered)
    new = replace(picture, items=tuple(kept), revision=picture.revision + 1, edited=picture.revision + 1)
    size = picture.width, picture.height
    areas, earlier = ((one.boxes("part"), settings.regions(size, one)) for one in (new, picture))
    # Nobody has vouched for what another part or region takes in.
    finished = picture.is_finished and areas == earlier if change.done is None else change.done
    waiting = {item.id for item in kept if finished and item.state == "proposed" and is_within(item.box, *areas)}
    if waiting and change.done and not unseen:
        raise SpecksError(
            f"{picture.image} has {len(waiting)} unreviewed proposals. Accept or reject them to finish it."
        )
    if change.done:
        new = replace(new, items=tuple(item for item in kept if item.id not in waiting))
    elif waiting:
        finished = False
    return replace(new, done=finished and not areas[0], parts_done=finished and bool(areas[0]))


def proposed(picture: ImageState, found: Sequence[Item], model: str | None, usefulness: float) -> ImageState:
    """Replace the proposals with `found`, less those that a person or a label file has settled."""
    if picture.done:
        return picture
    settled = [item for item in picture.items if item.state != "proposed"]
    return replace(picture, items=(*settled, *unsettled(picture, found)), model=model, usefulness=usefulness)


def unsettled(picture: ImageState, found: Sequence[Item]) -> list[Item]:
    """Return those of a model's objects about which neither a person nor a label file has said anything."""
    settled = {item.id: item for item in picture.items if item.state != "proposed"}
    if not settled:
        return list(found)
    parts = picture.boxes("part") if picture.parts_done else ()
    fresh = [item for item in found if item.id not in settled and not (parts and is_within(item.box, parts))]
    return _apart(fresh, list(settled.values()))


def _put(picture: ImageState, old: Item | None, put: Put) -> Item:
    if old is None and not put.id.startswith("p"):
        if not (seen := put.offered):
            raise Conflict(f"A newer model has replaced the proposals for {picture.image}, so this edit was not saved.")
        outline = tuple(piece for piece in seen.outline if len(piece) >= 6)
        _inside(picture, Put(put.id, seen.label, seen.box, drawn=outline))  # which checks them
        score = seen.score if seen.score is not None and 0 <= seen.score <= 1 else None
        old = Item(put.id, seen.label, seen.box, "proposed", "model", score=score, outline=outline)
    is_same = old is not None and old.box == put.box and put.drawn in (None, old.drawn)
    box, drawn = (old.box, old.drawn) if old and is_same else _inside(picture, put)
    if old is None or old.origin == "person":
        item = Item(put.id, put.label, box, put.state, "person", put.kind, drawn=drawn)
    else:
        first = old.first or (old.label, old.box)
        item = replace(old, label=put.label, box=box, state=put.state, kind=put.kind, first=first, drawn=drawn)
        item = replace(item, first=None) if first == (put.label, box) and not drawn else item
    if {"proposed": "model", "given": "file"}.get(item.state, item.source) != item.source:
        raise SpecksError(f"What a person drew or changed is accepted or rejected, and cannot be {item.state}.")
    return item


def _inside(picture: ImageState, put: Put) -> tuple[Box, Outline]:
    """Return the box and the drawn outline, checked and clipped to the image."""
    if not all(map(math.isfinite, put.box)):
        raise SpecksError("A box needs four finite numbers: x_min, y_min, x_max and y_max.")
    if not all(len(piece) >= 6 and len(piece) % 2 == 0 and all(map(math.isfinite, piece)) for piece in put.drawn or ()):
        raise SpecksError("Each piece of an outline needs three or more corners, as x, y, x, y...")
    pieces = [piece.clip(0, (picture.width, picture.height)) for piece in polygons(put.drawn or ())]
    corners = geometry.bounds(np.concatenate(pieces)) if pieces else np.array(put.box, float)
    x0, y0, x1, y1 = box = as_box(geometry.clip(corners, picture.width, picture.height))
    if put.kind != "point" and not (x0 < x1 and y0 < y1):
        raise SpecksError(f"The box {list(put.box)} has no area inside {picture.image}.")
    return box, as_outline(pieces)


def _apart(found: Sequence[Item], settled: Sequence[Item]) -> list[Item]:
    """Drop those of `found` that match a settled object, lie in an ignore region or hold a marked point."""

    def boxes(kind: Kind) -> np.ndarray:
        chosen = [item for item in settled if item.kind == kind and (kind == "object" or item.is_label)]
        return np.reshape([item.box for item in chosen], (-1, 4))

    objects, regions, points = boxes("object"), boxes("ignore"), boxes("point")[:, :2]
    kept = []
    # In pieces, since a slide's proposals against all its labels would not fit in memory.
    for start in range(0, len(found), 256):
        piece = found[start : start + 256]
        own = np.array([item.box for item in piece])
        taken = (geometry.ious(own, objects) >= SAME_OBJECT).any(1) | geometry.contains(own, points).any(1)
        taken |= geometry.contains(regions, geometry.centres(own)).any(0)
        kept += [item for item, gone in zip(piece, np.ravel(taken), strict=True) if not gone]
    return kept
