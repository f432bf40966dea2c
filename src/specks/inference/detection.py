"""Run a detector's graph over an image of any size: tile, suppress duplicates and calibrate."""

from dataclasses import dataclass, replace

import numpy as np

from specks.core import geometry
from specks.core.objects import Objects
from specks.core.parallel import in_order
from specks.images import View
from specks.inference import tiling
from specks.inference.blank_tiles import is_blank_tile
from specks.inference.nms import nms, nms_with_voting
from specks.inference.runtime import Network
from specks.model.card import Card
from specks.model.ood import ImageStatistics

SCORE_DECIMALS = 5
"""Scores are rounded before they meet a threshold, so filtering a table of results again gives the same rows."""
RANKING_FLOOR = 0.001
"""The lowest score that takes part in average precision."""
SHARED_AREAS = 1.5
"""Both levels of a pyramid answer for objects whose area is within this factor of the middle one."""


def calibrated(raw: Objects, card: Card) -> Objects:
    """Turn a detector's raw scores into chances, and name each object by its likeliest class under the true priors."""
    found = replace(raw, scores=card.calibration(raw.scores).round(SCORE_DECIMALS))
    if not (card.class_calibration and raw.probabilities.size):
        return found
    probabilities = card.class_calibration(raw.probabilities)
    return replace(found, probabilities=probabilities, classes=probabilities.argmax(1))


@dataclass(frozen=True)
class TiledDetector:
    """The first step of every `Pipeline`."""

    card: Card
    network: Network
    tile_side: int = tiling.SIDE
    faint_limit: tuple[float, int] | None = None
    """A score, and the most objects under it that a tile gives."""

    def find(
        self,
        view: View,
        factor: float,
        cutoffs: np.ndarray,
        statistics: ImageStatistics | None = None,
        part: slice = slice(None),
    ) -> Objects:
        """Find the objects that reach their class's cutoff, best first, with the image resized by `factor`.

        `statistics` gathers every tile that is searched. `part` picks some of the tiles.
        """

        def read(tile: tiling.Tile) -> np.ndarray:
            pixels = view.read(tile.region, tile.size)
            if statistics:
                statistics.add(pixels, view.tint)
            return pixels

        card = self.card
        tiles = list(tiling.tiles(*view.size, factor, card.longest_object, card.stride, self.tile_side))[part]
        if len(tiles) > 1:  # one tile stays, so that an image of glass alone is still seen to be blank
            tiles = [tile for tile in tiles if not is_blank_tile(view, tile, card.blank_tile_limit)] or tiles[:1]
        if len(tiles) == 1:
            found = self.find_in_tile(tiles[0], read(tiles[0]), cutoffs.min())
        else:
            pictures = zip(tiles, in_order(read, tiles, threads=1), strict=True)
            found = Objects.join([self.find_in_tile(tile, pixels, cutoffs.min()) for tile, pixels in pictures])
            found = found[nms(found, card.nms_iou)]
        found = calibrated(found, card)
        return found[found.scores >= cutoffs[found.classes]]

    def find_in_tile(self, tile: tiling.Tile, pixels: np.ndarray, lowest: float) -> Objects:
        """Find one tile's objects, with raw scores down to the one whose calibrated score is `lowest`."""
        boxes, scores = self._candidates(pixels)
        floor, joint = self._raw(lowest), self.card.class_calibration is None
        limit = self.faint_limit and (self._raw(self.faint_limit[0]), self.faint_limit[1])
        found = nms_with_voting(geometry.clip(boxes, *tile.size), scores, self.card.nms_iou, floor, joint, limit)
        found = found[tile.owns(found.boxes)]
        return replace(found, boxes=tile.to_image(found.boxes))

    def _candidates(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Run the network on a tile. Where objects come in two sizes, each level of its pyramid gives its own."""
        card, parts = self.card, []
        if card.coarser == 1:
            return self.network(tiling.pad(pixels, card.stride))
        middle = max(card.object_sizes.values()) * card.coarser**0.5
        for level, (shrunk, factors) in enumerate(tiling.pyramid(pixels, card.coarser)):
            boxes, scores = self.network(tiling.pad(shrunk, card.stride))
            areas = geometry.areas(boxes := boxes * factors) / middle**2
            own = areas > 1 / SHARED_AREAS if level else areas < SHARED_AREAS
            parts.append((boxes[own], scores[own]))
        boxes, scores = map(np.concatenate, zip(*parts, strict=True))
        return boxes, scores

    def _raw(self, score: float) -> float:
        """Return the lowest raw score that may be calibrated and rounded to `score`."""
        return self.card.calibration.raw(score - 10**-SCORE_DECIMALS)
