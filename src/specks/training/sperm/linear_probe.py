"""Fit the classifier's linear probe. That is logistic regression, so it is solved and not trained step by step."""

import torch
from torch import Tensor, nn

from specks.nets.sperm.classifier import class_loss
from specks.nets.sperm.network import SpermNetwork
from specks.training.sperm.crops import CropDataset

COPIES, MOST_ROWS = 3, 3000
"""Each head is shown about this often, each time changed a little."""
PENALTY = 5e-5
BATCH = 32


def fit_linear_probe(network: SpermNetwork, crops: CropDataset) -> None:
    if network.classifier.readout is not None:
        solve(network.classifier.readout, *rows_of(network, crops))


@torch.no_grad()
def rows_of(network: SpermNetwork, crops: CropDataset) -> tuple[Tensor, Tensor]:
    """Return the probe's features for the crops, and what their labels allow."""
    count, rows, allowed = min(COPIES * len(crops), MOST_ROWS), [], []
    for tickets in ((torch.arange(count, device=network.segmenter.cells.device) + 0.5) / count).split(BATCH):
        batch = crops.draw(len(tickets), tickets=tickets)
        rows.append(network.classifier.cells(network.align(batch.images, batch.masks, batch.squares, batch.axes)))
        allowed.append(batch.allowed)
    return torch.cat(rows), torch.cat(allowed)


def solve(readout: nn.Linear, rows: Tensor, allowed: Tensor, penalty: float = PENALTY) -> None:
    mean = rows.mean(0)
    rows = rows - mean
    spread = rows.square().sum(1).mean().sqrt().clamp(min=1e-3)
    rows /= spread
    weight, bias = (torch.zeros_like(part, requires_grad=True) for part in (readout.weight, readout.bias))
    solver = torch.optim.LBFGS([weight, bias], max_iter=50, history_size=10, line_search_fn="strong_wolfe")

    def cost() -> Tensor:
        solver.zero_grad()
        loss = class_loss(nn.functional.linear(rows, weight, bias), allowed, 0).mean()
        (loss := loss + penalty / 2 * (weight.square().sum() + bias.square().sum())).backward()
        return loss

    solver.step(cost)
    with torch.no_grad():
        readout.weight.copy_(weight / spread)
        readout.bias.copy_(bias - readout.weight @ mean)
