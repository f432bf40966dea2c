"""Divide a run into jobs. The division depends on the files alone, so rows are the same whoever does the work."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from specks.core.errors import SpecksError
from specks.images import ImageFile, ImageReader
from specks.inference import tiling
from specks.inference.pipeline import Pipeline
from specks.inference.survey import Header, read_headers
from specks.results.reviewed import reviews_of
from specks.results.setup import Setup

REGION_TILES = 16
JOB_PAGES = 100
"""A longer clip or stack is several jobs, so that it takes every core and its fields are never all in memory."""


@dataclass(frozen=True)
class Job:
    """A file, some of its pages, or a region of a slide."""

    file: ImageFile
    setup: Setup = Setup()
    region: tuple[int, int] | None = None
    """A page, and the first of `REGION_TILES` tiles."""
    first_page: int = 0
    """The first of `JOB_PAGES` pages, where there is no region."""
    timed: bool = False
    """Whether the file has a time axis."""


def plan_jobs(files: Sequence[ImageFile], pipeline: Pipeline, reader: ImageReader) -> list[Job]:
    """Survey each folder, and return the jobs in the order of `files`.

    A pixel size that was measured in a review of the images, and a region that was drawn there, hold here too.
    """
    reviews = reviews_of(file.path for file in files)
    headers = read_headers(reviews, reader, {path: review.pixel_size for path, review in reviews.items()})
    shared, jobs = pipeline.survey_headers(headers, reader), []
    for file in files:
        review, header = reviews[file.path], headers.get(file.path)
        drawn = {"pixel_size": review.pixel_size, "regions": review.regions(header.size) if header else ()}
        job = Job(file, shared.get(file.path, Setup()).model_copy(update=drawn), timed=bool(header and header.timed))
        regions = _regions(job, header, pipeline, reader) if header and header.tiled else []
        jobs += regions or [replace(job, first_page=at) for at in range(0, header.frames if header else 1, JOB_PAGES)]
    return jobs


def _regions(job: Job, header: Header, pipeline: Pipeline, reader: ImageReader) -> list[Job]:
    """Divide a large slide's job. Any other image, and one that cannot be opened, gives an empty list."""
    card, count = pipeline.card, 0
    with suppress(SpecksError), reader.view(job.file.path, 0, header.pixel_size) as view:
        factor = pipeline.scale_of(view, job.setup)
        count = sum(1 for _ in tiling.tiles(*header.size, factor, card.longest_object, card.stride))
    if count <= REGION_TILES or pipeline.options.centred:
        return []
    firsts = range(0, count, REGION_TILES)
    return [replace(job, region=(page, first)) for page in range(header.frames) for first in firsts]
