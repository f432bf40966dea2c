"""One run of a model over many images, from the list of files to the tables and their record."""

import math
import os
import time
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from itertools import chain
from pathlib import Path

from specks.core.errors import SpecksError, require_extra
from specks.core.output import checksum
from specks.core.parallel import core_count, in_batches, opencv_threads, share_cores
from specks.core.progress import Progress
from specks.core.stored import write_stored
from specks.core.version import __version__
from specks.core.workers import Workers
from specks.images import ImageReader, find_images, group_series
from specks.inference.cluster import spread, with_checksums
from specks.inference.jobs import JOB_PAGES, REGION_TILES, Job, plan_jobs
from specks.inference.journal import Journal
from specks.inference.pipeline import Pipeline, PipelineOptions
from specks.inference.runtime import choose_runtime, gpu_is_faster, prepare_process
from specks.inference.scanning import in_turn, scan
from specks.inference.survey import Header, read_headers
from specks.inference.tiling import SIDE
from specks.model.card import Card
from specks.model.folder import Model, model_digest
from specks.results.fields import Field
from specks.results.folder import RUN, Results, RunRecord
from specks.results.reviewed import reviews_of
from specks.results.tables import Columns, FieldRows, Tables, read_setup
from specks.results.tracks import TRACKS, linked, track_table

FIELDS_A_PROCESS = 250
"""A process starts for every so many fields, frames or tiles. With fewer, threads finish before it has paid off."""
MOST_WORKERS = 256


@dataclass(frozen=True)
class Execution:
    """Where a run's work is done, and whether it goes on from an earlier one. Neither changes its results."""

    journal: Path
    resume: bool = False
    cluster: str | None = None
    workers: int | None = None

    def __post_init__(self) -> None:
        if self.cluster is not None and self.workers is not None:
            raise SpecksError("Give --cluster or --workers, not both.")
        if self.workers is not None and not 1 <= self.workers <= MOST_WORKERS:
            raise SpecksError(f"--workers must be from 1 to {MOST_WORKERS}, not {self.workers}.")
        if self.cluster is not None:
            require_extra("cluster", "Spreading work", "distributed")

    def processes(self, fields: float) -> int:
        """Return how many processes should work beside this one."""
        wanted = 0 if self.cluster else min(core_count() - 1, int(fields / FIELDS_A_PROCESS))
        return self.workers - 1 if self.workers else wanted

    def streams(self, headers: Collection[Header]) -> tuple[int, int]:
        """Return how many batches to work on at once, and the threads of the runtime in this process."""
        has_slide = any(one.tiled and math.prod(one.size) > REGION_TILES * SIDE**2 for one in headers)
        jobs = math.inf if has_slide else sum(math.ceil(one.frames / JOB_PAGES) for one in headers)
        largest = max((math.prod(one.size) for one in headers if not one.tiled), default=1)
        return (self.workers, 1) if self.workers else share_cores(jobs, largest)


