"""What each phase learns from: the heads of several sets and of the simulator, each for the labels that it has."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from specks.core.measure import Shape
from specks.core.raster import coverage
from specks.inference.probe import fit_probe
from specks.inference.sperm.analyser import Analyser
from specks.inference.sperm.parts import CLEAR_STAIN
from specks.inference.sperm.shape import KnownShapes, shape_features
from specks.inference.sperm.spots import HEAD_SHARE, Window
from specks.labels import sperm_names as names
from specks.training.sperm.crops import LabelledCrop
from specks.training.sperm.examples import SpermExample

MARKED = 0.7
"""The weight, in the first phase, of heads outlined in the data. SAM's and the simulator's share the rest."""
FILLERS, FILLER_SHARE = 100, 0.05
"""The most heads of no class, and the most pieces of debris, that the classifier sees; and the weight of each kind."""
SHAPE_PENALTY = 3


def some(examples: Sequence[SpermExample], most: int) -> list[SpermExample]:
    """Pick examples at even steps, so that every class of a set is among them."""
    return [examples[index] for index in np.linspace(0, len(examples), min(most, len(examples)), False, dtype=int)]


def paler_end(pixels: np.ndarray, outline: np.ndarray) -> np.ndarray | None:
    """The way to the acrosome, which every usual stain leaves paler than the nucleus. None where that is unclear."""
    window = Window.on(Shape.of(outline))
    grey, inside = cv2.cvtColor(window.cut(pixels, 48), cv2.COLOR_RGB2GRAY), coverage(window.inward(outline), 48) > 0.75
    if not (inside[:, :22].any() and inside[:, 26:].any()):
        return None
    lead = grey[:, 26:][inside[:, 26:]].mean() - grey[:, :22][inside[:, :22]].mean()
    contrast = np.median(grey[~inside]) - grey[inside].mean()
    return window.axis * np.sign(lead) if abs(lead) > CLEAR_STAIN * contrast > 0 else None


def outline_entries(
    sets: Sequence[Sequence[SpermExample]], drawn: Sequence[SpermExample], simulated: Sequence[SpermExample]
) -> list[LabelledCrop]:
    """A set with no acrosome marked takes its polarity from the stain, and so do the outlines that SAM drew."""

    def pointed(examples: Sequence[SpermExample]) -> list[SpermExample]:
        if any(example.acrosome is not None for example in examples):
            return list(examples)
        return [
            e if e.outline is None or e.cut else replace(e, acrosome=paler_end(e.spot.pixels, e.outline))
            for e in examples
        ]

    marked = [example for examples in sets for example in pointed(examples)]
    groups = (marked, MARKED), (pointed(drawn), (1 - MARKED) / 2), (simulated, (1 - MARKED) / 2)
    return [entry for examples, share in groups for entry in _entries([e for e in examples if e.is_head], share)]


def fillers(sets: Sequence[Sequence[SpermExample]], simulated: Sequence[SpermExample]) -> list[SpermExample]:
    """Heads of no class and simulated debris, from which "not a head" is learnt whatever the data holds."""
    unnamed = [example for examples in sets for example in examples if example.name is None]
    kinds = unnamed, [e for e in simulated if e.is_head], [e for e in simulated if not e.is_head]
    return [example for kind in kinds for example in some([e for e in kind if not e.cut], FILLERS)]


def named(examples: Sequence[SpermExample]) -> list[SpermExample]:
    return [example for example in examples if example.name is not None and not example.cut]


def posed(examples: Sequence[SpermExample], analyser: Analyser) -> list[SpermExample]:
    """Give examples the network's outline and direction. Where it finds none, as on background, an oval stands in."""
    turn = np.linspace(0, 2 * np.pi, 32, endpoint=False)
    oval = HEAD_SHARE * np.column_stack([np.cos(turn), 0.6 * np.sin(turn)])
    return [
        replace(example, outline=head.outline, acrosome=head.measures.axis)
        if head
        else replace(example, outline=example.spot.window.outward(oval), acrosome=None)
        for example, head in zip(examples, analyser.analyse([example.spot for example in examples]), strict=True)
    ]


def class_entries(
    sets: Sequence[Sequence[SpermExample]], filling: Sequence[SpermExample], classes: Sequence[str]
) -> list[LabelledCrop]:
    """Weigh posed examples, so that every class of every set is drawn equally often."""
    groups = defaultdict(list)
    for number, examples in enumerate(sets):
        for example in examples:
            groups[number, example.name].append(example)
    entries = [entry for group in groups.values() for entry in _entries(group, 1 / len(groups), classes)]
    for heads in (True, False):
        entries += _entries([example for example in filling if example.is_head == heads], FILLER_SHARE, classes)
    return entries


def fit_shapes(examples: Sequence[SpermExample], classes: Sequence[str] = ()) -> KnownShapes:
    """Describe the shapes of the posed heads that have a class or, if none has, of all.

    If each of `classes` has heads of its own, a logistic regression on their shapes is fitted too.
    """
    heads = [example for example in examples if example.is_head]
    outlined = [(e.outline, e.acrosome, e.name) for e in named(heads) or heads if e.outline is not None]
    table = np.array([shape_features(ring, Shape.of(ring, way)) for ring, way, _ in outlined])
    shapes = KnownShapes.fit(table)
    targets = np.array([names.allowed(name, classes)[:-1] for *_, name in outlined], float)
    targets *= targets.sum(1, keepdims=True) == 1
    if len(classes) < 2 or not targets.any(0).all():
        return shapes
    balanced = targets * targets.sum() / len(classes) / targets.sum(0)
    probe = fit_probe(table - shapes.mean, balanced, SHAPE_PENALTY, scale=table.std(0) + 0.01, steps=100)
    weights = np.column_stack([probe.weights.T, probe.bias]).astype(float).round(6)
    return shapes.model_copy(update={"weights": tuple(map(tuple, weights.tolist()))})


def usual_length(examples: Sequence[SpermExample]) -> float:
    """Return the median head length, in image pixels."""
    outlines = (example.spot.to_image(example.outline) for example in examples if example.outline is not None)
    return float(np.median([Shape.of(ring).length for ring in outlines]))


def _entries(examples: Sequence[SpermExample], share: float, classes: Sequence[str] = ()) -> list[LabelledCrop]:
    outlined = [(example, example.outline) for example in examples if example.outline is not None]
    return [
        LabelledCrop(e.spot.pixels, outline, e.acrosome, share / len(outlined), names.allowed(e.name, classes))
        for e, outline in outlined
    ]
