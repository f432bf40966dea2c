"""How a person's edit turns one state of a picture into the next."""

import math
from dataclasses import dataclass, replace

import numpy as np

from specks.core import geometry
from specks.core.errors import SpecksError
from specks.labels.edits.areas import is_within
from specks.labels.edits.patches import Proposals, as_box, as_outline, polygons
from specks.labels.edits.records import Box, ImageState, Item, Key, Kind, Outline, Settings, State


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
    predicted: tuple[tuple[str, Box], ...] = ()
    """Of a patch, as /api/patch gave it."""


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


def changed(
    state: ImageState,
    change: Change,
    proposals: Proposals = Proposals(),
    settings: Settings = Settings(),
    live: bool = False,
) -> ImageState:
    """Apply a person's change to an image's marks and `proposals`.

    `live` proposals are made anew after every answer, so the person may not have seen them.
    """
    if change.revision != state.revision:
        raise Conflict(f"{state.image} was changed in another tab or program, so this edit was not saved.")
    items, shown = {item.id: item for item in state.items}, {item.id: item for item in proposals.waiting(state)}
    for put in change.items:
        items[put.id] = _put(state, items.get(put.id) or shown.get(put.id), put)
    kept = tuple(item for item in items.values() if _says_something(item))
    new = replace(state, items=kept, revision=state.revision + 1, edited=True, done=False, parts_done=False)
    # Where the answered proposal has been replaced, the person saw others than these.
    if shown and not live and all(put.id in shown or not put.offered for put in change.items):
        repeats = proposals.repeats(new)
        beside = [name for name in shown.keys() - items.keys() if repeats[proposals.rows[name]]]
        new = replace(new, distinct=tuple(sorted({*state.distinct, *beside})))
    size = state.width, state.height
    areas, earlier = ((one.boxes("part"), settings.regions(size, one)) for one in (new, state))
    if change.done is None:
        # Nobody has vouched for what another part or region takes in, or for what an ignore region hid.
        finished = state.is_finished and areas == earlier and {*state.boxes("ignore")} <= {*new.boxes("ignore")}
    else:
        finished = change.done
        if finished and not live and (count := sum(is_within(item.box, *areas) for item in proposals.waiting(new))):
            raise SpecksError(f"{state.image} has {count} unreviewed proposals. Accept or reject them to finish it.")
    return replace(new, done=finished and not areas[0], parts_done=finished and bool(areas[0]))


def _says_something(item: Item) -> bool:
    """Return whether an item is stored. A proposal is not, nor is an area that a person drew and deleted."""
    is_deleted_area = item.origin == "person" and item.state == "rejected" and item.kind != "object"
    return item.state != "proposed" and not is_deleted_area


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
        item = Item(put.id, put.label, box, put.state, "person", put.kind, drawn=drawn, predicted=put.predicted)
    else:
        first = old.first or (old.label, old.box)
        item = replace(old, label=put.label, box=box, state=put.state, kind=put.kind, first=first, drawn=drawn)
        item = replace(item, first=None) if first == (put.label, box) and not drawn else item
    if {"proposed": "model", "given": "file"}.get(item.state, item.source) != item.source:
        raise SpecksError(f"What a person drew or changed is accepted or rejected, and cannot be {item.state}.")
    return item


def _inside(picture: ImageState, put: Put) -> tuple[Box, Outline]:
    """Return the box and the drawn outline, checked and clipped to the image."""
    import shapely

    if not all(map(math.isfinite, put.box)):
        raise SpecksError("A box needs four finite numbers: x_min, y_min, x_max and y_max.")
    if not all(len(piece) >= 6 and len(piece) % 2 == 0 and all(map(math.isfinite, piece)) for piece in put.drawn or ()):
        raise SpecksError("Each piece of an outline needs three or more corners, as x, y, x, y...")
    pieces = [piece.clip(0, (picture.width, picture.height)) for piece in polygons(put.drawn or ())]
    corners = geometry.bounds(np.concatenate(pieces)) if pieces else np.array(put.box, float)
    x0, y0, x1, y1 = box = as_box(geometry.clip(corners, picture.width, picture.height))
    if put.kind != "point" and not (x0 < x1 and y0 < y1):
        raise SpecksError(f"The box {list(put.box)} has no area inside {picture.image}.")
    if pieces and sum(shapely.make_valid(shapely.Polygon(piece)).area for piece in pieces) < 1:
        raise SpecksError("That outline encloses nothing. Trace all the way round the object.")
    return box, as_outline(pieces)
