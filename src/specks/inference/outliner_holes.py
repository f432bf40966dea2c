"""Holes that the outliner fills, found again in the pixels.

In transmitted light, the clear middle of a cell or an egg looks just like the background, and is no hole. So only a
luminous or opaque object has holes, where the background shows through it with a sharp edge.
"""

import contourpy
import cv2
import numpy as np
import shapely

from specks.core import geometry
from specks.core.holes import join_holes
from specks.inference.outliner_crops import SIDE

LUMINOUS, OPAQUE = 2.5, 5
"""How many times as bright, or as dark, as the background such an object is. Refraction makes walls dark too."""
AS_BACKGROUND = 0.1
"""Most of a hole is within this share of its object's contrast from the background."""


def with_holes(
    rings: list[np.ndarray | None], crops: np.ndarray, inside: np.ndarray, windows: np.ndarray
) -> list[np.ndarray | None]:
    """Cut holes into outlines. `crops` show their (N, 4) `windows`, and `inside` are their masks at half that size."""
    rings, coarse, border = list(rings), _brightness(crops[:, ::2, ::2]), _brightness(crops[:, :: SIDE - 1, ::2])
    grounds = np.sort(border.reshape(len(rings), -1))[:, SIDE // 2]
    distances = np.abs(coarse - grounds[:, None, None]) * inside
    contrasts = distances.max((1, 2), keepdims=True)
    solid = distances > contrasts // 2
    walls = (coarse * solid).sum((1, 2)) / solid.sum((1, 2)).clip(1)
    stands_out = (walls > LUMINOUS * grounds) | (OPAQUE * walls < grounds)
    if not stands_out.any():
        return rings
    clear = inside & (distances < AS_BACKGROUND * contrasts)
    has_patch = (clear[:, 1:, 1:] & clear[:, :-1, 1:] & clear[:, 1:, :-1] & clear[:, :-1, :-1]).any((1, 2))
    for at in np.flatnonzero(stands_out & has_patch):
        if (ring := rings[at]) is not None:
            step = geometry.extents(windows[at, None]) / SIDE
            origin, wall = windows[at, :2] + step / 2, np.median(coarse[at][solid[at]])
            holed = _holed((ring - origin) / step, (_brightness(crops[at]) - grounds[at]) / (wall - grounds[at]))
            rings[at] = ring if holed is None else origin + holed * step
    return rings


def _brightness(pixels: np.ndarray) -> np.ndarray:
    return np.maximum(np.maximum(pixels[..., 0], pixels[..., 1]), pixels[..., 2]).astype(np.int16)


def _holed(ring: np.ndarray, level: np.ndarray) -> np.ndarray | None:
    """Return an outline with its holes, if it has any. `level` is 0 for the background and 1 for the object."""
    if cv2.connectedComponents(np.pad(level < 0.5, 1, constant_values=True).view(np.uint8))[0] < 3:
        return None
    outer, holes = shapely.Polygon(ring), []
    for line in map(np.asarray, contourpy.contour_generator(z=level, line_type="Separate").lines(0.5)):
        if len(line) > 8 and (line[0] == line[-1]).all():
            shape = shapely.Polygon(line).simplify(0.1)
            held = level[shapely.contains_xy(shape, *np.indices(level.shape)[::-1])]
            if held.size and np.median(np.abs(held)) < AS_BACKGROUND and outer.contains_properly(shape):
                holes.append(shape)
            elif shape.is_valid and (shape & outer).area > 0.8 * (shape | outer).area:
                outer = shape  # A ring's area is a small difference, so both its edges are taken at one level.
    edges = [shapely.get_coordinates(shape)[:-1] for shape in (outer, *holes)]
    return join_holes(edges[0], edges[1:]) if holes else None
