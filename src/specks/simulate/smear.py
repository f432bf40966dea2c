"""Stained semen smears: sperm with exact outlines and acrosomes, among bacteria, round cells and clots of stain.

Everything adds to the densities of two dyes, whose colours change from field to field. Real heads can be laid in too.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.special import expit

from specks.core.raster import coverage
from specks.simulate.drawing import clouds, rotation

TOUCHING = 0.12
"""The share of heads that are laid against another."""
_AROUND = np.linspace(0, 2 * math.pi, 64, endpoint=False)
_CIRCLE = np.column_stack([np.cos(_AROUND), np.sin(_AROUND)])


@dataclass(frozen=True, eq=False)
class Stamp:
    """A head in a square of optical density, with its acrosome to the right."""

    density: np.ndarray
    """(S, S) of the field's nuclear dye, or (S, S, 3) in colours of its own. The square is two head lengths wide."""
    outline: np.ndarray
    """In head lengths from the square's centre."""
    capped: bool = True
    """Whether it shows an acrosome."""


@dataclass(frozen=True, eq=False)
class Smear:
    pixels: np.ndarray
    outlines: list[np.ndarray]
    acrosomes: list[np.ndarray | None]
    """A point in each head's acrosome, where it has one."""
    debris: np.ndarray
    """(M, 4) boxes of things that are no heads, and of bare background."""


def smear(seed: int | list[int], side: int, length: float, stamps: Sequence[Stamp] = ()) -> Smear:
    """Simulate a square field whose heads are about `length` pixels long. With `stamps`, they are half of the heads."""
    rng = np.random.default_rng(seed)
    nuclear = rng.uniform((0.3, 0.8, 0.1), (1.1, 1.5, 0.7))
    counter = rng.uniform((0.5, 0.6, 0.1), (1.1, 1.2, 0.8))
    if rng.random() < 0.15:
        nuclear, counter = rng.permutation(nuclear), rng.permutation(counter)
    density = np.zeros((side, side, 3), np.float32)
    room = min((side / length) ** 2, 250)
    strength, threads = rng.uniform(0.6, 2.4), np.zeros((side, side), np.uint8)

    outlines: list[np.ndarray] = []
    acrosomes: list[np.ndarray | None] = []
    for _ in range(rng.poisson(room * rng.uniform(0.04, 0.14))):
        own = length * math.exp(rng.normal(0, 0.14))
        stamp = stamps[int(rng.integers(len(stamps)))] if stamps and rng.random() < 0.5 else _head(rng, own, strength)
        turn = rotation(rng.uniform(0, 2 * math.pi)) * own
        centre = _place(rng, stamp.outline @ turn, outlines, side)
        if centre is None:
            continue
        _lay(density, stamp.density * rng.uniform(0.7, 1.5), nuclear, centre, turn)
        outlines.append(centre + stamp.outline @ turn)
        acrosomes.append(centre + 0.3 * turn[0] if stamp.capped else None)
        if rng.random() < 0.95:
            _tail(threads, rng, outlines[-1][stamp.outline[:, 0].argmin()], -turn[0])
    for _ in range(rng.poisson(1.5)):  # of sperm whose heads lie elsewhere
        _tail(threads, rng, rng.uniform(0, side, 2), length * rotation(rng.uniform(0, 7))[0], neck=False)
    under = np.zeros_like(threads)
    cv2.fillPoly(under, [(ring * 8 - 4).astype(np.int32) for ring in outlines], 1, shift=3)
    shade = cv2.GaussianBlur(threads * (1 - 0.7 * under.astype(np.float32)), (0, 0), 0.3 + 0.015 * length)
    density += (shade * (strength * rng.uniform(0.5, 1.3) / 255))[..., None] * counter.astype(np.float32)

    debris = []
    for _ in range(rng.poisson(room * rng.uniform(0.05, 0.5))):
        kind, low, high, _ = _DEBRIS[rng.choice(len(_DEBRIS), p=[entry[3] for entry in _DEBRIS])]
        own, centre = length * rng.uniform(low, high), rng.uniform(0, side, 2)
        gap = min((np.hypot(*(ring - centre).T).min() for ring in outlines), default=math.inf)
        if gap > (0.5 * own + 0.3 * length) or (kind is _haze and rng.random() < 0.5):
            dye = nuclear + rng.uniform(0, 1) * (counter - nuclear)
            _lay(density, strength * kind(rng, _grid(own)), dye, centre, rotation(rng.uniform(0, 7)) * own)
            if gap > 0.6 * max(own, length):
                reach = max(own, 0.6 * length) / 2
                debris.append([*(centre - reach), *(centre + reach)])
    pixels = _photograph(density, rng, length)
    return Smear(pixels, outlines, acrosomes, np.array(debris).reshape(-1, 4))


