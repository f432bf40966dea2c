"""How the files of one run are opened."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from specks.core.errors import SpecksError
from specks.images import Intensity, Source, View, open_image


@dataclass(frozen=True)
class Reading:
    channel: int | None = None
    plane: int | None = None
    depth: int | None = None
    """The bit depth of 16-bit files that do not state theirs."""
    pixel_size: float | None = None
    """Micrometres a pixel, in place of what the files say."""
    zoom: float = 1.0
    """A further factor on the model's scale."""

    def __post_init__(self) -> None:
        for option, value in (("--pixel-size", self.pixel_size), ("--scale", self.zoom)):
            if value is not None and not 0 < value < math.inf:
                raise SpecksError(f"{option} must be a number above 0, not {value}.")

    def open(self, path: Path) -> Source:
        return open_image(path, channel=self.channel, plane=self.plane)

    @contextmanager
    def view(self, path: Path, frame: int, intensity: Intensity) -> Iterator[View]:
        with self.open(path) as source:
            yield View(source, intensity, frame, self.depth)
