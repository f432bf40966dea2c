"""How a person's edit, or a model's proposals, turn one state of a picture into the next."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from specks.core import geometry
from specks.core.errors import SpecksError
from specks.labels.edits.items import as_box, as_outline, polygons
from specks.labels.edits.records import Box, ImageState, Item, Key, Kind, Outline, State

SAME_OBJECT = 0.4
"""A proposal that overlaps a settled object by this much (IoU) is that object."""


class Conflict(SpecksError):
    """An edit was made on a state that someone else has changed since."""


@dataclass(frozen=True)
class Put:
    """How one item is to be from now on. A person's new item has an id of the caller's choice that starts with `p`."""

    id: str
    label: str
    box: Box
    state: State = "accepted"
    kind: Kind = "object"
    drawn: Outline = ()
    """The outline that a person drew, which then sets the box."""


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


def changed(picture: ImageState, change: Change) -> ImageState:
    """Apply a person's change. Proposals that arrived meanwhile are no conflict, but another person's edit is."""
    if not picture.edited <= change.revision <= picture.revision:
        raise Conflict(f"{picture.image} was changed in another tab or program, so this edit was not saved.")
    items = {item.id: item for item in picture.items}
    for put in change.items:
        items[put.id] = _put(picture, items.get(put.id), put)
    kept = [item for item in items.values() if item.origin != "person" or item.state != "rejected"]
    if change.revision < picture.revision:
        unseen = [item for item in kept if item.state == "proposed"]
        fresh = [items[put.id] for put in change.items if put.state == "accepted"]
        kept = [item for item in kept if item.state != "proposed"] + _apart(unseen, fresh)
    done = picture.done if change.done is None else change.done
    if done and (waiting := sum(item.state == "proposed" for item in kept)):
        raise SpecksError(f"{picture.image} has {waiting} unreviewed proposals. Accept or reject them to finish it.")
    return replace(picture, items=tuple(kept), done=done, revision=picture.revision + 1, edited=picture.revision + 1)


def proposed(picture: ImageState, found: Sequence[Item], model: str, usefulness: float) -> ImageState:
    """Replace the proposals with `found`, less those that a person or a label file has settled."""
    if picture.done:
        return picture
    revision = picture.revision + 1
    settled = [item for item in picture.items if item.state != "proposed"]
    fresh = [replace(item, id=f"m{revision}.{number}") for number, item in enumerate(_apart(found, settled))]
    return replace(picture, items=(*settled, *fresh), revision=revision, model=model, usefulness=usefulness)


def _put(picture: ImageState, old: Item | None, put: Put) -> Item:
    box, drawn = (old.box, old.drawn) if old and (old.box, old.drawn) == (put.box, put.drawn) else _inside(picture, put)
    if old is None and not put.id.startswith("p"):
        raise Conflict(f"A newer model has replaced the proposals for {picture.image}, so this edit was not saved.")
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
    if not all(len(piece) >= 6 and len(piece) % 2 == 0 and all(map(math.isfinite, piece)) for piece in put.drawn):
        raise SpecksError("Each piece of an outline needs three or more corners, as x, y, x, y...")
    pieces = [piece.clip(0, (picture.width, picture.height)) for piece in polygons(put.drawn)]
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
