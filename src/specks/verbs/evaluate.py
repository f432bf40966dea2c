"""Score a model, or a second set of labels, against labels."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from specks.core.output import check_destination, staged
from specks.core.progress import SILENT, Progress
from specks.labels.options import LabelOptions

if TYPE_CHECKING:
    from specks.core.dataset import Dataset
    from specks.evaluation.results import Comparison, Evaluation
    from specks.evaluation.scoring import EvaluationOptions
    from specks.model.folder import Model

Result = TypeVar("Result", "Evaluation", "Comparison")


def evaluate(
    model: "str | Path | Model | Dataset",
    data: "str | Path | Sequence[str | Path] | Dataset",
    *,
    split: str | None = None,
    out: str | Path | None = None,
    min_score: float | None = None,
    scale: float | None = None,
    runtime: str | None = None,
    overwrite: bool = False,
    labels: LabelOptions = LabelOptions(),
    progress: Progress = SILENT,
) -> "Evaluation":
    """Score a model against labels: its boxes, outlines and classes, as far as the labels allow.

    Args:
        model: A model's folder or bundled name. Or other labels for the same images.
        data: A folder of labelled images, or its label file. Several may be given.
        split: train, val, test or all. The default is test, or val where there is no test.
        out: A folder for report.html and evaluation.json.
        min_score: Use this in place of every stored threshold.
        scale: Resize the images by this as well. The default is inferred, as in 'specks predict'.
        runtime: What runs the detector: one of those of 'specks predict', with the same default.
        overwrite: Replace an earlier evaluation in that folder.
        labels: How to read the labels.
        progress: Receives messages and progress.

    Returns:
        The figures, with their intervals, for all classes and for each.

    Example:
        >>> result = specks.evaluate("my-model", "slides")
        >>> result.overall.ap50, result.classes["egg"].recall, result.intervals["ap50"]
    """
    from specks.evaluation.scoring import EvaluationOptions

    options = EvaluationOptions(split=split, labels=labels, min_score=min_score, scale=scale, runtime=runtime)
    return _score([model], data, options, out, overwrite, progress, lambda only: only)


def compare(
    first: "str | Path | Model | Dataset",
    second: "str | Path | Model | Dataset",
    data: "str | Path | Sequence[str | Path] | Dataset",
    *,
    split: str | None = None,
    out: str | Path | None = None,
    min_score: float | None = None,
    scale: float | None = None,
    runtime: str | None = None,
    overwrite: bool = False,
    labels: LabelOptions = LabelOptions(),
    progress: Progress = SILENT,
) -> "Comparison":
    """Score two models on the same images and classes, and test each difference in pairs.

    Args:
        first: A model's folder or bundled name. Or other labels for the same images.
        second: A second model or set of labels, to compare with the first in a paired test.
        data: A folder of labelled images, or its label file. Several may be given.
        split: train, val, test or all. The default is test, or val where there is no test.
        out: A folder for report.html, evaluation.json and each one's own page.
        min_score: Use this in place of every stored threshold.
        scale: Resize the images by this as well. The default is inferred, as in 'specks predict'.
        runtime: What runs the detectors: one of those of 'specks predict', with the same default.
        overwrite: Replace an earlier evaluation in that folder.
        labels: How to read the labels.
        progress: Receives messages and progress.

    Returns:
        Both evaluations, and each figure's difference with its interval and p.

    Example:
        >>> specks.compare("my-model", "older-model", "slides").overall["f1"].p
    """
    from specks.evaluation.results import Comparison
    from specks.evaluation.scoring import EvaluationOptions

    options = EvaluationOptions(split=split, labels=labels, min_score=min_score, scale=scale, runtime=runtime)
    return _score([first, second], data, options, out, overwrite, progress, Comparison)


def _score(
    scored: "Sequence[str | Path | Model | Dataset]",
    data: "str | Path | Sequence[str | Path] | Dataset",
    options: "EvaluationOptions",
    out: str | Path | None,
    overwrite: bool,
    progress: Progress,
    combine: Callable[..., Result],
) -> Result:
    from specks.core.dataset import Dataset
    from specks.evaluation.scoring import score
    from specks.evaluation.sources import input_paths, open_scored
    from specks.verbs.inputs import as_paths

    opened, data = list(map(open_scored, scored)), data if isinstance(data, Dataset) else as_paths(data)
    if out is not None:
        inputs = input_paths(opened, data, options.labels)
        check_destination(Path(out), "evaluation", overwrite=overwrite, inputs=inputs)
    result = combine(*score(opened, data, options, progress))
    if out is not None:
        from specks.reports.evaluation_page import write_evaluation

        progress.update("Drawing the page", 0)
        with staged(Path(out), "evaluation", overwrite=overwrite) as folder:
            write_evaluation(folder, result)
    return result
