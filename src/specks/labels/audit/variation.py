"""How much the examples of a class differ from one another.

The DP-YOLO paper measures this as the mean LPIPS distance among 100 random examples. LPIPS needs a network's weights,
so the distance here is structural dissimilarity, (1 - SSIM) / 2, after Wang, Bovik, Sheikh and Simoncelli (2004).
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from specks.core.dataset import Dataset, Sample
from specks.core.errors import SpecksError
from specks.core.parallel import thread_pool
from specks.core.progress import SILENT, Progress
from specks.images import ImageReader

EXAMPLES = 100
SIDE = 32
WINDOW = 8

Example = tuple[Sample, tuple[int, int, int, int]]
"""An object's image and its box in whole pixels."""


class Variation(NamedTuple):
    distance: float
    """The mean DSSIM over every pair of the examples: 0 if all are alike, about 0.5 if they are unrelated."""
    examples: list[Example]
    """From the most typical to the most unusual."""


def class_variation(dataset: Dataset, reader: ImageReader, progress: Progress = SILENT) -> dict[str, Variation]:
    """Measure the variation of each class with two examples or more. Class folders give whole images."""
    chosen, boxes = _choose(dataset), defaultdict(list)
    for sample, box in (example for examples in chosen.values() for example in examples):
        boxes[sample].append(box)

    def read(sample: Sample) -> dict[Example, np.ndarray]:
        with suppress(SpecksError), reader.view_sample(sample) as view:
            return {(sample, box): view.read(box, (SIDE, SIDE)) for box in boxes[sample]}
        return {}  # The search for duplicates reads every image, and names the broken ones.

    crops = {}
    with thread_pool() as pool:
        for done, found in enumerate(pool.map(read, boxes)):
            progress.update("Measuring variation", done / len(boxes))
            crops.update(found)
    result = {}
    for name, examples in chosen.items():
        if len(readable := [example for example in examples if example in crops]) > 1:
            means = dissimilarities([crops[example] for example in readable]).sum(1) / (len(readable) - 1)
            result[name] = Variation(float(means.mean()), [readable[i] for i in np.argsort(means, kind="stable")])
    return result


def dissimilarities(crops: Sequence[np.ndarray]) -> np.ndarray:
    """Return the DSSIM of every pair of (SIDE, SIDE, 3) uint8 crops, averaged over windows and channels."""
    across = SIDE // WINDOW
    pixels = np.array(crops, float).reshape(len(crops), across, WINDOW, across, WINDOW, 3)
    windows = pixels.transpose(1, 3, 5, 0, 2, 4).reshape(-1, len(crops), WINDOW**2)
    mean, variance = windows.mean(2, keepdims=True), windows.var(2, keepdims=True)
    covariance = (windows - mean) @ (windows - mean).mT / WINDOW**2
    c1, c2 = (0.01 * 255) ** 2, (0.03 * 255) ** 2
    ssim = (2 * mean * mean.mT + c1) / (mean**2 + mean.mT**2 + c1)
    ssim *= (2 * covariance + c2) / (variance + variance.mT + c2)
    return ((1 - ssim.mean(0)) / 2).clip(0)


def _choose(dataset: Dataset) -> dict[str, list[Example]]:
    every: dict[str, list[Example]] = {name: [] for name in dataset.classes}
    whole_images = dataset.is_crops
    for sample in dataset.labelled():
        if whole_images and sample.tag:
            every.setdefault(sample.tag, []).append((sample, (0, 0, sample.width, sample.height)))
        boxes = sample.objects.boxes.round().astype(int).tolist()
        for index, (x0, y0, x1, y1) in zip(sample.objects.classes, boxes, strict=True):
            every[dataset.classes[index]].append((sample, (x0, y0, max(x1, x0 + 1), max(y1, y0 + 1))))
    random = np.random.default_rng(0)
    return {name: [own[i] for i in random.permutation(len(own))[:EXAMPLES]] for name, own in every.items()}
