"""Random outlines, by family.

A family draws the proportions of a kind from `kind`, which is seeded alike for all objects of that kind, and one
object's own variation from `own`.
"""

import math
from collections.abc import Callable

import numpy as np
import shapely
from numpy.random import Generator

from recipes.optics import log_uniform
from specks.simulate.drawing import rotation

_AROUND = np.linspace(0, 2 * math.pi, 48, endpoint=False)
_ALONG = np.linspace(0, 1, 20)


def draw_shape(family: str, kind: Generator, own: Generator) -> np.ndarray:
    """Return a (K, 2) polygon that is centred on the origin, and 1 long on its longer side."""
    ring = largest_ring(FAMILIES[family](kind, own))
    low, high = ring.min(0), ring.max(0)
    return (ring - (low + high) / 2) / (high - low).max()


def largest_ring(shape: shapely.Geometry) -> np.ndarray:
    """Return the outer edge of a shape's largest polygon."""
    parts = shapely.get_parts(shape)
    return shapely.get_coordinates(parts[shapely.area(parts).argmax()].exterior)[:-1]


def wavy_line(rng: Generator, bend: float, waviness: float) -> np.ndarray:
    """Return a path of length 1 from the origin along +x, which turns by about `bend` radians."""
    angles = bend * _ALONG + waviness * np.sin(rng.uniform(3, 11) * _ALONG + rng.uniform(0, 7))
    steps = np.column_stack([np.cos(angles), np.sin(angles)]) / len(_ALONG)
    return steps.cumsum(0) - steps[0]


def _bumpy(rng: Generator, roughness: float) -> np.ndarray:
    waves = np.arange(2, 9)[:, None]
    bumps = (rng.normal(0, 2 / waves**1.3) * np.cos(waves * _AROUND + rng.uniform(0, 7, waves.shape))).sum(0)
    return np.column_stack([np.cos(_AROUND), np.sin(_AROUND)]) * np.exp(roughness * bumps)[:, None] / 2


def _tube(path: np.ndarray, widths: np.ndarray) -> shapely.Geometry:
    tangents = np.gradient(path, axis=0)
    sideways = tangents[:, ::-1] * (1, -1) * (widths / 2 / np.hypot(*tangents.T))[:, None]
    return shapely.Polygon(np.vstack([path + sideways, (path - sideways)[::-1]])).buffer(0)


def _round(kind: Generator, own: Generator) -> shapely.Geometry:
    squash = 1 - kind.uniform(0, 0.25) * own.random()
    return shapely.Polygon(_bumpy(own, kind.uniform(0, 0.04)) * (1, squash))


def _oval(kind: Generator, own: Generator) -> shapely.Geometry:
    """Draw an ellipse, an egg, a pear, a barrel or a lemon."""
    x, y = _bumpy(own, kind.uniform(0, 0.025)).T
    y = np.sign(y) * np.abs(2 * y) ** kind.uniform(0.7, 1.4) / 2 * (1 + kind.uniform(0, 0.8) * x)
    aspect = kind.uniform(1.15, 2.7) * math.exp(own.normal(0, 0.1))
    return shapely.Polygon(np.column_stack([x, y / aspect + own.normal(0, 0.08) * x**2])).buffer(0)


def _spined(kind: Generator, own: Generator) -> shapely.Geometry:
    """Draw an oval with spines or knobs."""
    body, count = _oval(kind, own), kind.choice([1, 1, 1, 2, 2, 9, 14])
    ring, first = largest_ring(body), kind.choice([0, kind.random()])
    length, base, taper = kind.uniform(0.15, 0.3) / count**0.2, kind.uniform(0.08, 0.25) / count**0.2, kind.random()
    spines = []
    for share in first + np.arange(count) / count + own.normal(0, 0.015, count):
        root = ring[(ring[:, 0].argmax() + round(share * len(ring))) % len(ring)]
        path = wavy_line(own, own.normal(0, 0.3), 0) @ rotation(math.atan2(root[1], root[0]) + own.normal(0, 0.25))
        spines.append(_tube(0.8 * root + length * own.uniform(0.8, 1.2) * path, base * (1 - _ALONG * taper**0.2)))
    return shapely.union_all([body, *spines])


def _blob(kind: Generator, own: Generator) -> shapely.Geometry:
    return shapely.Polygon(_bumpy(own, kind.uniform(0.05, 0.22)) * (1, own.uniform(0.55, 1)))


def _rod(kind: Generator, own: Generator) -> shapely.Geometry:
    path = wavy_line(own, own.normal(0, kind.uniform(0, 0.7)), 0) * own.uniform(0.7, 1.3)
    return shapely.LineString(path).buffer(log_uniform(kind, 0.04, 0.3), quad_segs=5, cap_style=kind.choice([1, 1, 2]))


