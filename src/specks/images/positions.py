"""Where frames lie in space and time, so that an object which several of them show can be counted once."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np


class Position(NamedTuple):
    """Where a frame lies in its file or series. Frames of one scene show the same place."""

    scene: int
    z: int = 0
    """The index of its slice or focal plane, in order of depth."""
    time: int = 0
    """The index of its time point, phase or other repeat."""


def locate(matrix: np.ndarray) -> tuple[tuple[float, ...], float]:
    """Return the normal of the plane that an affine describes, and its distance along that normal in mm, rounded."""
    normal = np.cross(matrix[:, 0], matrix[:, 1])
    normal /= np.linalg.norm(normal)
    return tuple(normal.round(2)), round(float(normal @ matrix[:, 2]), 2)


def rank_slices(slices: Sequence[tuple[int, float, tuple[float, ...]]]) -> list[Position]:
    """Return the position of each slice, given as its scene, its depth in mm and a key that sorts its repeats."""
    found = {}
    order = sorted(range(len(slices)), key=slices.__getitem__)
    for scene, members in groupby(order, lambda index: slices[index][0]):
        for z, (_, repeats) in enumerate(groupby(members, lambda index: slices[index][1])):
            found.update({index: Position(scene, z, time) for time, index in enumerate(repeats)})
    return [found[index] for index in range(len(slices))]
