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
from specks.inference.probe import LinearProbe
from specks.training.examples.discriminant import fit_discriminant
from specks.training.examples.evidence import VIEWS, Answer, Evidence, Glance, image_key
from specks.training.examples.existence import Boxes, fit_existence
from specks.training.examples.head import OBJECTNESS, box_logits, fit_head

MOST_EXAMPLES = 100
"""Of each class. Full training makes better use of more."""
GLANCES, PROPOSALS = 8, 128
"""The images that are looked at, and the unmarked proposals that are drawn from them all."""
MANY_ANSWERS = 120
"""Beyond these, half the views of each are used."""
SAME_OBJECT = 0.3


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
    weak = [glance.drawn_outside(np.r_[one.objects.boxes, one.ignore]) for one, glance in glances.items()]
    positives, negatives = ([answer.cells for answer in answers] for answers in (examples, rejected))
    head = fit_head(evidence.graph.head, positives, negatives, np.concatenate(weak))

    views = len(VIEWS) // (1 + (len(examples) + len(rejected) > MANY_ANSWERS))

    def boxes_of(answers: Sequence[Answer]) -> Boxes:
        crops = np.array([answer.crops[:views] for answer in answers], np.float32)
        return Boxes(crops.reshape(-1, views, evidence.encoder.width), box_logits(head, [a.cells for a in answers]))

    shown, (unlabelled, finished) = boxes_of(examples), _unmarked(evidence, list(glances), head)
    wrong = boxes_of(rejected)
    wrong = Boxes(
        np.r_[wrong.crops, unlabelled.crops[finished].repeat(views, 1)],
        np.r_[wrong.logits, unlabelled.logits[finished]],
    )
    existence = fit_existence(shown, classes, wrong, Boxes(unlabelled.crops[~finished], unlabelled.logits[~finished]))
    naming = fit_discriminant(shown.rows, classes.repeat(views), class_count)
    return head, CropClassifier(probe=naming, existence=existence), list(glances.values())


def _unmarked(evidence: Evidence, samples: Sequence[Sample], head: LinearProbe) -> tuple[Boxes, np.ndarray]:
    """Return some proposals that nobody has marked, and whether each is in a finished image and so is wrong."""
    parts = []
    for sample in samples:
        found = evidence.proposals(sample, head, PROPOSALS // len(samples))
        free = geometry.ious(found.boxes, np.r_[sample.objects.boxes, sample.rejected]).max(1, initial=0) < SAME_OBJECT
        free &= ~geometry.contains(sample.ignore, geometry.centres(found.boxes)).any(0)
        logits = head(found.cells[free])[:, OBJECTNESS]
        parts.append((found.crops[free, None], logits, np.full(len(logits), sample.labelled)))
    crops, logits, finished = map(np.concatenate, zip(*parts, strict=True))
    return Boxes(crops, logits), finished


def _chosen(marked: Sequence[Sample]) -> list[np.ndarray]:
    """Tell which of each image's examples are used. The choice hardly changes as more are marked."""
    objects = Objects.join([sample.objects for sample in marked])
    finished = np.repeat([sample.labelled for sample in marked], [len(sample.objects) for sample in marked])
    order = np.lexsort((np.array([zlib.crc32(box.tobytes()) for box in objects.boxes]), finished))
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
