"""The one path from pixels to objects, for validation, evaluation and prediction alike."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from specks.core import geometry
from specks.core.dataset import Sample
from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.images import View
from specks.inference import tiling
from specks.inference.card import Card
from specks.inference.familiarity import Look
from specks.inference.glass import is_glass
from specks.inference.reading import Reading
from specks.inference.runtime import Network
from specks.inference.streams import in_order
from specks.inference.suppression import select, unrepeated

SCORE_DECIMALS = 5
"""Scores are rounded before they meet a threshold, so filtering a table of results again gives the same rows."""
RANKING_FLOOR = 0.001
"""The lowest score that takes part in average precision."""


@dataclass(frozen=True)
class Finder:
    card: Card
    network: Network
    tile_side: int = tiling.SIDE

    def find(
        self,
        view: View,
        size: tuple[int, int],
        factor: float,
        cutoffs: np.ndarray,
        look: Look | None = None,
        part: slice = slice(None),
    ) -> Objects:
        """The objects in a frame of `size` (width, height) that reach their class's cutoff, best first.

        `look` is shown every tile that is searched. `part` picks some of the tiles.
        """

        def read(tile: tiling.Tile) -> np.ndarray:
            pixels = view.read(tile.region, tile.size)
            if look:
                look.add(pixels, view.tint)
            return pixels

        card = self.card
        tiles = list(tiling.tiles(*size, factor, card.longest_object, card.stride, self.tile_side))[part]
        if len(tiles) > 1:  # one tile stays, so that an image of glass alone is still seen to be blank
            tiles = [tile for tile in tiles if not is_glass(view, tile, card.glass_limit)] or tiles[:1]
        if len(tiles) == 1:
            found = self.find_in_tile(tiles[0], read(tiles[0]), cutoffs.min())
        else:
            pictures = zip(tiles, in_order(read, tiles, threads=1), strict=True)
            found = Objects.join([self.find_in_tile(tile, pixels, cutoffs.min()) for tile, pixels in pictures])
            found = found[unrepeated(found, card.nms_iou)]
        found = replace(found, scores=card.calibration(found.scores).round(SCORE_DECIMALS))
        return found[found.scores >= cutoffs[found.classes]]

    def find_in_tile(self, tile: tiling.Tile, pixels: np.ndarray, lowest: float) -> Objects:
        """With raw scores, down to the one whose calibrated score is `lowest`."""
        boxes, scores = self.network(tiling.pad(pixels, self.card.stride))
        floor = self.card.calibration.raw(lowest - 10**-SCORE_DECIMALS)
        found = select(geometry.clip(boxes, *tile.size), scores, self.card.nms_iou, floor)
        found = found[tile.owns(found.boxes)]
        return replace(found, boxes=tile.to_image(found.boxes))

    def find_in_samples(
        self, samples: Sequence[Sample], reading: Reading, streams: int, floor: float = RANKING_FLOOR
    ) -> Iterator[Objects | SpecksError]:
        """For each sample its objects down to `floor`, or why it could not be read."""

        def work(sample: Sample) -> Objects | SpecksError:
            try:
                factor = self.card.factor(sample.width, sample.height, sample.pixel_size, reading.zoom)
                with reading.view(sample.path, sample.frame, self.card.intensity) as view:
                    return self.find(view, (sample.width, sample.height), factor, self.card.cutoffs(floor))
            except SpecksError as error:
                return error

        return in_order(work, samples, streams)
