"""What the frozen networks make of marked boxes and of unlabelled images, computed once for each scale."""

import zlib
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from threading import Lock
from typing import Any

import numpy as np

from specks.core import geometry
from specks.core.dataset import Sample
from specks.core.geometry import working_size
from specks.core.objects import Objects
from specks.images import ImageReader, View
from specks.inference.crop_encoder import ORIENTATIONS, CropEncoder
from specks.inference.nms import nms
from specks.inference.probe import LinearProbe
from specks.inference.tiling import Tile, pad
from specks.metrics.calibration import logit, sigmoid
from specks.model.card import Framing
from specks.model.ood import ImageStatistics
from specks.training.examples.graph import STRIDE, OpenedGraph, cell_centres, decode_boxes
from specks.training.examples.head import OBJECTNESS, BoxCells, box_cells

PATCH_SIDE, PATCH_CELLS = 640, 200
"""Of an unlabelled image, a square of this many working pixels is looked at, and this many of its cells are drawn."""
PROPOSAL_FLOOR = 0.12
"""The detector's lowest score for a proposal, where examples score about 0.9."""
VIEWS = ORIENTATIONS[[0, 7, 3, 4]]
"""Of an answer's crop. Recolouring gained nothing, and would set answers apart from proposals."""
_CACHED_BYTES = 200_000_000


@dataclass(frozen=True, eq=False)
class BoxFeatures:
    """A box that a person drew, accepted or rejected."""

    cells: BoxCells
    crops: np.ndarray
    """The crop network's features, one row for each of `VIEWS`."""


@dataclass(frozen=True, eq=False)
class UnlabelledPatch:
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


class FeatureStore:
    """The features of one folder's images under one `framing`."""

    def __init__(self, framing: Framing, reader: ImageReader, graph: OpenedGraph, encoder: CropEncoder) -> None:
        self.framing, self.reader, self.graph, self.encoder = framing, reader, graph, encoder
        self._known: dict[Hashable, Any] = {}
        self._maps: OrderedDict[Hashable, np.ndarray] = OrderedDict()
        """The features of the tiles that were searched, the least recently used first."""
        self._lock = Lock()

    def box_features(self, sample: Sample, boxes: np.ndarray) -> list[BoxFeatures]:
        """Return the features of some boxes of an image."""
        keys = [(image_key(sample), *box) for box in boxes.tolist()]
        if new := [(key, box) for key, box in zip(keys, boxes, strict=True) if key not in self._known]:
            with self.reader.view_sample(sample) as view:
                scale = self._scale(view)
                for key, box in new:
                    copies = np.tile(box, (len(VIEWS), 1))
                    crops = self.encoder.encode(self.encoder.cut(view, copies, VIEWS), copies * scale)
                    self._known[key] = BoxFeatures(box_cells(self.graph, view, box, scale), crops)
        return [self._known[key] for key in keys]

    def patch(self, sample: Sample) -> UnlabelledPatch:
        """Run the generalist on the middle of an image."""
        if (key := image_key(sample)) not in self._known:
            with self.reader.view_sample(sample) as view:
                scale, middle = self._scale(view), np.array(view.size) / 2
                region = geometry.clip(geometry.squares(middle, PATCH_SIDE / scale), *view.size).astype(int)
                width, height = geometry.extents(region)
                size = working_size(width, height, scale)
                tile = Tile(tuple(region.tolist()), size, (0, 0, *size))
                pixels, tint = view.read(tile.region, size), view.tint
            features = self.graph(pad(pixels, 2 * STRIDE))
            cells, centres = features.reshape(-1, features.shape[-1]), cell_centres(*features.shape[:2])
            drawn = np.random.default_rng(0).choice(len(cells), PATCH_CELLS)
            self._known[key] = UnlabelledPatch(tile, cells, centres, drawn, ImageStatistics().add(pixels, tint))
        return self._known[key]

    def proposals(self, sample: Sample, head: LinearProbe, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Draw some of a head's proposals in an image's patch, and return their boxes, logits and crop features."""
        patch = self.patch(sample)
        outputs = head(patch.cells)
        cells = np.flatnonzero(outputs[:, OBJECTNESS] > logit(PROPOSAL_FLOOR))
        boxes = patch.tile.to_image(decode_boxes(outputs[cells], patch.centres[cells]))
        boxes = geometry.clip(boxes, sample.width, sample.height)
        logits, boxes = (column[geometry.areas(boxes) > 0] for column in (outputs[cells, OBJECTNESS], boxes))
        kept = np.random.default_rng(0).permutation(nms(Objects.of(boxes, scores=sigmoid(logits)), 0.5))[:count]
        with self.reader.view_sample(sample) as view:
            return boxes[kept], logits[kept], self.encoder(view, boxes[kept], self._scale(view))

    def network(self, head: LinearProbe) -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
        """Return the detector with another head."""

        def detect(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            features = self._map(pixels)
            outputs = head(features.reshape(-1, features.shape[-1]))
            return decode_boxes(outputs, cell_centres(*features.shape[:2])), sigmoid(outputs[:, OBJECTNESS, None])

        return detect

    def _map(self, pixels: np.ndarray) -> np.ndarray:
        key = pixels.shape, zlib.crc32(pixels.data)
        if (features := self._maps.get(key)) is None:
            features = self.graph(pixels)
        with self._lock:
            self._maps[key] = features
            self._maps.move_to_end(key)
            while sum(one.nbytes for one in self._maps.values()) > _CACHED_BYTES:
                self._maps.popitem(last=False)
        return features

    def _scale(self, view: View) -> float:
        return self.framing.factor(*view.size, view.pixel_size)


def image_key(sample: Sample) -> Hashable:
    return sample.path, sample.frame, sample.pixel_size
