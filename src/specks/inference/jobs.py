"""Divide a run into jobs. The division depends on the files alone, so rows are the same whoever does the work."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from specks.core.errors import SpecksError
from specks.images import ImageFile, ImageReader, group_series
from specks.images.formats import SLIDE_SUFFIXES
from specks.inference import tiling
from specks.inference.card import Card

REGION_TILES = 16


@dataclass(frozen=True)
class Job:
    """A file, or a region of a slide."""

    file: ImageFile
    region: tuple[int, int] | None = None
    """A page, and the first of `REGION_TILES` tiles."""


def plan_jobs(files: Sequence[ImageFile], card: Card, reader: ImageReader, scale: float) -> list[Job]:
    """Return the jobs, with the slices of a series together and in order, and so the regions of a slide."""
    return [
        Job(file, region) for file in group_series(files) for region in _regions(file, card, reader, scale) or [None]
    ]


def _regions(file: ImageFile, card: Card, reader: ImageReader, scale: float) -> Sequence[tuple[int, int] | None]:
    if file.path.suffix.lower() in SLIDE_SUFFIXES:
        with suppress(SpecksError), reader.open(file.path) as source:  # the job will fail, with the reason
            size = source.width, source.height
            factor = card.factor(*size, reader.pixel_size or source.pixel_size, scale)
            count = sum(1 for _ in tiling.tiles(*size, factor, card.longest_object, card.stride))
            if source.tiled and count > REGION_TILES:
                return [(page, first) for page in range(source.frames) for first in range(0, count, REGION_TILES)]
    return []