def run_model(
    model: Model,
    paths: Sequence[Path],
    folder: Path,
    reader: ImageReader,
    options: PipelineOptions,
    execution: Execution,
    progress: Progress,
) -> Results:
    """Write the tables and their record into `folder`. Each page is dropped once it is written."""
    began, card = time.monotonic(), model.card
    if not options.centred:
        model.check_detects()
    if not (present := find_images([path.absolute() for path in paths] if execution.cluster else paths)):
        raise SpecksError(f"There is no image in {', '.join(map(str, paths))}.")
    with ExitStack() as stack:
        workers = stack.enter_context(closing(Workers(prepare_process)))
        workers.start(execution.processes(len(present)))
        reader, present = card.reader(reader).for_inputs(present)
        journal = Journal(execution.journal, (model_digest(model.folder), reader, options), present, execution.resume)
        files = group_series(journal.files)
        reviews = reviews_of(file.path for file in files)
        sizes = {path: review.pixel_size for path, review in reviews.items()}
        headers = read_headers(sizes, reader, sizes, partial(workers.map, threads=1 + execution.processes(len(files))))

        tiles = sum(one.frames * math.ceil(math.prod(one.size) / SIDE**2) for one in headers.values())
        streams, threads = execution.streams(headers.values())
        workers.start(min(streams - 1, execution.processes(tiles)))
        if not (options.runtime or options.centred or execution.cluster) and gpu_is_faster(model, tiles, core_count()):
            options = replace(options, runtime="gpu")
        options = replace(options, runtime=choose_runtime(model, options.runtime))  # No worker may choose another.
        pipeline = Pipeline(with_checksums(model) if execution.cluster else model, options, streams, threads)
        here = partial(workers.map, threads=streams)
        stack.enter_context(opencv_threads(1 if streams > 1 else threads))
        setups = pipeline.survey_headers(headers, reader, here)
        jobs = list(plan_jobs(files, headers, setups, reviews, pipeline, reader))
        channels = dict.fromkeys(name for one in headers.values() for name in one.channels)
        columns = Columns(card.classes, card.parts, tuple(channels))

        def work(due: Sequence[Job]) -> Iterable[bytes]:
            mapper = partial(spread, execution.cluster, progress) if execution.cluster else here
            batches = in_batches(due, [job.pixels for job in due], streams)
            return chain.from_iterable(mapper(partial(scan, pipeline, reader, columns), batches))

        unreachable, timed = 0, {path for path, header in headers.items() if header.timed}
        tables = stack.enter_context(Tables(folder, *columns))
        outcomes = journal.run(jobs, (columns, options.runtime), work, progress)
        pages = in_turn(jobs, stack.enter_context(closing(outcomes)), columns, card.nms_iou)
        has_clips = bool(timed) or options.layout == "time"
        for job, rows in _with_tracks(pages, folder, columns, timed, options) if has_clips else pages:
            tables.write(rows)
            unreachable += rows.failed and not os.access(job.file.path, os.R_OK)
    run = RunRecord(
        specks_version=__version__,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        model_name=model.name,
        model=card,
        inputs=tuple(os.path.abspath(path) for path in paths),  # noqa: PTH100 (images are named after a link, not its target)
        reader=reader,
        scale=options.scale or 1,
        regions=options.regions,
        region_names=options.region_names,
        min_score=options.min_score,
        centred=options.centred,
        runtime=pipeline.network.name,
        seconds=round(time.monotonic() - began, 3),
        images=len(files),
        failed=tables.failed,
        unreachable=unreachable,
        counts=dict(zip(card.classes, tables.counts.tolist(), strict=True)),
        findings=tables.findings,
        checksums=tables.checksums | ({TRACKS: checksum(folder / TRACKS)} if has_clips else {}),
        warnings=(*_warnings(model.detector.card, tables, unreachable), *_setup_notes(tables, has_clips)),
    )
    write_stored(folder / RUN, run)
    return Results(folder, run)


def _with_tracks(
    pages: Iterable[tuple[Job, FieldRows]], folder: Path, columns: Columns, timed: set[Path], options: PipelineOptions
) -> Iterator[tuple[Job, FieldRows]]:
    """Yield the same pages with their objects' tracks, and write tracks.csv."""
    waiting = deque[tuple[Job, FieldRows]]()

    def field_of(page: tuple[Job, FieldRows]) -> Field:
        waiting.append(page)
        return columns.field(page[1], page[0].file.path, page[0].header.frames > 1)

    with track_table(folder, columns.classes) as write:
        for field in linked(map(field_of, pages), timed, options.layout == "time", write):
            job, rows = waiting.popleft()
            yield job, rows.with_tracks(field.objects.tracks.tolist())


def _warnings(detector: Card, tables: Tables, unreachable: int) -> Iterable[str]:
    if unreachable:
        yield f"{unreachable} of the images could not be reached. When they are back, run again with --resume."
    if tables.flagged:
        yield (
            f"{tables.flagged} {'image is' if tables.flagged == 1 else 'images are'} blank, out of focus or unlike "
            "those of training: see the flags in images.csv. Do not read a low count there as a negative."
        )
    if unseen := [name for name in detector.classes if name not in detector.object_sizes]:
        yield f"The model was shown no {', '.join(unseen)} in training, so it cannot count any."
    if tables.findings is not None:
        made = "1 finding" if tables.findings == 1 else f"{tables.findings:,} findings"
        yield f"Counts are of boxes, slice by slice. They make {made}: see findings.csv."


def _setup_notes(tables: Tables, has_clips: bool) -> Iterable[str]:
    """Say where the scale was inferred or is in doubt, and where overlays were left out."""
    places = defaultdict(set)
    for cell, names in tables.setups.items():
        setup = read_setup(cell)
        notes = list(setup.doubts)
        if setup.scale_source == "inferred" and setup.object_size:
            notes.append(f"The objects look about {setup.sizes_in_words()} px across. Give --size to change that.")
        elif setup.scale_source == "inferred" and setup.scale != 1:
            notes.append(f"The images are at another magnification, so --scale {setup.scale:g} was used.")
        if setup.channel_files_source in ("file", "inferred"):
            notes.append(f"The files marked {', '.join(setup.channel_files)} were read as the channels of one field.")
        speed_needs = {"--frame-rate": setup.frame_rate, "--pixel-size": setup.pixel_size}
        if has_clips and (lacking := [option for option, value in speed_needs.items() if not value]):
            notes.append(f"{TRACKS} has no speeds without {' and '.join(lacking)}.")
        if setup.overlays:
            notes.append("A stamp or a scale bar is left out of the examined area.")
        for note in notes:
            places[note].update(names)
    for note, found in places.items():
        yield f"{min(found)}{f' and {len(found) - 1} more' if len(found) > 1 else ''}: {note}"
