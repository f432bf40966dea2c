"""Outline, align and classify sperm heads, in two passes.

The first finds the head and its pose. The second is cut round that pose and taken twice, once mirrored, so the
networks see nearly the same pixels however the head lay.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from scipy.special import softmax

from specks.core.errors import SpecksError
from specks.core.geometry import axis_frame
from specks.core.measure import Shape
from specks.inference.runtime import Device, OnnxGraph
from specks.inference.sperm.card import CLASS_GRAPH, POSE_GRAPH, SpermCard, Windowing
from specks.inference.sperm.outline import outline_near
from specks.inference.sperm.shape import KnownShapes, shape_features
from specks.inference.sperm.spots import Spot, Window

Graph = Callable[[np.ndarray], Sequence[np.ndarray]]
"""From uint8 windows (B, S, S, 3) to outline logits (B, s, s), squares (B, 3), directions (B, 2) as long as they are
certain and, from the class graph, log probabilities (B, classes + 1). Places run from -1 to 1."""

OUTPUTS = ("logits", "squares", "directions", "classes")
NO_OUTLINE, NOT_A_HEAD, UNFAMILIAR = "no-outline", "not-a-head", "unfamiliar-shape"
NOT_A_HEAD_FROM = 0.7
TRACED_SIDE = 192
BATCH_PIXELS = 8 * 96**2


@dataclass(frozen=True, eq=False)
class SpermHead:
    """In the pixels of its spot."""

    outline: np.ndarray
    measures: Shape
    """With the axis towards the acrosome."""
    square: np.ndarray
    """DNet's (x, y, half the side)."""
    logs: np.ndarray | None = None
    """The network's log probabilities: the classes, then "not a head"."""
    probabilities: np.ndarray | None = None
    """Of the classes, given that it is a head."""
    reason: str = ""
    """Why it has no class."""


@dataclass(frozen=True)
class Analyser:
    """Where no outline is found, a spot's head is None."""

    windowing: Windowing
    pose_graph: Graph
    class_graph: Graph | None = None
    shapes: KnownShapes | None = None
    shape_share: float = 0
    batch_pixels: int = BATCH_PIXELS

    def analyse(self, spots: Sequence[Spot]) -> list[SpermHead | None]:
        """Make both passes over each spot."""
        return self.classify(spots, [head.measures if head else None for head in self.locate(spots)])

    def locate(self, spots: Sequence[Spot]) -> list[SpermHead | None]:
        """Outline the head in each spot's window, and find its direction."""
        heads = []
        for batch in self.batches(len(spots)):
            windows = [spot.window for spot in spots[batch]]
            outputs = self.pose_graph(self._cut(spots[batch], windows))
            heads += [_head(window, *output) for window, *output in zip(windows, *outputs, strict=True)]
        return heads

    def classify(self, spots: Sequence[Spot], poses: Sequence[Shape | None]) -> list[SpermHead | None]:
        """Outline and classify each head in a window aligned to its pose, averaged with the mirror image."""
        aligned = [Window.on(pose) if pose else spot.window for spot, pose in zip(spots, poses, strict=True)]
        heads = []
        for batch in self.batches(len(spots)):
            pixels = self._cut(spots[batch], aligned[batch])
            outputs = (self.class_graph or self.pose_graph)(np.concatenate([pixels, pixels[:, ::-1]]))
            straight, mirrored = zip(*(np.split(output, 2) for output in outputs), strict=True)
            restored = [mirrored[0][:, ::-1], mirrored[1] * (1, -1, 1), mirrored[2] * (1, -1), *mirrored[3:]]
            means = [(a + b) / 2 for a, b in zip(straight, restored, strict=True)]
            heads += [_head(window, *output) for window, *output in zip(aligned[batch], *means, strict=True)]
        return [head and self._judged(head) for head in heads]

    def batches(self, count: int) -> list[slice]:
        """Divide some heads into batches of about `batch_pixels`."""
        size = max(1, self.batch_pixels // self.windowing.window**2)
        return [slice(start, start + size) for start in range(0, count, size)]

    def _cut(self, spots: Sequence[Spot], windows: Sequence[Window]) -> np.ndarray:
        size, padding = self.windowing.window, self.windowing.padding
        return np.stack([window.cut(spot.pixels, size, padding) for spot, window in zip(spots, windows, strict=True)])

    def _judged(self, head: SpermHead) -> SpermHead:
        if head.logs is None or self.shapes is None:
            return head
        shape, share = shape_features(head.outline, head.measures), self.shape_share
        reason = "" if self.shapes.is_familiar(shape) else UNFAMILIAR
        reason = NOT_A_HEAD if softmax(head.logs)[-1] >= NOT_A_HEAD_FROM else reason
        logs = (1 - share) * head.logs[:-1] + share * self.shapes.logs(shape) if share else head.logs[:-1]
        return replace(head, probabilities=softmax(logs), reason=reason)


def open_analyser(folder: Path, card: SpermCard, device: Device, classify: bool = True) -> Analyser:
    """Load the pose graph, and with `classify` the class graph. Several threads may use the result at once."""

    def graph(file: Path, count: int) -> Graph:
        opened = OnnxGraph(file, device)
        fits = opened.inputs.get("windows", [])[1:] == [card.window, card.window, 3]
        names = opened.outputs.get("classes", [len(card.classes) + 1])[-1]
        if not fits or tuple(opened.outputs) != OUTPUTS[:count] or names != len(card.classes) + 1:
            raise SpecksError(f"{file} is not the network that heads.json describes.")
        return opened.run

    classes = graph(folder / CLASS_GRAPH, 4) if classify else None
    return Analyser(card, graph(folder / POSE_GRAPH, 3), classes, card.shapes, card.shape_share)


def _head(
    window: Window, logits: np.ndarray, square: np.ndarray, direction: np.ndarray, logs: np.ndarray | None = None
) -> SpermHead | None:
    side = max(TRACED_SIDE, len(logits))
    ring = outline_near(cv2.resize(logits, (side, side)) > 0, np.full(2, side / 2))
    if ring is None:
        return None
    outline = window.outward(2 * ring / side - 1)
    placed = np.array([*window.outward(square[:2]), square[2] * window.side / 2])
    return SpermHead(outline, Shape.of(outline, direction @ axis_frame(window.axis)), placed, logs)
