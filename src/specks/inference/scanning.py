"""Run a model over image files, and give the rows of their tables."""

import json
import pickle
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import groupby, islice
from tempfile import TemporaryFile

from specks.core.dataset import Sample
from specks.core.errors import SpecksError
from specks.core.output import checksum
from specks.images import ImageReader, Source, View
from specks.images.source import naming
from specks.images.video import Video
from specks.inference.jobs import Job
from specks.inference.measuring import with_intensities
from specks.inference.nms import nms
from specks.inference.pipeline import Pipeline, Prediction
from specks.results.fields import Field
from specks.results.findings import placed
from specks.results.tables import Columns, FieldRows
from specks.results.thumbnails import encode_thumbnail

CANDIDATE_FLOOR = 0.03
"""The lowest score of a stored candidate. Few real objects score less, so a spot check finds most misses here."""
MOST_CANDIDATES = 100
"""In each tile. A model that is not calibrated can give thousands."""


def scan(pipeline: Pipeline, reader: ImageReader, columns: Columns, jobs: Sequence[Job]) -> list[bytes]:
    """Do a batch of jobs. Return the `FieldRows` of each job's pages, or of its failure, as a line of JSON."""
    file = jobs[0].file
    try:
        with ExitStack() as stack, naming(file.path):
            sources = [stack.enter_context(reader.open(job.file.path)) for job in jobs]
            if any(
                ((source.width, source.height), source.frames) != (job.header.size, job.header.frames)
                for job, source in zip(jobs, sources, strict=True)
            ):
                raise SpecksError("it could not be read when the run began, or has changed since. Count it again.")
            turns = zip(*(job.pages for job in jobs), strict=True)
            fields = [field for pages in turns for field in _fields(pipeline, reader, jobs, sources, pages)]
    except SpecksError as error:
        if len(jobs) > 1:  # Each is done again alone, so that only the one at fault fails.
            return [line for job in jobs for line in scan(pipeline, reader, columns, [job])]
        fields = [Field.failed(file.name, str(error).removeprefix(f"{file.path}: "), file.path, file.series)]
    rows = columns.rows(fields)
    return [json.dumps(rows[at :: len(jobs)]).encode() for at in range(len(jobs))]


def _fields(
    pipeline: Pipeline, reader: ImageReader, jobs: Sequence[Job], sources: Sequence[Source], pages: Sequence[int]
) -> Iterator[Field]:
    """Yield the field of one page of each job."""
    setups = [job.setup for job in jobs]
    views = list(map(reader.view_of, sources, pages, (setup.pixel_size for setup in setups)))
    found = pipeline.run_batch(views, setups, CANDIDATE_FLOOR, jobs[0].tiles, MOST_CANDIDATES)
    fields = list(map(as_field, (job.file.name for job in jobs), views, found))
    for job, source, page, one, field in zip(jobs, sources, pages, found, fields, strict=True):
        field, lit, jpeg = placed(field, job.file, source), one.field_of_view.view, b""
        if not (
            pipeline.options.centred or source.from_scanner or job.is_region or (page and isinstance(source, Video))
        ):
            jpeg = encode_thumbnail(lit, pipeline.scale_of(lit, one.setup))
        if field.setup.layout == "time" and not job.header.timed:  # ImageJ calls any pile of frames a stack of slices.
            field = replace(field, volume=None, affine=None)
        number = job.file.number if job.file.number is not None else page if source.frames > 1 else reader.plane or None
        sha256 = "" if page or job.tiles.start else checksum(job.file.path)
        yield replace(field, number=number, sha256=sha256, thumbnail_jpeg=jpeg)


def as_field(name: str, view: View, found: Prediction) -> Field:
    """Return what a model found in one frame, with its intensities measured."""
    objects, (width, height) = with_intensities(found.objects, view), view.size
    sample = Sample(name, view.source.path, width, height, objects, frame=view.frame, pixel_size=view.pixel_size)
    field = Field(sample, flags=found.flags, lit_wkt=found.field_of_view.wkt, setup=found.setup, faint=found.faint)
    field = field if found.allowed is None else field.examined_in(found.allowed)
    if found.setup.regions and not field.is_blank and not field.examined_px2:
        raise SpecksError(f"the region lies outside what its {width} x {height} pixels show. Check --region.")
    return field


def in_turn(
    jobs: Sequence[Job], outcomes: Iterator[list[FieldRows]], columns: Columns, nms_iou: float
) -> Iterator[tuple[Job, FieldRows]]:
    """Yield each page's rows beside a job of its file, with a slide's regions joined. A file fails as a whole."""
    for _, group in groupby(jobs, lambda job: job.file.name):
        job, *others = group
        parts, sha256 = _whole(islice(outcomes, 1 + len(others))) if others else next(outcomes), None
        for _, page in groupby(parts, lambda rows: rows.image.get("frame")):
            first, *rest = page
            sha256 = first.image["sha256"] = sha256 or first.image.get("sha256", "")
            yield job, columns.joined([first, *rest], lambda found: nms(found, nms_iou)) if rest else first


def _whole(parts: Iterable[list[FieldRows]]) -> Iterator[FieldRows]:
    """Yield the rows of all of a file's jobs, or else its first failure. They wait on disk until that is known."""
    failed, count = list[FieldRows](), 0
    with TemporaryFile() as waiting:
        for pages in parts:
            failed, count = failed or [rows for rows in pages if rows.failed], count + 1
            pickle.dump(pages, waiting)
        waiting.seek(0)
        yield from failed or (rows for _ in range(count) for rows in pickle.load(waiting))
