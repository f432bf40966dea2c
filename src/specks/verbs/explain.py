"""Show where a model looked, and how sure it is."""

import json
from pathlib import Path

import numpy as np

from specks.core.dataset import Sample
from specks.core.errors import SpecksError, require_training
from specks.core.output import check_destination, staged
from specks.core.progress import SILENT, Progress
from specks.images import ImageReader
from specks.inference.explanation import DATA, PAGE, Explanation
from specks.inference.model import Model, open_model
from specks.inference.pipeline import Pipeline, PipelineOptions
from specks.labels import LabelOptions, load
from specks.reports.explain_page import write_explanation
from specks.verbs.inputs import say_notes

MOST_EXPLAINED = 2000


def explain(
    model: str | Path | Model,
    image: str | Path,
    out: str | Path,
    *,
    data: str | Path | None = None,
    min_score: float | None = None,
    limit: int = 60,
    scale: float = 1.0,
    runtime: str | None = None,
    overwrite: bool = False,
    labels: LabelOptions = LabelOptions(),
    progress: Progress = SILENT,
) -> Explanation:
    """Write explanation.html and explanation.json to `out`, for the objects that `predict` finds in `image`.

    `data` is a labelled set that holds the image. The pixel size, channel and plane of `labels` apply without it too.
    Of more than `limit` detections, that many are taken at even steps from the highest score to the lowest.
    """
    require_training("Explaining")
    model, image, out = open_model(model).detector, Path(image), Path(out)
    if not 1 <= limit <= MOST_EXPLAINED:
        raise SpecksError(f"--limit must be from 1 to {MOST_EXPLAINED}, not {limit}.")
    if not image.is_file():
        raise SpecksError(f"{image} is not a file. explain takes one image.")
    check_destination(
        out, "explanation", overwrite=overwrite, inputs=[image, model.folder, *([Path(data)] if data else [])]
    )
    pipeline = Pipeline(model, PipelineOptions(runtime=runtime, min_score=min_score, scale=scale))
    card, cutoffs = model.card, pipeline.cutoffs
    reader = ImageReader(channel=labels.channel, plane=labels.plane, pixel_size=labels.pixel_size)
    reader = reader.suited_to([image], card.intensity)
    with reader.open(image) as source:
        if source.frames > 1:
            raise SpecksError(f"{image} has {source.frames} planes. Choose one with --plane, counted from 0.")
        sample = None if data is None else _labels_of(image, Path(data), labels, progress)

        from specks.training.explain.attention import attend
        from specks.training.explain.scene import Scene
        from specks.training.explain.spread import dropout_layers, spreads
        from specks.training.weights import load_network, stored_plan

        network = load_network(model)
        view = reader.view_of(source)
        prediction, factor = pipeline.run(view), pipeline.scale_of(view)
        found = prediction.objects
        chosen = found[np.linspace(0, len(found) - 1, min(limit, len(found))).round().astype(int)]
        scene = Scene(card, view, factor, chosen)
        explanation = Explanation(
            model=model.name,
            arch=card.arch,
            image=image.name,
            plane=reader.plane,
            size=view.size,
            thresholds=dict(zip(card.classes, cutoffs.tolist(), strict=True)),
            found=len(found),
            objects=chosen,
            attention=attend(network, scene, sample, progress),
            method="dropout" if dropout_layers(network) else "flips",
            spreads=spreads(network, scene, stored_plan(model).augment, cutoffs, progress),
            warnings=[f"The image is flagged: {flag}." for flag in prediction.flags],
        )
        with staged(out, "explanation", overwrite=overwrite) as folder:
            (folder / DATA).write_text(json.dumps(explanation.to_json(), indent=1) + "\n", encoding="utf-8")
            write_explanation(folder / PAGE, explanation, view, sample)
    return explanation


def _labels_of(image: Path, data: Path, options: LabelOptions, progress: Progress) -> Sample:
    dataset = load(data, options)
    for sample in dataset.labelled():
        if sample.path.samefile(image):
            say_notes((note for note in dataset.notes if note.file == sample.name), progress)
            return sample
    raise SpecksError(f"--data {data} has no labels for {image}. 'specks inspect' shows what it holds.")
