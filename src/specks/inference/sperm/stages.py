"""The stages of the sperm preset: outline and pose, aligned classification, and heads that cannot be assessed."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import shapely

from specks.core import geometry
from specks.core.errors import SpecksError
from specks.core.measure import Shape
from specks.core.objects import UNCLASSIFIED, Objects
from specks.images import View
from specks.inference.runtime import Device
from specks.inference.sperm.analyser import NO_OUTLINE, NOT_A_HEAD, Analyser, SpermHead, open_analyser
from specks.inference.sperm.card import CLASS_GRAPH, HEADS, POSE_GRAPH, WEIGHTS, read_sperm_card
from specks.inference.sperm.spots import Spot, spot_at, whole_spot
from specks.labels.sperm_names import predicted_classes
from specks.metrics.outlines import polygon
from specks.model.folder import CARD, Model

CUT, OVERLAPPING = "cut", "overlapping"
SAME_HEAD = 0.6
"""Two outlines are of one head if they share this much of the smaller."""
TOUCHING = 0.08
"""Heads closer than this share of their size overlap: where one lies on another, their outlines only meet."""


@dataclass(frozen=True)
class PoseStage:
    """Gives each box a first outline and a direction. The box stays the detector's."""

    analyser: Analyser

    @classmethod
    def open(cls, model: Model, settings: dict[str, Any], device: Device) -> Self:
        for name in (WEIGHTS, POSE_GRAPH, CLASS_GRAPH):
            model.file(name)
        return cls(open_analyser(model.folder, read_sperm_card(model), device, classify=False))

    def __call__(self, view: View, objects: Objects, scale: float) -> Objects:
        parts = _with_spots(view, objects, self.analyser)
        return Objects.join([_outlined(part, spots, self.analyser.locate(spots)) for part, spots in parts])


@dataclass(frozen=True)
class ClassifierStage:
    """Aligns each head by its pose, then outlines and classifies it. Its box becomes the outline's."""

    analyser: Analyser
    class_count: int
    """The classifier's."""
    unclassified: int

    @classmethod
    def open(cls, model: Model, settings: dict[str, Any], device: Device) -> Self:
        card = read_sperm_card(model)
        if model.card.classes not in ((*card.classes, UNCLASSIFIED), predicted_classes(card.classes)):
            raise SpecksError(f"{model.folder / CARD} and {HEADS} name different classes.")
        return cls(open_analyser(model.folder, card, device), len(card.classes), len(model.card.classes) - 1)

    def __call__(self, view: View, objects: Objects, scale: float) -> Objects:
        return Objects.join([self._classified(view, *part) for part in _with_spots(view, objects, self.analyser)])

    def _classified(self, view: View, objects: Objects, spots: list[Spot]) -> Objects:
        angles = np.radians(objects.directions)
        poses = [
            Shape.of(spot.from_image(outline[0]), np.array([np.cos(angle), np.sin(angle)])) if outline else None
            for spot, outline, angle in zip(spots, objects.outlines, angles, strict=True)
        ]
        heads, boxes = self.analyser.classify(spots, poses), objects.boxes.copy()
        probabilities = np.full((len(heads), self.class_count), np.nan)
        for index, (head, spot) in enumerate(zip(heads, spots, strict=True)):
            if head is None:
                continue
            box = geometry.bounds(spot.to_image(head.outline))
            if _is_whole(view, boxes[index]) or geometry.ious(box[None], boxes[[index]]) >= geometry.SAME_OBJECT:
                boxes[index], probabilities[index] = box, head.probabilities
            else:
                heads[index] = None
        objects = _outlined(objects, spots, heads)
        reasons = np.array([head.reason if head else NO_OUTLINE for head in heads], object)
        return objects.with_columns(
            boxes=geometry.clip(boxes, *view.size),
            outlines=[[ring.clip(0, view.size).round(1) for ring in outline] for outline in objects.outlines],
            classes=np.where(reasons == "", probabilities.argmax(1), self.unclassified),
            probabilities=probabilities,
            reasons=reasons,
        )


@dataclass(frozen=True)
class OverlapStage:
    """Drops a second outline of one head, and leaves unclassified the heads that are cut or that meet another."""

    unclassified: int

    @classmethod
    def open(cls, model: Model, settings: dict[str, Any], device: Device) -> Self:
        return cls(model.card.classes.index(UNCLASSIFIED))

    def __call__(self, view: View, objects: Objects, scale: float) -> Objects:
        repeated, overlapping = _neighbours(objects)
        cut = geometry.cut_sides(objects.boxes, view.size).any(1) & (objects.reasons != NO_OUTLINE)
        return objects.with_columns(
            classes=np.where(cut | overlapping, self.unclassified, objects.classes),
            probabilities=np.where(cut[:, None], np.nan, objects.probabilities),
            reasons=np.where(cut, CUT, np.where(overlapping, OVERLAPPING, objects.reasons)),
        )[~repeated]


def _is_whole(view: View, box: np.ndarray) -> bool:
    """Tell whether a box is the whole image, as with --centred."""
    return box.tolist() == [0, 0, *view.size]


def _with_spots(view: View, objects: Objects, analyser: Analyser) -> Iterator[tuple[Objects, list[Spot]]]:
    """Yield the objects a few at a time, with the pixels round each."""
    window = analyser.windowing.window
    for part in (objects[batch] for batch in analyser.batches(len(objects))):
        yield part, [whole_spot(view) if _is_whole(view, box) else spot_at(view, box, window) for box in part.boxes]


def _outlined(objects: Objects, spots: list[Spot], heads: list[SpermHead | None]) -> Objects:
    """Give the objects their heads' directions and outlines, in image pixels. Each outline starts at its tip."""
    outlines: list[list[np.ndarray]] = [[] for _ in heads]
    directions = np.full(len(heads), np.nan)
    for index, (head, spot) in enumerate(zip(heads, spots, strict=True)):
        if head:
            ring = spot.to_image(head.outline)
            shape = Shape.of(ring, head.measures.axis)
            outlines[index], directions[index] = [np.roll(ring, -(ring @ shape.axis).argmax(), 0)], shape.degrees
    return objects.with_columns(outlines=outlines, directions=directions)


def _neighbours(heads: Objects) -> tuple[np.ndarray, np.ndarray]:
    """Tell which heads repeat one of a higher score, and which of the rest overlap another."""
    shapes = np.array([polygon(outline[0]) if outline else shapely.Polygon() for outline in heads.outlines], object)
    areas, scores = shapely.area(shapes), heads.scores
    pairs = shapely.STRtree(shapes).query(shapes, "dwithin", TOUCHING * np.sqrt(areas)).T.tolist() if len(heads) else []
    repeated, overlapping = np.zeros((2, len(heads)), bool)
    for a, b in sorted(pairs, key=lambda pair: -scores[pair[0]]):
        if (scores[a], b) > (scores[b], a) and not repeated[a]:
            repeated[b] |= shapes[a].intersection(shapes[b]).area > SAME_HEAD * min(areas[a], areas[b])
    real = (heads.reasons != NOT_A_HEAD) & ~repeated
    for a, b in pairs:
        if a != b and real[a] and real[b]:
            overlapping[[a, b]] = True
    return repeated, overlapping
