"""What the frozen networks make of marked boxes and of parts of images. Every cache here is exact."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from threading import Lock
from typing import Any
from zlib import adler32, crc32

import numpy as np

from specks.core import geometry
from specks.core.dataset import Sample
from specks.core.geometry import working_size
from specks.core.objects import Objects
from specks.images import ImageReader, View
from specks.inference.crop_encoder import ORIENTATIONS, SIZES, CropEncoder, log_sizes, snapped
from specks.inference.detection import TiledDetector
from specks.inference.nms import VOTE_SHARE
from specks.inference.probe import LinearProbe
from specks.inference.runtime import Network
from specks.inference.tiling import CONTEXT, Tile, pad, pyramid
from specks.metrics.calibration import logit, sigmoid
from specks.model.card import Card
from specks.model.ood import ImageStatistics
from specks.training.examples.graph import OpenedGraph, cell_centres, decode_boxes
from specks.training.examples.head import OBJECTNESS, BoxCells, box_cells

LARGEST_PART = 1024
"""A fit looks at no more than this many working pixels of an image's width and height at a time."""
PROPOSAL_FLOOR = 0.12
"""The detector's lowest score for a proposal, where examples score about 0.75."""
VIEWS = ORIENTATIONS[[0, 7]]
"""Of an answer's crop. Recolouring gained nothing, and would set answers apart from proposals."""
_CACHED_BYTES = 400_000_000


class Memo:
    """Keeps a network's outputs by the content of its input, and forgets the least recently used."""

    def __init__(self, most_bytes: int) -> None:
        self._outputs: OrderedDict[Hashable, np.ndarray] = OrderedDict()
        self._room, self._lock = most_bytes, Lock()

    def __call__(self, inputs: np.ndarray, network: Callable[[np.ndarray], Any]) -> list[np.ndarray]:
        """Return the output for each of a batch of `inputs`. Only those that are new go to the `network`."""
        keys = [(one.shape, crc32(one.data), adler32(one.data)) for one in inputs]
        known = {key: output for key in keys if (output := self._outputs.get(key)) is not None}
        if new := [at for at, key in enumerate(keys) if key not in known]:
            known |= {keys[at]: output for at, output in zip(new, network(inputs[new]), strict=True)}
        with self._lock:
            for key, output in known.items():
                self._room -= 0 if self._outputs.pop(key, None) is not None else output.nbytes
                self._outputs[key] = output
            while self._room < 0:
                self._room += self._outputs.popitem(last=False)[1].nbytes
        return [known[key] for key in keys]


