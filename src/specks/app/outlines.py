"""Outlines for a person: of the object under a click or in a box, and of the pieces of one that a line cuts."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from specks.core import geometry
from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.images import View
from specks.labels.edits.patches import as_box, as_outline, polygons
from specks.labels.edits.records import Box, Outline
from specks.model.folder import open_model

if TYPE_CHECKING:
    from specks.inference.outliner import OutlinerStage

_SLIVER = 0.02
"""A piece with less than this share of an object's area is a slip of the hand."""


@dataclass(frozen=True)
class OutlinedBox:
    """An object's `box` and `drawn`, as /api/edits takes them. With no outline, `drawn` is empty."""

    box: Box
    drawn: Outline


def outline_at(view: View, point: tuple[float, float], size: float | None, model: Path | None) -> OutlinedBox:
    """Outline the object under a point. `size` is the usual size of its class in pixels, where that is known."""
    if not (0 <= point[0] <= view.size[0] and 0 <= point[1] <= view.size[1]):
        raise SpecksError("That point is outside the image.")
    found = _outliner(model).at_clicks(view, np.array([point]), size)
    if not found.outlines[0]:
        raise SpecksError("Nothing stands out there. Is it an object? If so, drag a box round it.")
    return OutlinedBox(as_box(found.boxes[0]), as_outline(found.outlines[0]))


def outline_in(view: View, box: Box, model: Path | None) -> OutlinedBox:
    """Outline the object in a box."""
    corners = geometry.clip(np.array(box, float), *view.size)
    if not (geometry.areas(corners) > 0 and (pieces := _outliner(model)(view, Objects.of(corners)).outlines[0])):
        raise SpecksError("No outline was found there. Trace round the object by hand.")
    return OutlinedBox(as_box(geometry.bounds(np.concatenate(pieces))), as_outline(pieces))


def split(box: Box, outline: Outline, line: tuple[float, ...]) -> list[OutlinedBox]:
    """Cut an object along a line, x, y, x, y..., and return its pieces, the largest first."""
    import shapely
    import shapely.ops

    if len(line) < 4 or len(line) % 2 or any(len(piece) < 6 or len(piece) % 2 for piece in outline):
        raise SpecksError("A line needs two or more corners and an outline three, as x, y, x, y...")
    if not np.isfinite([*box, *line, *(value for piece in outline for value in piece)]).all():
        raise SpecksError("The corners must be finite numbers.")
    rings = [shapely.Polygon(piece).buffer(0) for piece in polygons(outline)] or [shapely.box(*box)]
    whole, corners = shapely.union_all(rings), np.reshape(line, (-1, 2)).astype(float)
    # A hand stops at the rim, or just short of it, so each end that lies inside goes on in the line's direction.
    along = (corners[-1] - corners[0]) / max(float(np.linalg.norm(corners[-1] - corners[0])), 1e-6)
    reach = along * (box[2] - box[0] + box[3] - box[1]) / 4
    cut = shapely.LineString([corners[0] - reach, *corners, corners[-1] + reach])
    pieces = [] if whole.is_empty else shapely.get_parts(shapely.ops.split(whole, cut))
    pieces = sorted((piece for piece in pieces if piece.area > _SLIVER * whole.area), key=lambda piece: -piece.area)
    if len(pieces) <= len(shapely.get_parts(whole)):
        raise SpecksError("Draw the line right across the object.")
    rims = [np.array(piece.exterior.coords[:-1]) for piece in pieces]
    # The parts of a box need no outline if they are boxes too. After a cut on a slant, only outlines tell them apart.
    are_boxes = not outline and all(piece.area > (1 - _SLIVER) * piece.envelope.area for piece in pieces)
    return [OutlinedBox(as_box(geometry.bounds(rim)), as_outline([] if are_boxes else [rim])) for rim in rims]


@lru_cache(2)
def _outliner(model: Path | None) -> "OutlinerStage":
    from specks.inference.outliner import OutlinerStage

    return OutlinerStage(open_model(model) if model else None)
