"""What `fit` trains: some modules, a way to draw a batch, and its loss."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from specks.nets.trunk import Trunk
from specks.training.hardware import Hardware
from specks.training.optimisers import rate_at
from specks.training.plan import Optimiser

MOST_RARITY = 1.5
"""In log odds, the most that putting back the classes' true shares may hold against a rare one. Its few examples are
learnt partly by heart, so new ones look less like it than they should, and its whole rarity would lose them."""


def network_input(pixels: Tensor) -> Tensor:
    """Turn (B, H, W, 3) uint8 into (B, 3, H, W) floats from 0 to 1, in training and in exported graphs alike."""
    return pixels.permute(0, 3, 1, 2).float() / 255


class Task(ABC):
    """One thing to learn. A subclass needs only `batch` and `loss`. Build it before loading any weights."""

    averaged = False
    """Whether the run ends with an exponential moving average of the weights, which `fit` keeps in `average`."""
    patience: int | None = None
    """Stop once the validation loss has not fallen for this many epochs, and keep the best weights."""
    epoch_steps = 1
    prefetch = 0
    """Threads that draw batches ahead. `batch` must then depend on nothing but its number."""

    def __init__(self, name: str, network: nn.Module, optimiser: Optimiser, hardware: Hardware) -> None:
        self.name, self.optimiser, self.hardware = name, optimiser, hardware
        self.network = self.average = network.to(hardware.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.outputs = {weight for weight in network.parameters() if not weight.any()}
        """Weights that Muon would push too fast: those that start at zero, and any that a subclass adds."""
        self.buffers: dict[str, Tensor] = {}
        """Further state for the checkpoint. It is restored in place."""

    @abstractmethod
    def batch(self, number: int) -> Any:
        """Draw a batch. It may use torch's random generator, which the checkpoint holds."""

    @abstractmethod
    def loss(self, batch: Any) -> Tensor:
        """Return the scalar loss of `network` on a batch."""

    def modules(self) -> Sequence[nn.Module]:
        """Put the modules that learn into training mode, and return them. The rest stay in evaluation mode."""
        return self.unfreeze(self.network)

    def unfreeze(self, *parts: nn.Module) -> Sequence[nn.Module]:
        """Put modules into training mode, except for their trunks up to the frozen stride, and return them."""
        for part in parts:
            if isinstance(trunk := getattr(part.train(), "trunk", None), Trunk):
                trunk.freeze(self.optimiser.frozen_stride)
        return parts

    def rate(self, done: float) -> float:
        """Return the learning rate when the share `done` of the run has passed."""
        return rate_at(self.optimiser, done)

    def before_step(self, step: int, done: float) -> None:  # noqa: B027 (optional)
        """Do whatever the task needs between steps."""

    def validation_loss(self) -> float | None:
        """Return the loss of `average` on held-out batches, if the task has any."""
        return None


class HoldoutTask(Task):
    """A task whose held-out images join once the share `holdout` of the run has passed, or never if that is 1.

    `tested` keeps the weights as they were before that, so that their errors can be measured on those images.
    """

    averaged = True

    def __init__(
        self, name: str, network: nn.Module, optimiser: Optimiser, hardware: Hardware, holdout: float, class_count: int
    ) -> None:
        super().__init__(name, network, optimiser, hardware)
        self.holdout, self._is_waiting = holdout, holdout < 1
        self.tested = deepcopy(network) if self._is_waiting else network
        self.buffers |= {"drawn": torch.ones(class_count), "drawn_by_tested": torch.zeros(class_count)}
        if self._is_waiting:
            self.buffers |= {f"tested.{key}": tensor for key, tensor in self.tested.state_dict().items()}

    @property
    def rejoined(self) -> bool:
        """Whether the held-out images have been learnt from."""
        return bool(self.buffers["drawn_by_tested"].any())

    @abstractmethod
    def rejoin(self) -> None:
        """Draw from the held-out images too, from now on."""

    def before_step(self, step: int, done: float) -> None:
        if self._is_waiting and done >= self.holdout:
            if not self.rejoined:
                self.tested.load_state_dict(self.average.state_dict())
                self.buffers["drawn_by_tested"] += self.buffers["drawn"]
            self._is_waiting = False
            self.rejoin()

    def note_drawn(self, classes: Tensor) -> None:
        """Count a batch's objects, which are on the host. Padding is -1."""
        self.buffers["drawn"] += classes[classes >= 0].bincount(minlength=len(self.buffers["drawn"]))

    def prior_offsets(self, counts: np.ndarray, *, tested: bool = False) -> np.ndarray:
        """Return the log of each class's share of the labels, `counts`, over its share of what training drew."""
        drawn = self.buffers["drawn_by_tested" if tested and self.rejoined else "drawn"].numpy()
        offsets = np.log((counts + 1) / (counts + 1).sum() * drawn.sum() / drawn)
        return offsets.clip(offsets[counts.argmax()] - MOST_RARITY)
