"""The sizes of objects, from their outlines. Every length and area that specks reports comes from here."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from specks.core.geometry import extents
from specks.core.objects import Objects
from specks.core.raster import Window, outline_mask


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
        # Scalars and OpenCV, as every object is measured and each NumPy call on so few points costs as much as these.
        x, y = origin = outline[0]
        ring = (outline - origin).astype(np.float32)
        m = cv2.moments(ring)
        angle, area = math.atan2(2 * m["mu11"], m["mu20"] - m["mu02"]) / 2, m["m00"]
        cos, sin = math.cos(angle), math.sin(angle)
        if towards is not None and cos * towards[0] + sin * towards[1] < 0:
            cos, sin = -cos, -sin
        frame = np.array([[cos, sin], [-sin, cos]])
        (back, front, *_), (left, right, *_) = map(cv2.minMaxLoc, frame @ ring.T)
        along, across = (back + front) / 2, (left + right) / 2
        centre = np.array([x + along * cos - across * sin, y + along * sin + across * cos])
        centroid = np.array([x + m["m10"] / area, y + m["m01"] / area]) if area else centre
        return cls(centroid, centre, frame[0], front - back, right - left, area, cv2.arcLength(ring, True))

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


def mean_intensities(objects: Objects, size: tuple[int, int], read: Callable[[Window], np.ndarray]) -> np.ndarray:
    """Return the mean of the pixels inside each outline, over all channels, or NaN.

    `read` gives a window of the frame, whose `size` is (width, height). The pixels are those of a label image.
    """
    means = np.full(len(objects), np.nan)
    for index, outline in enumerate(objects.outlines):
        if len(outline):
            x, y, width, height = cv2.boundingRect(np.concatenate(outline).astype(np.float32))
            window = max(x, 0), max(y, 0), min(x + width, size[0]), min(y + height, size[1])
            if window[0] < window[2] and window[1] < window[3]:
                means[index] = _masked_mean(read(window), outline_mask(outline, window))
    return means


def _masked_mean(values: np.ndarray, mask: np.ndarray) -> float:
    if not mask.any():
        return math.nan
    channels = values.size // mask.size
    if channels <= 4 and values.dtype in (np.uint8, np.uint16):  # Several times quicker than NumPy.
        return sum(cv2.mean(values, mask.view(np.uint8))) / channels
    return float(values[mask].mean(dtype=np.float64))


def part_percents(objects: Objects, name: str) -> np.ndarray:
    """Return the percentage of each object's area that one kind of part covers, or NaN where it was not sought."""
    areas = [sum(Shape.of(ring).area for ring in own[name]) if name in own else np.nan for own in objects.parts]
    return 100 * np.array(areas) / measure(objects).area
