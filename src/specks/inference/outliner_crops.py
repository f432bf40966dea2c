"""The outliner's input: a small crop round each object, and a prompt. Training and prediction cut them alike."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from specks.core import geometry
from specks.images import View

SIDE = 40
BOX_MARGIN = 4 / 3
"""A box is widened by this factor and stretched to fill the crop."""
CLICK_MARGIN = 2.4
"""The side of the square round a click, in object sizes."""
LEAST_EXTENT = 2.0
_CELL = 512
"""Objects are read together if they share a cell of this many pixels, after halving or a greater reduction."""

_OFFSETS = np.abs(np.arange(SIDE) + 0.5 - SIDE / 2)
_BOX_PROMPT = 128 * (np.maximum.outer(_OFFSETS, _OFFSETS) < SIDE / 2 / BOX_MARGIN)
_CLICK_PROMPT = 255 * np.exp(-np.hypot.outer(_OFFSETS, _OFFSETS) / 5)
_PROMPTS = np.array([_BOX_PROMPT, _CLICK_PROMPT], np.uint8)


@dataclass(frozen=True, eq=False)
class Cutout:
    """A part of an image, reduced so that its objects can be sampled without aliasing."""

    pixels: np.ndarray
    origin: np.ndarray
    shrink: int
    members: np.ndarray
    """The indices of its objects."""

    def from_image(self, points: np.ndarray) -> np.ndarray:
        return (points - self.origin) / self.shrink


def box_windows(boxes: np.ndarray) -> np.ndarray:
    """Return the region that is cropped for each box."""
    centres, half = geometry.centres(boxes), np.maximum(geometry.extents(boxes), LEAST_EXTENT) * BOX_MARGIN / 2
    return np.hstack([centres - half, centres + half])


def read_patches(view: View, windows: np.ndarray, margin: float = 0) -> Iterator[Cutout]:
    """Read the pixels under (N, 4) windows, and `margin` times their longer side round them, a patch at a time."""
    shrinks = 2 ** np.floor(np.log2(geometry.sizes(windows) / SIDE) + 0.3).clip(0).astype(int)[:, None]
    keys = np.hstack([shrinks, geometry.centres(windows) // (_CELL * shrinks.clip(2))])
    order = np.lexsort(keys.T)
    reach = 2 * shrinks + margin * geometry.extents(windows).max(1, keepdims=True)
    lows, highs, size = windows[:, :2] - reach, windows[:, 2:] + reach, np.array(view.size)
    for members in np.split(order, np.flatnonzero(np.diff(keys[order], axis=0).any(1)) + 1) if len(order) else ():
        shrink = int(min(shrinks[members[0], 0], *size))
        low = lows[members].min(0).clip(0, size - shrink).astype(int) // shrink * shrink  # whatever its neighbours
        width, height = ((np.minimum(highs[members].max(0), size) - low) // shrink).clip(1).astype(int).tolist()
        left, top = low.tolist()
        pixels = view.read((left, top, left + width * shrink, top + height * shrink), (width, height))
        yield Cutout(pixels, low, shrink, members)


def crop_matrices(centres: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Return OpenCV's (N, 2, 3) maps from crops to an image. The columns of `axes` span each crop in the image."""
    steps = axes / SIDE
    return np.concatenate([steps, (centres - 0.5 - steps.sum(2) * (SIDE - 1) / 2)[..., None]], 2)


def cut_crops(images: list[np.ndarray], matrices: np.ndarray, clicked: np.ndarray | bool) -> np.ndarray:
    """Return (N, SIDE, SIDE, 4) uint8: each image's RGB under its matrix, and the prompt of a box or a click."""
    colours = np.empty((len(images), SIDE, SIDE, 3), np.uint8)
    for image, matrix, crop in zip(images, matrices, colours, strict=True):
        cv2.warpAffine(image, matrix, (SIDE, SIDE), crop, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, cv2.BORDER_REPLICATE)
    crops = cv2.cvtColor(colours.reshape(-1, SIDE, 3), cv2.COLOR_RGB2RGBA).reshape(-1, SIDE, SIDE, 4)
    crops[..., 3] = _PROMPTS[np.asarray(clicked, int)]
    return crops


def crops_of(view: View, windows: np.ndarray, clicked: bool) -> np.ndarray:
    """Return the crop of each of an image's (N, 4) windows."""
    crops, centres = np.empty((len(windows), SIDE, SIDE, 4), np.uint8), geometry.centres(windows)
    axes = geometry.extents(windows)[:, None] * np.eye(2)
    for patch in read_patches(view, windows):
        matrices = crop_matrices(patch.from_image(centres[patch.members]), axes[patch.members] / patch.shrink)
        crops[patch.members] = cut_crops([patch.pixels] * len(matrices), matrices, clicked)
    return crops
