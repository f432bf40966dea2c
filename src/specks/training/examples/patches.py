"""Active learning by patches: choose a small part of an image for a person to make right.

Scattered examples say nothing of what lies between them. In a finished patch, all that is unmarked is background.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from specks.core import geometry
from specks.core.dataset import Sample
from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.training.examples.features import LARGEST_PART
from specks.training.examples.learner import Learner, uncertainty

PATCH_OBJECTS = 15
COMPARED = 10
"""Of this many images, drawn at random, the next patch lies in the one that differs most from those with patches."""


@dataclass(frozen=True, eq=False)
class Patch:
    sample: Sample
    box: np.ndarray
    predicted: Objects
    """What the model counts in it."""


def choose_patch(learner: Learner, samples: Sequence[Sample]) -> Patch | None:
    """Return the next patch. `samples` are the folder's images with their marks. None is left once all is finished.

    The first lies in an image with an example. Doubt only places a patch within its image, as a model is in no doubt
    about an image in which it sees nothing.
    """
    seen, unfinished = [one for one in samples if len(one.finished)], [one for one in samples if not one.labelled]
    order = np.random.default_rng(sum(len(one.finished) for one in seen)).permutation(len(unfinished))
    drawn = sorted((unfinished[at] for at in order), key=lambda one: len(one.finished))[:COMPARED]
    looks = {one: look for one in (*seen, *drawn) if (look := _colours(learner, one)) is not None}

    def likeness(sample: Sample) -> tuple[int, float]:
        distances = (np.abs(looks[sample] - looks[one]).sum() for one in seen if one in looks)
        return len(sample.finished), -min(distances, default=0)

    begun = [one for one in unfinished if len(one.objects) and not seen][:1]
    ranked = [*begun, *sorted((one for one in drawn if one in looks), key=likeness)]
    return next(filter(None, (_least_sure(learner, one) for one in ranked)), None)


def _colours(learner: Learner, sample: Sample) -> np.ndarray | None:
    """Return some quantiles of each of an image's colours, or None if it cannot be read."""
    with suppress(SpecksError), learner.reader.view_sample(sample) as view:
        return np.quantile(view.read(None, (64, 64)), [0.1, 0.3, 0.5, 0.7, 0.9], (0, 1))
    return None


def _least_sure(learner: Learner, sample: Sample) -> Patch | None:
    """Of the squares that hold about `PATCH_OBJECTS` objects, return the one with the most doubt."""
    found, closed = learner.propose(sample, outlines=False), np.r_[sample.finished, sample.ignore]
    doubts = uncertainty(ranked := found.ranked)
    is_open = ~geometry.contains(closed, centres := geometry.centres(ranked.boxes)).any(0)
    centres, scores, doubts = centres[is_open], ranked.scores[is_open], doubts[is_open]
    best, largest = None, LARGEST_PART / learner.features.scale(sample)
    middle = np.array([[sample.width, sample.height]]) / 2
    for centre in np.r_[centres[np.argsort(-doubts, kind="stable")[:200]], middle]:
        distances = np.abs(centres - centre).max(1)
        order = np.argsort(distances, kind="stable")
        count = np.searchsorted(scores[order].cumsum(), PATCH_OBJECTS)
        side = min(distances[order[count : count + 2]].sum(), largest) if count + 1 < len(order) else largest
        if side == largest:  # A square that reaches no further than the image's edge holds more of the image.
            centre = centre.clip(np.minimum(side / 2, middle[0]), np.maximum(2 * middle[0] - side / 2, middle[0]))
        box = geometry.clip(geometry.squares(centre, side), sample.width, sample.height).round()
        doubt = float(doubts[geometry.contains(box[None], centres)[0]].sum())
        is_new = geometry.areas(box) > 0 and not geometry.intersections(box[None], sample.finished).any()
        if is_new and (best is None or doubt > best[1]):
            best = box, doubt
    if best is None:
        return None
    centres = geometry.centres(found.objects.boxes)
    inside = geometry.contains(best[0][None], centres)[0] & ~geometry.contains(closed, centres).any(0)
    return Patch(sample, best[0], found.objects[inside])
