"""Run a model over image files."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import numpy as np

from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.images import ImageFile, Source, View
from specks.inference.engines import open_network
from specks.inference.familiarity import BLANK, Look
from specks.inference.finder import Finder
from specks.inference.folder import open_model
from specks.inference.jobs import REGION_TILES, Job
from specks.inference.reading import Reading
from specks.inference.stages import Details, open_stage
from specks.inference.suppression import unrepeated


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
    details: Details = ()


@dataclass(frozen=True)
class Failure:
    file: ImageFile
    reason: str


Outcome = list[Frame] | Failure


@dataclass(frozen=True)
class Search:
    """All that a job's outcome depends on, beside its file."""

    model: Path
    reading: Reading = Reading()
    min_score: float | None = None
    centred: bool = False
    engine: str = "onnx"


class Scanner:
    """Does jobs. `streams` threads may call it at once."""

    def __init__(self, search: Search, streams: int, threads: int) -> None:
        model = open_model(search.model)
        self._search, self._reading = search, search.reading
        self.stage = open_stage(model, threads)
        if search.centred and not self.stage:
            raise SpecksError(f"--centred is for sperm-head models, and {model.name} is a {model.card.arch} detector.")
        self.network = open_network(model.detector, search.engine, streams, threads)
        self.finder = Finder(model.detector.card, self.network)
        self._cutoffs = self.finder.card.cutoffs(search.min_score)

    def __call__(self, job: Job) -> Outcome:
        try:
            with self._reading.open(job.file.path) as source:
                pages = job.region[:1] if job.region else range(source.frames)
                return [self._frame(job, source, page) for page in pages]
        except SpecksError as error:
            return Failure(job.file, str(error).removeprefix(f"{job.file.path}: "))

    def _frame(self, job: Job, source: Source, page: int) -> Frame:
        card, reading = self.finder.card, self._reading
        size, pixel_size = (source.width, source.height), reading.pixel_size or source.pixel_size
        view = View(source, card.intensity, page, reading.depth)
        volume = job.series or (job.file.name if source.is_volume else None)
        frame = Frame(
            file=job.file,
            page=page,
            number=(reading.plane or page) if job.place is None else job.place,
            size=size,
            pixel_size=pixel_size,
            objects=Objects.of(),
            stacked=source.frames > 1 or job.place is not None,
            volume=volume,
            affine=source.affine(page) if volume else None,
        )
        if not self._search.centred:
            part = slice(job.region[1], job.region[1] + REGION_TILES) if job.region else slice(None)
            look, factor = Look(), card.factor(*size, pixel_size, reading.zoom)
            objects = self.finder.find(view, size, factor, self._cutoffs, look, part)
            frame = replace(frame, objects=objects, flags=card.familiar.flags(look))
        if self.stage:
            staged = self.stage(view, size, pixel_size, None if self._search.centred else frame.objects)
            frame = replace(frame, objects=staged.objects, details=staged.details)
        return frame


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
    objects, details = Objects.join([part.objects for part in regions]), [d for part in regions for d in part.details]
    kept = unrepeated(objects, nms_iou)
    judged = [part for part in regions if BLANK not in part.flags or len(part.objects)] or regions
    votes = Counter(flag for part in judged for flag in part.flags)
    return replace(
        regions[0],
        objects=objects[kept],
        details=tuple(details[index] for index in kept) if details else (),
        flags=tuple(flag for flag, count in votes.items() if 2 * count > len(judged)),
    )