def _fibre(kind: Generator, own: Generator) -> shapely.Geometry:
    path = wavy_line(own, own.normal(0, log_uniform(kind, 0.05, 2)), kind.uniform(0, 0.9) * kind.choice([0, 1]))
    return shapely.LineString(path).buffer(log_uniform(kind, 0.012, 0.05), quad_segs=3)


def _worm(kind: Generator, own: Generator) -> shapely.Geometry:
    path = wavy_line(own, own.normal(0, kind.uniform(0.5, 2)), kind.uniform(0.2, 1) * own.random())
    return _tube(path, 0.015 + kind.uniform(0.04, 0.11) * np.sin(math.pi * _ALONG) ** 0.4)


def _grain(kind: Generator, own: Generator) -> shapely.Geometry:
    """Draw a long, straight oval, with blunt or pointed ends."""
    path = wavy_line(own, own.normal(0, 0.15), 0)
    profile = np.sin(math.pi * _ALONG ** kind.uniform(0.75, 1)) ** kind.uniform(0.3, 0.9)
    return _tube(path, 0.03 + kind.uniform(0.14, 0.42) * own.uniform(0.85, 1.15) * profile)


def _spindle(kind: Generator, own: Generator) -> shapely.Geometry:
    """Draw a shape that tapers to both ends: straight, or bent into a crescent."""
    path = wavy_line(own, kind.choice([0, kind.uniform(1, 3.5)]) + own.normal(0, 0.3), own.uniform(0, 0.2))
    profile = np.sin(math.pi * _ALONG ** own.uniform(0.7, 1.3)) ** kind.uniform(0.4, 2.5)
    return _tube(path, 0.03 + kind.uniform(0.12, 0.35) * profile)


def _clump(kind: Generator, own: Generator) -> shapely.Geometry:
    """Draw a budding cell, a chain or a cluster."""
    discs, chain, shrink = [(np.zeros(2), 1.0)], kind.random() < 0.4, kind.uniform(0.5, 1)
    for _ in range(own.integers(1, kind.integers(2, 8))):
        centre, radius = discs[-1 if chain else own.integers(len(discs))]
        size, way = shrink * own.uniform(0.8, 1.1), own.normal(0, 0.6 if chain else 3)
        discs.append((centre + (radius + size) * own.uniform(0.6, 0.92) * rotation(way)[0], size))
    return shapely.union_all([shapely.Point(centre).buffer(radius, quad_segs=6) for centre, radius in discs])


def _branched(kind: Generator, own: Generator) -> shapely.Geometry:
    reach, base = kind.uniform(0.7, 1.8), kind.uniform(0.25, 0.8)
    arms = [
        _tube(
            wavy_line(own, own.normal(0, 0.5), 0.2) @ rotation(own.uniform(0, 7)) * reach * own.uniform(0.6, 1.2),
            0.08 + base * (1 - _ALONG) ** 1.5,
        )
        for _ in range(own.integers(2, 6))
    ]
    return shapely.union_all([shapely.Polygon(_bumpy(own, 0.1) * (1, 0.7)), *arms])


def _crystal(kind: Generator, own: Generator) -> shapely.Geometry:
    sides = kind.choice([3, 4, 4, 4, 5, 6, 6])
    angles = (np.arange(sides) + kind.choice([0, 0.5]) + own.normal(0, kind.uniform(0, 0.12), sides)) * math.tau / sides
    squash = kind.choice([1, kind.uniform(0.2, 1)]) * own.uniform(0.8, 1)
    return shapely.MultiPoint(np.column_stack([np.cos(angles), squash * np.sin(angles)])).convex_hull


def _hook(kind: Generator, own: Generator) -> shapely.Geometry:
    """Draw a thick worm that is bent into an L, a V or a C, so that the middle of its box is empty."""
    bends = np.exp(-(((_ALONG - own.uniform(0.35, 0.65)) / kind.choice([0.04, 0.2, 1])) ** 2)).cumsum()
    angles = bends / bends[-1] * own.uniform(1, 2.2) * kind.choice([1, 1, 1.5])
    path = np.column_stack([np.cos(angles), np.sin(angles)]).cumsum(0) / len(_ALONG)
    return shapely.LineString(path).buffer(kind.uniform(0.04, 0.13), quad_segs=4)


FAMILIES: dict[str, Callable[[Generator, Generator], shapely.Geometry]] = {
    "round": _round,
    "oval": _oval,
    "spined": _spined,
    "blob": _blob,
    "rod": _rod,
    "fibre": _fibre,
    "worm": _worm,
    "grain": _grain,
    "spindle": _spindle,
    "clump": _clump,
    "branched": _branched,
    "crystal": _crystal,
    "hook": _hook,
}
