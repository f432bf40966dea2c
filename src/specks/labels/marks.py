"""Labels as their file states them, before they are matched to an image."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import shapely

from specks.core.errors import SpecksError
from specks.core.holes import join_holes
from specks.labels.names import tidy

UNNAMED = "object"
"""The class of labels that name none."""


class Mark(NamedTuple):
    name: str
    box: tuple[float, ...] = (0, 0, 0, 0)
    """Two opposite corners, in any order. A point is both."""
    kind: Literal["object", "point", "ignore", "unplaced", "region"] = "object"
    """`unplaced`: the image holds such an object, but the file does not say where. `region`: only what lies in
    such regions was labelled."""
    outline: tuple[np.ndarray, ...] = ()
    score: float = 1.0
    group: int = -1


@dataclass(eq=False)
class ImageLabels:
    """The labels that one file gives one image or frame."""

    source: Path
    image: str | Path
    """The image as the file names it, or its path where the reader knows it."""
    marks: list[Mark] = field(default_factory=list)
    frame: int | None = None
    plane: tuple[int, int] | None = None
    """The (z, t) of a stack, from 0, where the file does not number frames as specks does."""
    page: int | None = None
    """ImageJ's index in a stack, from 0, which counts channels too."""
    size: tuple[float, float] | None = None
    """The width and height that the file records."""
    relative: bool = False
    """Coordinates are fractions of the image."""
    calibrated: bool = False
    """Coordinates are in the image's own unit of length, if it has one."""
    upwards: bool = False
    """y is measured from the bottom."""
    sidecar: bool = False
    """The file is about this image alone, and is named after it."""
    alias: str = ""
    """Another name to try when no image is called `image`."""
    extra: bool = False
    """Adds to the image's labels, and does not make it a labelled image."""
    tagged: bool = False
    """The file gives the whole image a class, which says nothing of where objects are."""
    rulers: int = 0
    """How many rulers, arrows and texts were passed over, as they outline no object."""
    classes: tuple[str, ...] = ()
    """The file's list of classes, in its order."""
    error: str | None = None
    """Why the labels cannot be trusted."""
    format: str = ""
    """Empty for a file that is too broken to tell."""

    @property
    def origin(self) -> Path:
        """The file, or for a sidecar its folder, which notes about many images name."""
        return self.source.parent if self.sidecar else self.source

    @contextmanager
    def reading(self, where: str) -> Iterator[None]:
        """Record a malformed record as the error of this image alone."""
        try:
            with well_formed(where):
                yield
        except SpecksError as error:
            self.error = self.error or str(error)


@contextmanager
def well_formed(where: str) -> Iterator[None]:
    """Turn the errors of walking through a file of the wrong shape into a message."""
    try:
        yield
    except KeyError as error:
        raise SpecksError(f"{where} lacks {error}. Add it, or export the labels again.") from None
    except (ValueError, OverflowError) as error:
        raise SpecksError(f"{where}: {error}. Correct it, or export the labels again.") from None
    except (LookupError, TypeError, AttributeError):
        raise SpecksError(f"{where} is not laid out as its format requires. Export the labels again.") from None


def number(value: Any) -> float:
    try:
        result = float(value.replace(",", ".") if isinstance(value, str) else value)
    except (TypeError, ValueError):
        result = math.nan
    if not abs(result) < 1e12:
        raise ValueError(f"{value!r:.40} is not a usable number")
    return result


def class_name(value: Any) -> str:
    if not isinstance(value, str | int | float) or not (name := tidy(str(value))):
        raise ValueError("a class has no name")
    return name


def recorded_size(width: Any, height: Any) -> tuple[float, float] | None:
    """Return the image size that a label file records, or None where it is zero or absent."""
    try:
        size = number(width), number(height)
    except ValueError:
        return None
    return size if min(size) > 0 else None


def vertices(values: Any) -> np.ndarray:
    """Return (K, 2) vertices from pairs or from a flat list."""
    array = np.asarray(values, np.float64)
    if array.size % 2 or not array.size or not np.abs(array).max() < 1e12:
        raise ValueError("a shape's coordinates are not pairs of numbers")
    return array.reshape(-1, 2)


