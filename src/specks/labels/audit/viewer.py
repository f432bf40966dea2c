"""The pixels of a data set's samples, all under one intensity rule."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from specks.core.dataset import Dataset, Sample
from specks.images import Intensity, Source, View, choose_intensity, open_image, settle_depth
from specks.labels.options import LabelOptions


@dataclass(frozen=True)
class Viewer:
    intensity: Intensity = field(default_factory=Intensity)
    depth: int | None = None
    channel: int | None = None
    plane: int | None = None

    @classmethod
    def of(cls, dataset: Dataset, options: LabelOptions = LabelOptions()) -> Self:
        """With the rule that suits these images."""
        paths = list(dict.fromkeys(sample.path for sample in dataset.samples))
        return cls(choose_intensity(paths), settle_depth(paths), options.channel, options.plane)

    def source(self, path: Path) -> Source:
        return open_image(path, channel=self.channel, plane=self.plane)

    def view(self, source: Source, sample: Sample) -> View:
        return View(source, self.intensity, sample.frame, self.depth)

    @contextmanager
    def open(self, sample: Sample) -> Iterator[View]:
        with self.source(sample.path) as source:
            yield self.view(source, sample)


def workers() -> ThreadPoolExecutor:
    """Decoders, OpenCV and NumPy release the interpreter. Each thread may hold a whole image, so they are few."""
    return ThreadPoolExecutor(min(os.cpu_count() or 1, 4))
