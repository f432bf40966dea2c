"""How well one outline agrees with another. Outlines are polygons (K, 2), and nothing is rasterised."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import shapely

from specks.core import geometry
from specks.core.measure import Shape
from specks.core.objects import Objects
from specks.metrics.bootstrap import Metrics
from specks.metrics.scores import Terms

OUTLINE_FIGURES = ("dice", "hausdorff_px", "box_iou", "angle_error_deg", "polarity")


@dataclass(frozen=True, eq=False)
class OutlineMetrics(Metrics):
    """Means over labelled objects."""

    values: list[dict[str, np.ndarray]]
    """For each image, each figure of each object, or NaN where it cannot be measured."""
    shares = ("polarity",)

    @cached_property
    def terms(self) -> Terms:
        rows = {name: [image.get(name, np.zeros(0)) for image in self.values] for name in OUTLINE_FIGURES}
        sums = {name: np.array([(np.nansum(one), np.isfinite(one).sum()) for one in own]) for name, own in rows.items()}
        return {name: (table[:, :1], table[:, 1:]) for name, table in sums.items()}

    def details(self) -> dict[str, Any]:
        """Return how many objects were outlined, and how many of those have a labelled front."""
        return {"objects": int(self.terms["dice"][1].sum()), "polarity_objects": int(self.terms["polarity"][1].sum())}


def compare_outlines(labels: Objects, found: Objects) -> dict[str, np.ndarray]:
    """Compare each outlined label with the same row of `found`. Where no outline was found, Dice and polarity are 0."""
    values = np.full((3, len(labels)), np.nan)
    ious = shape_ious(outline_shapes(labels), outline_shapes(found))
    values[0] = 2 * ious / (1 + ious)
    for index, (true, own) in enumerate(zip(labels.outlines, found.outlines, strict=True)):
        if own:
            a, b = (max(pieces, key=lambda piece: Shape.of(piece).area) for pieces in (true, own))
            values[1:, index] = hausdorff(a, b), axis_error(Shape.of(a).axis, Shape.of(b).axis)
    agrees = np.cos(np.radians(labels.directions - found.directions)) > 0
    polarity = np.where(np.isnan(labels.directions), np.nan, agrees)
    return dict(zip(("dice", "hausdorff_px", "angle_error_deg"), values, strict=True), polarity=polarity)


def polygon(outline: np.ndarray) -> shapely.Geometry:
    return shapely.make_valid(shapely.Polygon(outline))


def outline_shapes(objects: Objects) -> np.ndarray:
    """Return each object's outline as a valid shapely geometry, which is empty where it has none."""
    shapes = np.full(len(objects), shapely.MultiPolygon())
    if pieces := [(row, piece) for row, outline in enumerate(objects.outlines) for piece in outline if len(piece) > 2]:
        rows, rings = zip(*pieces, strict=True)
        numbers = np.repeat(np.arange(len(rings)), list(map(len, rings)))
        polygons = shapely.polygons(shapely.linearrings(np.concatenate(rings), indices=numbers))
        shapely.multipolygons(polygons, indices=rows, out=shapes)
    return shapely.make_valid(shapes, method="structure", keep_collapsed=False)


def shape_ious(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the IoU of each geometry of `a` with the same row of `b`."""
    shared = shapely.area(shapely.intersection(a, b))
    return shared / (shapely.area(a) + shapely.area(b) - shared).clip(1e-12)


def hausdorff(a: np.ndarray, b: np.ndarray) -> float:
    """Return the furthest that a point of either edge lies from the other edge."""
    return float(shapely.hausdorff_distance(shapely.LinearRing(a), shapely.LinearRing(b), densify=0.25))


def square_iou(a: np.ndarray, b: np.ndarray) -> float:
    """Return the IoU of two upright squares, each (x, y, half the side)."""
    return float(geometry.ious(*(geometry.squares(square[None, :2], 2 * square[2]) for square in (a, b)))[0, 0])


def axis_error(a: np.ndarray, b: np.ndarray) -> float:
    """Return the degrees, from 0 to 90, between the lines along two unit vectors."""
    return float(np.degrees(np.arccos(min(abs(a @ b), 1))))
