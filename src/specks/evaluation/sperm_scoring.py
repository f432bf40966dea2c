"""The second stage against labelled heads. It is told where a head is, and nothing of its outline or direction."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from specks.core.measure import Shape
from specks.evaluation.sperm_examples import SpermExample
from specks.inference.sperm.analyser import NOT_A_HEAD, SpermHead
from specks.inference.sperm.spots import Spot, Window
from specks.labels import sperm_names as names
from specks.metrics.classification import Classification, score_classes
from specks.metrics.outlines import axis_error, dice, hausdorff, square_iou

TURNS = 20
SHIFT = 0.1
"""The paper's test moves a crop by up to this share of its side."""

Answers = Sequence[tuple[str, SpermHead | None]]
"""For each head, the name in its label and what the model made of it."""


@dataclass(frozen=True)
class OutlineScores:
    """Means over the heads that are clear of the frame. One with no outline found has a Dice and an IoU of 0."""

    heads: int
    dice: float
    hausdorff_px: float | None
    box_iou: float
    angle_error_deg: float | None
    polarity: float | None
    """The share of heads with a marked acrosome whose direction is within 90 degrees of it."""
    polarity_heads: int


@dataclass(frozen=True)
class ClassScores:
    classes: tuple[str, ...]
    scores: Classification


def score_outlines(examples: Sequence[SpermExample], heads: Sequence[SpermHead | None]) -> OutlineScores | None:
    overlaps, errors, pointed = [], [], []
    for example, head in zip(examples, heads, strict=True):
        if example.outline is None or example.cut or names.is_not_a_head(example.name):
            continue
        true, to_image = Shape.of(example.outline), example.spot.to_image
        overlaps.append((dice(head.outline, example.outline), square_iou(head.square, true.square)) if head else (0, 0))
        if head:
            distance = hausdorff(to_image(head.outline), to_image(example.outline))
            errors.append((distance, axis_error(head.measures.axis, true.axis)))
        if example.acrosome is not None:
            pointed.append(head is not None and head.measures.axis @ example.acrosome > 0)
    if not overlaps:
        return None
    (overlap, iou), (far, angle) = np.mean(overlaps, 0).tolist(), np.mean(errors, 0).tolist() if errors else (None,) * 2
    return OutlineScores(
        len(overlaps), overlap, far, iou, angle, float(np.mean(pointed)) if pointed else None, len(pointed)
    )


def answer(head: SpermHead | None) -> int:
    """The index of its class, or -1 where it is unclassified."""
    return -1 if head is None or head.reason or head.probabilities is None else int(head.probabilities.argmax())


def score_names(answers: Answers, known: Sequence[str], classes: Sequence[str]) -> ClassScores | None:
    """In the labels' own `classes`, which may be coarser than those `known` to the model, as `abnormal` is."""
    if not answers:
        return None
    table = np.array([names.allowed(name, known) for name in classes])

    def given(head: SpermHead | None) -> int:
        rejected = head is None or head.reason == NOT_A_HEAD  # which is the table's last column
        fitting = np.flatnonzero(table[:, answer(head)]).tolist() if rejected or answer(head) >= 0 else []
        return min(fitting, key=lambda row: table[row].sum(), default=len(classes))

    true = [classes.index(name) for name, _ in answers]
    return ClassScores(tuple(classes), score_classes(true, [given(head) for _, head in answers], len(classes)))


def score_normal(answers: Answers, known: Sequence[str]) -> Classification | None:
    """Normal (the first row) against every other class, among what is labelled a head."""
    normal = names.allowed("normal", known)
    pairs = [
        (int(names.key(name) != "normal"), 2 if answer(head) < 0 else int(not normal[answer(head)]))
        for name, head in answers
        if not names.is_not_a_head(name)
    ]
    return (
        score_classes([true for true, _ in pairs], [said for _, said in pairs], 2) if pairs and normal.any() else None
    )


def turned(spot: Spot, seed: int) -> list[Spot]:
    """The paper's test: copies at any angle and shifted, with reflection padding."""
    rng, side, copies = np.random.default_rng(seed), max(spot.pixels.shape[:2]), []
    for angle in rng.uniform(0, 2 * math.pi, TURNS):
        centre = spot.window.centre + rng.uniform(-SHIFT, SHIFT, 2) * side
        window = Window(centre, side, np.array([math.cos(angle), math.sin(angle)]))
        copies.append(Spot.centred(window.cut(spot.pixels, side, "reflect")))
    return copies
