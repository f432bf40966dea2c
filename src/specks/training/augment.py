"""Random changes to a crop and its labels."""

import math

import cv2
import numpy as np

from specks.core import geometry
from specks.inference.tiling import FILL
from specks.training.images import TrainingImage
from specks.training.plan import Augment

WHOLE_ENOUGH = 0.5
"""An object of which a crop shows less than this becomes an ignore region."""
_ELASTIC_CELL, _ELASTIC_PIXELS = 48, 2.5


def random_affine(augment: Augment, rng: np.random.Generator) -> np.ndarray:
    """Draw a 2 x 2 matrix that turns, flips and scales."""
    mirror, flip, transpose, turn, angle, zoom, stretch = rng.uniform(-1, 1, 7).tolist()
    angle *= math.radians(augment.rotation) * (abs(turn) < augment.rotated)
    zoom, stretch = 1 + zoom * augment.zoom, 1 + stretch * augment.stretch
    x = zoom * stretch * (-1 if augment.mirror and mirror < 0 else 1)
    y = zoom / stretch * (-1 if augment.flip and flip < 0 else 1)
    cos, sin = math.cos(angle), math.sin(angle)
    rows = [[x * cos, -y * sin], [x * sin, y * cos]]
    return np.array(rows[::-1] if augment.transpose and transpose < 0 else rows)


def affine_crop(
    image: TrainingImage, matrix: np.ndarray, source: np.ndarray, target: np.ndarray, size: tuple[int, int]
) -> TrainingImage:
    """Warp out the window of `size` in which the image's point `source` falls at `target` after `matrix`."""
    # Only the part that is needed goes to OpenCV, whose warp is limited to 32,767 px.
    reach = (math.hypot(*size) + math.dist(target, (size[0] / 2, size[1] / 2))) / np.hypot(*matrix).min()
    height, width = image.pixels.shape[:2]
    left, top = min(max(int(source[0] - reach), 0), width - 1), min(max(int(source[1] - reach), 0), height - 1)
    part = image.pixels[top : max(int(source[1] + reach), top + 1), left : max(int(source[0] + reach), left + 1)]
    shift = target - matrix @ source
    centred = shift + matrix @ (left + 0.5, top + 0.5) - 0.5  # OpenCV counts from the first pixel's centre
    pixels = cv2.warpAffine(part, np.column_stack([matrix, centred]), size, borderValue=(FILL, FILL, FILL))

    # A turned box is that of the object's hull. The box of its corners would grow by up to 41%.
    near = ((image.boxes[:, :2] < source + reach) & (image.boxes[:, 2:] > source - reach)).all(1)
    hulls = matrix @ image.hulls_of(near) + shift[:, None]
    boxes = np.concatenate([hulls.min(2), hulls.max(2)], 1)
    shown = geometry.clip(boxes, *size)
    visible = geometry.areas(shown)
    whole = (visible >= WHOLE_ENOUGH * geometry.areas(boxes)) & (visible > 0)
    ignore = shown[~whole & (visible > 0)]
    if len(image.ignore):
        centres = geometry.centres(image.ignore) @ matrix.T + shift
        halves = geometry.extents(image.ignore) @ np.abs(matrix).T / 2
        regions = geometry.clip(np.concatenate([centres - halves, centres + halves], 1), *size)
        ignore = np.concatenate([ignore, regions[geometry.areas(regions) > 0]])
    return TrainingImage(pixels, shown[whole], image.classes[near][whole], ignore)


def elastic_deform(image: TrainingImage, rng: np.random.Generator) -> TrainingImage:
    """Deform a crop by smoothed random shifts on a coarse grid. Each side of a box follows its midpoint."""
    height, width = image.pixels.shape[:2]
    grid = rng.normal(0, _ELASTIC_PIXELS, (height // _ELASTIC_CELL + 2, width // _ELASTIC_CELL + 2, 2)).astype(
        np.float32
    )
    field = cv2.resize(grid, (width, height), interpolation=cv2.INTER_CUBIC)
    x, y = np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32)[:, None]
    pixels = cv2.remap(
        image.pixels, field[..., 0] + x, field[..., 1] + y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
    )

    def follow(boxes: np.ndarray) -> np.ndarray:
        x0, y0, x1, y1 = geometry.clip(boxes, width - 1, height - 1).astype(int).T
        xm, ym = (x0 + x1) // 2, (y0 + y1) // 2
        moves = np.column_stack([field[ym, x0, 0], field[y0, xm, 1], field[ym, x1, 0], field[y1, xm, 1]])
        framed = (boxes <= 0) | (boxes >= [width, height, width, height])  # the frame does not move
        return geometry.clip(boxes - moves * ~framed, width, height)

    return TrainingImage(pixels, follow(image.boxes), image.classes, follow(image.ignore))
