"""The one training loop: clock, schedule, weight average, early stopping, checkpoint and resume."""

import math
import time
from collections import defaultdict
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from itertools import count

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from specks.core.errors import SpecksError
from specks.core.parallel import in_order
from specks.core.progress import SILENT, Progress
from specks.model.record import CurvePoint
from specks.training.checkpoint import Checkpoint, FitState, load_tensors
from specks.training.distributed import Distributed
from specks.training.hardware import keep_freed_memory
from specks.training.optimisers import build_optimisers
from specks.training.task import Task

CURVE_POINTS, CURVE_STEPS = 12, 30
"""The most points of a training curve, and the fewest steps between two."""
AVERAGED_SHARE = 0.05
"""The average of the weights reaches back over about this share of the steps so far."""
GRADIENT_LIMIT = 10.0
SLOW_STEPS = 2
"""The first steps load and tune a device's kernels, which can take many seconds. The schedule starts after them."""


@dataclass(frozen=True)
class Length:
    """How long a task trains: `steps`, or else `seconds` from the call of `fit`."""

    steps: int | None = None
    seconds: float = 0
    reserve: Callable[[float], float] = lambda step_seconds: 0
    """The part of `seconds` to leave for what follows, given the seconds that a step takes."""
    least: float = 0
    """The steps get this many seconds, even where a slow start has left fewer."""


def fit(
    task: Task,
    length: Length,
    progress: Progress = SILENT,
    checkpoint: Checkpoint | None = None,
    distributed: Distributed = Distributed(),
) -> FitState:
    """Train a task, going on from `checkpoint` if it was saved. Its network ends in evaluation mode."""
    keep_freed_memory()
    learner, title = _Learner(task, distributed), "Training" if task.name == "detector" else f"Training {task.name}"
    state = first = FitState()
    if checkpoint and checkpoint.file.exists():
        state = first = checkpoint.read_state()
        learner.restore(load_tensors(checkpoint.file))
        progress.say(f"{title} goes on from step {state.step}.")
    numbers = count(state.step * distributed.size + distributed.rank, distributed.size)
    batches = in_order(task.batch, numbers, task.prefetch) if task.prefetch else map(task.batch, numbers)
    losses: list[Tensor] = []
    began, slow = time.monotonic(), 0.0
    while state.done < 1:
        task.before_step(state.step, state.done)
        losses.append(learner.step(next(batches), state.step, state.done))
        step, curve, seconds = state.step + 1, state.curve, time.monotonic() - began
        slow = seconds if step - first.step <= SLOW_STEPS else slow
        done = distributed.broadcast(max(state.done, _share_done(length, first, step, seconds - slow, slow)))
        spaced = len(losses) >= CURVE_STEPS and int(done * CURVE_POINTS) > int(state.done * CURVE_POINTS)
        due = step % task.epoch_steps == 0 if task.patience else spaced
        if due or done >= 1:
            curve = (*curve, _curve_point(task, losses, step, first.seconds + seconds))
            losses.clear()
            if task.patience and learner.epochs_since_best(curve) >= task.patience:
                progress.say(f"The validation loss has not fallen for {task.patience} epochs. Stopping.")
                done = 1
            done = distributed.broadcast(done)
        state = FitState(step=step, done=done, seconds=first.seconds + seconds, curve=curve)
        if checkpoint and distributed.is_main and (done >= 1 or checkpoint.is_due()):
            checkpoint.save(state, learner.tensors(), progress)
        progress.update(title, done, f"step {step}" + (f", loss {curve[-1].loss:.3f}" if curve else ""))
    task.network.load_state_dict(learner.best or task.average.state_dict())
    task.network.eval().zero_grad()
    return state


def _share_done(length: Length, first: FitState, step: int, seconds: float, slow: float) -> float:
    """`slow` are the seconds of this start's first steps, and `seconds` those since."""
    if length.steps is not None:
        return step / length.steps
    reserve = length.reserve(seconds / max(step - first.step - SLOW_STEPS, 1))
    allowed = max(length.seconds - slow - reserve, (1 - first.done) * length.least, 1e-9)
    return min(1, first.done + (1 - first.done) * seconds / allowed)


