"""`model.json`: everything but the weights that prediction needs, and where the model came from."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, model_validator

from specks.core import geometry
from specks.core.errors import SpecksError
from specks.core.stored import FORMAT_VERSION, Stored
from specks.images import ImageReader, Intensity, View
from specks.metrics.calibration import Calibration, ClassCalibration
from specks.metrics.errors import ModelErrors
from specks.metrics.scores import Scores
from specks.metrics.thresholds import Threshold
from specks.model.ood import OodCheck

MOST_ENLARGEMENT = 16
SPERM_HEAD = "sperm-head"
"""The preset of a `lite` detector and the stages for sperm heads."""
MORPHOMETRY, ACROSOME, VACUOLE = "sperm-morphometry", "acrosome", "vacuole"


class Framing(Stored):
    """How an image is brought to the scale and the intensities that the network works at."""

    scale: Annotated[float, Field(gt=0, le=MOST_ENLARGEMENT)]
    """Working pixels for each pixel of a training image."""
    pixel_size: PositiveFloat | None = None
    """Micrometres per pixel of the training images."""
    long_side: Annotated[int, Field(ge=32, le=4096)] | None = None
    """If set, every image is resized to this longer side instead, as the papers do."""
    intensity: Intensity = Intensity()
    neighbours: bool = False
    """Whether the detector sees a scan's slice together with those on either side. No later stage does."""

    def shown(self, view: View) -> View:
        """Return what the detector is shown of an image."""
        return (view.between_neighbours or view) if self.neighbours else view

    def factor(self, width: int, height: int, pixel_size: float | None, zoom: float = 1.0) -> float:
        """Return the working pixels for each pixel of an image of this size."""
        if self.long_side:
            factor = zoom * self.long_side / max(width, height)
        else:
            factor = zoom * self.scale * (pixel_size / self.pixel_size if pixel_size and self.pixel_size else 1)
        if factor > MOST_ENLARGEMENT or factor * max(width, height) < 1:
            raise SpecksError(
                f"at the model's scale this {width} x {height} px image would be resized by {factor:.3g}. "
                "Check --pixel-size (micrometres) and --scale, and that the model is meant for such images."
            )
        return factor


class StageCard(Stored):
    """One stage of a model's pipeline."""

    kind: str
    """A key of `inference.stages.STAGES`."""
    settings: dict[str, Any] = Field(default_factory=dict)


class Card(Framing):
    """The content of `model.json`."""

    format_version: int = FORMAT_VERSION
    specks_version: str
    arch: str
    classes: Annotated[tuple[str, ...], Field(min_length=1)]
    """What the whole pipeline names objects."""
    detector_classes: tuple[str, ...]
    """What the detector's graph scores: the same, unless a stage names the objects anew. Empty without a detector."""
    stages: tuple[StageCard, ...] = ()
    stage_floor: Annotated[float, Field(gt=0, le=1)] | None = None
    """Where the first stage scores objects anew, the detector's lowest score that it sees."""
    checksums: dict[str, str] = Field(default_factory=dict)
    """The SHA-256 of the folder's other files, by name. A file that is not listed is not checked."""
    channel: NonNegativeInt | str | None = None
    """The one channel that it was trained on, and takes from any image that has several."""
    prefers_float32: bool = False
    """Whether its 8-bit graph runs only when it is asked for."""
    parameters: int
    stride: Annotated[int, Field(ge=1, le=128)]
    """The sides of the network's input are multiples of this."""
    object_sizes: dict[str, PositiveFloat]
    """The median size of each of the detector's classes that had labels, in working pixels."""
    any_size: bool = False
    """Whether the objects have no known size in an image, which is then given or estimated for each run."""
    coarser: Annotated[float, Field(ge=1, le=MOST_ENLARGEMENT)] = 1
    """If above 1, objects come in two sizes, and the larger are sought in a copy that is shrunk by this factor."""
    longest_object: Annotated[float, Field(gt=0, le=1024)]
    """In working pixels. Tiles overlap by more than this."""
    nms_iou: Annotated[float, Field(gt=0, lt=1)]
    blank_tile_limit: Annotated[float, Field(ge=0, le=255)] = 0
    """A tile with no edge this steep, in grey levels, is blank glass and is not searched."""
    calibration: Calibration = Calibration()
    class_calibration: ClassCalibration | None = None
    """Without one, a score is that of the object's best class, and not the chance that it exists."""
    thresholds: dict[str, Threshold]
    ood_check: OodCheck = OodCheck({})
    validation: Scores | None = None
    errors: ModelErrors | None = None
    """Of `classes`, in validation. Reports widen their intervals by it."""
    description: str = ""
    credit: str = ""
    licence: str = ""

    @model_validator(mode="after")
    def _one_threshold_for_each_class(self) -> Self:
        if sorted(self.thresholds) != sorted(self.classes):
            raise ValueError("thresholds must name each class once")
        if self.class_calibration and len(self.class_calibration.offsets) != len(self.detector_classes):
            raise ValueError("class_calibration needs an offset for each of the detector's classes")
        return self

    @property
    def detects(self) -> bool:
        """Whether there is a detector. A model without one only names crops."""
        return bool(self.detector_classes)

    @property
    def renames(self) -> bool:
        """Whether a stage replaces the detector's classes with its own."""
        return self.classes != self.detector_classes

    @property
    def parts(self) -> tuple[str, ...]:
        """The names of the parts that a stage outlines inside each object."""
        return (ACROSOME, VACUOLE) if any(stage.kind == MORPHOMETRY for stage in self.stages) else ()

    @property
    def limits(self) -> dict[str, Any]:
        """The low and the high limit of each measure of a normal sperm head, where a stage applies them."""
        return next((stage.settings for stage in self.stages if stage.kind == MORPHOMETRY), {})

    def reader(self, reader: ImageReader) -> ImageReader:
        """Return a reader that shows images as the model saw them in training: its intensity rule and its channel."""
        return replace(reader, intensity=self.intensity, usual_channel=self.channel)

    def with_classes(self, classes: Sequence[str]) -> Self:
        """Return the card with other classes, each of which takes the first class's threshold."""
        thresholds = dict.fromkeys(classes, self.thresholds[self.classes[0]])
        return self.model_copy(update={"classes": tuple(classes), "thresholds": thresholds, "errors": None})

    def without_stages(self) -> Self:
        """Return the card of the detector alone."""
        card = self.with_classes(self.detector_classes) if self.renames else self
        return card.model_copy(update={"stages": ()})

    def size_ratios(self, boxes: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Return the size of each box, in working pixels, over the nearest usual size of its class, or NaN."""
        usual = np.array([self.object_sizes.get(name, np.nan) for name in self.detector_classes])
        ratios = geometry.sizes(boxes) / usual[classes]
        return np.where(ratios**2 > self.coarser, ratios / self.coarser, ratios)

    def cutoffs(self, min_score: float | None = None) -> np.ndarray:
        """Return the score that each class must reach to be counted."""
        return np.array([self.thresholds[name].score if min_score is None else min_score for name in self.classes])