def _grid(length: float) -> np.ndarray:
    """Return (2, S, S) x and y in lengths, over a square two lengths wide with about one cell a pixel."""
    side = max(8, round(2 * length))
    steps = ((np.arange(side) * 2 + 1) / side - 1).astype(np.float32)
    return np.array(np.meshgrid(steps, steps))


def _bumps(rng: np.random.Generator, height: float) -> np.ndarray:
    waves = np.arange(2, 7)[:, None]
    return 1 + height * (rng.normal(0, 2 / waves) * np.cos(waves * _AROUND + rng.uniform(0, 7, waves.shape))).sum(0)


def _head(rng: np.random.Generator, length: float, strength: float) -> Stamp:
    """Draw a head that is oval, round, long, pear-shaped or irregular."""
    x, y = np.cos(_AROUND), np.sin(_AROUND)
    y = np.sign(y) * np.abs(y) ** rng.uniform(0.75, 1.15) * (1 + rng.uniform(-0.1, 0.25) * x)
    if rng.random() < 0.3:
        y *= 1 - rng.uniform(0.15, 0.5) * np.exp(-(((x + rng.uniform(0.4, 0.8)) / 0.45) ** 2))
    y = y / np.abs(y).max() / np.clip(rng.lognormal(0.5, 0.22), 1.05, 3) + rng.normal(0, 0.06) * x**2
    outline = np.column_stack([x, y]) / 2 * _bumps(rng, rng.choice([0.008, 0.02, 0.06]))[:, None].clip(0.6, 1.4)
    along, across = _grid(length)
    inside = coverage(outline, len(along))
    capped = bool(rng.random() < 0.9)
    border = along - rng.uniform(-0.12, 0.3) + rng.uniform(-0.8, 1.2) * across**2 + rng.normal(0, 0.15) * across
    cap = capped * expit(border / rng.uniform(0.02, 0.12))
    thickness = cv2.GaussianBlur(inside, (0, 0), 0.07 * length) ** rng.uniform(0, 1)
    stain = (1 - rng.uniform(0.4, 0.9) * cap) * thickness * (1 + 0.05 * clouds(rng, len(along), len(along), length / 6))
    for _ in range(rng.poisson(1)):  # vacuoles
        distance = np.hypot(along - rng.uniform(-0.1, 0.35), across - rng.normal(0, 0.08)) / rng.uniform(0.03, 0.09)
        stain *= 1 - rng.uniform(0.2, 0.7) * np.exp(-(distance**2))
    return Stamp((strength * inside * stain).astype(np.float32), outline, capped)


def _place(rng: np.random.Generator, ring: np.ndarray, others: list[np.ndarray], side: int) -> np.ndarray | None:
    """Choose a centre at which `ring` is clear of the others, or just touches one."""
    centre = rng.uniform(0, side, 2)
    if others and rng.random() < TOUCHING:
        other, towards = others[rng.integers(len(others))], rotation(rng.uniform(0, 7))[0]
        centre = other[(other @ towards).argmax()] - ring[(ring @ towards).argmin()] + 0.5 * towards
    if not (centre.min() >= 0 and centre.max() < side):
        return None
    own = (ring + centre).astype(np.float32)
    near = (other for other in others if math.dist(other.mean(0), centre) < 2 * np.ptp(ring))
    hulls = (cv2.convexHull(other.astype(np.float32)) for other in near)
    return None if any(cv2.intersectConvexConvex(cv2.convexHull(own), hull)[0] > 1 for hull in hulls) else centre


def _lay(density: np.ndarray, square: np.ndarray, dye: np.ndarray, centre: np.ndarray, turn: np.ndarray) -> None:
    """Add a square two lengths wide. The rows of `turn` are its axes, one length long."""
    reach = 1.2 * np.hypot(*turn[0]) + 2
    (left, top), (right, bottom) = (np.clip(centre + by, 0, len(density)).astype(int) for by in (-reach, reach))
    if (shrink := len(square) / (2 * np.hypot(*turn[0]))) > 1.3:
        square = cv2.GaussianBlur(square, (0, 0), 0.35 * shrink)
    step = turn.T * 2 / len(square)
    first = centre - (left, top) - 0.5 + step @ np.full(2, (1 - len(square)) / 2)
    laid = cv2.warpAffine(square.astype(np.float32), np.column_stack([step, first]), (right - left, bottom - top))
    density[top:bottom, left:right] += laid if laid.ndim == 3 else laid[..., None] * dye.astype(np.float32)


