"""`heads.json`: what the second stage needs beside its weights, and how it was trained."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from specks.core.stored import FORMAT_VERSION, Stored, read_stored
from specks.inference.sperm.shape import KnownShapes
from specks.inference.sperm.spots import Padding
from specks.model import migration
from specks.model.folder import Model

STAGE_KINDS = ("sperm-pose", "sperm-classifier", "sperm-overlaps")
"""The stages before morphometry, which has settings."""
HEADS, WEIGHTS = "heads.json", "heads.safetensors"
FRONT_WEIGHTS = "front.safetensors"
"""The segmenter and pose networks as they were before class labels reached them in the third phase."""
POSE_GRAPH, CLASS_GRAPH = "pose.onnx", "classes.onnx"
"""Both take their weights from the safetensors file, so that the folder holds them once."""


class Windowing(Stored):
    window: Annotated[int, Field(ge=32, le=512)] = 80
    """The side, in pixels, of the square that is cut round a head."""
    padding: Padding = "background"
    """What a window shows beyond the frame."""


class SpermCard(Windowing):
    format_version: int = FORMAT_VERSION
    classes: Annotated[tuple[str, ...], Field(min_length=1)]
    shapes: KnownShapes
    shape_share: Annotated[float, Field(ge=0, le=1)] = 0
    """This share of `shapes.logs` is mixed into the network's log probabilities."""
    recipe: dict[str, Any]
    pretrained: bool = True
    seed: int = 0
    steps: dict[str, int] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _shapes_for_each_class(self) -> Self:
        if self.shape_share and len(self.shapes.weights) != len(self.classes):
            raise ValueError("shapes must have weights for each class")
        return self


def read_sperm_card(model: Model) -> SpermCard:
    """Read heads.json."""
    return read_stored(model.file(HEADS), SpermCard, migration.sperm_card)
