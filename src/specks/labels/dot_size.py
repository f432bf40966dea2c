"""Work out how large objects are that were marked only by dots, so that the dots can teach a detector."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import cv2
import numpy as np

from specks.core import geometry
from specks.core.dataset import Dataset, Sample
from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.images import ImageReader

MOST_IMAGES, MOST_DOTS = 12, 40
"""How many images, and how many dots of each, the estimate looks at."""
RADII = 2 ** np.arange(0, 8.01, 0.125)
"""In pixels. Objects from 2 to about 300 px across can be measured."""
EDGE_SHARE = 0.7
"""An object's edge is the outermost step of its profile that has this share of the steepest."""
MARGIN = 1.25
"""People draw a box this much wider than the steepest part of an edge."""
_ANGLES = np.linspace(0, 2 * np.pi, 16, endpoint=False)
_RINGS = RADII[:, None, None] * np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], 1)


def with_squares(dataset: Dataset, sizes: dict[str, float]) -> Dataset:
    """Turn each dot of a class in `sizes` into a square of that side. Other dots stay, and are ignored."""

    def squared(sample: Sample) -> Sample:
        known = np.array([name in sizes for name in sample.point_classes], bool)
        names, others = (tuple(compress(sample.point_classes, which)) for which in (known, ~known))
        boxes = geometry.squares(sample.points[known], np.array([sizes[name] for name in names])[:, None])
        objects = Objects.of(boxes, [dataset.classes.index(name) for name in names])
        return replace(sample, objects=objects, points=sample.points[~known], point_classes=others)

    return replace(dataset, samples=tuple(map(squared, dataset.samples)))


def dot_size(samples: Sequence[Sample], name: str, reader: ImageReader) -> float:
    """Estimate the diameter, in pixels, of the objects of one class from the radial profile round their dots."""
    marked = [(sample, sample.points[np.array(sample.point_classes, object) == name]) for sample in samples]
    marked = [(sample, dots) for sample, dots in marked if len(dots)]
    profiles, gaps = [], []
    for sample, dots in marked[:: 1 + len(marked) // MOST_IMAGES]:
        with reader.view_sample(sample) as view:
            for dot in dots[:: 1 + len(dots) // MOST_DOTS]:
                region = geometry.clip(geometry.squares(dot, 2 * RADII[-1]), *view.size).astype(int)
                profiles.append(_profile(view.read(tuple(region.tolist())), dot - region[:2]))
                gaps.append(np.sort([*np.hypot(*(sample.points - dot).T), np.inf])[1])
    rings, radii = np.ma.stack(profiles), RADII[2:-2]
    steps = np.ma.abs(np.ma.median(rings[:, 4:] - rings[:, :-4], 0)).sum(1).filled(0) * (radii < np.median(gaps))
    if not steps.any():
        raise SpecksError(f"Nothing can be seen at the dots of {name!r}. Check them with 'specks inspect --out'.")
    peaks = (steps >= EDGE_SHARE * steps.max()) & (steps >= np.roll(steps, 1))
    return float(2 * MARGIN * radii[peaks][-1])


def _profile(pixels: np.ndarray, dot: np.ndarray) -> np.ma.MaskedArray:
    """Return the mean colour of each ring round a dot, (radii, 3). Rings outside the image are masked."""
    places = (dot - 0.5 + _RINGS).astype(np.float32)
    outside = ((places < 0) | (places > np.array(pixels.shape[1::-1]) - 1)).any(-1, keepdims=True)
    colours = cv2.remap(pixels, places, None, cv2.INTER_LINEAR)
    return np.ma.array(colours, float, mask=np.broadcast_to(outside, colours.shape)).mean(1)
