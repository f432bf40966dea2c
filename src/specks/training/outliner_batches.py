"""Outlined objects, and batches of them as the outliner will meet them: in a detector's box, or under a click."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from specks.core import geometry
from specks.core.dataset import Sample
from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.core.raster import coverage
from specks.images import ImageReader
from specks.inference.outliner_crops import (
    BOX_MARGIN,
    CLICK_MARGIN,
    LEAST_EXTENT,
    SIDE,
    box_windows,
    crop_matrices,
    cut_crops,
    read_patches,
)

MOST_BYTES = 2**29
"""No more images are read once their pixels take this much memory."""
BOX_JITTER = 0.09
"""The greatest deviation of a box's side, as a share of the box. Most boxes get far less."""
SIZE_JITTER = 0.35
"""The deviation of the logarithm of the size that comes with a click."""


@dataclass(frozen=True, eq=False)
class OutlinedObject:
    pixels: np.ndarray
    """Shared with its neighbours."""
    ring: np.ndarray
    """Its outline's largest piece, in those pixels."""


def teaching_rings(objects: Objects) -> list[np.ndarray]:
    """Return the largest piece of each outline, except for specks and for boxes that were saved as polygons."""
    pieces = ([ring.astype(np.float32) for ring in outline] for outline in objects.outlines if outline)
    rings = (max(each, key=cv2.contourArea) for each in pieces)
    return [ring for ring in rings if 4 <= cv2.contourArea(ring) < 0.98 * np.ptp(ring, axis=0).prod()]


def read_outlined(samples: Sequence[Sample], reader: ImageReader) -> Iterator[list[OutlinedObject]]:
    """Yield the outlined objects of each image that has some, in a fixed random order, until memory is used up."""
    held = 0
    for index in np.random.default_rng(0).permutation(len(samples)):
        if held > MOST_BYTES or not (rings := teaching_rings(samples[index].objects)):
            continue
        try:
            with reader.view_sample(samples[index]) as view:
                patches = list(read_patches(view, box_windows(np.array([*map(geometry.bounds, rings)])), margin=0.6))
        except SpecksError:  # the detector's training has named the file
            continue
        held += sum(patch.pixels.nbytes for patch in patches)
        yield [
            OutlinedObject(patch.pixels, patch.from_image(rings[member]).astype(np.float32))
            for patch in patches
            for member in patch.members
        ]


def draw_crops(
    objects: Sequence[OutlinedObject], rng: np.random.Generator, clicks: float = 0, turned: float = 0, strays: float = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Return crops as `cut_crops` gives them, and (N, SIDE, SIDE) masks from 0 to 1.

    The share `clicks` get a click for a prompt, and the rest a jittered box. The share `turned` are turned by any
    angle, and the rest by right angles. The share `strays` are wrong prompts, which teach the network to be unsure:
    a box beside its object, with an empty mask, and as many clicks again with a size that is far off.
    """
    count = len(objects)
    angles = np.where(rng.random(count) < turned, rng.uniform(0, 4, count), rng.integers(4, size=count)) * math.pi / 2
    cos, sin, mirror = np.cos(angles), np.sin(angles), rng.choice([-1, 1], count)
    turns = np.stack([cos * mirror, -sin, sin * mirror, cos], 1).reshape(-1, 2, 2)
    rings = [one.ring @ turn for one, turn in zip(objects, turns, strict=True)]
    points, starts = np.concatenate(rings), np.cumsum([0, *map(len, rings[:-1])])
    boxes = np.hstack([np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)])

    jittered = _jitter(boxes, rng)
    centres, extents = geometry.centres(jittered), np.maximum(geometry.extents(jittered), LEAST_EXTENT) * BOX_MARGIN
    clicked, lots = np.zeros(count, bool), rng.random(count)
    for index in np.flatnonzero(lots < clicks + strays):
        if (click := _click(rings[index], boxes[index], rng)) is not None:
            clicked[index], centres[index] = True, click
            error = rng.normal(0, SIZE_JITTER) if lots[index] < clicks else rng.uniform(-1.6, 1.3)
            extents[index] = CLICK_MARGIN * geometry.sizes(boxes[index]) * math.exp(error)
    for index in np.flatnonzero(lots > 1 - strays):
        centres[index] += 1.1 * extents[index] * rng.permutation([rng.choice([-1, 1]), rng.uniform(-1, 1)])

    matrices = crop_matrices((turns @ centres[..., None])[..., 0], turns * extents[:, None])
    masks = [
        coverage(2 * (r - centre) / extent, SIDE) for r, centre, extent in zip(rings, centres, extents, strict=True)
    ]
    return cut_crops([one.pixels for one in objects], matrices, clicked), np.array(masks)


def _jitter(boxes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Move each side as a detector errs. A few boxes are loose all round, as some people draw them."""
    count, extents = len(boxes), np.tile(geometry.extents(boxes), 2)
    deviations = BOX_JITTER * rng.random((count, 1)) ** 2
    loose = np.where(rng.random((count, 1)) < 0.1, rng.uniform(0, 0.15, (count, 1)), 0) * (-1, -1, 1, 1)
    return boxes + extents * (deviations * rng.standard_normal((count, 4)).clip(-2.5, 2.5) + loose)


def _click(ring: np.ndarray, box: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
    """Return a point inside a polygon, more often near its middle, or None if several tries miss."""
    points, contour = box[:2] + rng.beta(3, 3, (8, 2)) * geometry.extents(box), ring.astype(np.float32)
    return next((point for point in points if cv2.pointPolygonTest(contour, point.tolist(), False) > 0), None)
