"""Places in the training images that the network takes for objects, so that crops can show them again."""

import math
from collections.abc import Sequence

import numpy as np

from specks.core import geometry
from specks.inference.nms import nms_with_voting
from specks.inference.runtime import Network
from specks.training.images import TrainingImage

SEARCH_EVERY = 8
"""The steps between two searches."""
SEARCH_FROM = 0.15
"""The share of the run before the first search. Until then, everything scores alike."""
SEARCHED_BATCHES = 2.6
"""A search looks at as many pixels as this many batches have, which adds about a tenth to the time."""
MOST_SEARCHED = 8
"""The most images in a search. A GPU waits for the host after each."""
KEPT = 8
"""The hard negatives kept for each image, from its latest search."""
RARE_SHARE = 0.02
COMMON_WEIGHT = 0.1
"""What a common class's false positive counts for beside a rare one's. Most are objects that nobody labelled."""
_CANDIDATES, _APART_IOU, _FLOOR = 300, 0.2, 0.1


def rare_classes(counts: np.ndarray) -> np.ndarray:
    """Tell which classes have labels, but so few beside the commonest that a few false positives spoil their count."""
    return (counts > 0) & (counts < RARE_SHARE * counts.max(initial=0))


class HardNegatives:
    """A table of recent false positives, renewed a few images at a time. Where some classes are rare, theirs lead."""

    def __init__(self, images: Sequence[TrainingImage], batch_pixels: int) -> None:
        self.in_use = len(images)
        """How many of the images, from the first, are searched."""
        self._images, self._side = images, round(math.sqrt(SEARCHED_BATCHES * batch_pixels))
        self._each = int(np.clip(3 * self._side**2 / np.mean([one.pixels.size for one in images]), 1, MOST_SEARCHED))
        self._counts = np.bincount(np.concatenate([image.classes for image in images]))
        self.table = np.zeros((len(images), KEPT, 3))
        """x, y and score. An empty place has a score of 0."""

    def search(self, detect: Network, step: int, done: float) -> None:
        """When one is due, replace some images' hard negatives with the false alarms in a part of each."""
        if step % SEARCH_EVERY or done < SEARCH_FROM:
            return
        for number in range(min(self._each, self.in_use)):
            turn, place = divmod(step // SEARCH_EVERY * self._each + number, self.in_use)
            self._renew(np.random.default_rng(turn).permutation(self.in_use)[place], detect, step)

    def _renew(self, index: int, detect: Network, step: int) -> None:
        image = self._images[index]
        room = (np.array(image.pixels.shape[1::-1]) - self._side).clip(0)
        left, top = np.random.default_rng(step).integers(room + 1)
        boxes, scores = detect(image.pixels[top : top + self._side, left : left + self._side])
        if (rare := rare_classes(self._counts)).any():
            scores = scores[:, : len(rare)] * np.where(rare, 1, COMMON_WEIGHT)
        best = np.argsort(-scores.sum(1), kind="stable")[:_CANDIDATES]
        found = nms_with_voting(boxes[best], scores[best], _APART_IOU, _FLOOR)
        boxes, labels = found.boxes + np.array([left, top] * 2), np.concatenate([image.boxes, image.ignore])
        centres = geometry.centres(boxes)
        # What the window cuts of a labelled object is centred off it, and is no false alarm either.
        cut = geometry.cut_sides(found.boxes, (self._side, self._side)).any(1)
        labelled = geometry.contains(labels, centres).any(0) | (cut & geometry.intersections(labels, boxes).any(0))
        rows = np.column_stack([centres, found.scores])[~labelled][:KEPT]
        self.table[index] = np.pad(rows, ((0, KEPT - len(rows)), (0, 0)))

    def draw(self, chances: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """Turn numbers from 0 to 1 into images and points, weighted by squared scores. None until any are found."""
        odds = np.cumsum(self.table[..., 2] ** 2)
        if not odds[-1]:
            return None
        images, slots = np.divmod(np.searchsorted(odds, chances * odds[-1], "right"), KEPT)
        return images, self.table[images, slots, :2]