def _curve_point(task: Task, losses: list[Tensor], step: int, seconds: float) -> CurvePoint:
    loss, held_out = float(torch.stack(losses).mean()), task.validation_loss()
    if not math.isfinite(loss + (held_out or 0)):
        key = "optimiser" if task.name == "detector" else task.name
        raise SpecksError(f"Training diverged by step {step}. Try a lower rate: --set {key}.rate=0.001.")
    held_out = held_out and round(held_out, 5)
    return CurvePoint(step=step, seconds=round(seconds, 1), loss=round(loss, 5), validation_loss=held_out)


class _Loss(nn.Module):
    """A task's loss as a module's forward pass, which DistributedDataParallel needs."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.network, self.forward = task.network, task.loss


class _Learner:
    """Everything that a step changes: the weights, their average and the optimisers."""

    def __init__(self, task: Task, distributed: Distributed) -> None:
        self._task = task
        task.network.eval()
        if task.averaged:
            task.average = deepcopy(task.network).requires_grad_(False)
        self._learning = nn.ModuleList(task.modules())
        self._optimisers = build_optimisers(self._learning, task.optimiser, task.outputs)
        self._loss = distributed.wrap(_Loss(task))
        self._live, self._averaged = (
            [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]
            for network in (task.network, task.average)
        )
        self.best: dict[str, Tensor] = {}

    def step(self, batch: object, number: int, done: float) -> Tensor:
        rate = self._task.rate(done)
        self._task.network.zero_grad()
        loss = self._loss(batch)
        loss.backward()
        nn.utils.clip_grad_norm_(self._learning.parameters(), GRADIENT_LIMIT)
        for optimiser in self._optimisers:
            for group in optimiser.param_groups:
                group["lr"] = rate * group["share"]
            optimiser.step()
        if self._task.averaged:
            get_ema_multi_avg_fn(1 - 1 / (1 + AVERAGED_SHARE * number))(self._averaged, self._live, None)
        return loss.detach()

    def epochs_since_best(self, curve: tuple[CurvePoint, ...]) -> int:
        """Count the points since the lowest validation loss, and keep the weights if that is the last."""
        losses = [point.validation_loss or 0 for point in curve]
        if (since := len(losses) - 1 - losses.index(min(losses))) == 0:
            self.best = deepcopy(self._task.average.state_dict())
        return since

    def tensors(self) -> dict[str, Tensor]:
        task = self._task
        parts = {"network": task.network.state_dict(), "best": self.best, "buffers": task.buffers}
        parts["average"] = task.average.state_dict() if task.averaged else {}
        for number, optimiser in enumerate(self._optimisers):
            parts |= {f"optimiser{number}/{at}": state for at, state in optimiser.state_dict()["state"].items()}
        flat = {f"{owner}/{key}": tensor for owner, part in parts.items() for key, tensor in part.items()}
        return flat | {"random": torch.get_rng_state()}

    def restore(self, tensors: dict[str, Tensor]) -> None:
        task, parts = self._task, defaultdict[str, dict[str, Tensor]](dict)
        for path, tensor in tensors.items():
            owner, _, key = path.rpartition("/")
            parts[owner][key] = tensor
        torch.set_rng_state(tensors["random"])
        task.average.load_state_dict(parts["average"] or parts["network"])
        task.network.load_state_dict(parts["network"])
        self.best = parts["best"]
        for key, tensor in parts["buffers"].items():
            task.buffers[key].copy_(tensor)
        for number, optimiser in enumerate(self._optimisers):
            weights = (weight for group in optimiser.param_groups for weight in group["params"])
            for index, weight in enumerate(weights):
                for key, tensor in parts[f"optimiser{number}/{index}"].items():
                    # Fused optimisers need their state laid out in memory as the weight is.
                    like = torch.empty_like(weight if tensor.shape == weight.shape else tensor, device=weight.device)
                    optimiser.state[weight][key] = like.copy_(tensor)
