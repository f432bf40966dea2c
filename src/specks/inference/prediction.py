"""One run of a model over many images, from the list of files to the tables and their record."""

import os
import time
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from specks.core.errors import SpecksError
from specks.core.parallel import in_order, share_cores
from specks.core.progress import Progress
from specks.core.stored import write_stored
from specks.core.version import __version__
from specks.images import ImageReader, find_images
from specks.inference.card import Card
from specks.inference.cluster import spread
from specks.inference.engines import choose_engine
from specks.inference.fields import Field
from specks.inference.jobs import Job, plan_jobs
from specks.inference.journal import Journal
from specks.inference.model import Model
from specks.inference.pipeline import PipelineOptions
from specks.inference.results import RUN, Results, RunRecord
from specks.inference.scale_check import scale_advice
from specks.inference.scanning import Scanner, Search, by_file
from specks.inference.tables import Tables

PROBED_IMAGES = 3
"""The scale is checked on this many images, spread over the run."""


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
    reader = reader.suited_to((file.path for file in present), card.intensity)
    search = Search(model.folder, reader, replace(options, runtime=choose_engine(model, options.runtime)))
    journal = Journal(execution.journal, search, present, execution.resume)
    files = journal.files
    jobs = [Job(file) for file in files] if options.centred else plan_jobs(files, card, reader, options.scale)
    streams, threads = share_cores(len(jobs))
    scanner = Scanner(search, streams, threads)

    def work(due: Sequence[Job]) -> Iterable[list[Field]]:
        if execution.cluster or execution.workers:
            return spread(search, due, execution.cluster, execution.workers, progress)
        # With one stream, the second thread decodes the next file while the first is in the network.
        return in_order(scanner, due, max(streams, 2))

    probes: list[Field] = []
    unreachable = 0
    with Tables(folder, card.classes) as tables, closing(journal.run(jobs, work, progress)) as outcomes:
        for seen, fields in enumerate(by_file(jobs, outcomes, card.nms_iou, progress), 1):
            for field in fields:
                tables.add(field)
            if fields[0].failure:
                unreachable += not os.access(fields[0].sample.path, os.R_OK)
            elif seen > len(probes) * len(files) / PROBED_IMAGES:
                probes.append(fields[len(fields) // 2])

    advice = None
    if not options.centred:
        with suppress(SpecksError):  # the counts are made, and must not be lost to an image that has gone since
            samples = [field.sample for field in probes if os.access(field.sample.path, os.R_OK)]
            advice = scale_advice(scanner.pipeline, samples, reader)
    run = RunRecord(
        specks_version=__version__,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        model_name=model.name,
        model=card,
        inputs=tuple(os.path.abspath(path) for path in paths),  # noqa: PTH100 (images are named after a link, not its target)
        reader=reader,
        scale=options.scale,
        min_score=options.min_score,
        centred=options.centred,
        runtime=scanner.pipeline.network.name,
        seconds=round(time.monotonic() - began, 3),
        images=len(files),
        failed=tables.failed,
        unreachable=unreachable,
        counts=dict(zip(card.classes, tables.counts.tolist(), strict=True)),
        findings=tables.findings,
        checksums=tables.checksums,
        scale_advice=advice,
        warnings=(*filter(None, [advice]), *_warnings(model.detector.card, tables, unreachable)),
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
