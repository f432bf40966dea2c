"""The paper's three phases as tasks: outline and pose, class, then all together."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from specks.nets.outliner import mask_loss
from specks.nets.sperm.classifier import class_loss
from specks.nets.sperm.network import SpermNetwork
from specks.nets.sperm.pose import polarity_loss, square_loss
from specks.training.hardware import Hardware
from specks.training.sperm.crops import CropBatch, CropDataset
from specks.training.sperm.recipe import Recipe
from specks.training.task import Task

LOOSE = 0.4
"""The share of outlined heads that get the pose error of a first pass."""
WRONG_WAY = 0.04
"""The share of heads that the classifier sees backwards, as it will when PNet errs."""


class SpermTask(Task):
    """What the phases share. `name` is also the field of the recipe that holds the phase's optimiser."""

    network: SpermNetwork

    def __init__(
        self, name: str, network: SpermNetwork, crops: CropDataset, recipe: Recipe, hardware: Hardware
    ) -> None:
        super().__init__(name, network, getattr(recipe, name), hardware)
        self.crops, self.recipe, self.epoch_steps = crops, recipe, math.ceil(len(crops) / recipe.batch)
        self.front = network.segmenter, network.dnet, network.pnet

    def rate(self, done: float) -> float:
        # The shared schedule of steps falls every 30% of a run, and this paper's every third.
        return super().rate(done * (0.9 if self.optimiser.schedule == "steps" else 1))

    def _class_loss(self, aligned: Tensor, allowed: Tensor) -> Tensor:
        with self.hardware.autocast():
            return class_loss(self.network.classifier(aligned), allowed, self.recipe.smoothing).mean()


class PoseTask(SpermTask):
    """The segmenter, DNet and PNet, each from the true labels and not from another's output."""

    def modules(self) -> Sequence[nn.Module]:
        return self.unfreeze(*self.front)

    def batch(self, number: int) -> CropBatch:
        return self.crops.draw(self.recipe.batch, LOOSE, self.recipe.centre_prompts)

    def loss(self, batch: CropBatch) -> Tensor:
        network = self.network
        with self.hardware.autocast():
            logits = network.segmenter.decode(network.segmenter.encode(batch.images), batch.points)
            squares, axes = network.dnet(batch.masks)
            polarity = network.pnet(batch.images, batch.squares, axes)
        return _pose_loss(batch, logits, squares, axes, polarity)


class ClassTask(SpermTask):
    """The classifier alone. Its crops hold the outlines and poses that the frozen parts gave, so those need not run."""

    averaged = True

    def modules(self) -> Sequence[nn.Module]:
        return self.unfreeze(self.network.classifier)

    def batch(self, number: int) -> CropBatch:
        return self.crops.draw(self.recipe.batch)

    def loss(self, batch: CropBatch) -> Tensor:
        with torch.no_grad(), self.hardware.autocast():
            aligned = self.network.align(batch.images, batch.masks, *_jittered(batch))
        return self._class_loss(_mixed(aligned, batch.allowed), batch.allowed)


class JointTask(SpermTask):
    """Every part, each on the output of the one before. The front keeps its batch statistics.

    The class loss reaches the segmenter through the mask or embedding that is aligned, and DNet through the square.
    """

    def __init__(self, pose: PoseTask, classes: ClassTask) -> None:
        super().__init__("together", pose.network, pose.crops, pose.recipe, pose.hardware)
        self._pose, self._classes = pose, classes

    def modules(self) -> Sequence[nn.Module]:
        self.network.segmenter.trunk.requires_grad_(True)
        return (*self.front, *self.unfreeze(self.network.classifier))

    def batch(self, number: int) -> tuple[CropBatch, CropBatch]:
        return self._pose.batch(number), self._classes.batch(number)

    def loss(self, batches: tuple[CropBatch, CropBatch]) -> Tensor:
        network, (batch, named) = self.network, batches
        with self.hardware.autocast():
            found = network.locate(batch.images, batch.points)
            seen = network.locate(named.images, named.points)
            aligned = network.align(named.images, seen.confidence, seen.squares, seen.directions(), seen.embedding)
        pose = _pose_loss(batch, found.logits, found.squares, found.axes, found.polarity)
        return pose + self._class_loss(aligned, named.allowed)


def _pose_loss(batch: CropBatch, logits: Tensor, squares: Tensor, axes: Tensor, polarity: Tensor) -> Tensor:
    pose = square_loss(squares, batch.squares) + 0.2 * polarity_loss(polarity, axes, batch.acrosomes)
    return mask_loss(logits[:, 0], batch.masks[:, 0]) + pose


def _mixed(aligned: Tensor, allowed: Tensor) -> Tensor:
    """Mixup within a class: blend each aligned head with a random one of the batch that has the same label."""
    alike = (allowed[:, None] == allowed).all(2)
    partners = (alike + torch.rand(alike.shape, device=alike.device)).argmax(1)
    return torch.lerp(aligned, aligned[partners], 0.5 * torch.rand_like(aligned[:, :1, :1, :1]))


def _jittered(batch: CropBatch) -> tuple[Tensor, Tensor]:
    """Return squares and directions that are about as far off as the pose network's can be."""
    noise = torch.randn(len(batch.squares), 5, device=batch.squares.device)
    way = (torch.rand_like(noise[:, :1]) - WRONG_WAY).sign()
    directions = torch.nn.functional.normalize(batch.axes + 0.08 * noise[:, 3:]) * way
    return batch.squares + 0.04 * batch.squares[:, 2:] * noise[:, :3], directions
