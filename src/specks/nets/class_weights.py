"""Loss weights for unbalanced classes, shared by `lite` and ECNN."""

import math
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from specks.core.errors import SpecksError


@dataclass(frozen=True, kw_only=True)
class ClassWeighting:
    """The part of a network's settings that weighs classes in its loss."""

    LARGEST_RATIO: ClassVar[float] = 2.5
    """Between two computed weights. Without a limit, one stray label would outweigh the rest of its batch."""

    favour_rare: float = 0
    """An object weighs (count of the commonest class / count of its own) ** favour_rare."""
    class_counts: tuple[int, ...] = ()
    """The objects of each class in the training labels. The planner fills them in."""
    class_weights: tuple[float, ...] = ()
    """One weight for each class, in place of the computed ones."""

    def weights(self, class_count: int) -> Tensor:
        """Return each class's weight. Computed weights have a mean of 1 over the objects."""
        if not 0 <= self.favour_rare <= 1:
            raise SpecksError(f"favour_rare must be from 0 to 1, not {self.favour_rare}.")
        if not all(0 < weight < math.inf for weight in self.class_weights):
            raise SpecksError(f"class_weights must be positive numbers, not {self.class_weights}.")
        for name in ("class_counts", "class_weights"):
            if len(getattr(self, name)) not in (0, class_count):
                raise SpecksError(f"{name} needs a number for each of the {class_count} classes.")
        if self.class_weights:
            return torch.tensor(self.class_weights, dtype=torch.float32)
        counts = torch.tensor(self.class_counts or [1] * class_count).clamp(min=1)
        weights = ((counts.max() / counts) ** self.favour_rare).clamp(max=self.LARGEST_RATIO)
        return weights * (counts.sum() / (weights * counts).sum())
