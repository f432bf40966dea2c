"""Which of a specimen's objects count, and the area that they were found in. Each thing and place counts once."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import shapely

from specks.assays.quantities import Edges
from specks.assays.specimens import Counting, Specimen
from specks.core import geometry
from specks.core.objects import Objects
from specks.results.fields import Field
from specks.sampling.estimate import FEW, Estimate

COUNTED, CUT, REPEAT, LEFT_OUT = range(4)
FATES = ("counted", "cut by the frame", "counted in another image", "left out")


class Tally:
    """Which objects of a specimen count under an edge rule, and how many there really are."""

    def __init__(self, specimen: Specimen, counting: Counting, edges: Edges, used: np.ndarray | None = None) -> None:
        """`used` says of each field whether it counts at all. By default all do."""
        self.specimen, self.counting, self.edges, classes = specimen, counting, edges, len(counting.classes)
        self.used = np.ones(len(specimen.fields), bool) if used is None else used
        self.fates = fates_of(specimen, edges)
        """For each field, the index in `FATES` of each object."""
        self.counts = np.zeros((len(self.fates), classes))
        """(fields, classes). Time points count for their share, so that the sum over them is the mean of a frame."""
        self.unconfirmed, self.false_by_scores = np.zeros((2, classes))
        """For each class, the counted objects that no person has confirmed, and their sum of 1 - score."""
        shares = specimen.weights * self.used
        for one, fates, row, share in zip(specimen.fields, self.fates, self.counts, shares, strict=True):
            objects, weights = one.objects, share * specimen.selection.weights(one) * (fates == COUNTED)
            fates[(fates == COUNTED) & (weights == 0)] = LEFT_OUT
            row += np.bincount(objects.classes, weights, classes)
            unconfirmed = weights * (~objects.confirmed & (not one.reviewed))
            self.unconfirmed += np.bincount(objects.classes, unconfirmed, classes)
            self.false_by_scores += np.bincount(objects.classes, unconfirmed * (1 - objects.scores), classes)
        self._unfinished = np.array([not (one.reviewed or one.failure) for one in specimen.fields], bool)

    @property
    def totals(self) -> list[float]:
        return [tidy(total) for total in self.counts.sum(0)]

    @cached_property
    def estimates(self) -> list[Estimate]:
        return [self.estimate([label]) for label in range(len(self.counting.classes))]

    def number(self, fate: int) -> int:
        return sum(int((fates == fate).sum()) for fates in self.fates)

    def estimate(self, labels: list[int], used: np.ndarray | None = None) -> Estimate:
        """Return the best estimate of some classes, taken as one, in the `used` fields. A spot check corrects it."""
        used, check = self.used if used is None else used, self.specimen.check
        total = float(self.counts[used][:, labels].sum())
        if not (self.counting.by_model and self._unfinished.any()):
            return Estimate.exactly(total)
        if check and check.answered.any():
            estimate = check.estimate(labels, self, used)
            return estimate if self.specimen.layout.weights else estimate.in_whole_objects()
        margin = self.counting.margin * (self.counts[self._unfinished].sum() + FEW)
        # In a negative specimen every detection is false, which positive ones in validation do not show.
        below = math.hypot(margin, self.false_by_scores[labels].sum())
        return Estimate(total, total - self.unconfirmed[labels].sum(), math.inf, below, margin)

    def expected_false(self, label: int, of_findings: bool = False) -> float:
        """Return a class's mean false alarms in such images, even if fewer were found. A corrected count has none."""
        specimen, counting = self.specimen, self.counting
        if not counting.by_model or specimen.checked.sampled:
            return 0
        # The rate alone misses that an image is larger or busier than those of validation, and the scores alone that
        # in a negative specimen every detection is false. The rate is of boxes, and not of a volume's findings.
        rated = self._unfinished & self.used & np.array([not (of_findings and f.volume) for f in specimen.fields])
        rate = counting.false_rates.get(counting.classes[label], 0)
        return float(max(specimen.weights @ rated * rate, self.false_by_scores[label]))


def tidy(count: float) -> float:
    """Return a count as a whole number, unless it is a mean of frames that is not one."""
    return round(count) if abs(count - round(count)) < 1e-6 else float(count)


