"""What the frozen networks make of marked boxes and of unlabelled images, computed once for each scale."""

import zlib
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from threading import Lock
from typing import Any, TypeVar

import numpy as np

from specks.core import geometry
from specks.core.dataset import Sample
from specks.core.geometry import working_size
from specks.core.objects import Objects
from specks.images import ImageReader, View
from specks.inference.crop_encoder import ORIENTATIONS, SIZES, CropEncoder, log_sizes
from specks.inference.nms import nms
from specks.inference.probe import LinearProbe
from specks.inference.tiling import Tile, pad
from specks.metrics.calibration import logit, sigmoid
from specks.metrics.matching import overlapping
from specks.model.card import Framing
from specks.model.ood import ImageStatistics
from specks.training.examples.graph import STRIDE, OpenedGraph, cell_centres, decode_boxes
from specks.training.examples.head import OBJECTNESS, BoxCells, box_cells

GLANCE_SIDE, GLANCE_CELLS = 640, 200
"""Of an unlabelled image, a square of this many working pixels is looked at, and this many of its cells are drawn."""
PROPOSAL_FLOOR = 0.12
"""The detector's lowest score for a proposal, where examples score about 0.9."""
VIEWS = ORIENTATIONS[[0, 7, 3, 4]]
"""Of an answer's crop. Recolouring gained nothing, and would set answers apart from proposals."""
SAME_CROP = 0.8
"""While a person waits, a box keeps the features of an earlier one with this IoU."""
_CACHED_BYTES = 200_000_000

Value = TypeVar("Value")


@dataclass(frozen=True, eq=False)
class Answer:
    """A box that a person drew, accepted or rejected."""

    cells: BoxCells
    crops: np.ndarray
    """The crop network's features, one row for each of `VIEWS`."""


@dataclass(frozen=True, eq=False)
class Glance:
    """The features of the cells of a part of an image."""

    tile: Tile
    cells: np.ndarray
    centres: np.ndarray
    """In the tile's working pixels."""
    drawn: np.ndarray
    """The indices of a random sample of the cells."""
    statistics: ImageStatistics

    def drawn_outside(self, boxes: np.ndarray) -> np.ndarray:
        """Return the features of the drawn cells that lie in none of these boxes of the image."""
        places = self.tile.to_image(geometry.squares(self.centres[self.drawn], 0))[:, :2]
        return self.cells[self.drawn[~geometry.contains(boxes, places).any(0)]]


@dataclass(frozen=True, eq=False)
class Proposals:
    """Boxes in an image, with the features of the cell that gave each, and of its crop."""

    boxes: np.ndarray
    cells: np.ndarray
    crops: np.ndarray


class ArrayCache:
    """Keeps the arrays that were used last, up to a size. Several threads may use it at once."""

    def __init__(self) -> None:
        self._kept: OrderedDict[Hashable, tuple[np.ndarray, ...]] = OrderedDict()
        self._bytes, self._lock = 0, Lock()

    def get(self, key: Hashable) -> tuple[np.ndarray, ...] | None:
        with self._lock:
            if key in self._kept:
                self._kept.move_to_end(key)
            return self._kept.get(key)

    def put(self, key: Hashable, *arrays: np.ndarray) -> tuple[np.ndarray, ...]:
        with self._lock:
            self._bytes += sum(one.nbytes for one in arrays) - sum(one.nbytes for one in self._kept.pop(key, ()))
            self._kept[key] = arrays
            while self._bytes > _CACHED_BYTES:
                self._bytes -= sum(one.nbytes for one in self._kept.popitem(last=False)[1])
        return arrays


