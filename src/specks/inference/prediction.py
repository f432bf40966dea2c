"""One run of a model over many images, from the list of files to the tables and their record."""

import math
import os
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from specks.core.errors import SpecksError
from specks.core.output import checksum
from specks.core.parallel import MOST_STREAMS, in_order, opencv_threads, share_cores
from specks.core.progress import Progress
from specks.core.stored import write_stored
from specks.core.version import __version__
from specks.images import ImageReader, find_images, group_series
from specks.inference.cluster import spread
from specks.inference.jobs import JOB_PAGES, REGION_TILES, Job, plan_jobs
from specks.inference.journal import Journal
from specks.inference.pipeline import PipelineOptions
from specks.inference.runtime import choose_runtime
from specks.inference.scanning import Scanner, Search, in_turn
from specks.inference.survey import read_headers
from specks.inference.tiling import SIDE
from specks.model.card import Card
from specks.model.folder import Model
from specks.results.fields import Field
from specks.results.folder import RUN, Results, RunRecord
from specks.results.tables import Tables
from specks.results.tracks import TRACKS, linked, track_table


@dataclass(frozen=True)
class Execution:
    """Where a run's work is done, and whether it goes on from an earlier one. Neither changes its results."""

    journal: Path
    resume: bool = False
    cluster: str | None = None
    workers: int | None = None


def run_model(
    model: Model,
    paths: Sequence[Path],
    folder: Path,
    reader: ImageReader,
    options: PipelineOptions,
    execution: Execution,
    progress: Progress,
) -> Results:
    """Write the tables and their record into `folder`. Each field is dropped once it is written."""
    began, card = time.monotonic(), model.card
    if not options.centred:
        model.check_detects()
    if not (present := find_images(paths)):
        raise SpecksError(f"There is no image in {', '.join(map(str, paths))}.")
    reader, present = card.reader(reader).for_inputs(present)
    search = Search(model.folder, reader, replace(options, runtime=choose_runtime(model, options.runtime)))
    journal = Journal(execution.journal, search, present, execution.resume)
    few = read_headers((file.path for file in present), reader, {}).values() if len(present) < 2 * MOST_STREAMS else ()
    has_slide = any(header.tiled and math.prod(header.size) > REGION_TILES * SIDE**2 for header in few)
    streams, threads = share_cores(
        math.inf if has_slide else max(len(present), sum(one.frames for one in few) / JOB_PAGES)
    )
    scanner, files = Scanner(search, streams, threads), group_series(journal.files)
    jobs = plan_jobs(files, scanner.pipeline, reader)

    def work(due: Sequence[Job]) -> Iterable[list[Field]]:
        if execution.cluster or execution.workers:
            return spread(search, due, execution.cluster, execution.workers, progress)
        # The spare thread keeps the cores busy while another waits for a file or for Python's lock.
        return in_order(scanner, due, streams + 1)

    unreachable, timed = 0, {job.file.path for job in jobs if job.timed}
    has_clips = bool(timed) or options.layout == "time"
    with (
        opencv_threads(1 if streams > 1 else threads),
        Tables(folder, card.classes, card.parts, (job.setup for job in jobs)) as tables,
        closing(journal.run(jobs, work, progress)) as outcomes,
        track_table(folder, card.classes) if has_clips else nullcontext(lambda _: None) as write_track,
    ):
        fields = in_turn(jobs, outcomes, card.nms_iou)
        for field in linked(fields, timed, options.layout == "time", write_track):
            tables.add(field)
            if field.failure:
                unreachable += not os.access(field.sample.path, os.R_OK)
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
        runtime=scanner.pipeline.network.name,
        seconds=round(time.monotonic() - began, 3),
        images=len(files),
        failed=tables.failed,
        unreachable=unreachable,
        counts=dict(zip(card.classes, tables.counts.tolist(), strict=True)),
        findings=tables.findings,
        checksums=tables.checksums | ({TRACKS: checksum(folder / TRACKS)} if has_clips else {}),
        warnings=(
            *_warnings(model.detector.card, tables, unreachable),
            *_setup_notes(tables, has_clips),
        ),
    )
    write_stored(folder / RUN, run)
    return Results(folder, run)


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
    for setup, names in tables.setups.items():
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
