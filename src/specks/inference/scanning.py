"""Run a model over image files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.images import ImageFile, View, order_series
from specks.inference.familiarity import Look
from specks.inference.finder import Finder
from specks.inference.reading import Reading
from specks.inference.streams import in_order


@dataclass(frozen=True, eq=False)
class Frame:
    """What was found in one picture: an image, a page or a slice."""

    file: ImageFile
    page: int
    """Its index in the file."""
    number: int
    """Its index in the stack or, for a file of a DICOM series, in the series."""
    size: tuple[int, int]
    pixel_size: float | None
    objects: Objects
    stacked: bool = False
    volume: str | None = None
    """The name of the scan that it is a slice of."""
    affine: np.ndarray | None = None
    """From (x, y, 1) to patient coordinates in mm."""
    flags: tuple[str, ...] = ()


@dataclass(frozen=True)
class Failure:
    file: ImageFile
    reason: str


def scan(
    finder: Finder, files: Sequence[ImageFile], reading: Reading, cutoffs: np.ndarray, streams: int
) -> Iterator[list[Frame] | Failure]:
    """One item for each file, with the slices of a series together and in order. A file fails as a whole."""

    def work(item: tuple[ImageFile, int | None, str | None]) -> list[Frame] | Failure:
        try:
            return _frames(finder, *item, reading, cutoffs)
        except SpecksError as error:
            return Failure(item[0], str(error).removeprefix(f"{item[0].path}: "))

    # With one stream, the second thread decodes the next file while the first is in the network.
    return in_order(work, _named_series(order_series(files)), max(streams, 2))


def _named_series(
    ordered: Sequence[tuple[ImageFile, int | None]],
) -> Iterator[tuple[ImageFile, int | None, str | None]]:
    """A series goes by the name of its first slice, as a folder may hold several."""
    series = None
    for file, place in ordered:
        series = file.name if place == 0 else series
        yield file, place, None if place is None else series


def _frames(
    finder: Finder, file: ImageFile, place: int | None, series: str | None, reading: Reading, cutoffs: np.ndarray
) -> list[Frame]:
    card, frames = finder.card, []
    with reading.open(file.path) as source:
        size, pixel_size = (source.width, source.height), reading.pixel_size or source.pixel_size
        factor = card.factor(*size, pixel_size, reading.zoom)
        volume = series or (file.name if source.is_volume else None)
        for page in range(source.frames):
            look = Look()
            objects = finder.find(View(source, card.intensity, page, reading.depth), size, factor, cutoffs, look)
            flags = card.familiar.flags(look)
            number = (reading.plane or page) if place is None else place
            stacked = source.frames > 1 or place is not None
            affine = source.affine(page) if volume else None
            frames.append(Frame(file, page, number, size, pixel_size, objects, stacked, volume, affine, flags))
    return frames
