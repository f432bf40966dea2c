"""The stage that outlines objects, from their boxes or from clicks."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from specks.core import geometry
from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.images import View
from specks.inference.detection import TiledDetector
from specks.inference.outliner_crops import CLICK_MARGIN, SIDE, box_windows, crops_of
from specks.inference.outliner_holes import with_holes
from specks.inference.outliner_polygons import cut_to_frame, trace_logits
from specks.inference.runtime import Device, OnnxGraph, open_network
from specks.inference.tiling import Tile
from specks.model.card import StageCard
from specks.model.folder import BUNDLED, Model, open_model

OUTLINER_GRAPH, OUTLINER_WEIGHTS = "outliner.onnx", "outliner.safetensors"
GENERAL = BUNDLED / "outliner"
OUTLINER = StageCard(kind="outliner")
UNSURE = 0.7
"""An outline whose predicted IoU is under this deserves a look."""
EDGE_LOGIT = -0.3
"""Where the outline is traced. At 0, areas come out about 3% too small."""
BATCH = 32
"""Larger batches leave the processor's cache, and are slower."""
TRACED_AT_ONCE = 256
CLICK_SIZES = 8 * 1.5 ** np.arange(10)
"""The sizes that are tried round a click, in pixels."""
SIZE_PENALTY, DETECTOR_WEIGHT = 0.05, 2
"""An outline's merit falls by the first for each factor of e by which its size differs from the expected one, and
rises by the second times the generalist's score for its box."""
LEAST_MERIT = 1.5
"""With less, a click is on background."""


def outliner_file(model: Model | None, name: str) -> Path:
    """Return a file of the model's own outliner if it has one, and otherwise of the general outliner."""
    if model and (OUTLINER_GRAPH in model.card.checksums or (model.folder / OUTLINER_GRAPH).is_file()):
        return model.file(name)
    return GENERAL / name


