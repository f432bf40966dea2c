"""A second stage: a model that looks again at each object that the detector found.

Its folder holds an ordinary detector of one class, which `Model.detector` gives, beside the stage's own files.
"""

from dataclasses import dataclass
from importlib import import_module
from typing import Protocol

from specks.core.objects import Objects
from specks.images import View
from specks.inference.card import SECOND_STAGES
from specks.inference.folder import Model

Details = tuple[dict[str, str], ...]
"""For each object, its cells in further columns of objects.csv. Numbers and fixed words only."""


@dataclass(frozen=True, eq=False)
class Staged:
    objects: Objects
    """With classes numbered as in the model's card."""
    details: Details


class SecondStage(Protocol):
    """Several threads may call it at once."""

    columns: tuple[str, ...]

    def __call__(self, view: View, size: tuple[int, int], pixel_size: float | None, found: Objects | None) -> Staged:
        """`found` is None where the image is taken as one object at its centre."""


def open_stage(model: Model, threads: int) -> SecondStage | None:
    module = SECOND_STAGES.get(model.card.arch)
    return import_module(module).open_stage(model, threads) if module else None
