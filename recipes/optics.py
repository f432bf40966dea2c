"""Microscopes and cameras: from a specimen's matter to pixels.

Matter is an (H, W, 4) float32 array: the optical density in red, green and blue, and the phase thickness.
"""

import math
from collections.abc import Callable, Sequence

import cv2
import numpy as np
import shapely
from numpy.random import Generator

from specks.simulate.drawing import clouds


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def blur(image: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), sigma)


def photograph(
    matter: np.ndarray, optics: str, markings: Sequence[np.ndarray], lit: np.ndarray, rng: Generator, size: float
) -> np.ndarray:
    """Image matter as uint8 RGB, with uneven light, blur, noise and JPEG.

    Each of the `markings` is covered with some ink. The field is black outside the polygon `lit`. Objects
    are about `size` pixels across.
    """
    height, width = matter.shape[:2]
    light = OPTICS[optics](np.ascontiguousarray(matter[..., :3]), np.ascontiguousarray(matter[..., 3]), rng)
    for cover in markings:
        is_pale = rng.random() < (0.8 if light.mean() < 0.25 else 0.2)
        ink = _lamp(rng, 0.7, 1.2) if is_pale else _lamp(rng, 0, 0.3)
        light += (ink - light) * cover[..., None] * rng.uniform(0.2, 1)
    light *= (1 + rng.uniform(0, 0.08) * clouds(rng, height, width, rng.uniform(80, 300)))[..., None]
    light *= cv2.fillPoly(np.zeros((height, width), np.uint8), [lit.round().astype(np.int32)], 1)[..., None]
    light = blur(light, 0.35 + min(size, 50) * 0.05 * rng.random() ** 2)
    if rng.random() < 0.2:  # a phone sharpens
        light += rng.uniform(0.5, 1.5) * (light - blur(light, 1.5))
    light = light.clip(1e-3, 1) ** log_uniform(rng, 0.7, 1.4)
    light += rng.standard_normal((height, width, rng.choice([1, 3])), np.float32) * log_uniform(rng, 0.001, 0.02)
    pixels = (light * 255).clip(0, 255).astype(np.uint8)
    if rng.random() < 0.6:
        encoded = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(45, 96))])[1]
        return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))
    return pixels


def eyepiece(rng: Generator, size: tuple[int, int]) -> shapely.Geometry:
    """Return the part of a field that lies inside a large disc, whose edge crosses it."""
    radius, angle = rng.uniform(150, 900), rng.uniform(0, math.tau)
    away = np.array([math.cos(angle), math.sin(angle)]) * (radius - rng.uniform(0.1, 0.4) * min(size))
    return shapely.Point(away + np.array(size) / 2).buffer(radius, quad_segs=64) & shapely.box(0, 0, *size)


def _lamp(rng: Generator, low: float, high: float) -> np.ndarray:
    return (rng.uniform(low, high) * (1 - rng.uniform(0, 0.3) * rng.random(3))).astype(np.float32)


def _bright_field(density: np.ndarray, thickness: np.ndarray, rng: Generator) -> np.ndarray:
    """Show faint colour, and the fringes that a transparent thing has just out of focus."""
    sigma = rng.uniform(0.6, 1.6)
    fringes = (blur(thickness, sigma) - blur(thickness, 1.8 * sigma)) * rng.choice([-1, 1]) * rng.uniform(0.5, 3)
    return np.exp(fringes[..., None] - density * log_uniform(rng, 0.2, 1.3)) * _lamp(rng, 0.55, 0.95)


def _unstained(density: np.ndarray, thickness: np.ndarray, rng: Generator) -> np.ndarray:
    """Show clear things as little lenses: a dark rim between a bright middle and a halo, with coloured fringes."""
    sigma, gain = rng.uniform(0.7, 1.8), log_uniform(rng, 0.5, 2.5)
    fringes = (blur(thickness, sigma) - blur(thickness, 2 * sigma)) * rng.choice([-1, 1, 1])
    rim = np.hypot(*np.gradient(blur(thickness, 0.7))) * rng.uniform(0.2, 1.3)
    shade = gain * (fringes[..., None] * np.exp(rng.normal(0, 0.2, 3)) - rim[..., None])
    return np.exp(shade.astype(np.float32) - rng.uniform(0, 0.15) * density) * _lamp(rng, 0.5, 0.9)


