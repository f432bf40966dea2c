"""Grad-CAM and the spread of each detection, for any `Detector`."""

import numpy as np

from specks.core.dataset import Sample
from specks.core.progress import Progress
from specks.images import View
from specks.inference.pipeline import Pipeline
from specks.results.explanation import Explanation
from specks.training import weights
from specks.training.explain.attention import attend
from specks.training.explain.scene import Scene
from specks.training.explain.spread import dropout_layers, spreads


def explain_view(
    pipeline: Pipeline, view: View, plane: int | None, labels: Sample | None, limit: int, progress: Progress
) -> Explanation:
    """Explain up to `limit` of the objects that the pipeline finds, at even steps from the highest score down."""
    model, prediction, network = pipeline.model, pipeline.run(view), weights.load_network(pipeline.model)
    found = prediction.objects
    chosen = found[np.linspace(0, len(found) - 1, min(limit, len(found))).round().astype(int)]
    scene = Scene(model.card, view, pipeline.scale_of(view), chosen)
    return Explanation(
        model=model.name,
        arch=model.card.arch,
        image=view.source.path.name,
        plane=plane,
        size=view.size,
        thresholds=dict(zip(model.card.classes, pipeline.cutoffs.tolist(), strict=True)),
        found=len(found),
        objects=chosen,
        attention=attend(network, scene, labels, progress),
        method="dropout" if dropout_layers(network) else "flips",
        spreads=spreads(network, pipeline, scene, weights.stored_plan(model).augment, progress),
        warnings=[f"The image is flagged: {flag}." for flag in prediction.flags],
    )
