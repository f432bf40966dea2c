"""The network that turns a crop round an object into features."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from specks.core import geometry
from specks.core.errors import SpecksError
from specks.images import View
from specks.inference.runtime import Device, OnnxGraph
from specks.model.folder import BUNDLED

ENCODER_GRAPH = "classifier.onnx"
"""Each model keeps a copy of the network that its probe was fitted to."""
BUNDLED_ENCODER = BUNDLED / "crop-encoder" / ENCODER_GRAPH
MARGIN = 1.25
"""The side of a crop, over the longer side of its box."""
BATCH_PIXELS = 8 * 96**2
"""Larger batches leave the processor's cache."""
ORIENTATIONS = np.array(
    [np.linalg.matrix_power([[0, -1], [1, 0]], turns) * [1, mirror] for turns in (0, 2, 1, 3) for mirror in (1, -1)]
)
"""The eight turns and mirror images of a square, as (8, 2, 2) matrices. The first is the identity."""
SNAP_STEPS = 4
"""A snapped box has this many sizes to an octave, and twice as many places along its own length."""
SIZES = 2
"""The last features are the logs of the box's shorter and longer side."""


def snapped(boxes: np.ndarray) -> np.ndarray:
    """Move boxes onto a coarse grid of sizes and places, so that one which has hardly changed keeps its crop."""
    extents = 2 ** ((np.log2(geometry.extents(boxes).clip(1)) * SNAP_STEPS).round() / SNAP_STEPS)
    pitch = extents.max(1, keepdims=True) / (2 * SNAP_STEPS)
    centres = (geometry.centres(boxes) / pitch).round() * pitch
    return np.hstack([centres - extents / 2, centres + extents / 2])


def log_sizes(boxes: np.ndarray) -> np.ndarray:
    """Return the last `SIZES` features of each box."""
    return np.log(np.sort(geometry.extents(boxes)).clip(0.1))


def cut_crops(view: View, boxes: np.ndarray, poses: np.ndarray, side: int) -> np.ndarray:
    """Return (N, side, side, 3) crops, turned by (N, 2, 2) `poses`. Beyond the frame, its edge is repeated."""
    crops = np.empty((len(boxes), side, side, 3), np.uint8)
    spans = (MARGIN * geometry.extents(boxes).max(1)).clip(1, max(view.size))  # a whole image has its own margin
    centres, size, spans = geometry.centres(boxes), np.array(view.size), spans[:, None]
    reach = spans / 2 * np.abs(poses).sum(2) + 2
    lows = (centres - reach).clip(0, size - 1).astype(int)
    highs = (centres + reach).clip(lows + 1, size).astype(int)
    shrinks = np.ceil(spans / side / 1.5).astype(int)  # averaged down, against aliasing
    reads = np.maximum((highs - lows) // shrinks, 1)
    zooms = reads / (highs - lows)
    steps = zooms[..., None] * poses * spans[..., None] / side
    matrices = np.dstack([steps, (centres - lows) * zooms - 0.5 - steps.sum(2) * (side - 1) / 2])
    regions, flags = np.hstack([lows, highs]).tolist(), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    for crop, region, read, matrix in zip(crops, regions, reads.tolist(), matrices, strict=True):
        cv2.warpAffine(view.read(tuple(region), read), matrix, crop.shape[:2], crop, flags, cv2.BORDER_REPLICATE)
    return crops


class CropEncoder:
    """Gives (N, `width`) float32 features for boxes. Several threads may call it at once.

    Example:
        >>> with ImageReader().view("field.jpg") as view:
        ...     features = CropEncoder()(view, np.array([[10, 10, 42, 38]]))
    """

    def __init__(self, graph: Path = BUNDLED_ENCODER, device: Device = 1) -> None:
        self._graph = OnnxGraph(graph, device)
        shapes = self._graph.inputs | self._graph.outputs
        if shapes.keys() != {"crops", "features"}:
            raise SpecksError(f"{graph} is not the network of a crop classifier. Restore a copy of the model.")
        self.side: int = shapes["crops"][1]
        self.width: int = shapes["features"][1] + SIZES

    def __call__(self, view: View, boxes: np.ndarray, scale: float = 1, views: int = 1) -> np.ndarray:
        """Return each box's features, averaged over the first `views` orientations. Sizes are multiplied by `scale`."""
        return self.batch([view], [boxes], [scale], views)[0]

    def batch(
        self, images: Sequence[View], boxes: Sequence[np.ndarray], scales: Sequence[float], views: int = 1
    ) -> list[np.ndarray]:
        """Do the same for several images, with one pass of the network."""
        repeated = [own.repeat(views, 0) for own in boxes]
        poses = (np.tile(ORIENTATIONS[:views], (len(own), 1, 1)) for own in boxes)
        crops = np.concatenate(list(map(self.cut, images, repeated, poses)))
        features = self.encode(crops, np.concatenate(list(map(np.multiply, repeated, scales))))
        return np.split(features.reshape(-1, views, self.width).mean(1), np.cumsum(list(map(len, boxes)))[:-1])

    def cut(self, view: View, boxes: np.ndarray, poses: np.ndarray) -> np.ndarray:
        return cut_crops(view, boxes, poses, self.side)

    def encode(self, crops: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        """Return the features of crops. Their boxes give the sizes."""
        features = np.empty((len(crops), self.width), np.float32)
        for part in self._graph.batches(len(crops), max(1, BATCH_PIXELS // self.side**2)):
            features[part, :-SIZES] = self._graph.run(crops[part])[0]
        features[:, -SIZES:] = log_sizes(boxes)
        return features
