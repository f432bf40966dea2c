"""Holes in outlines.

A piece with holes is still one polygon. From its first vertex, a seam of no width leads to each hole, which is drawn
the other way round. So areas, moments and masks need no special case, and every label format can hold it.
"""

from collections.abc import Sequence

import numpy as np


def join_holes(outer: np.ndarray, holes: Sequence[np.ndarray]) -> np.ndarray:
    """Return one (K, 2) polygon from an outer ring and the rings of its holes."""
    if not len(holes):
        return outer
    outer = _starting_near(outer, holes[0][0])
    parts = [outer]
    for hole in holes:
        hole = _starting_near(hole[::-1] if _winding(hole) == _winding(outer) else hole, outer[0])
        parts += [outer[:1], hole, hole[:1]]
    return np.concatenate(parts)


def split_holes(piece: np.ndarray) -> list[np.ndarray]:
    """Return a polygon's outer ring and then those of its holes, without the seams."""
    returns = np.flatnonzero((piece == piece[0]).all(1))[1:].tolist()
    holes, end = [], len(piece)
    for start in reversed(returns):
        # A traced outline may also touch its first vertex again where two pixels meet at their corners.
        if end - start > 4 and (piece[start + 1] == piece[end - 1]).all():
            holes.append(piece[start + 1 : end - 1])
            end = start
    return [piece[:end], *reversed(holes)]


def _starting_near(ring: np.ndarray, point: np.ndarray) -> np.ndarray:
    return np.roll(ring, -np.hypot(*(ring - point).T).argmin(), 0)


def _winding(ring: np.ndarray) -> bool:
    x, y = (ring - ring[0]).T
    return bool(x @ np.roll(y, -1) > y @ np.roll(x, -1))
