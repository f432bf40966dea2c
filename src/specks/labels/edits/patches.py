"""A review's items as patches on a model's `Objects`. The app and the report both apply them here."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from specks.core import geometry
from specks.core.objects import Objects
from specks.labels.edits.records import Box, ImageState, Item, Outline, place_ids

REPEAT_IOU = 0.4
"""A model's object that overlaps a marked one by this much is that object, found again."""


@dataclass(frozen=True, eq=False)
class Proposals:
    """A model's objects in one image, and the names of their classes."""

    objects: Objects = field(default_factory=Objects.of)
    classes: Sequence[str] = ()

    @cached_property
    def rows(self) -> dict[str, int]:
        """The index of each object, by its id in a review."""
        return {name: at for at, name in enumerate(place_ids(self.objects.boxes))}

    def repeats(self, state: ImageState) -> np.ndarray:
        """Tell which objects overlap a marked object or hold a marked point."""
        import shapely

        marked = [item for item in state.items if item.kind == "object" or (item.kind == "point" and item.is_label)]
        boxes, theirs = self.objects.boxes, np.reshape([item.box for item in marked], (-1, 4))
        repeats = np.zeros(len(boxes), bool)
        for other, at in shapely.STRtree(shapely.box(*boxes.T)).query(shapely.box(*theirs.T)).T:
            outlines = self.objects.outlines[at], polygons(marked[other].current_outline)
            if marked[other].kind == "point":
                repeats[at] = True
            elif geometry.ious(boxes[at, None], theirs[other, None]).item() >= REPEAT_IOU:
                # Two rods that cross have the same box, so outlines decide where both have one.
                repeats[at] |= not all(outlines) or _outline_iou(*outlines) >= REPEAT_IOU
        return repeats

    def unsettled(self, state: ImageState) -> np.ndarray:
        """Tell which objects neither a person nor a label file has said anything about."""
        if state.done or not state.items or not len(self.objects):
            return np.full(len(self.objects), not state.done)
        closed = np.reshape(state.boxes("ignore") + state.finished_parts, (-1, 4))
        names = list(self.rows)
        settled = np.isin(names, [item.id for item in state.items])
        settled |= self.repeats(state) & ~np.isin(names, state.distinct)
        return ~settled & ~geometry.contains(closed, geometry.centres(self.objects.boxes)).any(0)

    def waiting(self, state: ImageState) -> list[Item]:
        """Return the unsettled objects as a person is shown them."""
        if not len(self.objects):
            return []
        unsettled = self.unsettled(state)
        names = [name for name, at in self.rows.items() if unsettled[at]]
        return to_items(self.objects[unsettled], self.classes, names, "model")

    def patched(self, state: ImageState) -> Objects:
        """Return the objects as a review left them, in their order and then any that were added.

        Those that a person confirmed score 1. A column changes only where the edit outdates it.
        """
        items, found = [item for item in state.items if item.is_counted], self.objects
        marks = to_objects(items, self.classes)
        marks = marks.with_columns(confirmed=[state.done or item.state == "accepted" for item in items])
        rows = np.array([self.rows.get(item.id, len(found)) for item in items], int)
        marks = replace(marks, ids=np.append(found.ids, -1)[rows])
        intact = (rows < len(found)) & ~np.array([item.reshaped for item in items], bool)
        own, said = found[rows[intact]], marks[intact]
        reasons = np.where(own.classes == said.classes, own.reasons, "")
        own = replace(own, classes=said.classes, scores=said.scores, confirmed=said.confirmed, reasons=reasons)
        untouched = np.flatnonzero(self.unsettled(state))
        order = np.argsort(np.r_[untouched, rows[intact], rows[~intact]], kind="stable")
        return Objects.join([found[untouched], own, marks[~intact]])[order]


def to_items(
    objects: Objects, classes: Sequence[str], ids: Iterable[str], origin: Literal["model", "file"]
) -> list[Item]:
    """Return an unchecked item for each object: a model's proposal, or a file's label."""
    return [
        Item(
            name,
            classes[objects.classes[at]],
            as_box(objects.boxes[at]),
            "proposed" if origin == "model" else "given",
            origin,
            score=float(objects.scores[at]) if origin == "model" else None,
            outline=as_outline(objects.outlines[at]),
            direction=None if math.isnan(objects.directions[at]) else round(float(objects.directions[at]), 1),
            group=int(objects.groups[at]),
        )
        for at, name in zip(range(len(objects)), ids, strict=False)
    ]


def to_objects(items: Sequence[Item], classes: Sequence[str]) -> Objects:
    """Return items as labels."""
    return Objects.of(
        [item.box for item in items],
        [classes.index(item.label) for item in items],
        outlines=[polygons(item.current_outline) for item in items],
        groups=[item.group for item in items],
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


def _outline_iou(*outlines: Sequence[np.ndarray]) -> float:
    import shapely

    one, other = (shapely.MultiPolygon([shapely.Polygon(piece) for piece in own]).buffer(0) for own in outlines)
    return float(one.intersection(other).area / (one.union(other).area or 1))
