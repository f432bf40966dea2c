"""`specks predict`"""

from pathlib import Path

import specks
from specks.cli.terminal import TerminalProgress, say, show_table

FAILURES_SHOWN = 20


def run(
    model: str,
    inputs: list[Path],
    /,
    *,
    out: Path,
    min_score: float | None = None,
    pixel_size: float | None = None,
    scale: float = 1.0,
    channel: int | None = None,
    plane: int | None = None,
    centred: bool = False,
    export: tuple[str, ...] = (),
    runtime: str | None = None,
    cluster: str | None = None,
    workers: int | None = None,
    resume: bool = False,
    overwrite: bool = False,
) -> int:
    """Find and count objects in images.

    Args:
        model: A model's folder, or the name of a bundled model.
        inputs: Image files, or folders of them.
        out: The folder for the results.
        min_score: Use this in place of every stored threshold.
        pixel_size: Micrometres a pixel, in place of what the files say.
        scale: Resize the images by this as well: 0.5 where objects are twice as large as in training.
        channel: The channel of multi-channel images to use, from 0.
        plane: The plane of image stacks to use, from 0. The default is all.
        centred: Take each image as one sperm head at its centre.
        export: Also write coco, yolo, geojson (for QuPath) or dicom-sr. May be repeated.
        runtime: onnx, openvino or openvino-int8. The default is the fastest that is installed.
        cluster: The address of a Dask scheduler, whose workers then do the counting.
        workers: Start a cluster of this many processes on this machine.
        resume: Go on with a run to --out that was killed.
        overwrite: Replace the results, or the unfinished run, at --out.
    """
    with TerminalProgress() as progress:
        results = specks.predict(
            model,
            inputs,
            out,
            min_score=min_score,
            pixel_size=pixel_size,
            scale=scale,
            channel=channel,
            plane=plane,
            centred=centred,
            export=export,
            runtime=runtime,
            cluster=cluster,
            workers=workers,
            resume=resume,
            overwrite=overwrite,
            progress=progress,
        )
    read = results.run.images - len(results.failed)
    if read:
        show_table(["Class", "Count"], results.counts.items())
    for warning in results.run.warnings:
        say(f"Warning: {warning}")
    for name, reason in list(results.failed.items())[:FAILURES_SHOWN]:
        say(f"Failed: {name}: {reason}")
    say(f"Counted {read} of {results.run.images} images in {results.run.seconds:.1f} s. Open {results.page}")
    return 1 if results.failed else 0
