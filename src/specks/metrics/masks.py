"""Instance segmentation: the outlines that were found against those labelled, whatever their classes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import shapely

from specks.core.dataset import Sample
from specks.core.objects import Objects
from specks.metrics.bootstrap import Figures, Metrics
from specks.metrics.matching import HIT_IOU, excused
from specks.metrics.outlines import outline_shapes, shape_ious
from specks.metrics.scores import Terms


class MaskMatches(NamedTuple):
    """One image's outlines. The arrays have an entry for each hit."""

    ious: np.ndarray
    area_errors: np.ndarray
    """The difference of the areas, without its sign, as a share of the label's."""
    false: int
    missed: int


@dataclass(frozen=True, eq=False)
class MaskMetrics(Metrics):
    """TP / (TP + FP + FN) at a mask IoU of 0.5, and the mean IoU and median area error of the hits."""

    images: list[MaskMatches]
    shares = ("mask_accuracy",)

    @cached_property
    def terms(self) -> Terms:
        rows = [(len(one.ious), one.false + one.missed, one.ious.sum()) for one in self.images]
        hits, errors, ious = np.array(rows).T[..., None]
        return {"mask_accuracy": (hits, hits + errors), "mask_iou": (ious, hits)}

    def weighted(self, weights: np.ndarray) -> Figures:
        errors = np.concatenate([one.area_errors for one in self.images])
        order = errors.argsort()
        owners = np.repeat(np.arange(len(self.images)), [len(one.ious) for one in self.images])[order]
        below = (row[owners].cumsum() for row in weights)
        medians = [errors[order[own.searchsorted(own[-1] / 2)]] if own.any() else np.nan for own in below]
        return super().weighted(weights) | {"area_error": np.array(medians)[:, None]}

    def details(self) -> dict[str, Any]:
        """Return the counts behind the figures."""
        hits, false, missed = np.sum([(len(one.ious), one.false, one.missed) for one in self.images], 0).tolist()
        return {"objects": hits + missed, "hits": hits, "false_positives": false, "misses": missed}


def match_masks(sample: Sample, found: Objects) -> MaskMatches:
    """Pair outlines one to one, the highest IoU first. A label with no outline is an ignore region."""
    outlined = sample.objects.outlines.astype(bool)
    true, own = outline_shapes(sample.objects[outlined]), outline_shapes(found)
    labels, rows = shapely.STRtree(own).query(true)
    ious, pairs = shape_ious(true[labels], own[rows]), []
    missed, false = np.ones(len(true), bool), np.ones(len(own), bool)
    for pair in np.argsort(-ious, kind="stable")[: (ious >= HIT_IOU).sum()]:
        if missed[labels[pair]] and false[rows[pair]]:
            missed[labels[pair]] = false[rows[pair]] = False
            pairs.append(pair)
    ignore = np.vstack([sample.ignore, sample.objects.boxes[~outlined]])
    false &= ~excused(replace(sample, ignore=ignore), found.boxes)[:, 0]
    errors = np.abs(shapely.area(own[rows[pairs]]) / shapely.area(true[labels[pairs]]) - 1)
    return MaskMatches(ious[pairs], errors, int(false.sum()), int(missed.sum()))
