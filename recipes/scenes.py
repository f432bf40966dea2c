"""Fields of invented objects under varied optics, with exact outlines, for training general models.

Each field has a few kinds of its own. Objects of one kind share their shape, size and texture, and vary a little.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
import shapely
from numpy.random import Generator, default_rng

from recipes.markings import MARKINGS
from recipes.optics import OPTICS, eyepiece, log_uniform, photograph
from recipes.shapes import FAMILIES, draw_shape, largest_ring
from recipes.textures import (
    EOSIN,
    HAEMATOXYLIN,
    dye,
    paint_bubble,
    paint_debris,
    paint_object,
    paint_rulings,
    paint_tissue,
)
from specks.core import geometry
from specks.core.objects import Objects
from specks.simulate.drawing import rotation

USUAL_FAMILIES = tuple(name for name in FAMILIES if name != "hook")
FAMILY_ODDS = {"round": 6, "oval": 6, "blob": 2, "rod": 2.5, "grain": 2, "fibre": 1.8, "clump": 0.6, "branched": 0.6}
TISSUE_FAMILY_ODDS = {"round": 30, "oval": 40, "blob": 30, "grain": 8}
TISSUE_OPTICS_ODDS = {"bright field": 8, "stain": 50, "fluorescence": 8}
OPTICS_ODDS = {
    "bright field": 5,
    "unstained": 4,
    "stain": 4,
    "backlit": 2.5,
    "reflected": 3,
    "phase contrast": 2,
    "fluorescence": 2,
}
"""The others have odds of 1."""
TISSUE_SHARE, EYEPIECE_SHARE, MARKED_SHARE, PACKED_SHARE = 0.14, 0.04, 0.25, 0.2
MOST_OBJECTS = 110
"""In 256 x 256 px."""
LONGEST = 115
"""In pixels, so that an object fits in a crop."""
LEAST_VISIBLE = 0.3
"""The share of an object that must lie inside the frame."""


@dataclass
class _Placed:
    shape: shapely.Geometry
    kind: int
    angle: float


def scene(
    seed: int | list[int],
    size: tuple[int, int] = (256, 256),
    object_size: float | None = None,
    families: Sequence[str] = USUAL_FAMILIES,
) -> tuple[np.ndarray, Objects]:
    """Simulate a field of `size` (width, height), whose objects are about `object_size` px across (16 to 48).

    Their shapes come from `families`, which are keys of `shapes.FAMILIES`.

    Returns:
        (H, W, 3) uint8 RGB, and the objects' boxes and outlines, cut to the frame, with a class for each kind.
        Debris, tissue, bubbles, rulings and markings are not objects.
    """
    rng = default_rng(seed)
    usual, tissue = object_size or log_uniform(rng, 16, 48), rng.random() < TISSUE_SHARE
    optics = _choose(rng, list(OPTICS), TISSUE_OPTICS_ODDS if tissue else OPTICS_ODDS)
    odds = TISSUE_FAMILY_ODDS if tissue else FAMILY_ODDS
    kinds = tuple(_choose(rng, families, odds) for _ in range(rng.choice([1, 1, 1, 2, 2, 3, 4])))
    shape_seeds, texture_seeds = rng.integers(2**32, size=(2, len(kinds)))
    if rng.random() < 0.25:  # kinds that only their shapes and sizes tell apart
        texture_seeds[:] = texture_seeds[0]

    matter = np.zeros((size[1], size[0], 4), np.float32)
    is_clean = optics in ("backlit", "reflected")
    dirts = [0.02, 0.1] if is_clean else [0.1, 0.4] if tissue or optics == "unstained" else [0.05, 0.15, 0.4, 1]
    dirt = rng.choice(dirts) * rng.uniform(0.5, 1.3)
    paint_debris(matter, rng, usual, dirt)
    matter *= 0.3 if is_clean else 1
    marked = rng.choice(list(MARKINGS), rng.integers(1, 3) * (not tissue and rng.random() < MARKED_SHARE))
    is_packed = dirt < 0.6 and not len(marked) and rng.random() < PACKED_SHARE * (1 + is_clean)
    crowding = log_uniform(rng, 0.2 if tissue else 0.04, 0.3 if dirt > 0.8 or len(marked) else 1.1)
    placed = _arrange(rng, size, usual, rng.uniform(0.7, 1.5) if is_packed else crowding, is_packed, kinds, shape_seeds)
    stain = None
    if tissue:
        stain, counterstain = (HAEMATOXYLIN, EOSIN) if rng.random() < 0.6 else (dye(rng), dye(rng))
        sheet = paint_tissue(matter, rng, usual, counterstain + rng.uniform(0, 0.7) * (stain - counterstain))
        middles = shapely.get_coordinates(shapely.centroid([one.shape for one in placed])).astype(int)
        placed = list(compress(placed, (sheet[y, x] for x, y in middles.clip(0, np.array(size) - 1))))
    elif rng.random() < 0.1:
        paint_rulings(matter, rng, usual)
    for _ in range(rng.poisson(1.5) if optics == "bright field" and rng.random() < 0.3 else 0):
        paint_bubble(matter, rng.uniform(0, size), usual * log_uniform(rng, 0.2, 1.2))
    for one in placed:
        kind = default_rng(texture_seeds[one.kind])
        least_density = rng.uniform(0.1, 0.4) if tissue else 0.2 if is_clean else 0.15 * dirt
        paint_object(matter, largest_ring(one.shape), one.angle, kind, rng, least_density, stain)

    lit = eyepiece(rng, size) if rng.random() < EYEPIECE_SHARE else shapely.box(0, 0, *size)
    placed = [one for one in placed if (one.shape & lit).area > LEAST_VISIBLE * one.shape.area]
    rings = [largest_ring(one.shape & lit) for one in placed]
    boxes, classes = [geometry.bounds(ring) for ring in rings], [one.kind for one in placed]
    markings = [MARKINGS[name](rng, size[::-1]) for name in marked]
    pixels = photograph(matter, optics, markings, largest_ring(lit), rng, usual)
    return pixels, Objects.of(boxes, classes, outlines=[[ring] for ring in rings])


def _choose(rng: Generator, names: Sequence[str], odds: Mapping[str, float]) -> str:
    weights = np.array([odds.get(name, 1) for name in names])
    return names[rng.choice(len(names), p=weights / weights.sum())]


def _arrange(
    rng: Generator,
    size: tuple[int, int],
    usual: float,
    crowding: float,
    is_packed: bool,
    kinds: tuple[str, ...],
    seeds: np.ndarray,
) -> list[_Placed]:
    """Place objects apart, touching, lying over each other, or pressed together. Packed ones lie side by side."""
    room = size[0] * size[1]
    count = math.ceil(min(room / usual**2 * crowding, MOST_OBJECTS * room / 256**2))
    variety = rng.choice([0.2, 0.2, 0.45])
    sizes, spread = usual * np.exp(rng.normal(0, variety, len(kinds))), rng.uniform(0.03, variety)
    shares, sociable = rng.dirichlet(np.full(len(kinds), 2)), 0.85 if is_packed else rng.choice([0, 0.3, 0.8])
    if len(kinds) > 1 and rng.random() < 0.2:  # a rare, large kind
        sizes[-1], shares[-1] = usual * rng.uniform(1.7, 3), 0.2 * shares[-1]
    overlap, pressed = rng.choice([0.01, 0.1, 0.25]), rng.random() < 0.65
    frame, placed = shapely.box(0, 0, *size), list[_Placed]()
    for kind in rng.choice(len(kinds), count, p=shares / shares.sum()):
        drawn = draw_shape(kinds[kind], default_rng(seeds[kind]), rng)
        # A thin object is longer than a round one of the same size.
        area, own_size = shapely.Polygon(drawn).area, sizes[kind] * math.exp(rng.normal(0, spread))
        drawn = drawn * np.clip(own_size / max(area, 0.15) ** 0.35, 7 / area**0.35, LONGEST)
        others = np.array([one.shape for one in placed], object)
        for _ in range(7 if is_packed else 4):
            centre, angle, towards = rng.uniform(0, size), *rng.uniform(0, math.tau, 2)
            beside = placed[rng.integers(len(placed))] if placed and rng.random() < sociable else None
            if beside and is_packed and area < 0.4:
                angle, towards = beside.angle + rng.normal([0, rng.choice([-1, 1]) * math.pi / 2], 0.15)
            ring = drawn @ rotation(angle)
            if beside:
                other, way = shapely.get_coordinates(beside.shape), rotation(towards)[0]
                centre = other[(other @ way).argmax()] - ring[(ring @ way).argmin()] * (1 - 2 * overlap * rng.random())
                centre += is_packed * rng.normal(0, 0.1) * np.ptp(drawn[:, 0]) * way[::-1] * (1, -1)
            shape = shapely.Polygon(ring + centre)
            met = np.flatnonzero(shapely.intersects(shape, others))
            shared = shapely.area(shapely.intersection(shape, others[met]))
            fits = (shared / np.minimum(shapely.area(others[met]), shape.area)).sum() <= overlap
            if fits and (shape & frame).area > LEAST_VISIBLE * shape.area:
                placed.append(_Placed(shape, kind, angle))
                for index in met if pressed and area > 0.15 else ():  # thin ones cross
                    _press(placed[index], placed[-1])
                break
    return placed


def _press(first: _Placed, second: _Placed) -> None:
    """Flatten two overlapping objects against each other."""
    if (shared := first.shape & second.shape).area < 1:
        return
    middle, start, end = shapely.get_coordinates(shapely.centroid([shared, first.shape, second.shape]))
    corners = np.array([[0, -1], [1, -1], [1, 1], [0, 1]]) * shared.length
    beyond = shapely.Polygon(middle + corners @ rotation(math.atan2(*(end - start)[::-1])))
    first.shape = shapely.Polygon(largest_ring(first.shape - (second.shape & beyond)))
    second.shape = shapely.Polygon(largest_ring(second.shape - first.shape))
