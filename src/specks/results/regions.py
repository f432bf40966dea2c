"""Regions in which objects count, as a user gives them."""

import re
from collections.abc import Sequence
from itertools import zip_longest
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from specks.core import geometry
from specks.core.errors import SpecksError
from specks.core.objects import Objects

if TYPE_CHECKING:
    import shapely

Polygon = tuple[tuple[float, float], ...]
Regions = str | Sequence[Any]


def parse_regions(regions: Regions) -> tuple[Polygon, ...]:
    """Read one region or several, as text or numbers: X0,Y0,X1,Y1 is a box, and more X,Y pairs are a polygon."""
    return tuple(_polygon(region) for _, region in _named(regions))


def region_names(regions: Regions) -> tuple[str, ...]:
    """Return the name of each region, given as NAME=X0,Y0,X1,Y1, or else its number from 1."""
    return tuple(name.strip() or str(number) for number, (name, _) in enumerate(_named(regions), 1))


def as_text(regions: Sequence[Polygon], names: Sequence[str]) -> list[str]:
    """Return regions as `--region` takes them."""
    pairs = zip_longest(names, regions, fillvalue="")
    return [f"{name}={','.join(map(str, np.ravel(region)))}" for name, region in pairs]


def named_areas(regions: Sequence[Polygon], names: Sequence[str]) -> "dict[str, shapely.Geometry]":
    """Return the area of each name, in the order given. Where regions overlap, the smaller one has what they share."""
    import shapely

    names = names or [str(number + 1) for number in range(len(regions))]
    areas, taken = dict.fromkeys(names, shapely.Polygon()), shapely.Polygon()
    shapes = [shapely.make_valid(shapely.Polygon(region)) for region in regions]
    for name, shape in sorted(zip(names, shapes, strict=True), key=lambda pair: pair[1].area):
        areas[name], taken = areas[name] | (shape - taken), taken | shape
    return areas


def allowed_area(
    size: tuple[int, int], regions: Sequence[ArrayLike] | np.ndarray, boxes: ArrayLike
) -> "shapely.Geometry":
    """Return the part of a frame that lies in any of `regions`, or all of it if there is none, less (M, 4) boxes."""
    import shapely

    allowed = shapely.box(-1, -1, size[0] + 1, size[1] + 1)
    if len(regions):
        allowed = shapely.union_all([shapely.make_valid(shapely.Polygon(region)) for region in regions])
    return allowed.difference(shapely.union_all(shapely.box(*np.reshape(boxes, (-1, 4)).T)))


def centred_in(objects: Objects, area: "shapely.Geometry") -> Objects:
    """Return the objects whose centres lie in an area. That favours no size, and so needs no rule for the edge."""
    import shapely

    return objects[shapely.intersects_xy(area, geometry.centres(objects.boxes))]


def _named(regions: Regions) -> list[tuple[str, Any]]:
    is_one = isinstance(regions, str) or any(isinstance(region, Real) for region in regions)
    return [
        one.rpartition("=")[::2] if isinstance(one, str) else ("", one) for one in ([regions] if is_one else regions)
    ]


def _polygon(region: Any) -> Polygon:
    try:
        points = np.array(re.split(r"[\s,]+", region.strip()) if isinstance(region, str) else region, float)
        points = points.reshape(-1, 2)
    except (ValueError, TypeError):
        points = np.zeros((0, 2))
    if len(points) < 2 or not np.isfinite(points).all() or not _is_shape(points):
        raise SpecksError(f"--region is X0,Y0,X1,Y1 in pixels, or the X,Y of each corner of a polygon, not {region!r}.")
    if len(points) == 2:
        points = geometry.corners(points.ravel())
    return tuple((x, y) for x, y in points.tolist())


def _is_shape(points: np.ndarray) -> bool:
    """Tell whether two points are a box's corners in order, or more are a polygon that does not cross itself."""
    import shapely

    return bool((points[0] < points[1]).all() if len(points) == 2 else shapely.Polygon(points).is_valid)
