"""Divide a run into jobs. The division depends on the files alone, so rows are the same whoever does the work."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from specks.core.errors import SpecksError
from specks.images import ImageFile, ImageReader
from specks.inference import tiling
from specks.inference.pipeline import Pipeline
from specks.inference.survey import Header
from specks.results.reviewed import ImageReview
from specks.results.setup import Setup

REGION_TILES = 16
JOB_PAGES = 100
"""A longer clip or stack is several jobs, so that it takes every core and its fields are never all in memory."""


class Job(NamedTuple):
    """A file, some of its pages, or a region of a slide."""

    file: ImageFile
    header: Header
    setup: Setup
    pages: range
    tiles: slice = slice(None)

    @property
    def is_region(self) -> bool:
        return self.tiles.stop is not None

    @property
    def pixels(self) -> float:
        """What it takes up in a batch. Only a file of one small image shares one."""
        return math.inf if self.is_region or self.header.frames > 1 else math.prod(self.header.size)


def plan_jobs(
    files: Sequence[ImageFile],
    headers: Mapping[Path, Header],
    setups: Mapping[Path, Setup],
    reviews: Mapping[Path, ImageReview],
    pipeline: Pipeline,
    reader: ImageReader,
) -> Iterator[Job]:
    """Yield the jobs in the order of `files`. A file without a header has one too, in which it fails by name.

    A pixel size that was measured in a review of the images, and a region that was drawn there, hold here too.
    """
    for file in files:
        review, header, setup = reviews[file.path], headers.get(file.path, Header()), setups.get(file.path, Setup())
        if review.edits and file.path in headers:
            setup = setup.model_copy(update={"pixel_size": review.pixel_size, "regions": review.regions(header.size)})
        pages, count = range(header.frames), 0
        if header.tiled and not pipeline.options.centred:
            with suppress(SpecksError), reader.view(file.path, 0, header.pixel_size) as view:
                card, factor = pipeline.card, pipeline.scale_of(view, setup)
                count = sum(1 for _ in tiling.tiles(*header.size, factor, card.longest_object, card.stride))
        if count > REGION_TILES:
            regions = [slice(first, first + REGION_TILES) for first in range(0, count, REGION_TILES)]
            yield from (Job(file, header, setup, pages[at : at + 1], tiles) for at in pages for tiles in regions)
        else:
            yield from (Job(file, header, setup, pages[at : at + JOB_PAGES]) for at in pages[::JOB_PAGES])
