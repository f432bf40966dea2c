"""Optimisers and schedules."""

import math
from collections import defaultdict
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from specks.training.plan import Optimiser


class Muon(torch.optim.Optimizer):
    """Momentum whose matrix is made orthogonal before it is applied (Jordan et al. 2024), scaled to AdamW's size.

    Rare directions then learn as fast as common ones, which matters most in a run of few steps. Blocks of at
    most `rows` rows are treated apart, or a wide layer would cost more here than in the network. torch's and
    timm's versions iterate on whole matrices in bfloat16, which takes twenty times as long on a CPU without it.
    """

    def __init__(self, groups: list[dict[str, Any]], momentum: float, rows: int) -> None:
        super().__init__(groups, {})
        self._momentum, self._rows = momentum, rows

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        alike = defaultdict(list)
        for group in self.param_groups:
            weights = [weight for weight in group["params"] if weight.grad is not None]
            for weight in weights:
                if not self.state[weight]:
                    self.state[weight]["velocity"] = torch.zeros_like(weight)
                velocity = self.state[weight]["velocity"].lerp_(weight.grad, 1 - self._momentum)
                matrix = _wide(weight.grad.lerp(velocity, self._momentum))
                blocks = matrix.unflatten(0, (-1, _block(len(matrix), self._rows)))
                alike[blocks.shape[1]].append((weight, blocks, group))
        for members in alike.values():  # one pass for all blocks of a size, as the calls cost more than the sums
            grams = [blocks @ blocks.mT for _, blocks, _ in members]
            whitenings = _whitening(torch.cat(grams)).split(list(map(len, grams)))
            for (weight, blocks, group), whitening in zip(members, whitenings, strict=True):
                rate = group["lr"] * 0.2 * math.sqrt(blocks.shape[2])
                change = (whitening @ blocks).flatten(0, 1)
                shape = weight.movedim(1, -1).shape
                change = (change if len(change) == len(weight) else change.T).reshape(shape).movedim(-1, 1)
                weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(change, alpha=rate)


def _wide(weight: Tensor) -> Tensor:
    """Return a layer's weights as a matrix with no more rows than columns."""
    # Channels last, as the weights lie in memory. The order of a row's entries changes nothing.
    matrix = weight.movedim(1, -1).flatten(1)
    return matrix.T if len(matrix) > matrix.shape[1] else matrix


@cache
def _block(rows: int, most: int) -> int:
    return max(size for size in range(1, most + 1) if rows % size == 0)


def _whitening(gram: Tensor) -> Tensor:
    """Given X X', the Q for which all singular values of Q X are near 1, by five Newton-Schulz steps.

    The steps touch only these small squares, and never the wide X. That needs float32.
    """
    size = gram.diagonal(dim1=1, dim2=2).sum(1)[:, None, None] + 1e-14
    identity = torch.eye(gram.shape[1], device=gram.device)
    gram, whitening = gram / size + 1e-7 * identity, identity * size.rsqrt()
    for number in range(5):
        step = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315).add_(identity, alpha=3.4445)
        whitening = step @ whitening
        if number < 4:
            gram = step @ gram @ step
    return whitening


def build_optimisers(
    network: nn.Module, settings: Optimiser, outputs: set[nn.Parameter]
) -> list[torch.optim.Optimizer]:
    """Give Muon the dense layers that are not among `outputs`, and AdamW the rest. Biases and norms do not decay."""
    sorted_weights = defaultdict(list)
    for path, module in network.named_modules():
        dense = isinstance(module, nn.Linear) or (isinstance(module, nn.Conv2d) and module.groups == 1)
        for weight in module.parameters(recurse=False):
            hidden = dense and weight.ndim > 1 and min(weight.shape[:2]) >= 16 and weight not in outputs
            share = settings.trunk_share if "trunk" in path.split(".") else 1
            sorted_weights[hidden and settings.kind == "muon", weight.ndim > 1, share].append(weight)
    groups: dict[bool, list[dict[str, Any]]] = {False: [], True: []}
    for (muon, decays, share), weights in sorted_weights.items():
        groups[muon].append({"params": weights, "share": share, "weight_decay": settings.weight_decay if decays else 0})
    rest: torch.optim.Optimizer
    if settings.kind == "sgd":
        rest = torch.optim.SGD(groups[False], momentum=settings.momentum, nesterov=settings.momentum > 0, fused=True)
    else:
        adam = torch.optim.Adam if settings.kind == "adam" else torch.optim.AdamW
        rest = adam(groups[False], betas=(settings.momentum, 0.999), fused=True)
    return [rest, Muon(groups[True], settings.momentum, settings.block)] if groups[True] else [rest]


def rate_at(settings: Optimiser, done: float) -> float:
    """Return the learning rate when the share `done` of the run has passed."""
    decay = {
        "cosine": 0.01 + 0.99 * (1 + math.cos(math.pi * done)) / 2,
        "linear": 1 - 0.99 * done,
        "steps": 0.1 ** int(done / 0.3),  # a tenth after every 30 epochs of 100
    }[settings.schedule]
    return settings.rate * decay * (min(1, 0.05 + done / settings.warmup) if settings.warmup else 1)