def _tail(layer: np.ndarray, rng: np.random.Generator, root: np.ndarray, way: np.ndarray, neck: bool = True) -> None:
    length = np.hypot(*way)
    bends = rng.normal(0, rng.uniform(0.01, 0.04), 36).cumsum()
    angles = math.atan2(way[1], way[0]) + rng.normal(0, rng.choice([0.12, 0.12, 0.5])) + bends.cumsum()
    path = root + np.vstack([[0, 0], np.column_stack([np.cos(angles), np.sin(angles)]).cumsum(0)]) * length / 4
    points = (path * 8 - 4).astype(np.int32)
    cv2.polylines(layer, [points], False, rng.uniform(15, 55), max(1, round(0.05 * length)), cv2.LINE_AA, 3)
    if neck:
        width, dark = rng.uniform(0.08, 0.2) + 0.2 * rng.random() ** 4, rng.uniform(30, 150)
        for count, share in ((6, 0.6), (4, 0.8), (2, 1)):
            thickness = max(1, round(share * width * length))
            cv2.polylines(layer, [points[:count]], False, share * dark, thickness, cv2.LINE_AA, 3)


def _haze(rng: np.random.Generator, grid: np.ndarray) -> np.ndarray:
    side = grid.shape[1]
    blob = coverage(_CIRCLE * 0.4 * _bumps(rng, 0.12)[:, None], side)
    return rng.uniform(0, 0.25) * cv2.GaussianBlur(blob, (0, 0), side * rng.uniform(0.01, 0.06))


def _clot(rng: np.random.Generator, grid: np.ndarray) -> np.ndarray:
    side = grid.shape[1]
    lumps = clouds(rng, side, side, max(2, side * rng.uniform(0.04, 0.14))) + 1.3 - 12 * (grid**2).sum(0)
    return rng.uniform(0.1, 0.6) * lumps.clip(0, 2)


def _bacteria(rng: np.random.Generator, grid: np.ndarray) -> np.ndarray:
    """Draw bacteria: single, in a pair or in a chain."""
    count, bend = rng.choice([1, 2, 2, 3]), rng.normal(0, 0.5)
    radius = rng.uniform(0.3, 0.5) / max(count, 1.6)
    centres = (np.arange(count) + 0.5) / count - 0.5
    cells = [np.hypot((grid[0] - x) / 1.25, grid[1] - bend * x**2) / radius for x in centres]
    return rng.uniform(0.3, 1.3) * np.exp(-(np.min(cells, 0) ** 4))


def _round_cell(rng: np.random.Generator, grid: np.ndarray) -> np.ndarray:
    side = grid.shape[1]
    nucleus = coverage(_CIRCLE * rng.uniform(0.25, 0.45) * _bumps(rng, rng.uniform(0.01, 0.12))[:, None], side)
    grain = 1 + 0.2 * clouds(rng, side, side, max(2, side / 20))
    return rng.uniform(0.3, 1) * nucleus * grain + _haze(rng, grid * 0.8)


_DEBRIS = (
    (_haze, 0.15, 1.6, 0.55),
    (_clot, 0.4, 2.2, 0.18),
    (_bacteria, 0.2, 0.55, 0.22),
    (_round_cell, 1.6, 2.6, 0.05),
)
"""Each kind, its least and greatest size in head lengths, and its share."""


def _photograph(density: np.ndarray, rng: np.random.Generator, length: float) -> np.ndarray:
    side = len(density)
    dirt = rng.uniform(0, 0.03) * clouds(rng, side, side, max(2, length / 5)) + 0.02 * clouds(rng, side, side, 150)
    light = np.exp(-density - dirt[..., None].astype(np.float32))
    light = cv2.GaussianBlur(light, (0, 0), 0.3 + length * rng.uniform(0, 0.025))
    fringe = rng.normal(0, 0.008 * length, 2)
    for channel, sign in ((0, 1), (2, -1)):
        shift = np.column_stack([np.eye(2), sign * fringe])
        light[..., channel] = cv2.warpAffine(light[..., channel], shift, (side, side), borderMode=cv2.BORDER_REPLICATE)
    black = rng.uniform(-0.25, 0.3)  # flare lifts the shadows, and a camera's contrast crushes them
    lamp = rng.uniform(150, 245) * rng.uniform(0.88, 1.04, 3)
    noise = rng.standard_normal((side, side, 1), np.float32) * rng.uniform(0.5, 4)
    return ((light - black) * (lamp / (1 - black)).astype(np.float32) + noise).clip(0, 255).astype(np.uint8)
