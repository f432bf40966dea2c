"""Whole fields for the detector of heads: the data's own, or else simulated ones with the data's heads laid in."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from specks.core import geometry
from specks.core.dataset import Dataset, Sample
from specks.core.geometry import bounds
from specks.core.measure import Shape
from specks.core.objects import Objects
from specks.core.progress import Progress
from specks.core.raster import coverage
from specks.evaluation.sperm_labels import head_boxes
from specks.inference.sperm.spots import Window
from specks.labels import sperm_names as names
from specks.simulate.smear import Stamp, smear
from specks.training.sperm.examples import SpermExample

SIDE = 352
SHORTEST, USUAL, LONGEST = 14, 20, 60
"""Head lengths in working pixels. The range is wide because a stranger's magnification is unknown."""
STAMP_SIDE = 96


def real_fields(dataset: Dataset) -> Dataset | None:
    """Return the labelled fields with a box for each head, or None if there are only crops."""
    samples = tuple(sample for part in dataset.parts().values() if not part.is_crops for sample in part.labelled())
    heads = head_boxes(Dataset(samples, dataset.classes)).samples
    samples = tuple(replace(sample, objects=Objects.of(sample.objects.boxes)) for sample in heads)
    return Dataset(samples, (names.HEAD,)) if any(len(sample.objects) for sample in samples) else None


def simulated_fields(folder: Path, heads: Sequence[SpermExample], count: int, seed: int, progress: Progress) -> Dataset:
    """Draw fields at the working scale into `folder`, with the outlined `heads` laid in."""
    stamps = [_stamp(head.spot.pixels, head.outline, head.acrosome) for head in heads if head.outline is not None]
    lengths = np.exp(np.random.default_rng(seed).uniform(math.log(SHORTEST), math.log(LONGEST), count))
    folder.mkdir(exist_ok=True)
    samples = []
    for number, length in enumerate(lengths):
        field, file = smear([seed, 2, number], SIDE, length, stamps), folder / f"{number}.jpg"
        Image.fromarray(field.pixels).save(file, quality=92, subsampling=0)
        boxes = geometry.clip(np.array(list(map(bounds, field.outlines))).reshape(-1, 4), SIDE, SIDE)
        samples.append(Sample(file.name, file, SIDE, SIDE, Objects.of(boxes), split="train" if number % 12 else "val"))
        progress.update("Simulating fields", (number + 1) / count)
    return Dataset(tuple(samples), (names.HEAD,))


def _stamp(pixels: np.ndarray, outline: np.ndarray, acrosome: np.ndarray | None) -> Stamp:
    window = Window.on(Shape.of(outline, acrosome), 0.5)
    light, ring = window.cut(pixels, STAMP_SIDE) + 10.0, window.inward(outline)
    inside = coverage(ring, STAMP_SIDE)
    near = cv2.GaussianBlur(cv2.dilate(inside, np.ones((7, 7), np.uint8)), (0, 0), 2)
    return Stamp((near[..., None] * np.log(np.median(light[inside == 0], 0) / light)).astype(np.float32), ring)
