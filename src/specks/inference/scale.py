"""The one estimate of the scale: a vote on the logarithm of the objects' size.

At a wrong scale a detector finds little, so it is tried at several. Each object that it finds surely votes for the
scale that would give it the usual size. Objects of another size may also be of another kind, so a model that knows its
objects' size takes another scale only if the images' background, or their own size, points to it too.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from specks.core import geometry
from specks.core.objects import Objects
from specks.images import View
from specks.images.field_of_view import FieldOfView
from specks.inference.tiling import Tile
from specks.model.card import MOST_ENLARGEMENT, Card
from specks.model.ood import ImageStatistics
from specks.results.setup import Setup

TRIED_SCALES = (1, 1 / 8, 1 / 4, 1 / 2, 2, 4)
TRIED_SIDE = 448
"""In working pixels. Only the middle of an image is tried, which bounds the cost."""
SURE = 0.5
"""The score above which an object votes."""
SAME_SCALE = 1.35
"""Sizes within this factor of each other are taken for one scale."""
USUAL_SIZE = 1.25
"""A detector sees sizes as nearer to the usual than they are, so they confirm a scale only within this factor."""
FOUND_RANGE = 2.8
"""A detector misses objects that are this many times larger or smaller than its usual size."""
SECOND_WEIGHT = 0.55
"""The least mean vote, whatever their size, for objects of a second size. Those of print and dust weigh less."""
FEWEST_VOTES = 4
LEAST_WEIGHT, LEAST_LEAD = 0.5, 3
"""To dispute a scale, one image's votes must weigh as much as three or four sure objects, beyond this many times those
for it. Among thousands of fields, some hold a few faint specks that look like objects when enlarged."""
POOLED_LEAD = 2
"""A folder is judged only once, so the votes of its images together need only this lead."""
SAME_BACKGROUND = 0.05
"""A background whose grain and texture lie this close to the range of training is like that of training."""

Finder = Callable[[View, Tile, float], Objects]
"""Gives the objects in one tile of a view, which is resized by a factor. Classes are the detector's."""


