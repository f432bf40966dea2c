"""Find and count objects in images."""

import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from specks.core.errors import SpecksError
from specks.core.output import check_destination, staged
from specks.core.progress import SILENT, Progress
from specks.core.version import __version__
from specks.images import View, find_images, settle_depth
from specks.inference.finder import Finder
from specks.inference.folder import GRAPH, Model, open_model, write_stored
from specks.inference.reading import Reading
from specks.inference.results import PAGE, RUN, Results, RunRecord
from specks.inference.runtime import OnnxNetwork
from specks.inference.scale_check import scale_advice
from specks.inference.scanning import Failure, Frame, scan
from specks.inference.streams import share_cores
from specks.inference.tables import Tables
from specks.reports.results_page import ResultsPage
from specks.verbs.inputs import Paths, as_paths, check_score

PROBED_IMAGES = 3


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
    overwrite: bool = False,
    progress: Progress = SILENT,
) -> Results:
    """Write objects.csv, images.csv, report.html and run.json to `out`.

    An image that cannot be read does not stop the run. It is listed in the result's `failed`.
    """
    model, paths, out = open_model(model), as_paths(inputs), Path(out)
    reading = Reading(channel=channel, plane=plane, pixel_size=pixel_size, zoom=scale)
    check_score(min_score)
    check_destination(out, overwrite=overwrite, inputs=[*paths, model.folder])
    with staged(out, overwrite=overwrite) as folder:
        run = write_results(model, paths, folder, reading, min_score, progress)
    return Results(out, run)


def write_results(
    model: Model,
    paths: Sequence[Path],
    folder: Path,
    reading: Reading,
    min_score: float | None,
    progress: Progress,
    notice: str | None = None,
    true_counts: Mapping[str, int] | None = None,
) -> RunRecord:
    began, card = time.monotonic(), model.card
    files = find_images(paths)
    if not files:
        raise SpecksError(f"There is no image in {', '.join(map(str, paths))}.")
    reading = replace(reading, depth=settle_depth([file.path for file in files]))
    streams, threads = share_cores(len(files))
    network = OnnxNetwork(model.folder / GRAPH, len(card.classes), threads)
    finder, cutoffs = Finder(card, network), card.cutoffs(min_score)

    page = ResultsPage(card.classes)
    counts = np.zeros(len(card.classes), int)
    failed: dict[str, str] = {}
    probed: list[Frame] = []
    volumes, flagged = False, 0
    with Tables(folder, card.classes) as tables:
        for index, outcome in enumerate(scan(finder, files, reading, cutoffs, streams)):
            if isinstance(outcome, Failure):
                failed[outcome.file.name] = outcome.reason
                tables.add_failure(outcome)
                page.add_failure(outcome.file.name, outcome.reason)
            else:
                for frame in outcome:
                    tables.add(frame)
                    number = frame.number if frame.stacked else None
                    page.add(
                        frame.file.name, number, frame.size, frame.objects, frame.flags, (frame.file.path, frame.page)
                    )
                    counts += frame.objects.counts(len(counts))
                    flagged += bool(frame.flags)
                    volumes |= frame.volume is not None
                if index >= len(probed) * len(files) / PROBED_IMAGES:
                    probed.append(outcome[len(outcome) // 2])
            progress.update("Counting", (index + 1) / len(files), f"{index + 1} of {len(files)} images")

    warnings = [advice] if (advice := scale_advice(finder, probed, reading)) else []
    if flagged:
        warnings.append(
            f"{flagged} images are blank, out of focus or unlike those of training: see the flags in images.csv. "
            "Do not read a low count in them as a negative."
        )
    if unseen := [name for name in card.classes if name not in card.object_sizes]:
        warnings.append(f"The model was shown no {', '.join(unseen)} in training, so it cannot count any.")
    if volumes:
        warnings.append(
            f"Counts are of boxes, slice by slice. They make {len(tables.findings)} findings: see findings.csv."
        )
    run = RunRecord(
        specks_version=__version__,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        model_name=model.name,
        model=card,
        inputs=tuple(str(path.resolve()) for path in paths),
        reading=reading,
        min_score=min_score,
        runtime=network.name,
        seconds=round(time.monotonic() - began, 3),
        images=len(files),
        failed=failed,
        counts=dict(zip(card.classes, counts.tolist(), strict=True)),
        findings=len(tables.findings) if volumes else None,
        warnings=tuple(warnings),
    )

    def picture(key: Any) -> AbstractContextManager[View]:
        return reading.view(key[0], key[1], card.intensity)

    page.write(
        folder / PAGE,
        picture=picture,
        title=", ".join(path.resolve().name for path in paths[:3]) + (", ..." if len(paths) > 3 else ""),
        facts=_facts(run),
        thresholds=dict(zip(card.classes, cutoffs.tolist(), strict=True)),
        warnings=warnings,
        notice=notice,
        true_counts=true_counts,
    )
    write_stored(folder / RUN, run)
    return run


def _facts(run: RunRecord) -> dict[str, str]:
    card, reading = run.model, run.reading
    facts = {
        "Model": f"{run.model_name} ({card.arch})",
        "Training data": card.credit,
        "Thresholds": "stored in the model" if run.min_score is None else "set by --min-score",
        "False alarms in validation": f"{card.validation.false_per_image:.2f} an image at the stored thresholds"
        if card.validation
        else "",
        "Pixel size": f"{reading.pixel_size:g} um, as given" if reading.pixel_size else "",
        "Scale factor": f"{reading.zoom:g}" if reading.zoom != 1 else "",
        "Bit depth": f"{reading.depth}, for 16-bit files that state none" if reading.depth else "",
        "Runtime": run.runtime,
        "Made": run.created,
    }
    return {name: value for name, value in facts.items() if value}