class CachedEncoder(CropEncoder):
    """A crop encoder that runs its network once for each crop."""

    def __init__(self, threads: int) -> None:
        super().__init__(device=threads)
        self._memo = Memo(_CACHED_BYTES // 8)

    def encode(self, crops: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        rows = self._memo(crops, lambda new: map(np.copy, CropEncoder.encode(self, new, boxes[: len(new)])))
        features = np.array(rows, np.float32).reshape(-1, self.width)
        features[:, -SIZES:] = log_sizes(boxes)
        return features


@dataclass(frozen=True, eq=False)
class BoxFeatures:
    """A box that a person drew, accepted or rejected."""

    cells: BoxCells
    crops: np.ndarray
    """The crop network's features, one row for each of `VIEWS`."""


@dataclass(frozen=True, eq=False)
class SearchWindow:
    """A part of an image, with all that is needed to search it under any head without opening the file."""

    tile: Tile
    pixels: np.ndarray
    maps: dict[tuple[int, ...], np.ndarray]
    """The features of each level of its pyramid, by the shape of that level's padded pixels."""
    cells: np.ndarray
    """The same features, in rows."""
    places: np.ndarray
    """The centre of each of those cells in the image."""
    view: View
    """Of the part alone, with enough detail for crops."""
    statistics: ImageStatistics


class FeatureStore:
    """The features of one folder's images at the scales of one `card`."""

    def __init__(self, card: Card, reader: ImageReader, graph: OpenedGraph, encoder: CropEncoder) -> None:
        self.card, self.reader, self.graph, self.encoder = card, reader, graph, encoder
        self._known: dict[Hashable, Any] = {}
        self._maps = Memo(_CACHED_BYTES)

    def scale(self, sample: Sample) -> float:
        """Return the working pixels for each pixel of an image."""
        return self.card.factor(sample.width, sample.height, self.reader.pixel_size or sample.pixel_size)

    def levels(self, sample: Sample, boxes: np.ndarray) -> np.ndarray:
        """Return the level of the pyramid at which each box has most nearly the usual size."""
        ratios = geometry.sizes(boxes) * self.scale(sample) / max(self.card.object_sizes.values())
        return (ratios**2 > self.card.coarser) * (self.card.coarser > 1)

    def box_features(self, sample: Sample, boxes: np.ndarray) -> list[BoxFeatures]:
        """Return the features of some boxes of an image."""
        keys, scale = [(image_key(sample), *box) for box in boxes.tolist()], self.scale(sample)
        if new := [at for at, key in enumerate(keys) if key not in self._known]:
            with self.reader.view_sample(sample) as view:
                for at, level in zip(new, self.levels(sample, boxes[new]), strict=True):
                    copies = snapped(boxes[[at] * len(VIEWS)])
                    crops = self.encoder.encode(self.encoder.cut(view, copies, VIEWS), copies * scale)
                    cells = box_cells(self.graph, view, boxes[at], scale / self.card.coarser**level)
                    self._known[keys[at]] = BoxFeatures(cells, crops)
        return [self._known[key] for key in keys]

    def window(self, sample: Sample, part: np.ndarray) -> SearchWindow:
        """Run the detector's trunk on a part of an image and its surroundings, or on the middle of a large part."""
        if (key := (image_key(sample), "window", *part.tolist())) not in self._known:
            scale, centre = self.scale(sample), geometry.centres(part)
            half = np.minimum(geometry.extents(part), LARGEST_PART / scale) / 2 + CONTEXT / scale
            region = geometry.clip(np.r_[centre - half, centre + half], sample.width, sample.height).astype(int)
            width, height = geometry.extents(region)
            size = working_size(width, height, scale)
            tile = Tile(tuple(region.tolist()), size, (0, 0, *size))
            with self.reader.view_sample(sample) as view:
                pixels, tint = view.read(tile.region, size), view.tint
                detail = view.read(tile.region, working_size(width, height, min(2 * scale, 1)))
            maps, places = {}, []
            for shrunk, factors in pyramid(pixels, self.card.coarser):
                padded = pad(shrunk, self.card.stride)
                maps[padded.shape] = features = self.graph(padded)
                places.append(tile.to_image(np.tile(cell_centres(*features.shape[:2]), 2) * factors)[:, :2])
            cells = np.concatenate([one.reshape(-1, one.shape[-1]) for one in maps.values()])
            self._known[key] = SearchWindow(
                tile,
                pixels,
                maps,
                cells,
                np.concatenate(places),
                ImageReader().view_of(ImageReader().open(detail)),
                ImageStatistics().add(pixels, tint),
            )
        return self._known[key]

    def proposals(self, window: SearchWindow, head: LinearProbe) -> Objects:
        """Return what the detector finds in a window with this head."""
        detector = TiledDetector(self.card, lambda pixels: _detect(window.maps[pixels.shape], head))
        return detector.find_in_tile(window.tile, window.pixels, PROPOSAL_FLOOR)

    def crops(self, sample: Sample, window: SearchWindow, boxes: np.ndarray) -> np.ndarray:
        """Return the crop features of some boxes in a window."""
        boxes, region = snapped(boxes), np.array(window.tile.region)
        inside = (boxes - np.tile(region[:2], 2)) * np.tile(window.view.size / geometry.extents(region), 2)
        crops = self.encoder.cut(window.view, inside, ORIENTATIONS[[0] * len(boxes)])
        return self.encoder.encode(crops, boxes * self.scale(sample))

    def network(self, head: LinearProbe) -> Network:
        """Return the detector with another head."""
        return lambda pixels: _detect(self._maps(pixels[None], lambda new: [self.graph(new[0])])[0], head)


def _detect(features: np.ndarray, head: LinearProbe) -> tuple[np.ndarray, np.ndarray]:
    """Do what the graph's last layer does, for the cells that can take part in a proposal."""
    cells = features.reshape(-1, features.shape[-1])
    logits = cells @ np.ascontiguousarray(head.weights[:, OBJECTNESS]) + head.bias[OBJECTNESS]
    likely = np.flatnonzero(logits > logit(VOTE_SHARE * PROPOSAL_FLOOR / 2))
    return decode_boxes(head(cells[likely]), cell_centres(*features.shape[:2])[likely]), sigmoid(logits[likely, None])


def image_key(sample: Sample) -> Hashable:
    return sample.path, sample.frame, sample.pixel_size
