"""The one image reader: from any file to views of its frames, under one set of rules."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from specks.core.dataset import Sample
from specks.core.errors import SpecksError
from specks.images.formats import ImageLike, open_image
from specks.images.intensity import Intensity, choose_intensity
from specks.images.source import Source
from specks.images.view import View


@dataclass(frozen=True, kw_only=True)
class ImageReader:
    """Opens image files for training, prediction, evaluation and pages alike."""

    intensity: Intensity = field(default_factory=Intensity)
    channel: int | None = None
    usual_channel: int | None = None
    """The channel to take from a file that has several, where `channel` is not given."""
    plane: int | None = None
    pixel_size: float | None = None
    """Micrometres per pixel, in place of what the files say."""

    def __post_init__(self) -> None:
        if self.pixel_size is not None and not 0 < self.pixel_size < math.inf:
            raise SpecksError(f"--pixel-size must be a number above 0, not {self.pixel_size}.")

    def suited_to(self, paths: Iterable[Path], intensity: Intensity | None = None) -> Self:
        """Return a reader with `intensity`, or else with the rule that suits these files."""
        return replace(self, intensity=intensity or choose_intensity(dict.fromkeys(paths)))

    def under(self, intensity: Intensity) -> Self:
        """Return a reader with another intensity rule, such as a model's."""
        return replace(self, intensity=intensity)

    def open(self, image: ImageLike) -> Source:
        """Open a file and read its header, or wrap an array or a Pillow image. Use it in a `with` block."""
        source = open_image(image, channel=self.channel, plane=self.plane)
        if source.channels > 1 and self.usual_channel is not None:
            source.close()
            return open_image(image, channel=self.usual_channel, plane=self.plane)
        return source

    def view_of(self, source: Source, frame: int = 0, pixel_size: float | None = None) -> View:
        """Return a view of one frame of an open file. `pixel_size` is what the labels say of it, if anything."""
        return View(source, self.intensity, frame, pixel_size=self.pixel_size or pixel_size)

    @contextmanager
    def view(self, image: ImageLike, frame: int = 0, pixel_size: float | None = None) -> Iterator[View]:
        """Open an image, and yield a view of one frame."""
        with self.open(image) as source:
            yield self.view_of(source, frame, pixel_size)

    @contextmanager
    def view_sample(self, sample: Sample) -> Iterator[View]:
        """Yield a view of a data set's image."""
        with self.view(sample.path, sample.frame, sample.pixel_size) as view:
            yield view
