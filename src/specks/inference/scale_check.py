"""Notice when images of unknown pixel size show objects far from the size that a model knows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from specks.core import geometry
from specks.core.dataset import Sample
from specks.core.objects import Objects
from specks.images import ImageReader
from specks.inference.card import MOST_ENLARGEMENT, Card
from specks.inference.pipeline import Pipeline
from specks.inference.tiling import Tile, working_size

ZOOMS = (1 / 4, 1 / 2, 2, 4)
ZOOM_GAP = 1.5
"""Real objects come within this factor of their usual size at one of the zooms."""
SURE_SHARE = 0.8
"""Of the model's precision in validation: the least mean score of real objects."""
PROBE_SIDE = 384
"""In working pixels. Only the middle of an image is tried, which bounds the cost."""
FAR_OFF = 1.35
FEWEST_OBJECTS = 4


def scale_advice(pipeline: Pipeline, samples: Sequence[Sample], reader: ImageReader) -> str | None:
    """At the wrong scale a detector finds little, so the sizes of what it found are not enough: try other scales."""
    finder, card, scale = pipeline.detector, pipeline.detector.card, pipeline.options.scale
    samples = [sample for sample in samples if not (sample.pixel_size and card.pixel_size)]
    if not samples:
        return None
    factors = [card.factor(sample.width, sample.height, sample.pixel_size, scale) for sample in samples]
    cutoffs = card.cutoffs().clip(0.5)
    # A second stage has divided the detector's one class.
    detected = [replace(f.objects, classes=f.objects.classes.clip(0, len(cutoffs) - 1)) for f in samples]
    confident = [objects[objects.scores >= cutoffs[objects.classes]] for objects in detected]
    ratios = np.concatenate([_size_ratios(card, f, factor) for f, factor in zip(confident, factors, strict=True)])
    best_gain, usual_score = 0.0, SURE_SHARE * ((card.validation and card.validation.precision) or 0)
    for zoom in ZOOMS:
        before = after = 0.0
        probed = []
        for sample, found, factor in zip(samples, confident, factors, strict=True):
            if factor * zoom > MOST_ENLARGEMENT:
                continue
            tile = _middle((sample.width, sample.height), factor * zoom)
            with reader.view_sample(sample) as view:
                tried = finder.find_in_tile(tile, view.read(tile.region, tile.size), cutoffs.min())
            scores = card.calibration(tried.scores)
            sure = scores >= cutoffs[tried.classes]
            after += scores[sure].sum()
            # A magnified probe covers so little that it may by chance hold none of the objects found already.
            before += max(_score_in(tile, found), _score_in(_middle((sample.width, sample.height), factor), found) / 4)
            probed += _size_ratios(card, tried[sure], factor).tolist()
        if len(probed) < FEWEST_OBJECTS or after <= 2 * before or after - before <= best_gain:
            continue
        # Magnified debris is found too, but at the wrong size and less surely than real objects are.
        if 1 / ZOOM_GAP < np.median(probed) * zoom < ZOOM_GAP and after / len(probed) >= usual_score:
            best_gain, ratios = after - before, np.array(probed)
    if len(ratios) < FEWEST_OBJECTS or 1 / FAR_OFF < (ratio := float(np.median(ratios))) < FAR_OFF:
        return None
    remedy = "Give the images' --pixel-size in micrometres, or try" if card.pixel_size else "Try"
    return (
        f"The objects look about {ratio:.2g} times the size that this model was trained on, so counts may be wrong. "
        f"{remedy} --scale {scale / ratio:.2g}."
    )


def _score_in(tile: Tile, found: Objects) -> float:
    return float(found.scores[geometry.contains(np.array([tile.region]), geometry.centres(found.boxes))[0]].sum())


def _size_ratios(card: Card, found: Objects, factor: float) -> np.ndarray:
    usual = np.array([card.object_sizes.get(name, np.nan) for name in card.classes])
    ratios = geometry.sizes(found.boxes) * factor / usual[found.classes]
    return ratios[~np.isnan(ratios)]


def _middle(size: tuple[int, int], factor: float) -> Tile:
    width, height = (min(side, round(PROBE_SIDE / factor)) for side in size)
    left, top = (size[0] - width) // 2, (size[1] - height) // 2
    everything = (-np.inf, -np.inf, np.inf, np.inf)
    return Tile((left, top, left + width, top + height), working_size(width, height, factor), everything)
