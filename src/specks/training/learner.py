"""A network, its optimisers and its running average: everything that one step changes."""

from collections import defaultdict
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, nn

from specks.inference.tiling import pad
from specks.nets.detector import Detector, Targets
from specks.nets.trunk import Trunk
from specks.training.cuda_graphs import Replayer
from specks.training.hardware import Hardware
from specks.training.optimisers import build_optimisers, rate_at
from specks.training.plan import Optimiser
from specks.training.sampler import Batch
from specks.training.team import Distributed

AVERAGED_SHARE = 0.05
"""The average of the weights reaches back over about this share of the steps so far."""
GRADIENT_LIMIT = 10.0


def network_input(pixels: Tensor) -> Tensor:
    """(B, H, W, 3) uint8 to what a detector takes. Training and the exported graph both pass through here."""
    return pixels.permute(0, 3, 1, 2).float() / 255


class Learner:
    def __init__(
        self, network: Detector, settings: Optimiser, hardware: Hardware, team: Distributed = Distributed()
    ) -> None:
        self.network = network.to(hardware.device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self.average: Detector = deepcopy(self.network).eval().requires_grad_(False)
        self._settings, self._hardware, self._team = settings, hardware, team
        self._optimisers = build_optimisers(self.network, settings, hardware)
        self._live, self._averaged = (
            [tensor for tensor in net.state_dict().values() if tensor.is_floating_point()]
            for net in (self.network, self.average)
        )
        self._replays = hardware.device.type == "cuda" and team.size == 1
        self._replayers: dict[tuple[torch.Size, bool], Replayer] = defaultdict(lambda: Replayer(self._descend))
        self._shared: nn.Module | None = None
        if isinstance(trunk := getattr(self.network, "trunk", None), Trunk):
            trunk.freeze(settings.frozen_stride)

    def step(self, batch: Batch, number: int, done: float) -> Tensor:
        """Learn from one batch and return its loss. `done` is the share of the run that has passed."""
        for optimiser in self._optimisers:
            for group in optimiser.param_groups:
                group["lr"].fill_(rate_at(self._settings, done) * group["share"])
        if settled := done >= 1 - self._settings.settled:
            for module in self.network.modules():
                if isinstance(module, nn.BatchNorm2d):
                    module.training = False
        loss = self._replayers[batch[0].shape, settled](*batch) if self._replays else self._descend(*batch)
        torch._foreach_lerp_(self._averaged, self._live, 1 / (1 + AVERAGED_SHARE * number))
        return loss

    @torch.no_grad()
    def validation_loss(self, batches: list[Batch]) -> float:
        return sum(float(self._loss(self.average, *batch)) for batch in batches) / len(batches)

    @torch.no_grad()
    def detect(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What the average of the weights makes of one picture: all its boxes and their scores."""
        padded = torch.from_numpy(pad(pixels, self.average.stride))[None]
        boxes, scores = self.average.decode(self._maps(self.average, padded))
        return boxes[0].cpu().numpy(), scores[0].cpu().numpy()

    def _maps(self, network: nn.Module, pixels: Tensor) -> list[Tensor]:
        with self._hardware.autocast():
            maps = network(network_input(pixels.to(self._hardware.device)))
        return [output.float() for output in maps]

    def _loss(self, network: nn.Module, pixels: Tensor, targets: Targets) -> Tensor:
        return self.network.loss(self._maps(network, pixels), targets.to(self._hardware.device))

    def _descend(self, pixels: Tensor, targets: Targets) -> Tensor:
        self.network.zero_grad()
        if self._shared is None:  # not before the first weights are loaded
            self._shared = self._team.share(self.network)
        loss = self._loss(self._shared, pixels, targets)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), GRADIENT_LIMIT)
        for optimiser in self._optimisers:
            optimiser.step()
        return loss.detach()

    def state(self) -> dict[str, Tensor]:
        state = {"random": torch.get_rng_state()}
        for name, network in (("network", self.network), ("average", self.average)):
            state |= {f"{name}/{key}": tensor for key, tensor in network.state_dict().items()}
        for number, optimiser in enumerate(self._optimisers):
            for index, values in optimiser.state_dict()["state"].items():
                state |= {f"optimiser{number}/{index}/{key}": tensor for key, tensor in values.items()}
        return state

    def restore(self, state: dict[str, Tensor]) -> None:
        parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for path, tensor in state.items():
            owner, _, key = path.rpartition("/")
            parts[owner][key] = tensor
        torch.set_rng_state(state["random"])
        self.network.load_state_dict(parts["network"])
        self.average.load_state_dict(parts["average"])
        for number, optimiser in enumerate(self._optimisers):
            weights = (weight for group in optimiser.param_groups for weight in group["params"])
            for index, weight in enumerate(weights):
                for key, tensor in parts[f"optimiser{number}/{index}"].items():
                    # Fused optimisers need their state laid out in memory as the weight is.
                    like = torch.empty_like(weight if tensor.shape == weight.shape else tensor, device=weight.device)
                    optimiser.state[weight][key] = like.copy_(tensor)
