"""Loss weights for unbalanced classes, shared by `lite` and ECNN."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import torch
from pydantic import Field
from torch import Tensor

from specks.core.errors import SpecksError
from specks.nets.detector import Positive


@dataclass(frozen=True, kw_only=True)
class ClassWeighting:
    """The part of a network's settings that weighs classes in its loss."""

    LARGEST_RATIO: ClassVar[float] = 2.5
    """Between two computed weights. Without a limit, one stray label would outweigh the rest of its batch."""

    favour_rare: Annotated[float, Field(ge=0, le=1)] = 0
    """An object weighs (count of the commonest class / count of its own) ** favour_rare."""
    class_counts: tuple[int, ...] = ()
    """The objects of each class in the training labels. The planner fills them in."""
    class_weights: tuple[Positive, ...] = ()
    """One weight for each class, in place of the computed ones."""

    def weights(self, class_count: int) -> Tensor:
        """Return each class's weight. Computed weights have a mean of 1 over the objects."""
        for name in ("class_counts", "class_weights"):
            if len(getattr(self, name)) not in (0, class_count):
                raise SpecksError(f"{name} needs a number for each of the {class_count} classes.")
        if self.class_weights:
            return torch.tensor(self.class_weights, dtype=torch.float32)
        counts = torch.tensor(self.class_counts or [1] * class_count).clamp(min=1)
        weights = ((counts.max() / counts) ** self.favour_rare).clamp(max=self.LARGEST_RATIO)
        return weights * (counts.sum() / (weights * counts).sum())
