"""The stages that can follow a detector. A new one is a class and a line in `STAGES`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any, Protocol

from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.images import View
from specks.inference.runtime import Device
from specks.model.card import MORPHOMETRY
from specks.model.folder import CARD, Model

STAGES = {
    "crop-classifier": "specks.inference.crop_classifier:CropClassifierStage.open",
    "outliner": "specks.inference.outliner:OutlinerStage.open",
    "sperm-pose": "specks.inference.sperm.stages:PoseStage.open",
    "sperm-classifier": "specks.inference.sperm.stages:ClassifierStage.open",
    "sperm-overlaps": "specks.inference.sperm.stages:OverlapStage.open",
    "sperm-morphometry": "specks.inference.sperm.morphometry:MorphometryStage.open",
}
"""For each kind in model.json, its `Opener`. They are imported on use, which keeps a cold start short."""


class Stage(Protocol):
    """Maps an image and its objects to objects. Several threads may call it at once.

    One that is quicker on several images together also has a method `batch`, which takes a list for each argument.
    """

    def __call__(self, view: View, objects: Objects, scale: float) -> Objects:
        """`scale` is the detector's working pixels for each pixel of this image."""


Opener = Callable[[Model, dict[str, Any], Device], Stage]
"""Builds a stage from the model, the stage's settings and the device that it may use."""


def open_stages(model: Model, device: Device, *, outlines: bool = True) -> list[Stage]:
    """Load the stages that a model's card lists, in order. Without `outlines`, the outliner is left out."""
    stages = []
    for stage in model.card.stages:
        if stage.kind not in STAGES:
            raise SpecksError(f"{model.folder / CARD} has a stage {stage.kind!r}. Upgrade specks to run it.")
        if outlines or stage.kind != "outliner":
            opener: Opener = resolve_name(STAGES[stage.kind])
            stages.append(opener(model, stage.settings, device))
    return stages


def with_limits(model: Model, limits: Sequence[str]) -> Model:
    """Return the model with some limits of its morphometry replaced in memory. Each is given as NAME=LOW,HIGH."""
    if not limits:
        return model
    from specks.inference.sperm.morphometry import read_limits

    if not model.card.parts:
        raise SpecksError(f"--limit is for a model that measures the parts of sperm heads, and {model.name} does not.")
    given = read_limits({name.strip(): ends.split(",") for name, _, ends in (one.partition("=") for one in limits)})
    stages = [
        stage.model_copy(update={"settings": stage.settings | given}) if stage.kind == MORPHOMETRY else stage
        for stage in model.card.stages
    ]
    return replace(model, card=model.card.model_copy(update={"stages": tuple(stages)}))
