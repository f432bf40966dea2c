"""The stage that measures each head's parts, and lets it be normal only within the limits of the criteria."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from specks.core.errors import SpecksError
from specks.core.measure import measure, part_percents
from specks.core.objects import UNCLASSIFIED, Objects
from specks.images import View
from specks.inference.runtime import Device
from specks.inference.sperm.parts import SIDE, outline_parts
from specks.inference.sperm.spots import spot_at
from specks.labels import sperm_names
from specks.metrics.outlines import polygon
from specks.model.card import ACROSOME, MORPHOMETRY, VACUOLE, StageCard
from specks.model.folder import Model

CRITERIA = {
    "ratio": ("round", "elongated"),
    "acrosome_percent": ("small-acrosome", "large-acrosome"),
    "vacuole_count": ("few-vacuoles", "many-vacuoles"),
    "vacuole_percent": ("small-vacuoles", "large-vacuoles"),
    "rear_vacuoles": ("no-rear-vacuole", "rear-vacuole"),
    "length_um": ("short", "long"),
    "width_um": ("narrow", "wide"),
}
"""The reason that is given for a value under each criterion's limits, and for one over them."""
SIZE_CLASS = "size_class_um"
"""Heads shorter than these limits are small, and longer ones large. That describes them, and is no criterion."""
LIMITS = {
    "ratio": (1.3, 1.8),
    "acrosome_percent": (40, 70),
    "vacuole_count": (0, 2),
    "vacuole_percent": (0, 20),
    "rear_vacuoles": (0, 0),
    SIZE_CLASS: (3.7, 4.7),
}
"""The defaults. Lengths depend on the stain, so they are criteria only where a lab sets them."""


@dataclass(frozen=True)
class MorphometryStage:
    """Sets `parts`, `size_classes` and `reasons` of the classified heads.

    Where a head fails a criterion, its probability of being normal passes to the class `other_abnormal`.
    """

    classes: tuple[str, ...]
    limits: Mapping[str, Sequence[float]]

    @classmethod
    def open(cls, model: Model, settings: dict[str, Any], device: Device) -> Self:
        return cls(model.card.classes, read_limits(settings))

    def __call__(self, view: View, objects: Objects, scale: float) -> Objects:
        if not view.pixel_size and {"length_um", "width_um"} & set(self.limits):
            raise SpecksError("The limits on length_um and width_um need the pixel size. Give --pixel-size.")
        assessed = objects.classes != self.classes.index(UNCLASSIFIED)
        heads = zip(objects.boxes, objects.outlines, np.radians(objects.directions), assessed, strict=True)
        objects = objects.with_columns(parts=[_parts(view, *head) if wanted else {} for *head, wanted in heads])
        values, failures = _values(objects, view.pixel_size or math.nan), [list[str]() for _ in assessed]
        for name, (low, high) in self.limits.items():
            for index in np.flatnonzero(assessed & ((values[name] < low) | (values[name] > high))):
                failures[index] += [CRITERIA[name][int(values[name][index] > high)]] if name in CRITERIA else []
        low, high = self.limits.get(SIZE_CLASS, (math.nan, math.nan))
        length = np.where(assessed, values[SIZE_CLASS], np.nan)
        objects = objects.with_columns(
            size_classes=np.select([length < low, length > high, length >= low], ["small", "large", "usual"], ""),
            reasons=[";".join(own) or reason for own, reason in zip(failures, objects.reasons, strict=True)],
        )
        return self._demoted(objects, np.array(list(map(bool, failures)), bool))

    def _demoted(self, objects: Objects, failed: np.ndarray) -> Objects:
        if sperm_names.OTHER_ABNORMAL not in self.classes or not len(objects):
            return objects
        normal = np.flatnonzero(sperm_names.allowed("normal", self.classes))
        other, table = self.classes.index(sperm_names.OTHER_ABNORMAL), objects.probabilities
        table = np.column_stack([table, 0 * table[:, 0]])[:, : len(self.classes) - 1]
        table[failed, other] += table[failed][:, normal].sum(1)
        table[np.ix_(failed, normal)] = 0
        classes = np.where(failed & np.isin(objects.classes, normal), other, objects.classes)
        return replace(objects, classes=classes, probabilities=table)


def morphometry_card() -> StageCard:
    """Return the stage's entry in model.json, with the default limits."""
    return StageCard(kind=MORPHOMETRY, settings={name: list(ends) for name, ends in LIMITS.items()})


def read_limits(settings: Mapping[str, Any]) -> dict[str, list[float]]:
    """Check that each setting is a known limit with two numbers."""
    limits = {}
    for name, ends in settings.items():
        if name not in (*CRITERIA, SIZE_CLASS):
            raise SpecksError(f"There is no limit {name!r}. Choose from {', '.join([*CRITERIA, SIZE_CLASS])}.")
        try:
            low, high = map(float, ends)
        except (TypeError, ValueError):
            low = high = math.nan
        if not 0 <= low <= high < math.inf:
            raise SpecksError(f"The limit {name} needs two numbers, the lower first, as in ratio=1.3,1.8.")
        limits[name] = [low, high]
    return limits


def _parts(view: View, box: np.ndarray, outline: Sequence[np.ndarray], angle: float) -> dict[str, list[np.ndarray]]:
    spot = spot_at(view, box, SIDE)
    parts = outline_parts(spot.pixels, spot.from_image(outline[0]), np.array([np.cos(angle), np.sin(angle)]))
    return {name: [spot.to_image(ring).round(1) for ring in parts.get(name, ())] for name in (ACROSOME, VACUOLE)}


def _values(objects: Objects, pixel_size: float) -> dict[str, np.ndarray]:
    """Measure what the limits apply to, rounded as objects.csv gives it."""
    sizes = measure(objects)
    rear = [
        sum(not any(polygon(ring).intersects(polygon(cap)) for cap in own[ACROSOME]) for ring in own[VACUOLE])
        if own.get(ACROSOME)
        else 0
        for own in objects.parts
    ]
    return {
        "ratio": sizes.ratio.round(3),
        "acrosome_percent": part_percents(objects, ACROSOME).round(2),
        "vacuole_count": np.array([len(own.get(VACUOLE, ())) for own in objects.parts]),
        "vacuole_percent": part_percents(objects, VACUOLE).round(2),
        "rear_vacuoles": np.array(rear),
        **dict.fromkeys(("length_um", SIZE_CLASS), (sizes.length * pixel_size).round(2)),
        "width_um": (sizes.width * pixel_size).round(2),
    }
