"""Find the scale at which images show objects of the size that a model knows.

At a wrong scale a detector finds little, or much that is not there. So the sizes of what it found are not enough, and
other scales are tried.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from specks.core import geometry
from specks.images import View
from specks.inference.card import MOST_ENLARGEMENT
from specks.inference.pipeline import Pipeline
from specks.inference.tiling import SIDE, Tile, working_size

ZOOMS = (1 / 8, 1 / 4, 1 / 2, 2, 4)
SCREENED_IMAGES, SCREENED_SIDE = 3, 384
"""Each zoom is first tried on the middle of a few images, of this side in working pixels."""
FAR_OFF = 1.35
"""Objects within this factor of their usual size are at the right scale."""
FEWEST_OBJECTS = 4
SURE_SHARE = 0.8
"""Of the model's precision in validation: the least mean score of real objects."""
LEAST_GAIN = 2.0
"""How many times as much another scale must find."""
LEAST_GAIN_IF_MEASURED = 1.2
"""The same, where the objects that were found already have the size that this scale implies."""
LEAST_SCORE_GAIN = 0.1
"""Where objects of a wrong size were found, another scale may find fewer if their mean score is this much higher."""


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
    def evidence(self) -> float:
        """The mean score, discounted where there are few objects."""
        return self.scores.sum() / (len(self.scores) + 2)

    @property
    def implied_zoom(self) -> float:
        return self.zoom / float(np.median(self.ratios)) if len(self.ratios) else self.zoom

    def fits(self, least_score: float, fewest: int = FEWEST_OBJECTS, slack: float = FAR_OFF) -> bool:
        """Whether the objects are real ones at their usual size. Debris at a wrong scale is found less surely."""
        is_sure = len(self.scores) >= fewest and self.scores.mean() >= least_score
        return bool(is_sure and 1 / slack < self.implied_zoom / self.zoom < slack)


def better_zoom(pipeline: Pipeline, views: Sequence[View], zoom: float) -> float | None:
    """Return the zoom that plainly suits some images of one magnification better than `zoom`, if there is one."""
    validation = pipeline.card.validation
    least_score = SURE_SHARE * ((validation and validation.precision) or 0)
    if _try(pipeline, views[:1], zoom).fits(least_score):
        return None
    given = _try(pipeline, views[:SCREENED_IMAGES], zoom)
    if given.fits(least_score):
        return None
    others = [_try(pipeline, views[:SCREENED_IMAGES], zoom * other, SCREENED_SIDE) for other in ZOOMS]
    likely = [one for one in (given, *others) if one.fits(least_score, fewest=2, slack=2)]
    if not likely or (best := max(likely, key=lambda one: one.evidence)).implied_zoom == zoom:
        return None
    # A detector sees sizes as nearer to the usual than they are, so the estimate is made twice.
    found = _try(pipeline, views, float(f"{_try(pipeline, views, best.implied_zoom).implied_zoom:.2g}"))
    if not found.fits(least_score) or 1 / FAR_OFF < found.zoom / zoom < FAR_OFF:
        return None
    given = _try(pipeline, views, zoom)
    if len(given.scores) and not given.fits(0, 1) and found.scores.mean() > given.scores.mean() + LEAST_SCORE_GAIN:
        return found.zoom
    is_measured = len(given.scores) >= FEWEST_OBJECTS and 1 / FAR_OFF < given.implied_zoom / found.zoom < FAR_OFF
    gain = LEAST_GAIN_IF_MEASURED if is_measured else LEAST_GAIN
    return found.zoom if found.density > gain * given.density else None


def _try(pipeline: Pipeline, views: Sequence[View], zoom: float, side: int = SIDE) -> _Trial:
    """Run the detector on the middle of each image, at most `side` working pixels square."""
    detector, card = pipeline.detector, pipeline.detector.card
    cutoffs = card.cutoffs().clip(0.5)
    usual = np.array([card.object_sizes.get(name, np.nan) for name in card.classes])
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
        calibrated = card.calibration(found.scores)
        sure = (calibrated >= cutoffs[found.classes]) & np.isfinite(usual[found.classes])
        scores += calibrated[sure].tolist()
        ratios += (geometry.sizes(found.boxes) * factor / usual[found.classes])[sure].tolist()
        area += width * height
    return _Trial(zoom, np.array(scores), np.array(ratios), area)