def box(name: str, corners: Iterable[Any]) -> Mark:
    values = tuple(map(number, corners))
    if len(values) != 4:
        raise ValueError(f"a box has {len(values)} numbers in place of 4")
    return Mark(name, values)


def point(name: str, x: Any, y: Any) -> Mark:
    return Mark(name, (number(x), number(y)) * 2, "point")


def rings(parts: Sequence[Any]) -> list[np.ndarray]:
    """Return the (K, 2) vertices of each piece, without a last one that repeats the first."""
    given = map(vertices, parts)
    return [ring[:-1] if len(ring) > 1 and ring[0].tolist() == ring[-1].tolist() else ring for ring in given]


def polygon(name: str, parts: Sequence[Any]) -> Mark:
    """Build an object from one or more rings of vertices, open or closed."""
    own = rings(parts)
    x, y = np.concatenate(own).T.tolist()
    return Mark(name, (min(x), min(y), max(x), max(y)), outline=tuple(ring for ring in own if len(ring) > 2))


def area(name: str, parts: Sequence[Any]) -> Mark:
    """Build an object as `polygon` does, but an upright rectangle is a box: many formats write one no other way."""
    mark = polygon(name, parts)
    is_quadrangle = [len(ring) for ring in mark.outline] == [4]
    is_box = is_quadrangle and sorted(mark.outline[0].tolist()) == sorted(rectangle(*mark.box).tolist())
    return mark._replace(outline=()) if is_box else mark


def solid(outline: Sequence[np.ndarray]) -> shapely.Geometry:
    """Return the area inside any of the rings, which may cross or touch themselves."""
    return shapely.union_all([part for ring in outline for part in pieces(shapely.make_valid(shapely.Polygon(ring)))])


def pieces(shape: shapely.Geometry) -> list[shapely.Polygon]:
    """Return a shape's polygons, without its stray lines and points."""
    return [part for part in shapely.get_parts(shapely.get_parts(shape)) if part.area]


def outline_of(shape: shapely.Geometry) -> tuple[np.ndarray, ...]:
    """Return a shape's polygons as an outline, with their holes."""
    closed = ([np.array(ring.coords) for ring in (piece.exterior, *piece.interiors)] for piece in pieces(shape))
    return tuple(join_holes(outer, holes) for outer, *holes in map(rings, closed))


def rotated(points: np.ndarray, degrees: float, about: Sequence[float]) -> np.ndarray:
    """Rotate (K, 2) points about a centre, clockwise on the screen."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return (points - about) @ np.array([[cos, sin], [-sin, cos]]) + about


def rectangle(x_min: float, y_min: float, x_max: float, y_max: float) -> np.ndarray:
    return np.array([[x_min, y_min], [x_max, y_min], [x_max, y_max], [x_min, y_max]], np.float64)


def oval(name: str, x_min: float, y_min: float, x_max: float, y_max: float) -> Mark:
    """Build an object from the ellipse inside a box."""
    return polygon(name, [ellipse((x_min + x_max) / 2, (y_min + y_max) / 2, (x_max - x_min) / 2, (y_max - y_min) / 2)])


def ellipse(x: float, y: float, x_radius: float, y_radius: float) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, 32, endpoint=False)
    return np.stack([x + x_radius * np.cos(angles), y + y_radius * np.sin(angles)], 1)


def spline(knots: np.ndarray) -> np.ndarray:
    """Return the smooth closed curve through (K, 2) points, for tools that save only those."""
    from scipy.interpolate import CubicSpline  # Slow to import.

    knots = knots[(knots != np.roll(knots, 1, 0)).any(1)]
    closed = np.vstack([knots, knots[:1]])
    along = np.append(0, np.sqrt(np.hypot(*np.diff(closed, axis=0).T)).cumsum())
    return CubicSpline(along, closed, bc_type="periodic")(np.linspace(0, along[-1], 8 * len(knots), endpoint=False))
