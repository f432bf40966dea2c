"""The field of view of a frame: what shows specimen, without a surround, a border or a mosaic's unscanned parts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import cv2
import numpy as np

from specks.core import geometry
from specks.core.objects import Objects
from specks.images.source import Region, Source
from specks.images.surround import find_field_of_view, may_have_surround
from specks.images.view import View

if TYPE_CHECKING:
    import shapely

_LARGEST_TILED = 2**25
"""In pixels. A larger tiled image is a slide."""
_CLIPPED = 5
"""A value within this many levels of black, or of white in 8 bits, says nothing about the specimen."""


def is_slide(view: View) -> bool:
    """Return whether a frame is too large to be read whole."""
    return view.source.tiled and math.prod(view.size) > _LARGEST_TILED


@dataclass(frozen=True, eq=False)
class FieldOfView:
    """A frame cut to its field of view, so that neither tiles nor intensity rules depend on the surround."""

    view: View
    """Of the box round `polygon`, and black outside the polygon."""
    polygon: np.ndarray | None = None
    """(K, 2) and convex, in the frame's pixels. None where the frame has no surround."""
    is_blank: bool = False
    """Whether the frame is all black or all white, and so shows no specimen and has no area."""
    scanned: "shapely.Geometry | None" = None
    """What the tiles of a mosaic cover, where they leave gaps. It may have holes and several parts."""

    @classmethod
    def of(cls, view: View, scale: float = 1.0) -> Self:
        """Find the field of view. `scale` is the factor at which it will be read, which spares a second decoding.

        The result depends on neither that factor nor the view's intensity rule. Scans and slides have no surround.
        """
        source = view.source
        if (scanned := _scanned(view)) is not None or is_slide(view):
            return cls(view, scanned=scanned)
        level = view.level_for(1 / scale)
        pixels = source.read(view.frame, level=level)
        if _is_blank(pixels):
            return cls(view, is_blank=True)
        if (
            source.from_scanner
            or source.inverted
            or (level and not may_have_surround(pixels, max(source.shrinks[level])))
        ):
            return cls(view)
        if (polygon := find_field_of_view(source.read(view.frame))) is None:
            return cls(view)
        return cls(View(_Crop(view, polygon), view.intensity, pixel_size=view.pixel_size), polygon)

    @classmethod
    def of_each(cls, views: Sequence[View], scales: Sequence[float]) -> list[Self]:
        """Find several. All are decoded first, as decoding drives the search's code out of the processor's cache."""
        for view, scale in zip(views, scales, strict=True):
            if not view.source.tiled:
                view.source.read(view.frame, level=view.level_for(1 / scale))
        return list(map(cls.of, views, scales))

    @property
    def corner(self) -> np.ndarray:
        """Where `view` begins in the frame."""
        return np.zeros(2) if self.polygon is None else self.polygon.min(0)

    @property
    def is_round(self) -> bool:
        """Whether the corners of `view` are black."""
        return self.polygon is not None and len(self.polygon) > 4

    @property
    def wkt(self) -> str:
        """The field of view as well-known text, or an empty string for the whole frame."""
        if self.polygon is None:
            return "" if self.scanned is None else self.scanned.wkt
        return f"POLYGON (({', '.join(f'{x:.0f} {y:.0f}' for x, y in [*self.polygon, self.polygon[0]])}))"

    def to_frame(self, objects: Objects) -> Objects:
        """Move objects from `view` to the frame, and drop those that are centred outside the field of view."""
        if self.scanned is not None:
            import shapely

            return objects[shapely.intersects_xy(self.scanned, geometry.centres(objects.boxes))]
        if self.polygon is None:
            return objects
        corner = self.corner
        outlines = [[piece + corner for piece in outline] for outline in objects.outlines]
        parts = [{name: [ring + corner for ring in own[name]] for name in own} for own in objects.parts]
        objects = replace(objects, boxes=objects.boxes + np.tile(corner, 2)).with_columns(
            outlines=outlines, parts=parts
        )
        return objects[self._holds(geometry.centres(objects.boxes))]

    def inner_box(self) -> Region:
        """Return a central box of `view` that lies wholly inside the field."""
        size = np.array(self.view.size)
        for share in np.arange(0.95, 0.2, -0.05):
            x0, y0, x1, y1 = (np.outer([1 - share, 1 + share], size) / 2).astype(int).ravel().tolist()
            if self._holds(self.corner + np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1)])).all():
                break
        return x0, y0, x1, y1

    def _holds(self, points: np.ndarray) -> np.ndarray:
        if self.polygon is None:
            return np.ones(len(points), bool)
        ring = self.polygon.astype(np.float32)
        return np.array([cv2.pointPolygonTest(ring, point, False) >= 0 for point in points.tolist()], bool)


def _scanned(view: View) -> "shapely.Geometry | None":
    """Return what a mosaic's tiles cover, or None if that is the whole frame."""
    if not (tiles := view.source.scanned(view.frame)):
        return None
    import shapely

    covered = shapely.union_all(shapely.box(*np.transpose(tiles))).simplify(0)
    return covered if covered.area < math.prod(view.size) else None


def _is_blank(pixels: np.ndarray) -> bool:
    """Return whether a file's own values are black or white throughout, apart from noise and single hot pixels.

    A dark field that rises above black is not blank, even if it holds only noise: an empty field of a fluorescent
    specimen looks just so, and to leave such fields out would raise the concentration.
    """
    middle = pixels[len(pixels) // 2]
    if pixels.dtype.kind == "f" or pixels.dtype.itemsize > 1:
        # The range of deeper values is not known, but a saturated or unexposed sensor gives one value everywhere.
        return not (middle.max() > middle.min() or np.ptp(np.nan_to_num(pixels)))
    if _CLIPPED < middle.mean() < 255 - _CLIPPED:
        return False
    smooth = cv2.blur(pixels.astype(np.uint8, copy=False), (9, 9))
    return bool(smooth.max() <= _CLIPPED or smooth.min() >= 255 - _CLIPPED)


class _Crop(Source):
    """The file's own values inside a polygon. The rest is black, so that no surround or glint changes what is found."""

    def __init__(self, view: View, polygon: np.ndarray) -> None:
        whole = view.source
        super().__init__(whole.path)
        x0, y0, x1, y1 = geometry.bounds(polygon).astype(int).tolist()
        pixels = whole.read(view.frame, (x0, y0, x1, y1))
        self.height, self.width = pixels.shape[:2]
        self.channels, self.dtype, self.bits = whole.channels, whole.dtype, whole.bits
        inside = cv2.fillConvexPoly(np.zeros(pixels.shape[:2], np.uint8), (polygon - (x0, y0)).astype(np.int32), (1,))
        self._pixels = pixels.copy()
        self._pixels[inside == 0] = 0

    def _decode(self, frame: int, level: int) -> np.ndarray:
        return self._pixels
