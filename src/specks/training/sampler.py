"""Batches of augmented crops. A batch depends only on the seed, its number and the hard negatives."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from specks.core import geometry
from specks.nets.detector import Targets
from specks.training.augment import LabelTable, Windows, elastic_deform, moved, random_affines
from specks.training.camera import Cameras
from specks.training.device_images import DeviceImages
from specks.training.hard_negatives import HardNegatives
from specks.training.images import TrainingImage
from specks.training.plan import Plan

Batch = tuple[Tensor, Targets]
"""(B, H, W, 3) uint8 and its labels."""
Places = tuple[np.ndarray, np.ndarray, np.ndarray]
"""For each window: its image, a point in that image, and where in the window that point falls."""
WIDE_ON_OBJECTS = 0.25
LARGE_SHARE = 0.6
"""Of a crop's side. A longer object is seldom whole in a crop, and never in a mosaic."""


class Sampler:
    """Draws the training batches that a plan describes. The last `waiting` images stay out until `rejoin`.

    With a `device`, the images are kept there, and it cuts the crops. Elastic deformation needs the host.
    """

    def __init__(
        self,
        images: Sequence[TrainingImage],
        plan: Plan,
        seed: int,
        waiting: int = 0,
        device: torch.device | None = None,
    ) -> None:
        self._every, self._plan, self._seed, self.waiting = images, plan, seed, waiting
        self._labels, self._sizes = LabelTable(images), np.array([image.pixels.shape[1::-1] for image in images])
        self._on_device = DeviceImages(images, device) if device and not plan.augment.elastic else None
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
        weights = balanced(classes, np.where(self._late, late_weight, 1.0), self._plan.balance)
        large = geometry.extents(self._boxes).max(1) > LARGE_SHARE * self._plan.crop
        self._odds, self._large_odds = np.cumsum(weights), np.cumsum(weights * large * geometry.sizes(self._boxes))
        if self.hard_negatives:
            self.hard_negatives.in_use = len(self.images)

    def batch(self, number: int) -> Batch:
        rng, augment = np.random.default_rng([self._seed, number]), self._plan.augment
        windows = self._windows(number, rng)
        boxes, classes, ignore = self._labels.within(windows)
        cameras = Cameras.draw(augment, windows.count, rng)
        cameras.used[:] &= self.camera
        if self._on_device:
            pixels = self._on_device.crops(windows, cameras)
        else:
            crops = windows.cut(self._every)
            for at in np.flatnonzero(rng.random(windows.count) < augment.elastic):
                elastic_deform(crops[at], (boxes[at], ignore[at]), rng)
            pixels = torch.from_numpy(cameras.show(crops))
        return pixels, Targets(*map(torch.from_numpy, (boxes, classes, ignore)))

    def _windows(self, number: int, rng: np.random.Generator) -> Windows:
        """Give each crop one window, or four that meet at a random point if it is a mosaic."""
        plan = self._plan
        wide = bool(plan.wide_every) and (number + 1) % plan.wide_every == 0
        count, side = (-(-plan.batch // 4), 2 * plan.crop) if wide else (plan.batch, plan.crop)
        pieced = rng.random(count) < plan.augment.mosaic * (not wide)
        x, y = np.where(pieced, rng.integers(side // 4, 3 * side // 4, (2, count)), side)
        start, end = np.zeros_like(x), np.full_like(x, side)
        quarters = [[start, start, x, y], [x, start, end, y], [start, y, x, end], [x, y, end, end]]
        frames = np.transpose(quarters, (2, 0, 1))
        crops, _ = filled = np.nonzero(geometry.areas(frames))
        frames, matrices = frames[filled], random_affines(plan.augment, len(crops), rng)
        if plan.long_side and not wide:
            images, sources, targets = self._whole(number * plan.batch + crops, frames, matrices, rng)
        else:
            images, sources, targets = self._parts(geometry.extents(frames) / 2, matrices, wide, rng)
        return Windows(count, side, crops, frames, images, matrices, frames[:, :2] + targets - moved(matrices, sources))

    def _parts(self, halves: np.ndarray, matrices: np.ndarray, wide: bool, rng: np.random.Generator) -> Places:
        """Place each window round a large object, a hard negative or a chosen object, or else anywhere."""
        plan, (large, decoy, chosen, which) = self._plan, rng.random((4, len(halves)))
        images, offsets = rng.integers(len(self.images), size=len(halves)), rng.uniform(-1, 1, halves.shape)
        room = (self._sizes[images] / 2 - 0.75 * halves).clip(0)  # a little past the edge, so that edges are seen
        sources, targets = self._sizes[images] / 2 + room * offsets, halves.copy()

        def on_objects(own: np.ndarray, odds: np.ndarray) -> None:
            if odds[-1:].any():
                rows = np.searchsorted(odds, which[own] * odds[-1], "right")
                spare = halves[own] - moved(np.abs(matrices[own]), geometry.extents(self._boxes[rows]) / 2)
                images[own], sources[own] = self._owners[rows], geometry.centres(self._boxes[rows])
                targets[own] = halves[own] + spare.clip(halves[own] / 8) * offsets[own]

        on_objects(chosen < (WIDE_ON_OBJECTS if wide else plan.on_objects), self._odds)
        if self.hard_negatives and (hard := self.hard_negatives.draw(which[own := decoy < plan.on_decoys])):
            images[own], sources[own], targets[own] = *hard, (halves * (1 + 0.6 * offsets))[own]
        on_objects(large < plan.on_large * wide, self._large_odds)
        return images, sources, targets

    def _whole(self, slots: np.ndarray, frames: np.ndarray, matrices: np.ndarray, rng: np.random.Generator) -> Places:
        """Centre a whole image in each crop, or join four corner to corner. Each is the first once in an epoch."""
        side, count = self._plan.crop, len(self.images)
        epochs, places = np.divmod(slots, count)
        orders = {one: np.random.default_rng([self._seed, one, 1]).permutation(count) for one in set(epochs.tolist())}
        in_turn = [orders[epoch][place] for epoch, place in zip(epochs, places, strict=True)]
        images = np.where(frames[:, :2].any(1), rng.integers(count, size=len(slots)), in_turn)
        middles, extents = self._sizes[images] / 2, geometry.extents(frames)
        reach = moved(np.abs(matrices), middles)
        shifted = side * (0.5 + self._plan.augment.shift * rng.uniform(-1, 1, extents.shape))
        return images, middles, np.where(extents == side, shifted, np.where(frames[:, :2], reach, extents - reach))


def balanced(classes: np.ndarray, weights: np.ndarray, balance: float) -> np.ndarray:
    """Divide each object's weight by its class's total, raised to `balance`."""
    return weights * np.bincount(classes, weights)[classes].clip(1) ** -balance
