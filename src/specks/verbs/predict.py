"""Find and count objects in images."""

import os
import time
from collections.abc import Generator, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from specks.core.errors import SpecksError
from specks.core.output import check_destination, checkpoint_path, drop_leftovers, staged
from specks.core.parallel import in_order, share_cores
from specks.core.progress import SILENT, Progress
from specks.core.stored import write_stored
from specks.core.version import __version__
from specks.images import ImageReader, View, find_images
from specks.inference.card import SPERM_HEAD
from specks.inference.cluster import check_cluster, spread
from specks.inference.engines import choose_engine
from specks.inference.jobs import Job, plan_jobs
from specks.inference.journal import Journal, check_journal
from specks.inference.model import Model, open_model
from specks.inference.pipeline import PipelineOptions
from specks.inference.results import PAGE, RUN, Results, RunRecord
from specks.inference.scale_check import scale_advice
from specks.inference.scanning import Failure, Frame, Outcome, Scanner, Search, by_file
from specks.inference.tables import Tables
from specks.reports.page import prepare
from specks.reports.results_page import ResultsPage
from specks.reports.run_summary import run_facts, run_warnings
from specks.verbs.inputs import Paths, as_paths

PROBED_IMAGES = 3


@dataclass(frozen=True)
class Running:
    """How a run is carried out."""

    cluster: str | None = None
    workers: int | None = None
    journal: Path | None = None
    resume: bool = False


def predict(
    model: str | Path | Model,
    inputs: Paths,
    out: str | Path,
    *,
    min_score: float | None = None,
    pixel_size: float | None = None,
    scale: float = 1.0,
    channel: int | None = None,
    plane: int | None = None,
    centred: bool = False,
    export: Sequence[str] = (),
    runtime: str | None = None,
    cluster: str | None = None,
    workers: int | None = None,
    resume: bool = False,
    overwrite: bool = False,
    progress: Progress = SILENT,
) -> Results:
    """Write objects.csv, images.csv, report.html and run.json to `out`.

    An image that cannot be read does not stop the run. It is listed in the result's `failed`.
    """
    model, paths, out = open_model(model), as_paths(inputs), Path(out)
    reader = ImageReader(channel=channel, plane=plane, pixel_size=pixel_size)
    options = PipelineOptions(runtime=runtime, min_score=min_score, scale=scale, centred=centred)
    check_cluster(cluster, workers)
    if export:
        from specks.reports.exports import check_exports, write_exports

        check_exports(export)
    check_destination(out, "prediction", overwrite=overwrite, inputs=[*paths, model.folder])
    journal = checkpoint_path(out)
    check_journal(journal, out, resume=resume, overwrite=overwrite)
    if journal.exists():
        drop_leftovers(out)
    running = Running(cluster, workers, journal, resume)
    with staged(out, "prediction", overwrite=overwrite) as folder:
        run = write_results(model, paths, folder, reader, options, progress, running=running)
        if export:
            run = run.model_copy(update={"warnings": (*run.warnings, *write_exports(Results(folder, run), export))})
            write_stored(folder / RUN, run)
    journal.unlink(missing_ok=True)
    return Results(out, run)


def write_results(
    model: Model,
    paths: Sequence[Path],
    folder: Path,
    reader: ImageReader,
    options: PipelineOptions,
    progress: Progress,
    notice: str | None = None,
    true_counts: Mapping[str, int] | None = None,
    running: Running = Running(),
) -> RunRecord:
    began, card = time.monotonic(), model.card
    files = find_images(paths)
    if not files:
        raise SpecksError(f"There is no image in {', '.join(map(str, paths))}.")
    reader = reader.suited_to((file.path for file in files), card.intensity)
    jobs = [Job(file) for file in files] if options.centred else plan_jobs(files, card, reader, options.scale)
    search = Search(model.folder, reader, replace(options, runtime=choose_engine(model, options.runtime)))
    with ThreadPoolExecutor(1) as pool:  # together these are half of a cold start
        loading = pool.submit(Scanner, search, *share_cores(len(jobs)))
        prepare("results.html")
        scanner = loading.result()

    tally = _Tally(
        ResultsPage(card.classes, heads=card.arch == SPERM_HEAD), np.zeros(len(card.classes), int), len(files)
    )
    with (
        Tables(folder, card.classes, bool(card.stages)) as tables,
        closing(_work(scanner, search, jobs, running, progress)) as work,
    ):
        for outcome in by_file(jobs, work, card.nms_iou):
            tally.add(outcome, tables)

    findings = len(tables.findings) if tally.volumes else None
    advice = None if options.centred else scale_advice(scanner.pipeline, tally.probed, reader)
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
        failed=tally.failed,
        counts=dict(zip(card.classes, tally.counts.tolist(), strict=True)),
        findings=findings,
        scale_advice=advice,
        warnings=(*filter(None, [advice]), *run_warnings(model.detector.card, tally.flagged, findings)),
    )

    def picture(key: Any) -> AbstractContextManager[View]:
        return reader.view(key[0], key[1])

    tally.page.write(
        folder / PAGE,
        picture=picture,
        title=paths[0].resolve().name + f" and {len(paths) - 1} more" * (len(paths) > 1),
        facts=run_facts(run),
        thresholds=dict(zip(card.classes, card.cutoffs(options.min_score).tolist(), strict=True)),
        warnings=run.warnings,
        notice=notice,
        true_counts=true_counts,
    )
    write_stored(folder / RUN, run)
    return run


def _work(
    scanner: Scanner, search: Search, jobs: Sequence[Job], running: Running, progress: Progress
) -> Generator[Outcome, None, None]:
    def work(due: Sequence[Job]) -> Iterable[Outcome]:
        if running.cluster or running.workers:
            return spread(search, due, running.cluster, running.workers, progress)
        # With one stream, the second thread decodes the next file while the first is in the network.
        return in_order(scanner, due, max(share_cores(len(jobs))[0], 2))

    journal = running.journal and Journal(running.journal, search, jobs, running.resume)
    if journal and journal.finished:
        progress.say(f"Going on after {journal.finished} of {len(jobs)} images or regions.")
    for index, outcome in enumerate(journal.outcomes(work) if journal else work(jobs), 1):
        progress.update("Counting", index / len(jobs), f"{index} of {len(jobs)}")
        yield outcome


@dataclass
class _Tally:
    """What is kept of the outcomes as they pass on their way to the tables."""

    page: ResultsPage
    counts: np.ndarray
    files: int
    seen: int = 0
    flagged: int = 0
    volumes: bool = False
    failed: dict[str, str] = field(default_factory=dict)
    probed: list[Frame] = field(default_factory=list)

    def add(self, outcome: Outcome, tables: Tables) -> None:
        self.seen += 1
        if isinstance(outcome, Failure):
            self.failed[outcome.file.name] = outcome.reason
            tables.add_failure(outcome)
            self.page.add_failure(outcome.file.name, outcome.reason)
            return
        for frame in outcome:
            tables.add(frame)
            number = frame.number if frame.stacked else None
            self.page.add(
                frame.file.name, number, frame.size, frame.objects, frame.flags, (frame.file.path, frame.page)
            )
            self.counts += frame.objects.counts(len(self.counts))
            self.flagged += bool(frame.flags)
            self.volumes |= frame.volume is not None
        if self.seen > len(self.probed) * self.files / PROBED_IMAGES:
            self.probed.append(outcome[len(outcome) // 2])
