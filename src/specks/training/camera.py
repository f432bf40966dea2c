"""A random camera: the changes of focus, lamp, colour and noise that tell one specimen's images from another's.

The detector, the crop classifier and the outliner all learn through it. No torch.

A network that sees each class under one lamp names objects by the lamp. On new patients, even crops from each patient
and objects pasted on other patients' backgrounds added nothing to this.
"""

import math
from functools import cache

import cv2
import numpy as np

from specks.training.plan import Augment

_LUMA = np.tile([0.299, 0.587, 0.114], (3, 1))
_AROUND_GREY = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / math.sqrt(3)


def random_camera(pixels: np.ndarray, augment: Augment, rng: np.random.Generator) -> np.ndarray:
    """Return (H, W, 3) uint8 pixels blurred or sharpened, under one affine map of RGB, and with noise."""
    if rng.random() >= augment.camera:
        return pixels
    brightness, contrast, saturation, hue, focus, *cast = rng.uniform(-1, 1, 8).tolist()
    if augment.blur:  # a negative weight of the blurred copy is unsharp masking
        blurred = cv2.GaussianBlur(pixels, (0, 0), augment.blur * rng.uniform(1 / 3, 1))
        pixels = cv2.addWeighted(pixels, 1 - focus, blurred, focus, 0)
    gains = (1 + brightness * augment.brightness) * (1 + np.array(cast)[:, None] * augment.cast)
    contrast, angle = 1 + contrast * augment.contrast, 2 * math.pi * hue * augment.hue
    turn = math.cos(angle) * np.eye(3) + (1 - math.cos(angle)) / 3 + math.sin(angle) * _AROUND_GREY
    colour = (_LUMA + (1 + saturation * augment.saturation) * (np.eye(3) - _LUMA)) @ turn
    # More contrast must not push the darkest part to black, where a dim fluorescent object would be lost.
    offset = np.maximum((1 - contrast) * (colour @ cv2.mean(pixels)[:3]), -contrast * int(pixels.min()))
    pixels = cv2.transform(pixels, gains * np.column_stack([contrast * colour, offset]))
    if augment.noise:
        noise = _noise(pixels.size)[3 * rng.integers(pixels.size // 3) :][: pixels.size].reshape(pixels.shape)
        pixels = cv2.multiply(pixels, 1 + augment.noise * rng.random() * noise, dtype=cv2.CV_8U)
    return pixels


@cache
def _noise(size: int) -> np.ndarray:
    """Return twice `size` values of RGB noise, part grey and part coloured. Drawing it anew would slow each step."""
    grey, coloured = np.split(np.random.default_rng(0).standard_normal((2 * size // 3, 4), np.float32), [1], 1)
    return ((grey + coloured) / math.sqrt(2)).ravel()
