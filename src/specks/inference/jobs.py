"""Divide a run into jobs. The division depends on the files alone, so rows are the same whoever does the work."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from specks.core.errors import SpecksError
from specks.images import ImageFile, ImageReader, order_series
from specks.images.formats import TIFF_SUFFIXES
from specks.inference import tiling
from specks.inference.card import Card

REGION_TILES = 16


@dataclass(frozen=True)
class Job:
    """A file, or a region of a slide."""

    file: ImageFile
    place: int | None = None
    """Its number in a DICOM series."""
    series: str | None = None
    """A series goes by the name of its first slice, as a folder may hold several."""
    region: tuple[int, int] | None = None
    """A page, and the first of `REGION_TILES` tiles."""


def plan_jobs(files: Sequence[ImageFile], card: Card, reader: ImageReader, scale: float) -> list[Job]:
    """The slices of a series come together and in order, and so do the regions of a slide."""
    jobs, series = [], None
    for file, place in order_series(files):
        series = file.name if place == 0 else series
        regions = _regions(file, card, reader, scale) or [None]
        jobs += [Job(file, place, None if place is None else series, region) for region in regions]
    return jobs


def _regions(file: ImageFile, card: Card, reader: ImageReader, scale: float) -> Sequence[tuple[int, int] | None]:
    if file.path.suffix.lower() in TIFF_SUFFIXES:
        with suppress(SpecksError), reader.open(file.path) as source:  # the job will fail, with the reason
            size = source.width, source.height
            factor = card.factor(*size, reader.pixel_size or source.pixel_size, scale)
            count = sum(1 for _ in tiling.tiles(*size, factor, card.longest_object, card.stride))
            if source.tiled and count > REGION_TILES:
                return [(page, first) for page in range(source.frames) for first in range(0, count, REGION_TILES)]
    return []
