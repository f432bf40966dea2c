"""Grad-CAM and the spread of each detection, for any `Detector`."""

import numpy as np

from specks.core import geometry
from specks.core.dataset import Sample
from specks.core.progress import Progress
from specks.images import View
from specks.inference.pipeline import Pipeline
from specks.inference.scanning import CANDIDATE_FLOOR
from specks.results.explanation import Explanation
from specks.results.setup import Setup
from specks.training import weights
from specks.training.explain.attention import attend
from specks.training.explain.scene import Scene
from specks.training.explain.spread import dropout_layers, spreads


def explain_view(
    pipeline: Pipeline,
    view: View,
    setup: Setup,
    plane: int | None,
    labels: Sample | None,
    limit: int,
    progress: Progress,
) -> Explanation:
    """Explain up to `limit` of the objects that the pipeline finds, at even steps from the highest score down."""
    model, prediction = pipeline.model, pipeline.run(view, setup)
    network = weights.load_network(model.detector)
    found = prediction.objects
    chosen = found[np.linspace(0, len(found) - 1, min(limit, len(found))).round().astype(int)]
    lit, detected = prediction.field_of_view, chosen
    scale = pipeline.scale_of(lit.view, prediction.setup)
    if model.card.renames and len(chosen):  # The maps are of the detector's scores, and so of its classes.
        raw = lit.to_frame(pipeline.detector.find(lit.view, scale, np.minimum(pipeline.cutoffs, CANDIDATE_FLOOR)))
        detected = chosen.with_columns(classes=raw.classes[geometry.ious(chosen.boxes, raw.boxes).argmax(1)])
    scene = Scene(pipeline.detector.card, view, lit, scale, detected)
    return Explanation(
        model=model.name,
        arch=model.card.arch,
        image=view.source.path.name,
        plane=plane,
        size=view.size,
        thresholds=dict(zip(model.card.classes, model.card.cutoffs(pipeline.options.min_score).tolist(), strict=True)),
        found=len(found),
        objects=chosen,
        attention=attend(network, scene, labels, progress),
        method="dropout" if dropout_layers(network) else "flips",
        spreads=spreads(network, pipeline, scene, weights.stored_plan(model.detector).augment, progress),
        warnings=[f"The image is flagged: {flag}." for flag in prediction.flags] + list(prediction.setup.doubts),
    )