def _stain(density: np.ndarray, thickness: np.ndarray, rng: Generator) -> np.ndarray:
    return np.exp(-density * log_uniform(rng, 0.7, 2.5)) * _lamp(rng, 0.75, 1)


def _backlit(density: np.ndarray, thickness: np.ndarray, rng: Generator) -> np.ndarray:
    """Show nearly opaque things as dark shapes on white."""
    colour = rng.uniform(0, 0.7)
    density = colour * density + (1 - colour) * density.mean(2, keepdims=True)
    light = np.exp(-density * log_uniform(rng, 2, 9)) + rng.uniform(0, 0.2)
    return light.clip(max=1) * _lamp(rng, 0.75, 1.1) ** rng.random()


def _reflected(density: np.ndarray, thickness: np.ndarray, rng: Generator) -> np.ndarray:
    """Show things that lie on a surface and are lit from one side, with shading, shadows and glints."""
    cover = (1 - np.exp(-thickness.clip(0) * log_uniform(rng, 1, 8)))[..., None]
    (down, across), (x, y) = np.gradient(blur(thickness, rng.uniform(0.8, 3))), rng.normal(0, 2, 2)
    slope = (x * across + y * down)[..., None]
    shadow = cv2.warpAffine(blur(cover, 2), np.array([[1, 0, x], [0, 1, y]]), cover.shape[1::-1])[..., None]
    bright, dim = _lamp(rng, 0.55, 1), _lamp(rng, 0.05, 0.45)
    ground, own = (dim, bright) if rng.random() < 0.6 else (bright, dim)
    ground = ground + rng.uniform(0, 0.6) * (own - ground)
    body = own * np.exp(slope - rng.uniform(0, 0.5) * density) + rng.choice([0, 6]) * (slope - 0.15).clip(0)
    return (ground * (1 - rng.uniform(0, 0.4) * shadow) * (1 - cover) + body * cover).astype(np.float32)


def _phase_contrast(density: np.ndarray, thickness: np.ndarray, rng: Generator) -> np.ndarray:
    """Show thick things dark inside a bright halo, or the reverse."""
    shift = (thickness - rng.uniform(0.6, 1) * blur(thickness, rng.uniform(2, 6))) * rng.choice([-1, -1, 1])
    return np.exp(shift[..., None] * log_uniform(rng, 0.7, 2.5) - 0.1 * density) * _lamp(rng, 0.3, 0.65)


def _interference_contrast(density: np.ndarray, thickness: np.ndarray, rng: Generator) -> np.ndarray:
    (down, across), angle = np.gradient(blur(thickness, 0.8)), rng.uniform(0, math.tau)
    relief = (math.cos(angle) * across + math.sin(angle) * down) * log_uniform(rng, 1, 4)
    return np.exp(relief[..., None] - rng.uniform(0, 0.3) * density) * _lamp(rng, 0.4, 0.7)


def _dark_field(density: np.ndarray, thickness: np.ndarray, rng: Generator) -> np.ndarray:
    scattered = np.hypot(*np.gradient(blur(thickness, 0.7))) * log_uniform(rng, 1.5, 5)
    return (scattered[..., None] + 0.15 * density + rng.uniform(0, 0.15)) * _lamp(rng, 0.7, 1)


def _fluorescence(density: np.ndarray, thickness: np.ndarray, rng: Generator) -> np.ndarray:
    if rng.random() < 0.65:  # one channel, grey or in false colour
        colour = rng.permutation([1, rng.random(), 0.1]) if rng.random() < 0.4 else np.ones(3)
        density = density[..., 1:2] * colour.astype(np.float32)
    glow = density + rng.uniform(0, 0.6) * blur(density, rng.uniform(2, 6))
    return glow * (log_uniform(rng, 0.3, 1.3) / max(float(glow[::4, ::4].max()), 0.1)) + rng.uniform(0, 0.12)


OPTICS: dict[str, Callable[[np.ndarray, np.ndarray, Generator], np.ndarray]] = {
    "bright field": _bright_field,
    "unstained": _unstained,
    "stain": _stain,
    "backlit": _backlit,
    "reflected": _reflected,
    "phase contrast": _phase_contrast,
    "interference contrast": _interference_contrast,
    "dark field": _dark_field,
    "fluorescence": _fluorescence,
}
