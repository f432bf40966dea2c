"""A random camera: the changes of focus, lamp, colour and noise that tell one specimen's images from another's.

The detector, the crop classifier and the outliner all learn through it. No torch.

A network that sees each class under one lamp names objects by the lamp, and above all by their contrast. On new
patients, even crops from each patient, objects pasted on other patients' backgrounds, and normalising each image's
colour or local contrast added nothing to this.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import cv2
import numpy as np

from specks.training.plan import Augment

TAIL = 0.05
"""The share of a picture's darkest pixels, and of its brightest, that more contrast or light may push out of range."""
SAMPLED_SIDE = 16
"""A picture's range is judged by about this many of its rows and columns."""
_LUMA = np.tile([0.299, 0.587, 0.114], (3, 1))
_AROUND_GREY = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / math.sqrt(3)
_SLICE_ORDERS = np.array([[1, 1, 1], [0, 1, 2], [2, 1, 0]])
_NOISE_ONE = 128
"""Noise is a factor, which is kept in a byte as a multiple of one over this."""


@dataclass(frozen=True)
class Cameras:
    """A camera for each picture of a batch. Every field has a row for each, and may be NumPy's array or torch's."""

    used: Any
    sigmas: Any
    focus: Any
    """The weight of a copy that is blurred by `sigmas`. A negative weight sharpens, as unsharp masking does."""
    colours: Any
    """Matrices that change saturation and hue."""
    contrasts: Any
    gains: Any
    """Of red, green and blue."""
    noise: Any

    @classmethod
    def draw(cls, augment: Augment, count: int, rng: np.random.Generator) -> Self:
        used, width, noise = rng.random((3, count))
        brightness, contrast, saturation, hue, focus = rng.uniform(-1, 1, (5, count))
        angles = 2 * math.pi * augment.hue * hue[:, None, None]
        turns = np.cos(angles) * np.eye(3) + (1 - np.cos(angles)) / 3 + np.sin(angles) * _AROUND_GREY
        if augment.alone:
            shares = [augment.alone, *[(1 - augment.alone) / 2] * 2]
            turns = turns @ np.eye(3)[rng.choice(_SLICE_ORDERS, count, p=shares)]
        return cls(
            used=used < augment.camera,
            sigmas=augment.blur * (1 + 2 * width) / 3,
            focus=focus * bool(augment.blur),
            colours=(_LUMA + (1 + augment.saturation * saturation[:, None, None]) * (np.eye(3) - _LUMA)) @ turns,
            contrasts=(1 + augment.contrast) ** contrast,
            gains=(1 + augment.brightness * brightness[:, None]) * (1 + augment.cast * rng.uniform(-1, 1, (count, 3))),
            noise=augment.noise * noise,
        )

    def colour_maps(self, means: Any, lows: Any, highs: Any) -> tuple[Any, Any]:
        """Return each picture's matrix and offset for RGB, given its mean colour and the grey levels of its tails.

        Contrast and light rise only as far as a picture has room, so that no dim object is lost in black or white.
        """
        middles = means.mean(1)
        contrasts = self.contrasts.clip(max=(middles + 1) / (middles - lows + 1).clip(min=1))
        contrasts = contrasts.clip(max=(256 - middles) / (highs - middles + 1).clip(min=1))
        gains = self.gains.clip(max=256 / (middles + contrasts * (highs - middles) + 1).clip(min=1)[:, None])
        lamps = gains[:, :, None] * self.colours
        return contrasts[:, None, None] * lamps, (1 - contrasts)[:, None] * (lamps @ means[:, :, None])[..., 0]

    def show(self, pictures: np.ndarray) -> np.ndarray:
        """Return (B, H, W, 3) uint8 pictures as these cameras see them."""
        sample = sampled(pictures).astype(np.float32)
        matrices, offsets = self.colour_maps(sample.mean(1), *np.quantile(sample.mean(2), [TAIL, 1 - TAIL], 1))
        maps, seen = np.dstack([matrices, offsets]), pictures.copy()
        for at in np.flatnonzero(self.used):
            pixels = seen[at]
            if focus := self.focus[at]:
                cv2.addWeighted(pixels, 1 - focus, cv2.GaussianBlur(pixels, (0, 0), self.sigmas[at]), focus, 0, pixels)
            cv2.transform(pixels, maps[at], pixels)
            if deviation := self.noise[at]:
                start = 3 * (hash(deviation) % (pixels.size // 3))
                noise = _noise(pixels.size, round(deviation, 2))[start : start + pixels.size].reshape(pixels.shape)
                cv2.multiply(pixels, noise, pixels, 1 / _NOISE_ONE)
        return seen


def sampled(pictures: Any) -> Any:
    """Return some pixels (B, N, 3) from all over each picture."""
    step = max(pictures.shape[1] // SAMPLED_SIDE, 1)
    return pictures[:, ::step, ::step].reshape(len(pictures), -1, 3)


def random_camera(pixels: np.ndarray, augment: Augment, rng: np.random.Generator) -> np.ndarray:
    """Show each (H, W, 3) uint8 picture of a batch, or a single one, through a camera of its own."""
    pictures = pixels.reshape(-1, *pixels.shape[-3:])
    return Cameras.draw(augment, len(pictures), rng).show(pictures).reshape(pixels.shape)


@cache
def _noise(size: int, deviation: float) -> np.ndarray:
    """Return twice `size` factors of RGB noise, part grey and part coloured. Drawing them anew would slow each step."""
    grey, coloured = np.split(np.random.default_rng(0).standard_normal((2 * size // 3, 4), np.float32), [1], 1)
    factors = 1 + deviation * (grey + coloured).ravel() / math.sqrt(2)
    return (_NOISE_ONE * factors).round().clip(0, 255).astype(np.uint8)
