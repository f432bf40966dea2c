"""The sizes of objects, from their outlines. Every length and area that specks reports comes from here."""

import math
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from specks.core.geometry import axis_frame, bounds, extents
from specks.core.objects import Objects


@dataclass(frozen=True, eq=False)
class Shape:
    """The position, orientation and size of one polygon, in its own pixels.

    Length and width are its extents along and across the major axis of its second moments.
    """

    centroid: np.ndarray
    centre: np.ndarray
    """Halfway along the length and the width."""
    axis: np.ndarray
    """The major axis, as a unit vector."""
    length: float
    width: float
    area: float
    perimeter: float

    @classmethod
    def of(cls, outline: np.ndarray, towards: np.ndarray | None = None) -> Self:
        """Measure a (K, 2) polygon. The axis takes the sign that agrees with `towards`."""
        origin = outline.mean(0)
        ring = (outline - origin).astype(np.float32)
        m = cv2.moments(ring)
        angle = math.atan2(2 * m["mu11"], m["mu20"] - m["mu02"]) / 2
        axis = np.array([math.cos(angle), math.sin(angle)])
        axis = -axis if towards is not None and axis @ towards < 0 else axis
        low, high = bounds(ring @ axis_frame(axis).T).reshape(2, 2)
        centroid = origin + np.array([m["m10"], m["m01"]]) / max(m["m00"], 1e-9)
        centre = origin + (low + high) / 2 @ axis_frame(axis)
        length, width = (high - low).tolist()
        return cls(centroid, centre, axis, length, width, m["m00"], cv2.arcLength(ring, True))

    @property
    def square(self) -> np.ndarray:
        """(x, y, half the side) of the square that holds the polygon once its axis is turned level."""
        return np.array([*self.centre, max(self.length, self.width) / 2])

    @property
    def degrees(self) -> float:
        """The axis's angle, clockwise from +x as the image is shown."""
        return math.degrees(math.atan2(self.axis[1], self.axis[0])) % 360


@dataclass(frozen=True, eq=False)
class Measures:
    """(N,) sizes in pixels, with NaN for an object that has no outline."""

    length: np.ndarray
    width: np.ndarray
    area: np.ndarray
    perimeter: np.ndarray

    @property
    def ratio(self) -> np.ndarray:
        """Length over width."""
        return self.length / self.width


def measure(objects: Objects) -> Measures:
    """Measure each object's outline. Area and perimeter sum its pieces; length and width are the largest piece's."""
    table = np.full((len(objects), 4), np.nan)
    for row, pieces in zip(table, objects.outlines, strict=True):
        if shapes := [shape for shape in map(Shape.of, pieces) if shape.area]:
            largest = max(shapes, key=lambda shape: shape.area)
            row[:] = largest.length, largest.width, sum(s.area for s in shapes), sum(s.perimeter for s in shapes)
    return Measures(*table.T)


def diameters(objects: Objects) -> np.ndarray:
    """Return the mean of each outline's length and width or, with no outline, of its box's sides."""
    sizes = measure(objects)
    return np.where(np.isnan(sizes.length), extents(objects.boxes).mean(1), (sizes.length + sizes.width) / 2)
