"""Find the scale at which images show objects of the size that a model knows.

At a wrong scale a detector finds little, or much that is not there. So the sizes of what it found are not enough, and
other scales are tried.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from specks.core.geometry import working_size
from specks.images import View
from specks.inference.pipeline import Pipeline
from specks.inference.tiling import SIDE, Tile
from specks.model.card import MOST_ENLARGEMENT

ZOOMS = (1 / 8, 1 / 4, 1 / 2, 2, 4)
SCREENED_IMAGES, SCREENED_SIDE = 3, 384
"""Each zoom is first tried on the middle of a few images, of this side in working pixels."""
FAR_OFF = 1.35
"""A scale that is within this factor of the best is kept."""
CLOSE = 1.15
"""Objects within this factor of their usual size give no sign of a wrong scale."""
FEWEST_OBJECTS = 4
SURE_SHARE = 0.8
"""Of the model's precision in validation: the least mean score of real objects."""
LEAST_GAIN = 2.0
"""How many times as much another scale must find."""
LEAST_GAIN_IF_HINTED, LEAST_SCORE_GAIN = 1.2, 0.08
"""Where the size of what was found points to the other scale too, it must find this many times as much, or else have a
mean score that is this much higher."""


@dataclass(frozen=True, eq=False)
class _Trial:
    """The sure objects that a detector finds at one zoom."""

    zoom: float
    scores: np.ndarray
    ratios: np.ndarray
    """Each object's size over the usual size of its class."""
    area: float
    """What was searched, in the images' pixels."""

    @property
    def density(self) -> float:
        return self.scores.sum() / self.area

    @property
    def ratio(self) -> float:
        return float(np.median(self.ratios)) if len(self.ratios) else 1.0

    @property
    def evidence(self) -> float:
        """The mean score, discounted where the objects are few or not of their usual size."""
        return self.scores.sum() / (len(self.scores) + 2) * min(self.ratio, 1 / self.ratio) ** 0.5

    def fits(self, least_score: float, slack: float, fewest: int = FEWEST_OBJECTS) -> bool:
        """Whether the objects are real ones at their usual size. Debris at a wrong scale is found less surely."""
        return bool(len(self.scores) >= fewest and self.scores.mean() >= least_score and 1 / slack < self.ratio < slack)


def better_zoom(pipeline: Pipeline, views: Sequence[View], zoom: float) -> float | None:
    """Return the zoom that plainly suits some images of one magnification better than `zoom`, if there is one."""
    validation, few = pipeline.card.validation, views[:SCREENED_IMAGES]
    least_score = SURE_SHARE * ((validation and validation.precision) or 0)
    given = _try(pipeline, few[:1], zoom)
    if len(few) > 1 and not given.fits(least_score, CLOSE):
        given = _try(pipeline, few, zoom)
    if given.fits(least_score, CLOSE):
        return None
    others = (_try(pipeline, few, zoom * other, SCREENED_SIDE) for other in ZOOMS)
    if not (likely := [one for one in (given, *others) if one.fits(least_score, slack=2, fewest=2)]):
        return None
    found = max(likely, key=lambda one: one.evidence)
    if found is given and given.fits(least_score, FAR_OFF, fewest=2):
        return None
    for _ in range(2):  # A detector sees sizes as nearer to the usual than they are.
        found = _try(pipeline, views, float(f"{found.zoom / found.ratio:.2g}"))
    if not found.fits(least_score, FAR_OFF) or 1 / FAR_OFF < found.zoom / zoom < FAR_OFF:
        return None
    given = _try(pipeline, views, zoom)
    if given.ratio > CLOSE if found.zoom < zoom else given.ratio < 1 / CLOSE:
        is_surer = found.scores.mean() > given.scores.mean() + LEAST_SCORE_GAIN
        return found.zoom if is_surer or found.density > LEAST_GAIN_IF_HINTED * given.density else None
    return found.zoom if found.density > LEAST_GAIN * given.density else None


def _try(pipeline: Pipeline, views: Sequence[View], zoom: float, side: int = SIDE) -> _Trial:
    """Run the detector on the middle of each image, at most `side` working pixels square."""
    detector, card = pipeline.detector, pipeline.detector.card
    cutoffs = card.cutoffs().clip(0.5)
    scores, ratios, area = [], [], 1.0
    for view in views:
        factor = zoom * pipeline.scale_of(view)
        if factor > MOST_ENLARGEMENT or factor * min(view.size) < card.stride:
            continue
        width, height = (min(full, round(side / factor)) for full in view.size)
        left, top = (view.size[0] - width) // 2, (view.size[1] - height) // 2
        everything = (-np.inf, -np.inf, np.inf, np.inf)
        tile = Tile((left, top, left + width, top + height), working_size(width, height, factor), everything)
        found = detector.find_in_tile(tile, view.read(tile.region, tile.size), cutoffs.min())
        calibrated, sizes = card.calibration(found.scores), card.size_ratios(found.boxes * factor, found.classes)
        sure = (calibrated >= cutoffs[found.classes]) & np.isfinite(sizes)
        scores += calibrated[sure].tolist()
        ratios += sizes[sure].tolist()
        area += width * height
    return _Trial(zoom, np.array(scores), np.array(ratios), area)
