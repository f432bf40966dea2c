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
KEPT = 8
"""The hard negatives kept for each image, from its latest search."""
_CANDIDATES, _APART_IOU, _FLOOR = 300, 0.2, 0.1


class HardNegatives:
    """A table of recent false positives, renewed one image at a time."""

    def __init__(self, images: Sequence[TrainingImage], batch_pixels: int) -> None:
        self._images, self._side = images, round(math.sqrt(SEARCHED_BATCHES * batch_pixels))
        self.table = np.zeros((len(images), KEPT, 3))
        """x, y and score. An empty place has a score of 0."""

    def search(self, detect: Network, step: int, done: float) -> None:
        """When one is due, replace an image's hard negatives with the false alarms in a part of it."""
        if step % SEARCH_EVERY or done < SEARCH_FROM:
            return
        turn, place = divmod(step // SEARCH_EVERY, len(self._images))
        index = np.random.default_rng(turn).permutation(len(self._images))[place]
        image = self._images[index]
        room = (np.array(image.pixels.shape[1::-1]) - self._side).clip(0)
        left, top = np.random.default_rng(step).integers(room + 1)
        boxes, scores = detect(image.pixels[top : top + self._side, left : left + self._side])
        best = np.argsort(-scores.max(1), kind="stable")[:_CANDIDATES]
        found = nms_with_voting(boxes[best], scores[best], _APART_IOU, _FLOOR)
        boxes, labels = found.boxes + np.array([left, top] * 2), np.concatenate([image.boxes, image.ignore])
        centres = geometry.centres(boxes)
        # What the window cuts of a labelled object is centred off it, and is no false alarm either.
        cut = geometry.cut_sides(found.boxes, (self._side, self._side)).any(1)
        labelled = geometry.contains(labels, centres).any(0) | (cut & geometry.intersections(labels, boxes).any(0))
        rows = np.column_stack([centres, found.scores])[~labelled][:KEPT]
        self.table[index] = np.pad(rows, ((0, KEPT - len(rows)), (0, 0)))

    def draw(self, rng: np.random.Generator) -> tuple[TrainingImage, np.ndarray] | None:
        """Draw an image and a point in it, weighted by its squared score. None until a search has found one."""
        odds = np.cumsum(self.table[..., 2] ** 2)
        if not odds[-1]:
            return None
        index, slot = divmod(int(np.searchsorted(odds, rng.random() * odds[-1], "right")), KEPT)
        return self._images[index], self.table[index, slot, :2]
