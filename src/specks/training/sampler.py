"""Batches of augmented crops. A batch depends only on the seed, its number and the hard negatives."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from specks.core import geometry
from specks.nets.detector import Targets
from specks.training.augment import affine_crop, elastic_deform, random_affine
from specks.training.camera import random_camera
from specks.training.hard_negatives import HardNegatives
from specks.training.images import TrainingImage
from specks.training.plan import Plan

Batch = tuple[Tensor, Targets]
"""(B, H, W, 3) uint8 and its labels."""
WIDE_ON_OBJECTS = 0.25
LARGE_SHARE = 0.6
"""Of a crop's side. A longer object is seldom whole in a crop, and never in a mosaic."""


class Sampler:
    """Draws the training batches that a plan describes. The last `waiting` images stay out until `rejoin`."""

    def __init__(self, images: Sequence[TrainingImage], plan: Plan, seed: int, waiting: int = 0) -> None:
        self._every, self._plan, self._seed, self.waiting = images, plan, seed, waiting
        self._owners = np.repeat(np.arange(len(images)), [len(image.boxes) for image in images])
        self._boxes = np.concatenate([image.boxes for image in images])
        self._late = self._owners >= len(images) - waiting
        self.hard_negatives = HardNegatives(images, plan.batch * plan.crop**2) if plan.on_decoys else None
        self.camera = True
        self._weigh(0)

    def rejoin(self) -> None:
        """Draw the waiting images too, and their objects so often that they catch up by the end of the run."""
        self.waiting = 0
        self._weigh(1 / (1 - self._plan.holdout))

    def _weigh(self, late_weight: float) -> None:
        self.images = self._every[: len(self._every) - self.waiting]
        classes = np.concatenate([image.classes for image in self._every])
        weights = np.where(self._late, late_weight, 1.0)
        weights *= np.bincount(classes, weights)[classes].clip(1) ** -self._plan.balance
        large = geometry.extents(self._boxes).max(1) > LARGE_SHARE * self._plan.crop
        self._odds, self._large_odds = np.cumsum(weights), np.cumsum(weights * large * geometry.sizes(self._boxes))
        if self.hard_negatives:
            self.hard_negatives.in_use = len(self.images)

    def batch(self, number: int) -> Batch:
        rng = np.random.default_rng([self._seed, number])
        plan = self._plan
        wide = plan.wide_every and (number + 1) % plan.wide_every == 0
        crops = []
        for slot in range(number * plan.batch, (number + 1) * plan.batch, 4 if wide else 1):
            if wide and plan.on_large and self._large_odds.any() and rng.random() < plan.on_large:
                crop = self._on_object(self._large_odds, random_affine(plan.augment, rng), (2 * plan.crop,) * 2, rng)
            elif wide:
                crop = self._window((2 * plan.crop, 2 * plan.crop), WIDE_ON_OBJECTS, rng)
            elif rng.random() < plan.augment.mosaic:
                crop = self._mosaic(slot, rng)
            elif plan.long_side:
                crop = self._whole(slot, rng)
            else:
                crop = self._window((plan.crop, plan.crop), plan.on_objects, rng)
            crops.append(elastic_deform(crop, rng) if rng.random() < plan.augment.elastic else crop)
        pixels = np.stack(
            [random_camera(crop.pixels, plan.augment, rng) if self.camera else crop.pixels for crop in crops]
        )
        return torch.from_numpy(pixels), Targets(
            _padded([crop.boxes for crop in crops], 0).float(),
            _padded([crop.classes for crop in crops], -1),
            _padded([crop.ignore for crop in crops], 0).float(),
        )

    def _window(self, size: tuple[int, int], on_objects: float, rng: np.random.Generator) -> TrainingImage:
        """Crop round a hard negative, round a chosen object, or anywhere."""
        matrix = random_affine(self._plan.augment, rng)
        half = np.array(size) / 2
        if self.hard_negatives and rng.random() < self._plan.on_decoys and (hard := self.hard_negatives.draw(rng)):
            return affine_crop(hard[0], matrix, hard[1], half * rng.uniform(0.4, 1.6, 2), size)
        if self._odds[-1:].any() and rng.random() < on_objects:
            return self._on_object(self._odds, matrix, size, rng)
        image = self._any(rng)
        middle = np.array(image.pixels.shape[1::-1]) / 2
        room = (middle - 0.75 * half).clip(0)  # a little past the edge, so that edges are seen
        return affine_crop(image, matrix, middle + room * rng.uniform(-1, 1, 2), half, size)

    def _on_object(
        self, odds: np.ndarray, matrix: np.ndarray, size: tuple[int, int], rng: np.random.Generator
    ) -> TrainingImage:
        """Crop round an object that is drawn by its cumulative odds."""
        index, half = np.searchsorted(odds, rng.random() * odds[-1], "right"), np.array(size) / 2
        image, box = self._every[self._owners[index]], self._boxes[index]
        room = (half - np.abs(matrix) @ geometry.extents(box) / 2).clip(half / 8)
        return affine_crop(image, matrix, geometry.centres(box), half + room * rng.uniform(-1, 1, 2), size)

    def _any(self, rng: np.random.Generator) -> TrainingImage:
        return self.images[int(rng.integers(len(self.images)))]

    def _in_turn(self, slot: int) -> TrainingImage:
        """Pick images so that each comes once in an epoch."""
        epoch, place = divmod(slot, len(self.images))
        return self.images[np.random.default_rng([self._seed, epoch, 1]).permutation(len(self.images))[place]]

    def _whole(self, slot: int, rng: np.random.Generator) -> TrainingImage:
        image, side, augment = self._in_turn(slot), self._plan.crop, self._plan.augment
        target = side * (0.5 + augment.shift * rng.uniform(-1, 1, 2))
        return affine_crop(
            image, random_affine(augment, rng), np.array(image.pixels.shape[1::-1]) / 2, target, (side, side)
        )

    def _mosaic(self, slot: int, rng: np.random.Generator) -> TrainingImage:
        """Join four images at a random point: corner to corner if they are whole, or else a crop of each."""
        side = self._plan.crop
        x, y = rng.integers(side // 4, 3 * side // 4, 2).tolist()
        pixels = np.empty((side, side, 3), np.uint8)
        boxes, classes, ignore = [], [], []
        for left, top, right, bottom in ((0, 0, x, y), (x, 0, side, y), (0, y, x, side), (x, y, side, side)):
            size = right - left, bottom - top
            if self._plan.long_side:
                image = self._any(rng) if left or top else self._in_turn(slot)
                matrix, extent = random_affine(self._plan.augment, rng), np.array(image.pixels.shape[1::-1])
                away = np.abs(matrix) @ extent / 2 * [1 if left else -1, 1 if top else -1]
                part = affine_crop(image, matrix, extent / 2, away + np.array([x - left, y - top]), size)
            else:
                part = self._window(size, self._plan.on_objects, rng)
            pixels[top:bottom, left:right] = part.pixels
            corner = np.array([left, top, left, top])
            boxes.append(part.boxes + corner)
            classes.append(part.classes)
            ignore.append(part.ignore + corner)
        return TrainingImage(pixels, np.concatenate(boxes), np.concatenate(classes), np.concatenate(ignore))


def _padded(rows: Sequence[np.ndarray], fill: int) -> Tensor:
    table = np.full((len(rows), max(1, *map(len, rows)), *rows[0].shape[1:]), fill, rows[0].dtype)
    for line, row in zip(table, rows, strict=True):
        line[: len(row)] = row
    return torch.from_numpy(table)
