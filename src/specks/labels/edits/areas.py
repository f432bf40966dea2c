"""The parts of an image that are labelled, and the regions in which objects count."""

from collections.abc import Sequence
from itertools import pairwise

from specks.labels.edits.records import Box, ImageState, Item


def is_within(box: Sequence[float], *areas: Sequence[Box]) -> bool:
    """Return whether a box's centre lies in each of the areas. An area is a union of boxes, and with none is all."""
    x, y = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2
    return all(not area or any(x0 <= x <= x1 and y0 <= y <= y1 for x0, y0, x1, y1 in area) for area in areas)


def outside(area: Sequence[Box], width: int, height: int) -> list[Box]:
    """Return boxes that tile the rest of an image. With no `area` there are none."""
    rest: list[Box] = []
    for top, bottom in pairwise(sorted({0, height, *(y for box in area for y in box[1::2])}) if area else ()):
        left = 0.0
        for x0, x1 in [*sorted(box[::2] for box in area if box[1] <= top and bottom <= box[3]), (width, width)]:
            if left < x0:
                rest.append((left, top, x0, bottom))
            left = max(left, x1)
    return rest


def unignored(state: ImageState) -> list[Item]:
    """Return an image's items, less the objects and points in an ignore region that a person drew."""
    ignored = [item.box for item in state.items if item.kind == "ignore" and item.state == "accepted"]
    return [i for i in state.items if not (ignored and i.kind in ("object", "point") and is_within(i.box, ignored))]


def counted_items(state: ImageState, regions: Sequence[Box]) -> list[Item]:
    """Return an image's labels and proposals, less those in an ignore region or outside its `regions`."""
    ignored = state.boxes("ignore")
    inside = (item for item in state.items if item.is_counted and (not regions or is_within(item.box, regions)))
    return [item for item in inside if not (ignored and is_within(item.box, ignored))]
