"""Pictures for pages: embedded JPEGs, with objects drawn over them as vectors by the macros of `parts.html`."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING

import cv2
import numpy as np

from specks.core import geometry
from specks.core.holes import split_holes
from specks.core.objects import Objects
from specks.inference.sperm.spots import Window, spot_at

if TYPE_CHECKING:
    import shapely

    from specks.images import View

MOST_DRAWN = 2000
"""Objects on one overlay. More would hide the picture and swell the page."""
MOST_NAMED = 16
"""Up to this many objects on an overlay carry their class's name."""
OUTLINE_CHARACTERS = 60_000
BYTES_PER_PIXEL = 0.16


@dataclass(frozen=True)
class EmbeddedImage:
    uri: str
    width: int
    height: int


@dataclass(frozen=True)
class Overlay:
    """A picture and its marks, as SVG path data in its pixels."""

    picture: EmbeddedImage
    paths: tuple[tuple[int, str], ...] = ()
    """A class index, and the path round all of its objects."""
    names: tuple[tuple[int, int, int, str], ...] = ()
    """A class index, and the x, y and text anchor of its name."""
    ignore: str = ""
    points: str = ""
    unexamined: str = ""
    """What lies outside the examined area, under the even-odd rule."""


def embed(pixels: np.ndarray) -> EmbeddedImage:
    """Encode uint8 RGB as a JPEG, at a lower quality if it is noisy, so that a page's size is bounded."""
    height, width = pixels.shape[:2]
    bgr = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    for quality in (85, 70, 50, 30, 15):
        data = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_OPTIMIZE, 1])[1]
        if data.size <= 1000 + BYTES_PER_PIXEL * width * height:
            break
    return EmbeddedImage(f"data:image/jpeg;base64,{b64encode(data.tobytes()).decode()}", width, height)


def fitted(size: tuple[int, int], side: int) -> tuple[int, int]:
    """Scale `size` so that its longer side is `side`."""
    return geometry.working_size(*size, side / max(size))


def thumbnail(view: "View", size: tuple[int, int], side: int) -> EmbeddedImage:
    return embed(view.read(size=fitted(size, side)))


def overlay(
    view: "View",
    size: tuple[int, int],
    objects: Objects,
    *,
    ignore: np.ndarray | None = None,
    points: np.ndarray | None = None,
    examined: "shapely.Geometry | None" = None,
    side: int = 760,
) -> Overlay:
    """Draw an image of `size` (width, height) with its first `MOST_DRAWN` objects, ignore regions and points.

    What lies outside `examined` is shaded.
    """
    picture = thumbnail(view, size, side)
    scale = np.array([picture.width / size[0], picture.height / size[1]])
    objects = objects[:MOST_DRAWN]
    boxes = objects.boxes * np.tile(scale, 2)
    shapes = [
        _outline_path(pieces, scale) or _box_path(box) for box, pieces in zip(boxes, objects.outlines, strict=True)
    ]
    if sum(map(len, shapes)) > OUTLINE_CHARACTERS:
        shapes = [_box_path(box) for box in boxes]
    paths = tuple(
        (int(index), "".join(shapes[i] for i in np.flatnonzero(objects.classes == index)))
        for index in np.unique(objects.classes)
    )
    names = tuple(
        (int(index), *_name_place(box, picture))
        for index, box in zip(objects.classes, boxes, strict=True)
        if len(objects) <= MOST_NAMED
    )
    regions = [] if ignore is None else ignore[:MOST_DRAWN] * np.tile(scale, 2)
    marks = [] if points is None else points[:MOST_DRAWN] * scale
    crosses = "".join(f"M{x - 5:.0f} {y:.0f}h10m-5 -5v10" for x, y in marks)
    shade = "" if examined is None else _unexamined_path(examined, size, scale)
    return Overlay(picture, paths, names, "".join(map(_box_path, regions)), crosses, shade)


def crop(
    view: "View",
    size: tuple[int, int],
    box: np.ndarray,
    index: int = 0,
    side: int = 96,
    outline: Sequence[np.ndarray] = (),
) -> Overlay:
    """Crop a square round one object of class `index`. Only that region is read."""
    reach = np.minimum(np.ceil(max(1.5 * geometry.extents(box).max(), 24)), size).astype(int)
    corner = np.round(geometry.centres(box) - reach / 2).clip(0, size - reach).astype(int)
    left, top, right, bottom = (int(v) for v in (*corner, *(corner + reach)))
    shown = fitted((right - left, bottom - top), side)
    picture = embed(view.read(region=(left, top, right, bottom), size=shown))
    scale = shown / reach
    path = _outline_path([piece - corner for piece in outline], scale)
    return Overlay(picture, ((index, path or _box_path((box - np.tile(corner, 2)) * np.tile(scale, 2))),))


def turned_crop(view: "View", size: tuple[int, int], one: Objects, side: int = 96) -> Overlay:
    """Crop round a single object, turned so that its direction, if it has one, points right."""
    box, index, outline = one.boxes[0], int(one.classes[0]), one.outlines[0]
    if np.isnan(one.directions[0]):
        return crop(view, size, box, index, side, outline)
    spot, angle = spot_at(view, box, side), np.radians(one.directions[0])
    reach = max(1.25 * np.hypot(*geometry.extents(box)), 24) / spot.step.mean()
    window = Window(spot.window.centre, reach, np.array([np.cos(angle), np.sin(angle)]))
    rings = [window.inward(spot.from_image(piece)) + 1 for piece in chain(outline, *one.parts[0].values())]
    return Overlay(embed(window.cut(spot.pixels, side)), ((index, _outline_path(rings, np.full(2, side / 2))),))


def _name_place(box: np.ndarray, picture: EmbeddedImage) -> tuple[int, int, str]:
    y = round(box[1] - 5 if box[1] > 20 else min(box[3] + 15, picture.height - 5))
    return (round(box[0]), y, "start") if box[0] < 0.75 * picture.width else (round(box[2]), y, "end")


def _unexamined_path(examined: "shapely.Geometry", size: tuple[int, int], scale: np.ndarray) -> str:
    import shapely

    rings = shapely.get_rings(shapely.get_parts(shapely.box(0, 0, *size).difference(examined)))
    return _outline_path([shapely.get_coordinates(ring)[:-1] for ring in rings], scale)


def _box_path(box: np.ndarray) -> str:
    left, top, right, bottom = (round(v) for v in box.tolist())
    return f"M{left} {top}H{max(right, left + 1)}V{max(bottom, top + 1)}H{left}z"


def _outline_path(pieces: Sequence[np.ndarray], scale: np.ndarray) -> str:
    edges = (edge * scale for piece in pieces for edge in split_holes(piece))
    rings = (cv2.approxPolyDP(edge.astype(np.float32), 0.4, True)[:, 0].tolist() for edge in edges)
    return "".join("M" + " ".join(f"{x:.1f} {y:.1f}" for x, y in ring) + "z" for ring in rings if len(ring) > 2)
