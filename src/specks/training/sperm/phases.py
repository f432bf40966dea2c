"""The paper's three phases, each as the parts that learn and the loss of one fresh batch."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from specks.nets.sperm.classifier import class_loss
from specks.nets.sperm.network import SpermNetwork
from specks.nets.sperm.pose import polarity_loss, square_loss
from specks.nets.sperm.segmenter import outline_loss
from specks.training.hardware import Hardware
from specks.training.plan import Optimiser
from specks.training.sperm.bank import Bank, Batch
from specks.training.sperm.recipe import Recipe

LOOSE = 0.4
"""The share of outlined heads that are shown as at a first look."""
WRONG_WAY = 0.04
"""The share of heads that the classifier sees backwards, as it will when PNet errs."""


@dataclass(frozen=True)
class Phase:
    name: str
    parts: tuple[nn.Module, ...]
    loss: Callable[[], Tensor]
    optimiser: Optimiser
    heads: int
    settled: tuple[nn.Module, ...] = ()
    """Parts that learn with their batch statistics fixed."""


def outlines(network: SpermNetwork, bank: Bank, recipe: Recipe, hardware: Hardware) -> Phase:
    """The segmenter, DNet and PNet, each from the true labels and not from another's output."""

    def loss() -> Tensor:
        batch = bank.draw(recipe.batch, LOOSE, recipe.centre_prompts)
        with hardware.autocast():
            logits = network.segmenter.decode(network.segmenter.encode(batch.images), batch.points)
            squares, axes = network.dnet(batch.masks)
            polarity = network.pnet(batch.images, batch.squares, axes)
        return _pose_loss(batch, logits, squares, axes, polarity)

    return Phase("outlines", (network.segmenter, network.dnet, network.pnet), loss, recipe.outlines, len(bank))


def classes(network: SpermNetwork, bank: Bank, recipe: Recipe, hardware: Hardware) -> Phase:
    """The classifier alone. The bank holds the outlines and poses that the frozen parts gave, so they need not run."""

    def loss() -> Tensor:
        batch = bank.draw(recipe.batch)
        with torch.no_grad(), hardware.autocast():
            aligned = network.align(batch.images, batch.masks, *_jittered(batch))
        return _class_loss(network, aligned, batch.allowed, recipe, hardware)

    return Phase("classes", (network.classifier,), loss, recipe.classes, len(bank))


def together(network: SpermNetwork, outlined: Bank, classed: Bank, recipe: Recipe, hardware: Hardware) -> Phase:
    """Every part, each on the output of the one before.

    The class loss reaches the encoder only where the classifier reads its embedding, as the paper's does.
    """

    def loss() -> Tensor:
        batch, named = outlined.draw(recipe.batch, LOOSE, recipe.centre_prompts), classed.draw(recipe.batch)
        with hardware.autocast():
            found = network.locate(batch.images, batch.points)
            with torch.set_grad_enabled(not network.settings.class_trunk):
                seen = network.locate(named.images, named.points)
                aligned = network.align(named.images, seen.confidence, seen.squares, seen.directions(), seen.embedding)
        pose = _pose_loss(batch, found.logits, found.squares, found.axes, found.polarity)
        return pose + _class_loss(network, aligned, named.allowed, recipe, hardware)

    front = network.segmenter, network.dnet, network.pnet
    return Phase("together", (*front, network.classifier), loss, recipe.together, len(outlined), front)


def _pose_loss(batch: Batch, logits: Tensor, squares: Tensor, axes: Tensor, polarity: Tensor) -> Tensor:
    placed = square_loss(squares, batch.squares) + 0.2 * polarity_loss(polarity, axes, batch.acrosomes)
    return outline_loss(logits, batch.masks) + placed


def _class_loss(network: SpermNetwork, aligned: Tensor, allowed: Tensor, recipe: Recipe, hardware: Hardware) -> Tensor:
    with hardware.autocast():
        return class_loss(network.classifier(aligned), allowed, recipe.smoothing).mean()


def _jittered(batch: Batch) -> tuple[Tensor, Tensor]:
    """Squares and directions, about as far off as the pose network's can be."""
    noise = torch.randn(len(batch.squares), 5, device=batch.squares.device)
    way = (torch.rand_like(noise[:, :1]) - WRONG_WAY).sign()
    directions = torch.nn.functional.normalize(batch.axes + 0.08 * noise[:, 3:]) * way
    return batch.squares + 0.04 * batch.squares[:, 2:] * noise[:, :3], directions
