"""Run a model over image files."""

import pickle
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice
from pathlib import Path
from tempfile import TemporaryFile

from specks.core.dataset import Sample
from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.core.output import checksum
from specks.images import ImageReader, Source, View
from specks.images.source import naming
from specks.images.video import Video
from specks.inference.jobs import JOB_PAGES, REGION_TILES, Job
from specks.inference.measuring import with_intensities
from specks.inference.nms import nms
from specks.inference.pipeline import Pipeline, PipelineOptions
from specks.model.folder import open_model
from specks.results.fields import Field
from specks.results.findings import placed
from specks.results.setup import Setup
from specks.results.thumbnails import encode_thumbnail

CANDIDATE_FLOOR = 0.03
"""The lowest score of a stored candidate. Few real objects score less, so a spot check finds most misses here."""
MOST_CANDIDATES = 100
"""In each tile. A model that is not calibrated can give thousands."""


@dataclass(frozen=True)
class Search:
    """All that a job's fields depend on, beside its file."""

    model: Path
    reader: ImageReader = ImageReader()
    options: PipelineOptions = PipelineOptions()


class Scanner:
    """Runs the model on one file or slide region at a time. `streams` threads may call it at once."""

    def __init__(self, search: Search, streams: int, threads: int) -> None:
        self.pipeline = Pipeline(open_model(search.model), search.options, streams, threads)
        self._reader = search.reader

    def __call__(self, job: Job) -> list[Field]:
        """Return a field for each page, or one failed field."""
        file = job.file
        try:
            with self._reader.open(file.path) as source, naming(file.path):
                sha256 = "" if job.first_page or (job.region and job.region[1]) else checksum(file.path)
                pages = job.region[:1] if job.region else range(source.frames)[job.first_page :][:JOB_PAGES]
                return [self._field(job, source, page, sha256) for page in pages]
        except SpecksError as error:
            return [Field.failed(file.name, str(error).removeprefix(f"{file.path}: "), file.path, file.series)]

    def _field(self, job: Job, source: Source, page: int, sha256: str) -> Field:
        file, view = job.file, self._reader.view_of(source, page, job.setup.pixel_size)
        tiles = slice(job.region[1], job.region[1] + REGION_TILES) if job.region else slice(None)
        thumbnail = not (source.from_scanner or job.region or (page and isinstance(source, Video)))
        field = placed(scan(self.pipeline, view, file.name, job.setup, tiles, thumbnail=thumbnail), file, source)
        if field.setup.layout == "time" and not job.timed:  # ImageJ calls any pile of frames a stack of slices.
            field = replace(field, volume=None, affine=None)
        number = page if source.frames > 1 else self._reader.plane or None
        return replace(field, number=number if file.number is None else file.number, sha256=sha256)


def scan(
    pipeline: Pipeline, view: View, name: str, setup: Setup, tiles: slice = slice(None), *, thumbnail: bool = False
) -> Field:
    """Run a model on one frame, and keep the objects in its examined area."""
    found = pipeline.run(view, setup, CANDIDATE_FLOOR, tiles, MOST_CANDIDATES)
    lit, setup, jpeg = found.field_of_view, found.setup, b""
    if thumbnail and not pipeline.options.centred:
        jpeg = encode_thumbnail(lit.view, pipeline.scale_of(lit.view, setup))
    objects = with_intensities(found.objects, view)
    field = Field(
        Sample(name, view.source.path, *view.size, objects, frame=view.frame, pixel_size=view.pixel_size),
        flags=found.flags,
        lit_wkt=lit.wkt,
        setup=setup,
        faint=found.faint,
        thumbnail_jpeg=jpeg,
    )
    field = field.within(setup.regions, outside=setup.overlays)
    if setup.regions and not field.is_blank and not field.examined_px2:
        raise SpecksError(
            f"the region lies outside what its {view.size[0]} x {view.size[1]} pixels show. Check --region."
        )
    return field


def in_turn(jobs: Sequence[Job], outcomes: Iterator[list[Field]], nms_iou: float) -> Iterator[Field]:
    """Yield the fields of each file, with a slide's regions joined. A file fails as a whole."""
    for _, group in groupby(jobs, lambda job: job.file):
        own = list(group)
        fields = next(outcomes) if len(own) == 1 else _whole(islice(outcomes, len(own)))
        for _, page in groupby(fields, lambda one: one.sample.frame):
            first, *others = page
            yield _join_regions([first, *others], nms_iou) if others else first


def _whole(parts: Iterable[list[Field]]) -> Iterator[Field]:
    """Yield the fields of all of a file's jobs, or else its first failure. They wait on disk until that is known."""
    failed, sha256, count = list[Field](), "", 0
    with TemporaryFile() as waiting:
        for fields in parts:
            failed, sha256, count = (
                failed or [one for one in fields if one.failure],
                sha256 or fields[0].sha256,
                count + 1,
            )
            pickle.dump(fields, waiting)
        waiting.seek(0)
        yield from failed or (replace(one, sha256=sha256) for _ in range(count) for one in pickle.load(waiting))


def _join_regions(regions: Sequence[Field], nms_iou: float) -> Field:
    """Join a slide's regions. It takes the flags that most of them have, empty ones aside."""
    objects = Objects.join([part.objects for part in regions])
    judged = [part for part in regions if len(part.objects)] or regions
    votes = Counter(flag for part in judged for flag in part.flags)
    flags = tuple(flag for flag, count in votes.items() if 2 * count > len(judged))
    faint = Objects.join([part.faint for part in regions])
    joined = regions[0].with_sample(objects=objects[nms(objects, nms_iou)])
    return replace(joined, flags=flags, faint=faint[nms(faint, nms_iou)])
