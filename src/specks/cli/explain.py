"""`specks explain`"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import specks
from specks.cli.terminal import TerminalProgress, say, show
from specks.labels.options import LabelOptions


def run(
    model: str,
    image: Path,
    /,
    *,
    out: Path,
    data: Path | None = None,
    min_score: float | None = None,
    limit: int = 60,
    scale: float = 1.0,
    overwrite: bool = False,
    labels: Annotated[LabelOptions, Parameter(name="*", group="Reading the image and its labels")] = LabelOptions(),
) -> None:
    """Show where a model looked, and how sure it is.

    Args:
        model: A model's folder, or the name of a bundled model.
        image: One image file.
        out: The folder for the page and the JSON.
        data: A labelled set that holds the image, to measure the share of attention on its labels.
        min_score: Use this in place of every stored threshold.
        limit: Explain at most this many detections, at even steps from the highest score to the lowest.
        scale: Resize the image by this as well.
        overwrite: Replace the explanation at --out.
    """
    from specks.inference.explanation import PAGE

    with TerminalProgress() as progress:
        result = specks.explain(
            model,
            image,
            out,
            data=data,
            min_score=min_score,
            limit=limit,
            scale=scale,
            overwrite=overwrite,
            labels=labels,
            progress=progress,
        )
    if (share := result.attention.in_labels) and share.attention is not None:
        show(
            f"{share.attention:.1%} of the attention is in labelled regions, which are {share.chance:.1%} of the area."
        )
    for warning in result.warnings:
        say(f"Warning: {warning}")
    say(f"Explained {len(result.objects)} of {result.found} detections. Open {out / PAGE}")
