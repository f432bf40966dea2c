"""The table of architectures. A new detector is one file and one line here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from specks.core import geometry
from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.core.stored import first_fault
from specks.nets.anchors import fit_anchors
from specks.nets.class_weights import ClassWeighting
from specks.nets.detector import Detector
from specks.nets.ecnn import Ecnn, EcnnSettings
from specks.nets.lite import Lite, LiteSettings, fit_strides
from specks.nets.yolo import Yolo, YoloSettings


def parse_settings(kind: type, fields: Mapping[str, Any]) -> Any:
    """Check a network's settings, and return them as the dataclass `kind`."""
    try:
        return TypeAdapter(kind).validate_python(fields)
    except ValidationError as error:
        raise SpecksError(f"Bad setting, network.{first_fault(error)}") from error


def _fit_anchors(settings: Any, objects: Objects) -> Any:
    return replace(settings, anchors=fit_anchors(geometry.extents(objects.boxes), len(settings.anchors)))


@dataclass(frozen=True)
class Architecture:
    network: Callable[[Any, int], Detector]
    settings: Any
    """The default settings: a frozen dataclass of values that JSON can hold."""
    fit: Callable[[Any, Objects], Any]
    """Adapts the settings to the sizes of the labels, in working pixels."""
    rate: float = 4e-3
    frozen_stride: int = 0
    """Pretrained layers up to this stride do not learn."""
    frozen_for_tiny: int = 0
    """The same where the objects are tiny, whose detail lies in those first layers."""
    batch_pixels: int = 16 * 128**2
    least_batch: int = 6
    nms_iou: float = 0.5
    elastic: float = 0

    def weigh(self, settings: Any, counts: np.ndarray) -> Any:
        """Give the settings the count of each class. Unlike `fit`, this runs again when a model is fine-tuned."""
        if not isinstance(settings, ClassWeighting):
            return settings
        return replace(settings, class_counts=tuple(counts.tolist()), class_weights=())

    def parse(self, fields: Mapping[str, Any]) -> Any:
        return parse_settings(type(self.settings), fields)

    def build(self, fields: Mapping[str, Any], class_count: int) -> Detector:
        return self.network(self.parse(fields), class_count)


ARCHITECTURES = {
    "lite": Architecture(Lite, LiteSettings(), fit_strides, frozen_stride=4),
    "yolov5s": Architecture(Yolo, YoloSettings(), _fit_anchors),
    "yolo-ga": Architecture(Yolo, YoloSettings(cot=True, nam=True), _fit_anchors),
    "dp-yolo": Architecture(Yolo, YoloSettings(d2_stages=3, d3_stages=1, psa_radius=1.0), _fit_anchors),
    "ecnn": Architecture(
        Ecnn,
        EcnnSettings(),
        _fit_anchors,
        rate=3e-3,
        frozen_stride=32,
        frozen_for_tiny=32,
        batch_pixels=8 * 128**2,
        least_batch=4,
        nms_iou=0.4,
        elastic=0.25,
    ),
}


def architecture(name: str) -> Architecture:
    if name not in ARCHITECTURES:
        raise SpecksError(f"There is no architecture {name!r}. Choose from {', '.join(ARCHITECTURES)}.")
    return ARCHITECTURES[name]
