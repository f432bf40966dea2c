"""Which of a specimen's objects count, and the area that they were found in. Each thing and place counts once."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import shapely

from specks.assays.quantities import Edges
from specks.assays.specimens import Specimen
from specks.core import geometry
from specks.core.objects import Objects
from specks.results.fields import Field

COUNTED, CUT, REPEAT = range(3)
FATES = ("counted", "cut by the frame", "counted in another image")
SAME_OBJECT = 0.3
"""The least IoU of two fields' views of one object, or the least share of a cut view that the other covers."""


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
    fates = [
        np.where(_past_the_edge(one) if edges == "two" else np.zeros(len(one.objects)), CUT, COUNTED)
        for one in specimen.fields
    ]
    for mosaic in specimen.mosaics:
        if not any(specimen.fields[at].is_crop for at in mosaic):
            _mark_repeats(specimen, mosaic, fates)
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
    """Return each field's examined area in square pixels. The fields of a mosaic share out its area."""
    areas = np.array([0.0 if one.failure else one.examined_px2 for one in specimen.fields], float)
    for mosaic in specimen.mosaics:
        shapes = [moved(specimen.fields[at].examined, matrix) for at, matrix in mosaic.items()]
        areas[list(mosaic)] *= shapely.union_all(shapes, grid_size=0.01).area / max(shapely.area(shapes).sum(), 1e-9)
    return areas


def imaged_area(specimen: Specimen) -> float | None:
    """Return the examined area in mm2, with overlaps counted once. None unless each field has a pixel size."""
    areas = specimen.in_mm2(field_areas(specimen))
    return None if areas is None else float(areas.sum())


def moved(shape: shapely.Geometry, matrix: np.ndarray) -> shapely.Geometry:
    """Apply a (3, 3) affine matrix to a shape."""
    return shapely.transform(shape, lambda points: points @ matrix[:2, :2].T + matrix[:2, 2])


def moved_boxes(field: Field, matrix: np.ndarray) -> np.ndarray:
    """Move a field's boxes by a (3, 3) matrix. Each becomes the box round its ellipse, so none grows by turning."""
    boxes, linear = field.objects.boxes, matrix[:2, :2].T
    # A point stands for a small square, so that two clicks on one cell meet.
    sides = np.where(geometry.areas(boxes)[:, None] > 0, geometry.extents(boxes), max(field.size) / 50)
    centres, reach = geometry.centres(boxes) @ linear + matrix[:2, 2], np.sqrt(sides**2 @ linear**2) / 2
    return np.hstack([centres - reach, centres + reach])


def _past_the_edge(field: Field) -> np.ndarray:
    """Return whether each object is cut by the right or bottom edge, or by the lower right half of a round one."""
    boxes = field.objects.boxes
    if not field.lit_wkt:
        return geometry.cut_sides(boxes, field.size)[:, 2:].any(1) & (geometry.areas(boxes) > 0)
    left, top, right, bottom = field.lit.bounds
    cut = geometry.cut_sides(boxes - [left, top, left, top], (right - left, bottom - top))[:, 2:].any(1)
    rim = shapely.get_coordinates(shapely.shortest_line(field.lit.boundary, shapely.points(geometry.centres(boxes))))
    outwards = (rim[::2] - rim[1::2]).sum(1) * np.where(shapely.contains_xy(field.lit, rim[1::2]), 1, -1)
    return (cut | (field.at_edge & (outwards > 0))) & (geometry.areas(boxes) > 0)


def _mark_repeats(specimen: Specimen, mosaic: Mapping[int, np.ndarray], fates: list[np.ndarray]) -> None:
    """Keep the best view of each object in a mosaic, whatever the order of its fields."""
    fields = [specimen.fields[at] for at in mosaic]
    objects = Objects.join([one.objects for one in fields])
    owners = np.repeat(list(mosaic), [len(one.objects) for one in fields])
    boxes = np.vstack([moved_boxes(one, matrix) for one, matrix in zip(fields, mosaic.values(), strict=True)])
    cut, own = np.concatenate([one.at_edge for one in fields]), np.concatenate([fates[at] for at in mosaic])
    boxes += np.outer(cut, max(fields[0].size) / 200 * np.array([-1, -1, 1, 1]))  # A sliver is no wider than the error.
    areas, tree = geometry.areas(boxes), shapely.STRtree(shapely.box(*boxes.T))
    free = own == COUNTED
    for best in np.lexsort((objects.classes, -areas.round(), -objects.scores, cut, ~objects.confirmed)).tolist():
        if free[best] and len(near := tree.query(tree.geometries[best])) > 1:
            near = near[free[near] & (owners[near] != owners[best])]
            shared = geometry.intersections(boxes[near], boxes[[best]])[:, 0]
            ious = shared / (areas[near] + areas[best] - shared)
            fit = np.where(cut[near] | cut[best], shared / np.minimum(areas[near], areas[best]), ious)
            same = near[(order := np.argsort(-ious))[fit[order] >= SAME_OBJECT]]
            same = same[np.unique(owners[same], return_index=True)[1]]  # One view in each field.
            own[same], free[same] = REPEAT, False
        free[best] = False
    for at, part in zip(mosaic, np.split(own, np.cumsum([len(one.objects) for one in fields])), strict=False):
        fates[at] = part