class OutlinerStage:
    """Sets `outlines`, and `outline_scores` to their predicted IoU. Several threads may call it at once.

    It runs the outliner that was fitted to `model`, or else the general one.

    Example:
        >>> with ImageReader().view("field.jpg") as view:
        ...     outlined = OutlinerStage()(view, Objects.of([[10, 10, 42, 38]]))
        ...     clicked = OutlinerStage().at_clicks(view, np.array([[25, 25]]))
    """

    only_outlines = True
    """It changes no class and no score, so objects that will not be counted can be kept from it."""

    def __init__(self, model: Model | None = None, device: Device = 1) -> None:
        self._graph = OnnxGraph(graph := outliner_file(model, OUTLINER_GRAPH), device)
        if self._graph.inputs.get("crops", [])[1:] != [SIDE, SIDE, 4] or len(self._graph.outputs) != 2:
            raise SpecksError(f"{graph} is not an outliner. Restore a copy of the model.")

    @classmethod
    def open(cls, model: Model, settings: dict[str, Any], device: Device) -> Self:
        return cls(model, device if device == "gpu" else 1)  # A graph this small gains nothing from more threads.

    def __call__(self, view: View, objects: Objects, scale: float = 1) -> Objects:
        """Outline the object in each box, on its own. Where nothing is found there is no outline and a score of 0."""
        return self.batch([view], [objects], [scale])[0]

    def batch(self, views: Sequence[View], objects: Sequence[Objects], scales: Sequence[float]) -> list[Objects]:
        rings, scores = self._predict_batch(views, [box_windows(own.boxes) for own in objects], clicked=False)
        outlines = np.fromiter((() if ring is None else (ring,) for ring in rings), object, len(rings))
        ends = np.cumsum(list(map(len, objects)))[:-1]
        parts = zip(objects, np.split(outlines, ends), np.split(scores, ends), strict=True)
        return [replace(own, outlines=pieces, outline_scores=expected) for own, pieces, expected in parts]

    def at_clicks(self, view: View, points: np.ndarray, size: float | None = None) -> Objects:
        """Return the object under each of (N, 2) points, with its outline and the box round that.

        `size` is the objects' rough size in pixels, and sizes from a fifth to seven times that are tried. Without it,
        they run from 8 to 300 px. Where nothing stands out there is no outline, and the box is a square.
        """
        sizes = CLICK_SIZES if size is None else CLICK_SIZES * size / np.median(CLICK_SIZES[:-1])
        points = np.asarray(points, float).reshape(-1, 2)
        boxes, is_found = geometry.squares(points, size or np.median(sizes)), np.zeros(len(points), bool)
        windows = np.stack([geometry.squares(points, CLICK_MARGIN * side) for side in sizes], 1)
        rings, scores = self._predict(view, windows.reshape(-1, 4), clicked=True)
        # Whatever surrounds an object, such as a dish, lies under the click too. So the smaller outline is preferred,
        # and one that spans half of the frame both ways is none.
        rings = [None if ring is None or (2 * np.ptp(ring, axis=0) > view.size).all() else ring for ring in rings]
        penalties = SIZE_PENALTY * np.abs(np.log(sizes / (size or sizes[0])))
        for at, own in enumerate(scores.reshape(-1, len(sizes))):
            tried, detected = rings[at * len(sizes) :][: len(sizes)], _detections(view, points[at], sizes)
            if (box := _agreed_box(tried, own - penalties, detected)) is not None:
                boxes[at], is_found[at] = box, True
        boxes = geometry.clip(boxes, *view.size)
        found = self(view, Objects.of(boxes[is_found]))
        pairs = zip(found.outlines, found.boxes, strict=True)
        found = found.with_columns(boxes=[geometry.bounds(outline[0]) if outline else box for outline, box in pairs])
        bare = Objects.of(boxes[~is_found], outline_scores=np.zeros(np.sum(~is_found)))
        return Objects.join([found, bare])[np.argsort(np.argsort(~is_found, kind="stable"))]

    def _predict(self, view: View, windows: np.ndarray, *, clicked: bool) -> tuple[list[np.ndarray | None], np.ndarray]:
        """Return the outline in each window, and its predicted IoU."""
        return self._predict_batch([view], [windows], clicked)

    def _predict_batch(
        self, views: Sequence[View], windows: list[np.ndarray], clicked: bool
    ) -> tuple[list[np.ndarray | None], np.ndarray]:
        crops = np.concatenate([crops_of(view, own, clicked) for view, own in zip(views, windows, strict=True)])
        every, sizes = np.concatenate(windows), np.repeat([view.size for view in views], list(map(len, windows)), 0)
        logits, scores, rings = np.zeros((len(crops), SIDE // 2, SIDE // 2), np.float32), np.zeros(len(crops)), []
        for part in self._graph.batches(len(crops), BATCH):
            logits[part], scores[part] = self._graph.run(crops[part])
        for part in (slice(start, start + TRACED_AT_ONCE) for start in range(0, len(crops), TRACED_AT_ONCE)):
            traced = cut_to_frame(trace_logits(logits[part] - EDGE_LOGIT, every[part]), sizes[part])
            rings += traced if clicked else with_holes(traced, crops[part], logits[part] > EDGE_LOGIT, every[part])
        return rings, np.where([ring is None for ring in rings], 0, scores)


@cache
def _generalist() -> TiledDetector:
    return TiledDetector((model := open_model("generalist")).card, open_network(model, None, 1))


def _detections(view: View, point: np.ndarray, sizes: np.ndarray) -> Objects:
    """Return what the generalist finds round a point, when it looks for objects of each size."""
    detector, found = _generalist(), []
    for size in sizes:
        reach, point = CLICK_MARGIN * size * 2 / 3, point.clip(0, view.size)
        region = geometry.clip(np.r_[np.floor(point - reach), np.ceil(point + reach)], *view.size).astype(int)
        width, height = geometry.extents(region)
        working = geometry.working_size(width, height, max(detector.card.object_sizes.values()) / size)
        tile = Tile(tuple(region.tolist()), working, (0, 0, *working))
        found.append(detector.find_in_tile(tile, view.read(tile.region, working), 0.1))
    return Objects.join(found)


def _agreed_box(rings: list[np.ndarray | None], scores: np.ndarray, detected: Objects) -> np.ndarray | None:
    """Choose among a click's outlines. A real object is outlined surely, at more than one size, and is `detected`."""
    boxes = np.array([geometry.bounds(ring) for ring in rings if ring is not None])
    if not len(boxes):
        return None
    support = (geometry.ious(boxes, boxes) - np.eye(len(boxes))).max(1)
    support += DETECTOR_WEIGHT * (geometry.ious(boxes, detected.boxes) * detected.scores).max(1, initial=0)
    merits = scores[[ring is not None for ring in rings]] + support
    return boxes[merits.argmax()] if merits.max() >= LEAST_MERIT else None
