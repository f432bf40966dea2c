"""Find and count objects in images."""

from collections.abc import Sequence
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING

from specks.core.errors import SpecksError
from specks.core.layouts import LayoutName
from specks.core.output import REVIEW, check_destination, check_unreserved, checkpoint_path, staged
from specks.core.progress import SILENT, Progress

if TYPE_CHECKING:
    from specks.model.folder import Model
    from specks.results.folder import Results


def predict(
    model: "str | Path | Model",
    inputs: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    min_score: float | None = None,
    pixel_size: float | None = None,
    scale: float | None = None,
    size: float | None = None,
    region: Sequence[str] = (),
    layout: LayoutName | None = None,
    channel: int | str | None = None,
    channel_files: str | None = None,
    frame_rate: float | None = None,
    plane: int | None = None,
    outlines: bool = True,
    centred: bool = False,
    limit: Sequence[str] = (),
    export: Sequence[str] = (),
    runtime: str | None = None,
    cluster: str | None = None,
    workers: int | None = None,
    corrections: str | Path | None = None,
    resume: bool = False,
    overwrite: bool = False,
    progress: Progress = SILENT,
) -> "Results":
    """Find and count objects in images.

    Writes objects.csv, images.csv, report.html and run.json, and for clips tracks.csv. An image that cannot be read
    fails by name, and the rest go on.

    Args:
        model: A model's folder, or the name of a bundled model.
        inputs: Image files, or folders of them.
        out: The folder for the results.
        min_score: Use this in place of every stored threshold.
        pixel_size: Micrometres per pixel, in place of what the files say.
        scale: Resize the images by this as well: 0.5 where objects are twice as large as in training. By default it is
            1, unless the images are plainly at another magnification.
        size: The usual size of an object in pixels, from which the scale follows.
        region: Count only inside this: X0,Y0,X1,Y1 in pixels, or the X,Y of each corner of a polygon. Several add up,
            and each has its own count in the report. NAME=X0,Y0,X1,Y1 names one.
        layout: How a specimen's images relate: separate fields, overlapping tiles, planes of focus or time points.
            It is stored for the report, which otherwise infers it.
        channel: The channel in which to find objects, by its name or its number from 0. They are measured in all.
            The default is the one that the model knows, or else all together.
        channel_files: Where each channel is a file, their marks in the names, such as w1,w2,w3; or none. By default
            they are joined where the names leave no doubt.
        frame_rate: Frames a second, in place of what the files say. It implies --layout time.
        plane: The plane of image stacks to use, from 0. The default is all.
        outlines: Outline and measure the objects. --no-outlines gives boxes only, and is faster.
        centred: Take each image as one object at its centre. Needs a model with a classifier.
        export: Also write any of masks, imagej, coco, yolo, geojson (for QuPath) and dicom-sr.
        limit: NAME=LOW,HIGH: your own limits for a normal sperm head, such as ratio=1.3,1.8. May be repeated.
        runtime: onnx, onnx-int8 or gpu. The default is the fastest.
        cluster: The address of a Dask scheduler, whose workers then do the counting.
        workers: Use this many processes. By default a large run takes every core.
        corrections: Earlier results that were reviewed. Their corrections carry over to the images that are unchanged.
        resume: Go on with a run that was killed, or that could not reach some of its images.
        overwrite: Replace earlier results, or an unfinished run, in the output folder. Their corrections carry over.
        progress: Receives messages and the share that is done.

    Returns:
        The results, with `counts` by class, the reason for each image that `failed`, and typed `fields()`.

    Example:
        >>> results = specks.predict("simulated-oocysts", "slides", "results")
        >>> print(results.counts, results.failed)
    """
    from specks.core.stored import write_stored
    from specks.images import ImageReader
    from specks.images.channels import parse_marks
    from specks.inference.journal import check_journal
    from specks.inference.pipeline import PipelineOptions
    from specks.inference.prediction import Execution, run_model
    from specks.inference.stages import with_limits
    from specks.model.folder import open_model
    from specks.reports.page import prepare
    from specks.reports.results_page import write_results_page
    from specks.results.folder import RUN, Results
    from specks.verbs.inputs import as_paths

    model, paths, out = with_limits(open_model(model), limit), as_paths(inputs), Path(out)
    reader = ImageReader(channel=channel, channel_files=parse_marks(channel_files), plane=plane, pixel_size=pixel_size)
    options = PipelineOptions(
        runtime=runtime,
        min_score=min_score,
        scale=scale,
        size=size,
        layout=layout or ("time" if frame_rate else None),
        frame_rate=frame_rate,
        centred=centred,
        outlines=outlines,
        limits=tuple(limit),
    ).within(region)
    execution = Execution(journal := checkpoint_path(out), resume, cluster, workers)
    if export:
        from specks.reports.exports import check_exports, write_exports

        check_exports(export)
    check_unreserved(out)  # The journal of a live run looks like that of a killed one.
    check_journal(journal, out, resume=resume, overwrite=overwrite)
    overwrite = overwrite or resume  # A run that could not reach some images has left results beside its journal.
    check_destination(out, "prediction", overwrite=overwrite, inputs=[*paths, model.folder])
    reviewed = Path(corrections or out)
    if corrections and not ((reviewed / RUN).is_file() and (reviewed / REVIEW).is_dir()):
        raise SpecksError(f"--corrections {reviewed} is not a folder of results that were reviewed.")
    if (out / REVIEW).is_dir() and not out.samefile(reviewed):
        raise SpecksError(f"{out} has a review of its own, which --corrections would replace. Choose another --out.")
    Thread(target=prepare, args=["results.html"]).start()  # This and loading the model are half of a cold start.
    with staged(out, "prediction", overwrite=overwrite) as folder:
        results = run_model(model, paths, folder, reader, options, execution, progress)
        run = results.run
        if export:
            run = run.model_copy(update={"warnings": (*run.warnings, *write_exports(results, export))})
            write_stored(folder / RUN, run)
        write_results_page(Results(folder, run))
        if (reviewed / REVIEW).is_dir():
            from specks.results.edits import carry_review

            progress.say(carry_review(reviewed, results.as_written(), run.inputs, folder))
    if not run.unreachable:
        journal.unlink(missing_ok=True)
    return Results(out, run)
