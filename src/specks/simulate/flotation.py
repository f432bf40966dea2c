"""Faecal flotation fields: oval oocysts with walls, some touching, among air bubbles, plant debris and fibres.

Each thing multiplies the light that passes through it, as in a bright-field microscope.
"""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from specks.core import geometry
from specks.core.objects import Objects
from specks.simulate.drawing import clouds

CLASS = "oocyst"
PIXEL_SIZE = 0.7
"""Micrometres a pixel, which makes the oocysts 24 to 35 um long."""
TOUCHING = 0.25
"""The share of oocysts that are laid against another."""


@dataclass(frozen=True)
class _Oval:
    x: float
    y: float
    a: float
    b: float
    angle: float

    def radius(self, towards: float) -> float:
        turn = towards - self.angle
        return self.a * self.b / math.hypot(self.b * math.cos(turn), self.a * math.sin(turn))

    def box(self) -> list[float]:
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        dx, dy = math.hypot(self.a * cos, self.b * sin), math.hypot(self.a * sin, self.b * cos)
        return [self.x - dx, self.y - dy, self.x + dx, self.y + dy]

    def gap(self, other: "_Oval") -> float:
        towards = math.atan2(other.y - self.y, other.x - self.x)
        return math.hypot(other.x - self.x, other.y - self.y) - self.radius(towards) - other.radius(towards)

    def patch(self, light: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the pixels round the oval, and their coordinates in a frame where it is the unit circle."""
        reach = 1.5 * self.a + 3
        rows = np.arange(max(int(self.y - reach), 0), min(int(self.y + reach), light.shape[0]))
        columns = np.arange(max(int(self.x - reach), 0), min(int(self.x + reach), light.shape[1]))
        dx, dy = columns + 0.5 - self.x, rows[:, None] + 0.5 - self.y
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        pixels = light[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        return pixels, (dx * cos + dy * sin) / self.a, (dy * cos - dx * sin) / self.b


def field(
    seed: int | list[int], size: tuple[int, int] = (640, 480), count: int | None = None
) -> tuple[np.ndarray, Objects]:
    """Return RGB pixels and at most `count` oocysts' boxes. Without `count`, about one field in six is empty."""
    rng = np.random.default_rng(seed)
    width, height = size
    area = width * height / (640 * 480)
    if count is None:
        count = 0 if rng.random() < 1 / 6 else int(rng.poisson(area * rng.uniform(3, 14)))
    tint = rng.uniform(205, 235) * np.array([1, rng.uniform(0.95, 1), rng.uniform(0.8, 0.96)])
    light = (1 + 0.02 * clouds(rng, height, width, 150) + 0.01 * clouds(rng, height, width, 12))[..., None] * tint

    def scatter(number: int, low: float, high: float, roundness: float) -> list[_Oval]:
        lengths = np.exp(rng.uniform(math.log(low), math.log(high), number))
        places = rng.uniform((0, 0, roundness, 0), (width, height, 1, math.pi), (number, 4))
        return [_Oval(x, y, a, a * ratio, angle) for a, (x, y, ratio, angle) in zip(lengths, places, strict=True)]

    for grain in scatter(rng.poisson(150 * area), 1, 4, 0.5) + scatter(rng.poisson(22 * area), 5, 30, 0.35):
        _debris(light, grain, rng)
    for fibre in scatter(rng.poisson(2 * area), 40, 110, 1):
        _debris(light, replace(fibre, b=rng.uniform(1.5, 4)), rng)
    light = cv2.GaussianBlur(light, (0, 0), rng.uniform(0.6, 1.6))  # Debris sinks out of the oocysts' plane.
    bubbles = scatter(rng.poisson(3 * area), 8, 42, 1)
    for bubble in bubbles:
        _bubble(light, bubble)
    oocysts = _place(rng, count, size, bubbles)
    for oocyst in oocysts:
        _oocyst(light, oocyst, rng)
    light = cv2.GaussianBlur(light, (0, 0), rng.uniform(0.4, 1.0))
    light += rng.normal(0, rng.uniform(1, 4), (height, width, 1))
    boxes = geometry.clip(np.array([oocyst.box() for oocyst in oocysts]).reshape(-1, 4), width, height)
    return light.clip(0, 255).astype(np.uint8), Objects.of(boxes)


def write_fields(folder: Path, count: int, seed: int, size: tuple[int, int] = (640, 480)) -> dict[str, int]:
    """Write a data set with YOLO labels, and return the true count for each image."""
    for part in ("images", "labels"):
        (folder / part).mkdir(parents=True)
    (folder / "classes.txt").write_text(f"{CLASS}\n", encoding="utf-8")
    counts = {}
    for number in range(1, count + 1):
        pixels, objects = field([seed, number], size)
        name = f"field-{number:03}"
        Image.fromarray(pixels).save(folder / "images" / f"{name}.jpg", quality=90)
        rows = np.hstack([geometry.centres(objects.boxes) / size, geometry.extents(objects.boxes) / size])
        np.savetxt(folder / "labels" / f"{name}.txt", rows, "0 %.6f %.6f %.6f %.6f")
        counts[f"{name}.jpg"] = len(objects)
    return counts


def _place(rng: np.random.Generator, count: int, size: tuple[int, int], bubbles: list[_Oval]) -> list[_Oval]:
    placed: list[_Oval] = []
    for _ in range(50 * count):
        if len(placed) == count:
            break
        a = rng.uniform(17, 25)
        x, y = rng.uniform(0, size)
        oval = _Oval(x, y, a, a / rng.uniform(1.2, 1.55), rng.uniform(0, math.pi))
        if placed and rng.random() < TOUCHING:
            other, towards = placed[rng.integers(len(placed))], rng.uniform(0, 2 * math.pi)
            apart = other.radius(towards) + oval.radius(towards)
            oval = replace(oval, x=other.x + apart * math.cos(towards), y=other.y + apart * math.sin(towards))
        in_view = 12 <= oval.x <= size[0] - 12 and 12 <= oval.y <= size[1] - 12
        if in_view and all(oval.gap(other) > -0.5 for other in placed + bubbles):
            placed.append(oval)
    return placed


def _inside(depth: np.ndarray) -> np.ndarray:
    """Convert a signed distance from an edge, in pixels, to coverage."""
    return (depth + 0.5).clip(0, 1)


def _absorb(pixels: np.ndarray, density: np.ndarray, colour: tuple[float, float, float]) -> None:
    pixels *= np.exp(-density[..., None] * colour)


def _oocyst(light: np.ndarray, oval: _Oval, rng: np.random.Generator) -> None:
    pixels, along, across = oval.patch(light)
    radius = np.hypot(along, across) + 1e-9
    depth = (1 - radius) * radius / np.hypot(along / oval.a, across / oval.b + 1e-9)
    pixels += (np.median(pixels, (0, 1)) - pixels) * 0.7 * _inside(depth)[..., None]  # it floats above the debris
    wall = np.exp(-((depth - 0.9) ** 2) / 1.1) + 0.45 * np.exp(-((depth - 3.4) ** 2) / 0.7)
    wall *= 1 - rng.uniform(0, 0.7) * np.exp(-((along - 1) ** 2 + across**2) * 25)  # the micropyle
    ball = rng.uniform(0.55, 0.7) * oval.b - np.hypot((along - rng.uniform(-0.2, 0.2)) * oval.a, across * oval.b)
    grains = (1 + 0.45 * clouds(rng, depth.shape[0], depth.shape[1], 2)).clip(0)
    halo = np.exp(-((depth + 2) ** 2) / 2)
    _absorb(pixels, rng.uniform(0.5, 1) * wall - 0.07 * halo, (0.9, 1, 1.1))
    _absorb(pixels, rng.uniform(0.02, 0.12) * _inside(depth), (0.4, 0.9, 1.8))
    _absorb(pixels, rng.uniform(0.2, 0.45) * _inside(ball) * grains, (0.9, 0.95, 1.4))


def _bubble(light: np.ndarray, oval: _Oval) -> None:
    pixels, along, across = oval.patch(light)
    radius = np.hypot(along, across)
    _absorb(pixels, _inside((1 - radius) * oval.a) * (2.4 * radius**5 - 0.04), (1, 1, 0.95))


def _debris(light: np.ndarray, oval: _Oval, rng: np.random.Generator) -> None:
    pixels, along, across = oval.patch(light)
    height, width = along.shape
    rough = rng.uniform(0.05, 0.25) * clouds(rng, height, width, max(oval.b / 1.5, 2))
    depth = (1 + rough.clip(-0.4, 0.4) - np.hypot(along, across)) * oval.b
    texture = (1 + 0.3 * clouds(rng, height, width, 4)).clip(0)
    rim = rng.uniform(0, 0.3) * np.exp(-(depth**2) / 2)
    density = rng.uniform(0.1, 0.7) * _inside(depth) * texture + rim
    _absorb(pixels, density, (0.7, rng.uniform(0.7, 1.1), rng.uniform(1.1, 2)))
