"""Run a model over image files."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import numpy as np

from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.images import ImageFile, ImageReader, Source
from specks.inference.jobs import REGION_TILES, Job
from specks.inference.model import open_model
from specks.inference.nms import nms
from specks.inference.ood import BLANK
from specks.inference.pipeline import Pipeline, PipelineOptions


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


Outcome = list[Frame] | Failure


@dataclass(frozen=True)
class Search:
    """All that a job's outcome depends on, beside its file."""

    model: Path
    reader: ImageReader = ImageReader()
    options: PipelineOptions = PipelineOptions()


class Scanner:
    """Runs the model on one file or slide region at a time. `streams` threads may call it at once."""

    def __init__(self, search: Search, streams: int, threads: int) -> None:
        self.pipeline = Pipeline(open_model(search.model), search.options, streams, threads)
        self._reader = search.reader

    def __call__(self, job: Job) -> Outcome:
        try:
            with self._reader.open(job.file.path) as source:
                pages = job.region[:1] if job.region else range(source.frames)
                return [self._frame(job, source, page) for page in pages]
        except SpecksError as error:
            return Failure(job.file, str(error).removeprefix(f"{job.file.path}: "))

    def _frame(self, job: Job, source: Source, page: int) -> Frame:
        view = self._reader.view_of(source, page)
        tiles = slice(job.region[1], job.region[1] + REGION_TILES) if job.region else slice(None)
        found = self.pipeline.run(view, tiles=tiles)
        volume = job.series or (job.file.name if source.is_volume else None)
        return Frame(
            file=job.file,
            page=page,
            number=(self._reader.plane or page) if job.place is None else job.place,
            size=view.size,
            pixel_size=view.pixel_size,
            objects=found.objects,
            stacked=source.frames > 1 or job.place is not None,
            volume=volume,
            affine=source.affine(page) if volume else None,
            flags=found.flags,
        )


def by_file(jobs: Iterable[Job], outcomes: Iterable[Outcome], nms_iou: float) -> Iterator[Outcome]:
    """One outcome for each file. A file fails as a whole."""
    for (_, regions), pairs in groupby(zip(jobs, outcomes, strict=True), lambda p: (p[0].file, bool(p[0].region))):
        parts = [outcome for _, outcome in pairs]
        frames = [frame for part in parts if isinstance(part, list) for frame in part]
        if failures := [part for part in parts if isinstance(part, Failure)]:
            yield failures[0]
        elif regions:
            yield [_joined(list(page), nms_iou) for _, page in groupby(frames, lambda frame: frame.page)]
        else:
            yield frames


def _joined(regions: Sequence[Frame], nms_iou: float) -> Frame:
    """A slide takes the flags that most of its regions have, leaving aside the glass round the specimen."""
    objects = Objects.join([part.objects for part in regions])
    kept = nms(objects, nms_iou)
    judged = [part for part in regions if BLANK not in part.flags or len(part.objects)] or regions
    votes = Counter(flag for part in judged for flag in part.flags)
    return replace(
        regions[0],
        objects=objects[kept],
        flags=tuple(flag for flag, count in votes.items() if 2 * count > len(judged)),
    )
