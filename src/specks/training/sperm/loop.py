"""The loop of one phase, and the file from which a killed run goes on."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from specks.core.errors import SpecksError
from specks.core.output import rename
from specks.core.progress import SILENT, Progress
from specks.nets.sperm.network import SpermNetwork
from specks.nets.trunk import Trunk
from specks.training.checkpoint import load_tensors, save_tensors
from specks.training.hardware import Hardware
from specks.training.learner import GRADIENT_LIMIT
from specks.training.optimisers import build_optimisers, rate_at
from specks.training.sperm.phases import Phase

CHECKPOINT_SECONDS = 60.0
LOSS_STEPS = 25
WARM_STEPS = 3


@dataclass(frozen=True)
class Length:
    """Steps, unless seconds are given."""

    steps: int
    seconds: float | None = None


def placed(network: SpermNetwork, hardware: Hardware) -> SpermNetwork:
    return network.to(hardware.device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def fit(
    network: nn.Module,
    phase: Phase,
    length: Length,
    hardware: Hardware,
    progress: Progress = SILENT,
    checkpoint: Path | None = None,
) -> int:
    """Train, going on from `checkpoint` if it exists, and return the steps taken. The network ends in eval mode."""
    network.eval()
    for part in phase.parts:
        part.train(part not in phase.settled)
        if isinstance(trunk := getattr(part, "trunk", None), Trunk):
            trunk.requires_grad_(True)
            if phase.optimiser.frozen_stride and part not in phase.settled:
                trunk.freeze(phase.optimiser.frozen_stride)
    optimisers = [made for part in phase.parts for made in build_optimisers(part, phase.optimiser, hardware)]
    weights = [weight for part in phase.parts for weight in part.parameters() if weight.requires_grad]
    step, done = _restore(checkpoint, network, optimisers) if checkpoint and checkpoint.exists() else (0, 0.0)

    def descend() -> Tensor:
        network.zero_grad()
        loss = phase.loss()
        loss.backward()
        nn.utils.clip_grad_norm_(weights, GRADIENT_LIMIT)
        for optimiser in optimisers:
            optimiser.step()
        return loss.detach()

    take_step = _replayed(descend) if hardware.device.type == "cuda" else descend
    began = saved = time.monotonic()
    done_before = done
    while done < 1:
        # The shared schedule of steps falls every 30% of a run, and this paper's every third.
        rate = rate_at(phase.optimiser, done * (0.9 if phase.optimiser.schedule == "steps" else 1))
        for optimiser in optimisers:
            for group in optimiser.param_groups:
                group["lr"].fill_(rate * group["share"])
        loss, step, now = take_step(), step + 1, time.monotonic()
        if length.seconds is None:
            done = step / length.steps
        else:
            done = min(1, done_before + (1 - done_before) * (now - began) / max(length.seconds, 1e-9))
        if loss.is_cpu or step % LOSS_STEPS == 1 or done >= 1:  # reading the loss makes the host wait for a GPU
            if not math.isfinite(shown := float(loss)):
                raise SpecksError(
                    f"Training diverged by step {step}. Try a lower rate: --set {phase.name}.rate=0.0003."
                )
            progress.update(f"Training {phase.name}", done, f"step {step}, loss {shown:.3f}")
        if checkpoint and (done >= 1 or now - saved > CHECKPOINT_SECONDS):
            try:
                _save(checkpoint, network, optimisers if done < 1 else [], step, done)
            except OSError as error:
                progress.say(f"Warning: {checkpoint} cannot be written: {error}. Training goes on.")
            saved = now
    network.eval().zero_grad()
    return step


def _replayed(descend: Callable[[], Tensor]) -> Callable[[], Tensor]:
    """A step launches a thousand small kernels, which takes longer than running them. So it is captured once."""
    stream, graph, losses = torch.cuda.Stream(), torch.cuda.CUDAGraph(), list[Tensor]()

    def step() -> Tensor:
        if len(losses) < WARM_STEPS:  # optimiser state and library workspaces must exist before the capture
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                losses.append(descend())
            torch.cuda.current_stream().wait_stream(stream)
            return losses[-1]
        if len(losses) == WARM_STEPS:
            with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                losses.append(descend())
        graph.replay()
        return losses[-1]

    return step


def _save(file: Path, network: nn.Module, optimisers: list[torch.optim.Optimizer], step: int, done: float) -> None:
    state = {"random": torch.get_rng_state(), "place": torch.tensor([step, done], dtype=torch.float64)}
    for name, weight in network.named_parameters():
        for optimiser in optimisers:
            state |= {f"optimiser/{name}/{key}": value for key, value in optimiser.state.get(weight, {}).items()}
    partial = file.with_suffix(".partial")
    save_tensors(state | {f"network/{key}": tensor for key, tensor in network.state_dict().items()}, partial)
    rename(partial, file)


def _restore(file: Path, network: nn.Module, optimisers: list[torch.optim.Optimizer]) -> tuple[int, float]:
    state, weights = load_tensors(file), dict(network.named_parameters())
    network.load_state_dict({key: state[f"network/{key}"] for key in network.state_dict()})
    owners = {weight: made for made in optimisers for group in made.param_groups for weight in group["params"]}
    for path, tensor in state.items():
        if path.startswith("optimiser/"):
            _, name, key = path.split("/")
            weight = weights[name]
            # Fused optimisers need their state laid out in memory as the weight is.
            like = torch.empty_like(weight if tensor.shape == weight.shape else tensor, device=weight.device)
            owners[weight].state[weight][key] = like.copy_(tensor)
    torch.set_rng_state(state["random"])
    return int(state["place"][0]), float(state["place"][1])
