"""Show where a model looked, and how sure it is."""

import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from specks.core.dataset import Sample
from specks.core.errors import SpecksError, require_training
from specks.core.output import check_destination, staged
from specks.core.progress import SILENT, Progress
from specks.labels import LabelOptions, load

if TYPE_CHECKING:
    from specks.model.folder import Model
    from specks.results.explanation import Explanation

MOST_EXPLAINED = 2000


def explain(
    model: "str | Path | Model",
    image: str | Path,
    out: str | Path,
    *,
    data: str | Path | None = None,
    min_score: float | None = None,
    limit: int = 60,
    scale: float | None = None,
    runtime: str | None = None,
    overwrite: bool = False,
    labels: LabelOptions = LabelOptions(),
    progress: Progress = SILENT,
) -> "Explanation":
    """Show where a model looked, and how sure it is, for the objects that it finds in one image.

    Args:
        model: A model's folder, or the name of a bundled model.
        image: One image file.
        out: The folder for explanation.html and explanation.json.
        data: A labelled set that holds the image, to measure the share of attention on its labels.
        min_score: Use this in place of every stored threshold.
        limit: Explain at most this many detections, at even steps from the highest score to the lowest.
        scale: Resize the image by this as well. The default is inferred, as in 'specks predict'.
        runtime: One of those of 'specks predict', with the same default.
        overwrite: Replace an earlier explanation in that folder.
        labels: How to read the labels. Their pixel size, channel and plane apply to the image in any case.
        progress: Receives messages and progress.

    Returns:
        Each detection's Grad-CAM and its spread over varied passes, and the whole image's map.

    Example:
        >>> specks.explain("my-model", "field.jpg", "why", data="slides").attention.in_labels
    """
    require_training("Explaining")
    from specks.inference.loaded import open_alone
    from specks.inference.pipeline import Pipeline, PipelineOptions
    from specks.model.folder import open_model
    from specks.reports.explain_page import write_explanation
    from specks.results.explanation import DATA, PAGE

    model, image, out = open_model(model), Path(image), Path(out)
    options = PipelineOptions(runtime=runtime, min_score=min_score, scale=scale, outlines=False)
    if not 1 <= limit <= MOST_EXPLAINED:
        raise SpecksError(f"--limit must be from 1 to {MOST_EXPLAINED}, not {limit}.")
    if not image.is_file():
        raise SpecksError(f"{image} is not a file. explain takes one image.")
    inputs = [image, model.folder, *([Path(data)] if data else [])]
    check_destination(out, "explanation", overwrite=overwrite, inputs=inputs)
    reader = replace(labels.plain_reader(), pixel_size=labels.pixel_size)
    with open_alone(image, model.card.reader(reader)) as (view, setup):
        sample = None if data is None else _labels_of(image, Path(data), labels, progress)
        from specks.training.explain import explain_view

        explanation = explain_view(Pipeline(model, options), view, setup, labels.plane, sample, limit, progress)
        with staged(out, "explanation", overwrite=overwrite) as folder:
            (folder / DATA).write_text(json.dumps(explanation.to_json(), indent=1) + "\n", encoding="utf-8")
            write_explanation(folder / PAGE, explanation, view, sample)
    return explanation


def _labels_of(image: Path, data: Path, options: LabelOptions, progress: Progress) -> Sample:
    from specks.evaluation.data import say_notes

    dataset = load(data, options)
    for sample in dataset.labelled():
        if sample.path.samefile(image):
            say_notes((note for note in dataset.notes if note.file == sample.name), progress)
            return sample
    raise SpecksError(f"--data {data} has no labels for {image}. 'specks inspect' shows what it holds.")