class Evidence:
    """The features of one folder's images under one `framing`."""

    def __init__(self, framing: Framing, reader: ImageReader, graph: OpenedGraph, encoder: CropEncoder) -> None:
        self.framing, self.reader, self.graph, self.encoder = framing, reader, graph, encoder
        self._known: dict[Hashable, Any] = {}
        self._maps, self._crops = ArrayCache(), ArrayCache()

    def answers(self, sample: Sample, boxes: np.ndarray) -> list[Answer]:
        """Return the features of some boxes of an image."""
        keys = [(image_key(sample), *box) for box in boxes.tolist()]
        if new := [(key, box) for key, box in zip(keys, boxes, strict=True) if key not in self._known]:
            with self.reader.view_sample(sample) as view:
                scale = self._scale(view)
                for key, box in new:
                    copies = np.tile(box, (len(VIEWS), 1))
                    crops = self.encoder.encode(self.encoder.cut(view, copies, VIEWS), copies * scale)
                    self._known[key] = Answer(box_cells(self.graph, view, box, scale), crops)
        return [self._known[key] for key in keys]

    def glance(self, sample: Sample) -> Glance:
        """Run the generalist on the middle of an image."""
        if (key := image_key(sample)) not in self._known:
            with self.reader.view_sample(sample) as view:
                scale, middle = self._scale(view), np.array(view.size) / 2
                region = geometry.clip(geometry.squares(middle, GLANCE_SIDE / scale), *view.size).astype(int)
                width, height = geometry.extents(region)
                size = working_size(width, height, scale)
                tile = Tile(tuple(region.tolist()), size, (0, 0, *size))
                pixels, tint = view.read(tile.region, size), view.tint
            features = self.graph(pad(pixels, 2 * STRIDE))
            cells, centres = features.reshape(-1, features.shape[-1]), cell_centres(*features.shape[:2])
            drawn = np.random.default_rng(0).choice(len(cells), GLANCE_CELLS)
            self._known[key] = Glance(tile, cells, centres, drawn, ImageStatistics().add(pixels, tint))
        return self._known[key]

    def proposals(self, sample: Sample, head: LinearProbe, count: int) -> Proposals:
        """Draw some of the proposals in an image's glance. The first head chooses them, and they then stay."""
        if (key := (image_key(sample), "proposals")) not in self._known:
            glance = self.glance(sample)
            outputs = head(glance.cells)
            cells = np.flatnonzero(outputs[:, OBJECTNESS] > logit(PROPOSAL_FLOOR))
            boxes = glance.tile.to_image(decode_boxes(outputs[cells], glance.centres[cells]))
            boxes = geometry.clip(boxes, sample.width, sample.height)
            cells, boxes = (column[geometry.areas(boxes) > 0] for column in (cells, boxes))
            kept = nms(Objects.of(boxes, scores=sigmoid(outputs[cells, OBJECTNESS])), 0.5)
            kept = np.random.default_rng(0).permutation(kept)[:count]
            with self.reader.view_sample(sample) as view:
                crops = self.encoder(view, boxes[kept], self._scale(view))
            self._known[key] = Proposals(boxes[kept], glance.cells[cells[kept]], crops)
        return self._known[key]

    def network(self, head: LinearProbe, keep: bool) -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
        """Return the detector with another head. With `keep`, it remembers the features of the tiles that it sees."""

        def detect(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            key = pixels.shape, zlib.crc32(pixels.data)
            (features,) = self._maps.get(key) or (self.graph(pixels),)
            if keep:
                self._maps.put(key, features)
            outputs = head(features.reshape(-1, features.shape[-1]))
            return decode_boxes(outputs, cell_centres(*features.shape[:2])), sigmoid(outputs[:, OBJECTNESS, None])

        return detect

    def crop_features(self, sample: Sample, view: View, boxes: np.ndarray, scale: float) -> np.ndarray:
        """Return the crop network's features of an image's proposals. A refit hardly moves most of them."""
        older, known = self._crops.get(image_key(sample)) or (np.zeros((0, 4)), np.zeros((0, self.encoder.width)))
        rows, columns, ious = overlapping(boxes, older)
        rows, columns = rows[ious >= SAME_CROP], columns[ious >= SAME_CROP]
        features, new = np.empty((len(boxes), self.encoder.width), np.float32), ~np.isin(range(len(boxes)), rows)
        features[rows], features[new] = known[columns], self.encoder(view, boxes[new], scale)
        features[:, -SIZES:] = log_sizes(boxes * scale)
        self._crops.put(image_key(sample), np.r_[older, boxes[new]], np.r_[known, features[new]].astype(np.float16))
        return features

    def _scale(self, view: View) -> float:
        return self.framing.factor(*view.size, view.pixel_size)


def image_key(sample: Sample) -> Hashable:
    return sample.path, sample.frame, sample.pixel_size
