"""Optimisers and schedules. Rates are tensors, so that a captured CUDA graph sees them change."""

import math
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from specks.nets.detector import Detector
from specks.training.hardware import Hardware
from specks.training.plan import Optimiser


class Muon(torch.optim.Optimizer):
    """Momentum whose matrix is made orthogonal before it is applied (Jordan et al. 2024), scaled to AdamW's size.

    Rare directions then learn as fast as common ones, which matters most in a run of few steps. Blocks of at
    most `rows` rows are treated apart, or a wide layer would cost more here than in the network.
    """

    def __init__(self, groups: list[dict[str, Any]], momentum: float, rows: int) -> None:
        super().__init__(groups, {})
        self._momentum, self._rows = momentum, rows

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            alike = defaultdict(list)
            for weight in group["params"]:
                if weight.grad is not None:
                    alike[weight.shape].append(weight)
                    if not self.state[weight]:
                        self.state[weight]["velocity"] = torch.zeros_like(weight)
            for weights in alike.values():
                self._update(weights, group["lr"], group["weight_decay"])

    def _update(self, weights: list[Tensor], rate: Tensor, decay: float) -> None:
        gradients: list[Any] = [weight.grad for weight in weights]
        velocities = [self.state[weight]["velocity"] for weight in weights]
        torch._foreach_lerp_(velocities, gradients, 1 - self._momentum)
        # Channels last, as the weights lie in memory. The order of a row's entries changes nothing.
        ahead = torch.stack([x.movedim(1, -1) for x in torch._foreach_lerp(gradients, velocities, self._momentum)])
        matrices = ahead.flatten(2)
        tall = matrices.shape[1] > matrices.shape[2]
        matrices = matrices.mT if tall else matrices
        rows, columns = matrices.shape[1:]
        block = max(size for size in range(1, self._rows + 1) if rows % size == 0)
        blocks = matrices.reshape(-1, block, columns)
        change = (_whitening(blocks @ blocks.mT) * (0.2 * math.sqrt(columns) * rate) @ blocks).reshape(matrices.shape)
        torch._foreach_mul_(weights, 1 - rate * decay)
        torch._foreach_sub_(weights, (change.mT if tall else change).reshape(ahead.shape).movedim(-1, 2).unbind())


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


def build_optimisers(network: nn.Module, settings: Optimiser, hardware: Hardware) -> list[torch.optim.Optimizer]:
    """Muon takes the dense hidden layers and leaves the rest to AdamW. Biases and norms have no weight decay.

    Call it on a network as it was built, before any weights are loaded.
    """
    outputs = {layer for layer, _ in network.class_layers()} if isinstance(network, Detector) else set()
    sorted_weights = defaultdict(list)
    for path, module in network.named_modules():
        dense = isinstance(module, nn.Linear) or (isinstance(module, nn.Conv2d) and module.groups == 1)
        for weight in module.parameters(recurse=False):
            # A layer that starts at zero, such as one that gives offsets, must not be pushed at full speed.
            hidden = dense and weight.ndim > 1 and min(weight.shape[:2]) >= 16 and module not in outputs
            hidden = hidden and bool(weight.any())
            share = settings.trunk_share if path.startswith("trunk.") else 1
            sorted_weights[hidden and settings.kind == "muon", weight.ndim > 1, share].append(weight)
    groups: dict[bool, list[dict[str, Any]]] = {False: [], True: []}
    for (muon, decays, share), weights in sorted_weights.items():
        rate = torch.zeros((), device=hardware.device)
        groups[muon].append(
            {"params": weights, "lr": rate, "share": share, "weight_decay": settings.weight_decay * decays}
        )
    rest: torch.optim.Optimizer
    if settings.kind == "sgd":
        rest = torch.optim.SGD(groups[False], momentum=settings.momentum, nesterov=settings.momentum > 0, fused=True)
    else:
        adam = torch.optim.Adam if settings.kind == "adam" else torch.optim.AdamW
        rest = adam(
            groups[False], betas=(settings.momentum, 0.999), fused=True, capturable=hardware.device.type == "cuda"
        )
    return [rest, Muon(groups[True], settings.momentum, settings.block)] if groups[True] else [rest]


def rate_at(settings: Optimiser, done: float) -> float:
    """The learning rate when the share `done` of the run has passed."""
    decay = {
        "cosine": 0.01 + 0.99 * (1 + math.cos(math.pi * done)) / 2,
        "linear": 1 - 0.99 * done,
        "steps": 0.1 ** int(done / 0.3),  # a tenth after every 30 epochs of 100
    }[settings.schedule]
    return settings.rate * decay * (min(1, 0.05 + done / settings.warmup) if settings.warmup else 1)
