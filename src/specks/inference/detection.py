"""Run a detector's graph over an image of any size: tile, suppress duplicates and calibrate."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from specks.core import geometry
from specks.core.objects import Objects
from specks.core.parallel import in_groups, on_batch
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
BATCH_TILES = 16


def calibrated(raw: Objects, card: Card) -> Objects:
    """Turn a detector's raw scores into chances, and name each object by its likeliest class under the true priors."""
    found = replace(raw, scores=card.calibration(raw.scores).round(SCORE_DECIMALS))
    if not (card.class_calibration and raw.probabilities.size):
        return found
    probabilities = card.class_calibration(raw.probabilities)
    return replace(found, probabilities=probabilities, classes=probabilities.argmax(1))


class Search(NamedTuple):
    """An image to search, resized by `factor`."""

    view: View
    factor: float
    statistics: ImageStatistics | None = None
    """Gathers every tile that is searched."""
    coarser: float = 1
    """As in the model's card, if this image calls for more."""


@dataclass(frozen=True)
class TiledDetector:
    """The first step of every `Pipeline`."""

    card: Card
    network: Network
    tile_side: int = tiling.SIDE
    faint_limit: tuple[float, int] | None = None
    """A score, and the most objects under it that a tile gives."""

    def find(self, view: View, factor: float, cutoffs: np.ndarray) -> Objects:
        """Find the objects that reach their class's cutoff, best first, with the image resized by `factor`."""
        return self.find_in_batch([Search(view, factor)], cutoffs)[0]

    def find_in_batch(
        self, searches: Sequence[Search], cutoffs: np.ndarray, part: slice = slice(None)
    ) -> list[Objects]:
        """Do the same for several images. `part` picks some of the tiles of each."""
        parts: list[list[Objects]] = [[] for _ in searches]
        work = ((one, tile, own) for one, own in zip(searches, parts, strict=True) for tile in self._tiles(one, part))
        for batch in in_groups(work, BATCH_TILES):
            pictures = [one.view.read(tile.region, tile.size) for one, tile, _ in batch]
            for (one, _, _), pixels in zip(batch, pictures, strict=True):
                if one.statistics:
                    one.statistics.add(pixels, one.view.tint)
            candidates = self._candidates(pictures, [one.coarser for one, _, _ in batch])
            for (_, tile, own), (boxes, scores) in zip(batch, candidates, strict=True):
                own.append(self._suppressed(tile, boxes, scores, cutoffs.min()))
        results = []
        for own in parts:
            found = Objects.join(own)
            found = calibrated(found[nms(found, self.card.nms_iou)] if len(own) > 1 else found, self.card)
            results.append(found[found.scores >= cutoffs[found.classes]])
        return results

    def find_in_tile(self, tile: tiling.Tile, pixels: np.ndarray, lowest: float) -> Objects:
        """Find one tile's objects, with raw scores down to the one whose calibrated score is `lowest`."""
        return self._suppressed(tile, *self._candidates([pixels], [1])[0], lowest)

    def _tiles(self, search: Search, part: slice) -> list[tiling.Tile]:
        """Return the tiles that are not blank. One stays, so that an image of glass alone is still seen to be so."""
        card, view = self.card, search.view
        tiles = list(tiling.tiles(*view.size, search.factor, card.longest_object, card.stride, self.tile_side, part))
        return [
            one for one in tiles if len(tiles) > 1 and not is_blank_tile(view, one, card.blank_tile_limit)
        ] or tiles[:1]

    def _candidates(self, pictures: list[np.ndarray], coarsers: list[float]) -> list[tuple[np.ndarray, np.ndarray]]:
        """Run the network on tiles. Where objects come in two sizes, each level of a tile's pyramid gives its own."""
        coarsers = [max(self.card.coarser, coarser) for coarser in coarsers]
        pyramids, results = list(map(tiling.pyramid, pictures, coarsers)), []
        padded = [tiling.pad(pixels, self.card.stride) for levels in pyramids for pixels, _ in levels]
        outputs = iter(on_batch(self.network, padded))
        for levels, coarser in zip(pyramids, coarsers, strict=True):
            boxes, scores = next(outputs)
            if coarser > 1:
                large, large_scores = next(outputs)
                large, middle = large * levels[1][1], max(self.card.object_sizes.values()) ** 2 * coarser
                own = np.r_[
                    geometry.areas(boxes) < middle * SHARED_AREAS, geometry.areas(large) > middle / SHARED_AREAS
                ]
                boxes, scores = np.vstack([boxes, large])[own], np.vstack([scores, large_scores])[own]
            results.append((boxes, scores))
        return results

    def _suppressed(self, tile: tiling.Tile, boxes: np.ndarray, scores: np.ndarray, lowest: float) -> Objects:
        floor, joint = self._raw(lowest), self.card.class_calibration is None
        limit = self.faint_limit and (self._raw(self.faint_limit[0]), self.faint_limit[1])
        found = nms_with_voting(boxes, scores, self.card.nms_iou, floor, joint, limit, tile.size)
        found = found[tile.owns(found.boxes)]
        return replace(found, boxes=tile.to_image(found.boxes))

    def _raw(self, score: float) -> float:
        """Return the lowest raw score that may be calibrated and rounded to `score`."""
        return self.card.calibration.raw(score - 10**-SCORE_DECIMALS)
