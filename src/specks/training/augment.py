"""Random turns and deformations, and the crops and labels that they cut from training images."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from specks.core import geometry
from specks.inference.tiling import FILL
from specks.training.images import TrainingImage
from specks.training.plan import Augment

WHOLE_ENOUGH = 0.5
"""An object of which a crop shows less than this becomes an ignore region."""
_ELASTIC_CELL, _ELASTIC_PIXELS = 48, 2.5
_IGNORED = -1


def random_affines(augment: Augment, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw (count, 2, 2) matrices that turn, flip and scale."""
    mirror, flip, transpose, turn, angle, zoom, stretch = rng.uniform(-1, 1, (7, count))
    angle *= np.radians(augment.rotation) * (abs(turn) < augment.rotated)
    zoom, stretch = 1 + zoom * augment.zoom, 1 + stretch * augment.stretch
    x = zoom * stretch * np.where(augment.mirror & (mirror < 0), -1, 1)
    y = zoom / stretch * np.where(augment.flip & (flip < 0), -1, 1)
    cos, sin = np.cos(angle), np.sin(angle)
    rows = np.array([[x * cos, -y * sin], [x * sin, y * cos]])
    return np.where(augment.transpose & (transpose < 0), rows[::-1], rows).transpose(2, 0, 1)


def moved(matrices: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Multiply each of (N, 2) points by its own 2 x 2 matrix."""
    return (matrices @ points[..., None])[..., 0]


@dataclass(frozen=True)
class Windows:
    """The parts of images that make up a batch of square crops. The arrays have a row for each window."""

    count: int
    side: int
    crops: np.ndarray
    """The crop that a window lies in."""
    frames: np.ndarray
    """The box that it fills there."""
    images: np.ndarray
    matrices: np.ndarray
    shifts: np.ndarray
    """A point of the image is multiplied by the matrix and then shifted, to give its place in the crop."""

    def back(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the matrices and shifts that lead from a crop's pixel to the image's, each counted from 0."""
        inverses = np.linalg.inv(self.matrices)
        return inverses, moved(inverses, 0.5 - self.shifts) - 0.5

    def cut(self, images: Sequence[TrainingImage]) -> np.ndarray:
        """Return the crops' (B, H, W, 3) pixels."""
        pixels, (inverses, shifts) = np.empty((self.count, self.side, self.side, 3), np.uint8), self.back()
        # Only the part that is needed goes to OpenCV, whose warp is limited to 32,767 px.
        middles = moved(inverses, geometry.centres(self.frames)) + shifts
        reach = moved(np.abs(inverses), geometry.extents(self.frames) / 2) + 3
        last = np.array([images[index].pixels.shape[1::-1] for index in self.images]) - 1
        lows, highs = ((middles + sign * reach).clip(0, last).astype(int) for sign in (-1, 1))
        warps = np.dstack([inverses, moved(inverses, self.frames[:, :2]) + shifts - lows])
        flags, fill = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, (FILL, FILL, FILL)
        rows = np.column_stack([self.crops, self.images, self.frames, lows, highs + 1]).tolist()
        for (crop, index, left, top, right, bottom, x0, y0, x1, y1), warp in zip(rows, warps, strict=True):
            part, size = images[index].pixels[y0:y1, x0:x1], (right - left, bottom - top)
            cv2.warpAffine(part, warp, size, pixels[crop, top:bottom, left:right], flags, borderValue=fill)
        return pixels


class LabelTable:
    """The objects and ignore regions of all images, each as points round it."""

    def __init__(self, images: Sequence[TrainingImage]) -> None:
        self._counts = np.array([len(one.boxes) + len(one.ignore) for one in images])
        self._starts = self._counts.cumsum() - self._counts
        self._classes = np.concatenate([np.r_[one.classes, [_IGNORED] * len(one.ignore)] for one in images]).astype(int)
        self._hulls = np.concatenate([one.points_round_labels() for one in images], dtype=np.float32)
        self._centres, self._halves = (self._hulls.max(2) + self._hulls.min(2)) / 2, np.ptp(self._hulls, 2) / 2

    def within(self, windows: Windows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the boxes, classes and ignore regions of each crop, padded as `Targets` has them."""
        counts = self._counts[windows.images]
        own = np.repeat(np.arange(len(counts)), counts)
        rows = np.arange(len(own)) + (self._starts[windows.images] - counts.cumsum() + counts)[own]
        middles = moved(np.linalg.inv(windows.matrices), geometry.centres(windows.frames) - windows.shifts)
        reach = moved(np.abs(np.linalg.inv(windows.matrices)), geometry.extents(windows.frames) / 2)
        near = (np.abs(self._centres[rows] - middles[own]) < reach[own] + self._halves[rows]).all(1)
        own, rows = own[near], rows[near]

        # A turned box is that of the object's hull. The box of its corners would grow by up to 41%.
        hulls = windows.matrices[own] @ self._hulls[rows] + windows.shifts[own, :, None]
        boxes, frames = np.hstack([hulls.min(2), hulls.max(2)]), windows.frames[own]
        shown = boxes.clip(np.tile(frames[:, :2], 2), np.tile(frames[:, 2:], 2)).astype(np.float32)
        visible, classes, crops = geometry.areas(shown), self._classes[rows], windows.crops[own]
        whole = (visible >= WHOLE_ENOUGH * geometry.areas(boxes)) & (visible > 0) & (classes != _IGNORED)

        def padded(values: np.ndarray, kept: np.ndarray, fill: int) -> np.ndarray:
            places = np.arange(kept.sum()) - np.searchsorted(crops[kept], crops[kept])
            table = np.full((windows.count, places.max(initial=0) + 1, *values.shape[1:]), fill, values.dtype)
            table[crops[kept], places] = values[kept]
            return table

        return padded(shown, whole, 0), padded(classes, whole, -1), padded(shown, ~whole & (visible > 0), 0)


def elastic_deform(pixels: np.ndarray, labels: Sequence[np.ndarray], rng: np.random.Generator) -> None:
    """Deform a crop and its arrays of boxes in place, by smooth random shifts. A box's sides follow their midpoints."""
    height, width = pixels.shape[:2]
    grid = rng.normal(0, _ELASTIC_PIXELS, (height // _ELASTIC_CELL + 2, width // _ELASTIC_CELL + 2, 2))
    field = cv2.resize(grid.astype(np.float32), (width, height), interpolation=cv2.INTER_CUBIC)
    x, y = np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32)[:, None]
    pixels[:] = cv2.remap(pixels, field[..., 0] + x, field[..., 1] + y, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    for boxes in labels:
        x0, y0, x1, y1 = geometry.clip(boxes, width - 1, height - 1).astype(int).T
        xm, ym = (x0 + x1) // 2, (y0 + y1) // 2
        moves = np.column_stack([field[ym, x0, 0], field[y0, xm, 1], field[ym, x1, 0], field[y1, xm, 1]])
        framed = (boxes <= 0) | (boxes >= [width, height, width, height])  # the frame does not move
        boxes[:] = geometry.clip(boxes - moves * ~framed, width, height)
