"""Regions in which objects count, as a user gives them."""

import re
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from specks.core import geometry
from specks.core.errors import SpecksError

Polygon = tuple[tuple[float, float], ...]


def parse_regions(regions: str | Sequence[Any]) -> tuple[Polygon, ...]:
    """Read one region or several, as text or numbers: X0,Y0,X1,Y1 is a box, and more X,Y pairs are a polygon."""
    is_one = isinstance(regions, str) or any(isinstance(region, Real) for region in regions)
    return tuple(map(_polygon, [regions] if is_one else regions))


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
