"""Which of a specimen's objects count, and the area that they were found in. Each thing and place counts once."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import shapely

from specks.assays.quantities import Edges
from specks.assays.specimens import Overlap, Specimen
from specks.core import geometry
from specks.inference.fields import Field

COUNTED, CUT, REPEAT = range(3)
FATES = ("counted", "cut by the frame", "counted in another image")
SAME_OBJECT = 0.3
"""The least IoU, within the area that two fields share, of their two views of one object."""


@dataclass(frozen=True, eq=False)
class Tally:
    """Which objects of a specimen count."""

    fates: tuple[np.ndarray, ...]
    """For each field, the index in `FATES` of each object."""
    counts: np.ndarray
    """(fields, classes)."""
    reviewed: np.ndarray
    """(classes,) of those, in images that a person has finished."""
    unchecked: np.ndarray
    """(classes,) of those, neither in such an image nor accepted."""
    false_by_scores: np.ndarray
    """(classes,) the sum of 1 - score over the unchecked."""

    @property
    def totals(self) -> list[int]:
        return self.counts.sum(0).tolist()

    def number(self, fate: int) -> int:
        return sum(int((fates == fate).sum()) for fates in self.fates)


def tally(specimen: Specimen, class_count: int, edges: Edges) -> Tally:
    """Apply the edge rule and drop repeats. On two edges, what the right or bottom cuts is not counted."""
    fates = [np.full(len(one.objects), COUNTED) for one in specimen.fields]
    if edges == "two":
        for one, own in zip(specimen.fields, fates, strict=True):
            boxes = one.objects.boxes
            own[geometry.cut_sides(boxes, one.size)[:, 2:].any(1) & (geometry.areas(boxes) > 0)] = CUT
    for overlap in specimen.overlaps:
        earlier, later = specimen.fields[overlap.earlier], specimen.fields[overlap.later]
        if not (earlier.is_crop or later.is_crop):
            first, second = _same_objects(earlier, later, overlap.matrix)
            again = second[fates[overlap.earlier][first] != CUT]
            fates[overlap.later][again[fates[overlap.later][again] == COUNTED]] = REPEAT
    counts, sums = np.zeros((len(fates), class_count), int), np.zeros((3, class_count))
    for one, own, row in zip(specimen.fields, fates, counts, strict=True):
        objects, kept = one.objects, own == COUNTED
        unchecked = kept & ~objects.confirmed & (not one.reviewed)
        row += np.bincount(objects.classes[kept], minlength=class_count)
        for total, weights in zip(
            sums, (kept & one.reviewed, unchecked, unchecked * (1 - objects.scores)), strict=True
        ):
            total += np.bincount(objects.classes, weights, class_count)
    return Tally(tuple(fates), counts, *sums)


def field_areas(specimen: Specimen) -> np.ndarray:
    """Return each field's examined area in square pixels, less what an earlier field covers."""
    covering: dict[int, list[Overlap]] = defaultdict(list)
    for overlap in specimen.overlaps:
        covering[overlap.later].append(overlap)
    areas = np.array([0.0 if one.failure else one.examined_px2 for one in specimen.fields])
    for index, overlaps in covering.items():
        seen = [footprint(specimen.fields[o.earlier], o.matrix) for o in overlaps]
        areas[index] = specimen.fields[index].examined.difference(shapely.union_all(seen)).area
    return areas


def imaged_area(specimen: Specimen) -> float | None:
    """Return the examined area in mm2, with overlaps counted once. None unless each field has a pixel size."""
    areas = specimen.in_mm2(field_areas(specimen))
    return None if areas is None else float(areas.sum())


def footprint(field: Field, matrix: np.ndarray) -> shapely.Polygon:
    """Return the field's frame, moved by a (2, 3) matrix."""
    return shapely.Polygon(_corners(np.array([[0, 0, *field.size]]), matrix)[0])


def _corners(boxes: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return boxes[:, [[0, 1], [2, 1], [2, 3], [0, 3]]] @ matrix[:, :2].T + matrix[:, 2]


def _same_objects(earlier: Field, later: Field, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Match the objects that both fields show, one to one, and return their indices in each."""
    corners = _corners(earlier.objects.boxes, matrix)
    shared = footprint(earlier, matrix).intersection(shapely.box(0, 0, *later.size))
    # A point stands for a small square, so that two clicks on one cell meet.
    margin = max(later.size) / 100 * np.array([-1, -1, 1, 1])
    a, b = (
        shapely.intersection(shapely.box(*(boxes + np.outer(geometry.areas(boxes) == 0, margin)).T), shared)
        for boxes in (np.hstack([corners.min(1), corners.max(1)]), later.objects.boxes)
    )
    first, second = shapely.STRtree(b).query(a)
    common = shapely.area(shapely.intersection(a[first], b[second]))
    ious = common / np.maximum(shapely.area(a[first]) + shapely.area(b[second]) - common, 1e-12)
    pairs: dict[int, int] = {}
    taken = set()
    for at in np.argsort(-ious, kind="stable")[: (ious >= SAME_OBJECT).sum()]:
        if first[at] not in pairs and second[at] not in taken:
            pairs[first[at]] = second[at]
            taken.add(second[at])
    return np.array(list(pairs), int), np.array(list(pairs.values()), int)