@dataclass(frozen=True)
class ScaleEstimator:
    card: Card
    find: Finder

    def settle(self, fields: Sequence[FieldOfView], setup: Setup, may_differ: bool = True) -> Setup:
        """Return `setup` with the scale of some images, of which the busiest comes first.

        If they `may_differ` in magnification and do, the scale is left open, and each image is then judged alone.
        """
        votes: list[np.ndarray] = []
        for field in fields:
            own = self._votes(field, setup, TRIED_SCALES[:1])
            is_clear = own[1].sum() > LEAST_WEIGHT and self._are_usual(2 ** -own[0])
            if is_clear and not (votes or self.card.any_size):
                break
            votes.append(np.hstack([own, self._votes(field, setup, TRIED_SCALES[1:])]))
        pooled = np.hstack([np.zeros((2, 0)), *votes])
        if may_differ and len(votes) > 1 and any(self._disputes(own, _mode(pooled) or 1) for own in votes):
            return setup
        return self._decided(pooled, fields, setup)

    def first_guess(self, field: FieldOfView, setup: Setup) -> Setup:
        """Return the setup under which to search an image. A model for any size has no scale of its own to try."""
        is_open = self.card.any_size and not (setup.scale_source or field.is_blank)
        return self.settle([field], setup) if is_open else setup

    def reconsider(self, field: FieldOfView, setup: Setup, found: Objects, frames: int) -> Setup:
        """Return an image's own setup, given what the pipeline `found` in it under `setup`.

        That stands if the objects have their usual size. Otherwise the image has its own vote. To spare most
        fields of a folder that cost, they must first dispute its scale at half or twice that. A scale that is known
        always stands, and so does that of a series: a file of several `frames`, or images with a stated layout.
        """
        is_of_series = frames > 1 or setup.layout not in (None, "fields")
        if setup.scale_source and (setup.scale_source != "inferred" or is_of_series):
            return setup
        sure, kept = found[found.scores >= SURE], setup.model_copy(update={"scale_source": "inferred"})
        if self._are_usual(self.card.size_ratios(sure.boxes * self._factor(field.view, setup.scale), sure.classes)):
            return kept
        nearby = setup.scale / 2, setup.scale * 2
        if setup.scale_source and not self._disputes(self._votes(field, setup, nearby), setup.scale):
            return kept
        votes = self._votes(field, setup, TRIED_SCALES)
        return self._decided(votes, [field], setup) if self._disputes(votes, setup.scale) else kept

    def _are_usual(self, sizes: np.ndarray) -> bool:
        """Tell whether some objects, each given as its size over the usual one, show that a scale is right."""
        sizes, (smallest, largest) = sizes[np.isfinite(sizes)], self._usual_sizes(USUAL_SIZE)
        return bool(len(sizes)) and smallest < median(sizes.tolist()) < largest

    def _usual_sizes(self, least_factor: float) -> tuple[float, float]:
        """Return the range of the objects' median size in a training image, as a share of the usual size."""
        smallest, largest = self.card.ood_check.ranges.get("size", (1, 1))
        return min(smallest, 1 / least_factor), max(largest, least_factor)

    def _factor(self, view: View, scale: float) -> float:
        return self.card.factor(*view.size, view.pixel_size) * scale

    def _votes(self, field: FieldOfView, setup: Setup, scales: Sequence[float]) -> np.ndarray:
        """Return (2, N): the base 2 logarithm of the scale that each object asks for, and the weight of its vote."""
        return np.hstack([self._votes_at(field, setup, scale) for scale in scales])

    def _votes_at(self, field: FieldOfView, setup: Setup, scale: float) -> np.ndarray:
        view, factor = field.view, self._factor(field.view, scale)
        if field.is_blank or factor > MOST_ENLARGEMENT or factor * min(view.size) < self.card.stride:
            return np.zeros((2, 0))
        width, height = (min(side, round(TRIED_SIDE / factor)) for side in view.size)
        left, top = (view.size[0] - width) // 2, (view.size[1] - height) // 2
        region, everything = (left, top, left + width, top + height), (-np.inf, -np.inf, np.inf, np.inf)
        found = self.find(view, Tile(region, geometry.working_size(width, height, factor), everything), factor)
        found = field.to_frame(found[found.scores >= SURE])
        if setup.overlays:
            found = found[geometry.contains(np.array(setup.overlays), geometry.centres(found.boxes)).sum(0) == 0]
        octaves = np.log2(self.card.size_ratios(found.boxes * factor, found.classes))
        # A detector measures best near the usual size. Among objects of any size, dust would win by number.
        weights = (found.scores - SURE) ** 2 * (1 - np.abs(octaves))
        weights *= geometry.sizes(found.boxes) if self.card.any_size else 1
        return np.array([np.log2(scale) - octaves, weights])[:, weights > 0]

    def _disputes(self, votes: np.ndarray, scale: float, is_pooled: bool = False) -> bool:
        """Tell whether the votes are clearly for a size that training never saw at this scale."""
        if not (best := _mode(votes)):
            return False
        sizes, weights, (smallest, largest) = scale / 2 ** votes[0], votes[1], self._usual_sizes(SAME_SCALE)
        usual = (sizes >= smallest) & (sizes <= largest)
        other = ~usual & (np.abs(votes[0] - np.log2(best)) < np.log2(SAME_SCALE))
        needed = POOLED_LEAD * weights[usual].sum() if is_pooled else LEAST_WEIGHT + LEAST_LEAD * weights[usual].sum()
        return bool(other.sum() >= FEWEST_VOTES and weights[other].sum() > needed)

    def _decided(self, votes: np.ndarray, fields: Sequence[FieldOfView], setup: Setup) -> Setup:
        """Take the scale that the objects ask for, keep the model's own, or leave both readings standing."""
        setup = setup.model_copy(update={"scale": 1, "scale_source": "inferred", "other_scale": None, "coarser": 1})
        if not (scale := _mode(votes)) or not (self.card.any_size or self._disputes(votes, 1, len(fields) > 1)):
            return setup
        if self.card.any_size:
            usual = float(np.median(list(self.card.object_sizes.values())))
            coarse, scale = sorted([scale, _second_mode(votes, scale) or scale])
            size, coarser = usual / self._factor(fields[0].view, scale), round(min(scale / coarse, MOST_ENLARGEMENT), 1)
            return setup.model_copy(update={"scale": scale, "object_size": float(f"{size:.2g}"), "coarser": coarser})
        # A resized copy of a field like those of training has their size again at the scale that its objects ask for.
        side = max(fields[0].view.size) * self._factor(fields[0].view, 1)
        low, high = np.divide(self.card.ood_check.ranges.get("side", (0, np.inf)), side)
        if not low / USUAL_SIZE < 1 < high * USUAL_SIZE and low / USUAL_SIZE < scale < high * USUAL_SIZE:
            return setup.model_copy(update={"scale": float(f"{np.clip(scale, low, high):.2g}")})
        own, other = (
            np.median([self._strangeness(ImageStatistics.inside(f, self._factor(f.view, at))) for f in fields])
            for at in (1, scale)
        )
        if own > SAME_BACKGROUND + 2 * other:
            return setup.model_copy(update={"scale": scale})
        # Enlarging cannot bring detail back, so only a background that shrinking makes strange speaks against it.
        if scale < 1 and not own and other > SAME_BACKGROUND:
            return setup
        return setup.model_copy(update={"other_scale": scale})

    def _strangeness(self, seen: ImageStatistics) -> float:
        """Return how far a background's grain and texture, which change with the scale, lie outside their range."""
        ranges = {name: ends for name, ends in self.card.ood_check.ranges.items() if name in ("grain", "texture")}
        features = seen.features() if ranges else {}
        return sum(max(low - features[name], features[name] - high, 0) for name, (low, high) in ranges.items())


def _second_mode(votes: np.ndarray, first: float) -> float | None:
    """Return the scale of objects that the `first` would miss, if there are enough and they are found surely."""
    if not (second := _mode(votes[:, np.abs(votes[0] - np.log2(first)) > np.log2(FOUND_RANGE)])):
        return None
    octaves, weights = votes[:, np.abs(votes[0] - np.log2(second)) < np.log2(SAME_SCALE)]
    return second if len(weights) >= FEWEST_VOTES and np.mean(weights * 2**octaves) >= SECOND_WEIGHT else None


def _mode(votes: np.ndarray) -> float | None:
    """Return the scale that has the most weight round it, to two significant figures."""
    octaves, weights = votes
    if not len(octaves):
        return None
    reach = np.log2(SAME_SCALE)
    grid = np.arange(octaves.min(), octaves.max() + reach, reach / 4)
    peak = grid[(np.exp(-(((grid[:, None] - octaves) / reach) ** 2)) @ weights).argmax()]
    return float(f"{2 ** np.average(octaves, weights=weights * (np.abs(octaves - peak) < reach) + 1e-12):.2g}")