def fates_of(specimen: Specimen, edges: Edges) -> list[np.ndarray]:
    """Apply the edge rule and find repeats. On two edges, what the right or bottom cuts is not counted."""
    fates = [
        np.where(np.zeros(len(one.objects)) if edges == "all" or one.is_crop else _past_the_edge(one), CUT, COUNTED)
        for one in specimen.fields
    ]
    for placed in specimen.layout.overlapping:
        _mark_repeats(specimen, placed, fates)
    return fates


def share_of_point(specimen: Specimen, at: int, point: np.ndarray) -> float:
    """Return what a further object of one field counts for, where others overlap it.

    The fields that show its place share it, as each may be searched for it. It is nothing if one has it already.
    """
    placed, showing = next((own for own in specimen.layout.overlapping if at in own), {}), 1
    for other in placed.keys() - {at}:
        there, one = (np.linalg.inv(placed[other]) @ placed[at] @ [*point, 1])[None, :2], specimen.fields[other]
        if geometry.contains(one.objects.boxes, there).any():
            return 0
        showing += bool(shapely.intersects_xy(one.examined, there)[0])
    return 1 / showing


def field_areas(specimen: Specimen) -> np.ndarray:
    """Return each field's examined area in square pixels. Fields that show one place share out its area."""
    areas = np.array([0.0 if one.failure else one.examined_px2 for one in specimen.fields], float)
    for placed in specimen.layout.overlapping:
        shapes = [moved(specimen.fields[at].examined, matrix) for at, matrix in placed.items()]
        own, union = shapely.area(shapes), shapely.union_all(shapes, grid_size=0.01).area
        # The widest view counts in full, so that an enlarged repeat of a part of it adds nothing.
        shares = np.full(len(own), max(union - own.max(), 0) / (own.sum() - own.max()))
        shares[own.argmax()] = 1
        areas[list(placed)] *= shares
    return areas * specimen.weights


def union_share(fields: Sequence[Field], matrices: Sequence[np.ndarray]) -> float:
    """Return the area that some placed fields cover, as a share of the sum of their areas."""
    shapes = [moved(one.examined, matrix) for one, matrix in zip(fields, matrices, strict=True)]
    return float(shapely.union_all(shapes, grid_size=0.01).area / shapely.area(shapes).sum())


def examined_share(fields: Sequence[Field]) -> float:
    """Return how much of what some images show was examined. A region or an ignored part makes it less than 1."""
    shown = [one for one in fields if not (one.failure or one.is_blank)]
    return sum(one.examined_px2 for one in shown) / sum(one.lit.area for one in shown) if shown else 1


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


def _mark_repeats(specimen: Specimen, placed: Mapping[int, np.ndarray], fates: list[np.ndarray]) -> None:
    """Keep the best view of each object in some overlapping fields, whatever their order."""
    fields = [specimen.fields[at] for at in placed]
    objects = Objects.join([one.objects for one in fields])
    owners = np.repeat(list(placed), [len(one.objects) for one in fields])
    boxes = np.vstack([moved_boxes(one, matrix) for one, matrix in zip(fields, placed.values(), strict=True)])
    cut, own = np.concatenate([one.at_edge for one in fields]), np.concatenate([fates[at] for at in placed])
    boxes += np.outer(cut, max(fields[0].size) / 200 * np.array([-1, -1, 1, 1]))  # A sliver is no wider than the error.
    areas, tree = geometry.areas(boxes), shapely.STRtree(shapely.box(*boxes.T))
    free = own == COUNTED
    for best in np.lexsort((objects.classes, -areas.round(), -objects.scores, cut, ~objects.confirmed)).tolist():
        if free[best] and len(near := tree.query(tree.geometries[best])) > 1:
            near = near[free[near] & (owners[near] != owners[best])]
            shared = geometry.intersections(boxes[near], boxes[[best]])[:, 0]
            ious = shared / (areas[near] + areas[best] - shared)
            fit = np.where(cut[near] | cut[best], shared / np.minimum(areas[near], areas[best]), ious)
            same = near[(order := np.argsort(-ious))[fit[order] >= geometry.SAME_OBJECT]]
            same = same[np.unique(owners[same], return_index=True)[1]]  # One view in each field.
            own[same], free[same] = REPEAT, False
        free[best] = False
    for at, part in zip(placed, np.split(own, np.cumsum([len(one.objects) for one in fields])), strict=False):
        fates[at] = part
