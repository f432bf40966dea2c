"""Training images at the working scale, decoded once."""

import errno
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from specks.core import geometry
from specks.core.dataset import Sample
from specks.core.errors import SpecksError
from specks.core.geometry import working_size
from specks.core.parallel import core_count, in_order
from specks.core.progress import Progress
from specks.images import ImageReader, View
from specks.images.field_of_view import FieldOfView
from specks.inference.outliner import OutlinerStage
from specks.model.card import Framing
from specks.model.ood import LONGEST_SIDE, ImageStatistics

MEMORY_BYTES = 1_500_000_000
"""A larger set is kept in a scratch file, which the system pages in as crops need it."""
_BLOCK, _FRAME_SIDE = 4096, 256
_ANGLES = np.linspace(0, 2 * np.pi, 24, endpoint=False)
_CIRCLE = np.array([np.cos(_ANGLES), np.sin(_ANGLES)])


@dataclass(frozen=True, eq=False)
class TrainingImage:
    """Pixels (H, W, 3) and their labels, in working pixels."""

    pixels: np.ndarray
    boxes: np.ndarray
    classes: np.ndarray
    ignore: np.ndarray
    statistics: ImageStatistics | None = None
    """Of the field of view, for the out-of-distribution check."""
    hulls: np.ndarray | None = None
    """(N, 2, K): each object's `hull_points`. Without them, all objects are ellipses."""
    frame: np.ndarray | None = None
    """A small copy of the whole frame, where `pixels` show only its field of view, or other slices too."""

    @property
    def whole(self) -> np.ndarray:
        """The whole frame, by which a copy of the image is known."""
        return self.pixels if self.frame is None else self.frame

    def points_round_labels(self) -> np.ndarray:
        """Return points (N, 2, K) round each object and then round each ignore region, in pixels."""
        hulls = np.broadcast_to(_CIRCLE if self.hulls is None else self.hulls, (len(self.boxes), *_CIRCLE.shape))
        hulls = np.concatenate([hulls, np.broadcast_to(np.sign(_CIRCLE), (len(self.ignore), *_CIRCLE.shape))])
        boxes = np.concatenate([self.boxes, self.ignore])
        return geometry.centres(boxes)[..., None] + geometry.extents(boxes)[..., None] / 2 * hulls


def hull_points(outline: Sequence[np.ndarray]) -> np.ndarray:
    """Return an outline's outermost points (2, K), where its box runs from -1 to 1, or else a circle's."""
    points = np.concatenate([*outline, np.empty((0, 2))])
    if not len(points) or not np.ptp(points, 0).all():
        return _CIRCLE
    points = 2 * (points - points.min(0)) / np.ptp(points, 0) - 1
    return points[(points @ _CIRCLE).argmax(0)].T


def load_images(
    samples: Sequence[Sample],
    framing: Framing,
    reader: ImageReader,
    point_size: float,
    scratch: Path,
    progress: Progress,
    outliner: OutlinerStage | None = None,
) -> list[TrainingImage | SpecksError]:
    """Decode each sample's field of view, as a `Pipeline` would see it, or give its error.

    Points become ignore regions of `point_size`.
    An `outliner` gives the hulls of the objects in images that have only boxes.
    """
    reader = reader.under(framing.intensity)
    sizes = [working_size(s.width, s.height, framing.factor(s.width, s.height, s.pixel_size)) for s in samples]
    offsets = np.cumsum([0, *(3 * width * height for width, height in sizes)])
    store: np.ndarray
    if offsets[-1] <= MEMORY_BYTES:
        store = np.empty(offsets[-1], np.uint8)
    elif shutil.disk_usage(scratch).free < offsets[-1]:  # a write to a mapped file on a full disk kills the process
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    else:
        with TemporaryFile(dir=scratch) as file:
            store = np.memmap(file, np.uint8, "w+", shape=int(offsets[-1]))

    def load(index: int) -> TrainingImage | SpecksError:
        sample, objects = samples[index], samples[index].objects
        scale = framing.factor(sample.width, sample.height, sample.pixel_size)
        try:
            with reader.view_sample(sample) as view:
                lit = FieldOfView.of(view, scale)
                scale = framing.factor(*lit.view.size, sample.pixel_size)
                width, height = np.minimum(working_size(*lit.view.size, scale), sizes[index]).tolist()
                pixels = store[offsets[index] :][: 3 * width * height].reshape(height, width, 3)
                _read_into(pixels, shown := framing.shown(lit.view))
                if lit.is_round:
                    statistics = ImageStatistics.inside(lit, scale)
                else:
                    statistics = ImageStatistics().add(pixels[:LONGEST_SIDE, :LONGEST_SIDE], lit.view.tint)
                frame = None if shown is view else view.read(size=(_FRAME_SIDE, _FRAME_SIDE))
                statistics.side = max(width, height)
                if outliner and not any(objects.outlines):
                    objects = outliner(view, objects)
        except SpecksError as error:
            return error

        def placed(boxes: np.ndarray) -> np.ndarray:
            return (boxes - np.tile(lit.corner, 2)) * np.tile(np.divide((width, height), lit.view.size), 2)

        objects = objects[geometry.areas(geometry.clip(placed(objects.boxes), width, height)) > 0]
        points = geometry.centres(placed(geometry.squares(sample.points, 0)))
        ignore = np.concatenate([placed(sample.ignore), geometry.squares(points, point_size)])
        hulls = np.array([hull_points(outline) for outline in objects.outlines]) if any(objects.outlines) else None
        return TrainingImage(pixels, placed(objects.boxes), objects.classes, ignore, statistics, hulls, frame)

    images = []
    for image in in_order(load, range(len(samples)), core_count()):
        images.append(image)
        progress.update("Reading images", len(images) / len(samples))
    return images


def _read_into(pixels: np.ndarray, view: View) -> None:
    """Resize a whole view into an array, a block at a time, so that a slide needs little memory."""
    height, width = pixels.shape[:2]
    shrink = np.tile(np.divide(view.size, (width, height)), 2)
    for top in range(0, height, _BLOCK):
        for left in range(0, width, _BLOCK):
            right, bottom = min(left + _BLOCK, width), min(top + _BLOCK, height)
            x0, y0, x1, y1 = (shrink * [left, top, right, bottom]).round().astype(int).tolist()
            region = min(x0, x1 - 1), min(y0, y1 - 1), x1, y1
            pixels[top:bottom, left:right] = view.read(region, (right - left, bottom - top))
