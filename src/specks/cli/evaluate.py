"""`specks evaluate`"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import specks
from specks.cli.terminal import TerminalProgress, say, show, show_json, show_table
from specks.labels.options import LabelOptions


def run(
    model: str,
    data: list[Path],
    /,
    *,
    split: str | None = None,
    json: bool = False,
    out: Path | None = None,
    min_score: float | None = None,
    scale: float = 1.0,
    overwrite: bool = False,
    labels: Annotated[LabelOptions, Parameter(name="*", group="Reading labels")] = LabelOptions(),
) -> int:
    """Score a model against labels.

    Args:
        model: A model's folder, or the name of a bundled model.
        data: A folder of labelled images, or its label file.
        split: train, val, test or all. The default is test, or val where there is no test.
        json: Print every figure, and the count of each image, as JSON.
        out: A folder to write the evaluation to.
        min_score: Use this in place of every stored threshold.
        scale: Resize the images by this as well.
        overwrite: Replace the evaluation at --out.
    """
    with TerminalProgress() as progress:
        result = specks.evaluate(
            model,
            data,
            split=split,
            out=out,
            min_score=min_score,
            scale=scale,
            overwrite=overwrite,
            labels=labels,
            progress=progress,
        )
    if json:
        show_json(result.to_json())
    else:
        show(f"{result.model} on {len(result.images)} images of {result.split}")
        show_table(
            ["Class", "Labelled", "Found", "AP", "AP50", "AP75", "Precision", "Recall", "F1", "Count error"],
            [
                [name, s.objects, s.found, s.ap, s.ap50, s.ap75, s.precision, s.recall, s.f1, s.count_error]
                for name, s in [*result.classes.items(), ("all", result.overall)]
            ],
        )
        s = result.overall
        show_table(
            ["AP small", "AP medium", "AP large", "False an image", "False an empty image", "Count bias"],
            [[s.ap_small, s.ap_medium, s.ap_large, s.false_per_image, s.false_per_empty_image, s.count_bias]],
            text_columns=0,
        )
    for warning in result.warnings:
        say(f"Warning: {warning}")
    for reason in result.failed.values():
        say(f"Failed: {reason}")
    return 1 if result.failed else 0
