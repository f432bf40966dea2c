"""How much the examples of a class differ from one another.

The DP-YOLO paper measures this as the mean LPIPS distance among 100 random examples. LPIPS needs a network's weights,
so the distance here is structural dissimilarity, (1 - SSIM) / 2, after Wang, Bovik, Sheikh and Simoncelli (2004).
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from specks.core.dataset import Dataset
from specks.core.errors import SpecksError
from specks.core.parallel import thread_pool
from specks.core.progress import SILENT, Progress
from specks.images import ImageReader

DISTANCE = "DSSIM"
EXAMPLES = 100
SIDE = 32
WINDOW = 8


@dataclass(frozen=True, eq=False)
class RankedObject:
    sample: int
    """An index into the data set's samples."""
    box: np.ndarray


@dataclass(frozen=True)
class Variation:
    distance: float
    """The mean DSSIM over every pair of the examples: 0 if all are alike, about 0.5 if they are unrelated."""
    examples: tuple[RankedObject, ...]
    """From the most typical to the most unusual."""


def class_variation(dataset: Dataset, reader: ImageReader, progress: Progress = SILENT) -> dict[str, Variation]:
    """Measure the variation of each class with two examples or more. Class folders give whole images."""
    chosen = _choose(dataset)
    by_sample = defaultdict(list)
    for examples in chosen.values():
        for example in examples:
            by_sample[example.sample].append(example)

    def read(index: int) -> dict[RankedObject, np.ndarray]:
        try:
            with reader.view_sample(dataset.samples[index]) as view:
                return {example: view.read(_region(example.box), (SIDE, SIDE)) for example in by_sample[index]}
        except SpecksError:
            return {}  # The search for duplicates reads every image, and names the broken ones.

    crops = {}
    with thread_pool() as pool:
        for done, found in enumerate(pool.map(read, by_sample)):
            progress.update("Measuring variation", done / len(by_sample))
            crops.update(found)
    result = {}
    for name, examples in chosen.items():
        if len(readable := [example for example in examples if example in crops]) > 1:
            means = dissimilarities([crops[example] for example in readable]).sum(1) / (len(readable) - 1)
            result[name] = Variation(float(means.mean()), tuple(readable[i] for i in np.argsort(means, kind="stable")))
    return result


def dissimilarities(crops: Sequence[np.ndarray]) -> np.ndarray:
    """Return the DSSIM of every pair of (SIDE, SIDE, 3) uint8 crops, averaged over windows and channels."""
    across = SIDE // WINDOW
    pixels = np.array(crops, float).reshape(len(crops), across, WINDOW, across, WINDOW, 3)
    windows = pixels.transpose(1, 3, 5, 0, 2, 4).reshape(-1, len(crops), WINDOW**2)
    mean, variance = windows.mean(2, keepdims=True), windows.var(2, keepdims=True)
    covariance = (windows - mean) @ (windows - mean).mT / WINDOW**2
    c1, c2 = (0.01 * 255) ** 2, (0.03 * 255) ** 2
    ssim = (
        (2 * mean * mean.mT + c1)
        * (2 * covariance + c2)
        / ((mean**2 + mean.mT**2 + c1) * (variance + variance.mT + c2))
    )
    return ((1 - ssim.mean(0)) / 2).clip(0)


def _choose(dataset: Dataset) -> dict[str, list[RankedObject]]:
    labelled = [(index, sample) for index, sample in enumerate(dataset.samples) if sample.labelled]
    if any(len(sample.objects) for _, sample in labelled):
        names = dataset.classes
        owners = np.concatenate([np.full(len(sample.objects), index) for index, sample in labelled])
        boxes = np.concatenate([sample.objects.boxes for _, sample in labelled])
        classes = np.concatenate([sample.objects.classes for _, sample in labelled])
    else:
        tagged = [(index, sample, sample.tag) for index, sample in labelled if sample.tag]
        names = tuple(sorted({tag for *_, tag in tagged}))
        owners = np.array([index for index, *_ in tagged])
        boxes = np.array([(0, 0, sample.width, sample.height) for _, sample, _ in tagged], float)
        classes = np.array([names.index(tag) for *_, tag in tagged])
    random = np.random.default_rng(0)
    return {
        name: [
            RankedObject(int(owners[i]), boxes[i])
            for i in random.permutation(np.flatnonzero(classes == number))[:EXAMPLES]
        ]
        for number, name in enumerate(names)
    }


def _region(box: np.ndarray) -> tuple[int, int, int, int]:
    left, top, right, bottom = (round(value) for value in box.tolist())
    return left, top, max(right, left + 1), max(bottom, top + 1)
