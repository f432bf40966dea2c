"""Fit the linear layers of a model from examples: the detector's head, and the probes that score and name."""

import zlib
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from specks.core import geometry
from specks.core.dataset import Sample
from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.inference.crop_classifier import CropClassifier
from specks.inference.probe import LinearProbe, fit_odds
from specks.training.crop_probe import feature_scale, fit_naming
from specks.training.examples.evidence import Answer, Evidence, Glance, image_key
from specks.training.examples.head import box_logits, fit_head

STAGE_FLOOR = 0.07
MOST_EXAMPLES = 100
"""Of each class. Full training makes better use of more."""
GLANCES = 8
MOST_ROWS = 500
PENALTY = 0.05


def fit_lesson(
    evidence: Evidence, class_count: int, marked: Sequence[Sample], pool: Sequence[Sample]
) -> tuple[LinearProbe, CropClassifier, list[Glance]]:
    """Return the detector's head, the stage that follows it, and the images that were looked at."""
    examples, rejected, labels = [], [], []
    for sample, chosen in zip(marked, _chosen(marked), strict=True):
        examples += evidence.answers(sample, sample.objects.boxes[chosen])
        rejected += evidence.answers(sample, sample.rejected)
        labels.append(sample.objects.classes[chosen])
    classes = np.concatenate(labels)
    glances = _glances(evidence, marked, pool)
    unlabelled = [
        glance.cells[~geometry.contains(np.r_[sample.objects.boxes, sample.ignore], glance.centres).any(0)]
        for sample, glance in glances.items()
    ]
    cells = [[answer.cells for answer in answers] for answers in (examples, rejected)]
    head = fit_head(evidence.graph.head, *cells, np.concatenate(unlabelled))

    rows, views = _rows(examples)
    naming = fit_naming(rows, classes.repeat(views), class_count)
    existence = np.r_[np.zeros(rows.shape[1]), 1, 0]
    if rejected:
        rows, views = _rows([*examples, *rejected])
        targets = np.eye(2)[[0] * len(examples) + [1] * len(rejected)].repeat(views, 0) / views
        change = fit_odds(
            rows, targets, PENALTY, feature_scale(rows), box_logits(head, [*cells[0], *cells[1]]).repeat(views)
        )
        existence = np.r_[change.weights[:, 0], 1, change.bias]
    scoring = LinearProbe(weights=existence[:-1, None], bias=existence[-1:])
    return head, CropClassifier(probe=naming, existence=scoring), list(glances.values())


def _chosen(marked: Sequence[Sample]) -> list[np.ndarray]:
    """Tell which of each image's examples are used. The choice hardly changes as more are marked."""
    objects = Objects.join([sample.objects for sample in marked])
    finished = np.repeat([sample.labelled for sample in marked], [len(sample.objects) for sample in marked])
    order = np.lexsort(([zlib.crc32(box.tobytes()) for box in objects.boxes], finished))
    chosen = np.zeros(len(objects), bool)
    for label in np.unique(objects.classes):
        chosen[order[objects.classes[order] == label][:MOST_EXAMPLES]] = True
    return np.split(chosen, np.cumsum([len(sample.objects) for sample in marked])[:-1])


def _glances(evidence: Evidence, marked: Sequence[Sample], pool: Sequence[Sample]) -> dict[Sample, Glance]:
    """Look at a few images, spread over the folder. Those that cannot be read are passed over."""
    known = {image_key(sample): sample for sample in marked}
    spread = [known.get(image_key(sample), sample) for sample in pool[:: max(len(pool) // GLANCES, 1)]]
    glances: dict[Sample, Glance] = {}
    for sample in (*spread, *marked):
        if len(glances) < GLANCES:
            with suppress(SpecksError):
                glances[sample] = evidence.glance(sample)
    return glances


def _rows(answers: Sequence[Answer]) -> tuple[np.ndarray, int]:
    """Return the crops' features, and the rows for each. With many answers, their orientations are averaged."""
    crops = np.array([answer.crops for answer in answers])
    views = next((views for views in (8, 4) if views * len(answers) <= MOST_ROWS), 2)
    return crops.reshape(len(answers) * views, -1, crops.shape[-1]).mean(1), views
