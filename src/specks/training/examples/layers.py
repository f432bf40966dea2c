"""Fit the linear layers of a model from examples: the detector's head, and the probes that score and name."""

import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from specks.core import geometry
from specks.core.dataset import Sample
from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.inference.crop_classifier import CropClassifier
from specks.inference.probe import LinearProbe
from specks.training.examples.discriminant import fit_discriminant
from specks.training.examples.features import VIEWS, BoxFeatures, FeatureStore, UnlabelledPatch, image_key
from specks.training.examples.head import box_logits, fit_head
from specks.training.examples.rescoring import Boxes, fit_rescorer

MOST_EXAMPLES = 100
"""Of each class. Full training makes better use of more."""
PATCHES, PROPOSALS = 8, 128
"""The images that are looked at, and the unmarked proposals that are drawn from them all."""
MANY_ANSWERS = 120
"""Beyond these, half the views of each are used."""


def fit_layers(
    store: FeatureStore, class_count: int, marked: Sequence[Sample], pool: Sequence[Sample]
) -> tuple[LinearProbe, CropClassifier, list[UnlabelledPatch]]:
    """Return the detector's head, the stage that follows it, and the images that were looked at."""
    examples, rejected, labels = [], [], []
    for sample, chosen in zip(marked, _chosen(marked), strict=True):
        examples += store.box_features(sample, sample.objects.boxes[chosen])
        rejected += store.box_features(sample, sample.rejected)
        labels.append(sample.objects.classes[chosen])
    classes = np.concatenate(labels)
    patches = _patches(store, marked, pool)
    weak = [patch.drawn_outside(np.r_[one.objects.boxes, one.ignore]) for one, patch in patches.items()]
    positives, negatives = ([answer.cells for answer in answers] for answers in (examples, rejected))
    head = fit_head(store.graph.head, positives, negatives, np.concatenate(weak))

    views = len(VIEWS) // (1 + (len(examples) + len(rejected) > MANY_ANSWERS))

    def boxes_of(answers: Sequence[BoxFeatures]) -> Boxes:
        crops = np.array([answer.crops[:views] for answer in answers], np.float32)
        return Boxes(crops.reshape(-1, views, store.encoder.width), box_logits(head, [a.cells for a in answers]))

    shown, (unlabelled, finished) = boxes_of(examples), _unmarked(store, list(patches), head)
    wrong = boxes_of(rejected)
    wrong = Boxes(
        np.r_[wrong.crops, unlabelled.crops[finished].repeat(views, 1)],
        np.r_[wrong.logits, unlabelled.logits[finished]],
    )
    rescorer = fit_rescorer(shown, classes, wrong, Boxes(unlabelled.crops[~finished], unlabelled.logits[~finished]))
    naming = fit_discriminant(shown.rows, classes.repeat(views), class_count)
    return head, CropClassifier(probe=naming, existence=rescorer), list(patches.values())


def _unmarked(store: FeatureStore, samples: Sequence[Sample], head: LinearProbe) -> tuple[Boxes, np.ndarray]:
    """Return some proposals that nobody has marked, and whether each is in a finished image and so is wrong."""
    parts = []
    for sample in samples:
        boxes, logits, crops = store.proposals(sample, head, PROPOSALS // len(samples))
        free = _is_apart(boxes, np.r_[sample.objects.boxes, sample.rejected]) & _is_examined(boxes, sample)
        parts.append((crops[free, None], logits[free], np.full(free.sum(), sample.labelled)))
    crops, logits, finished = map(np.concatenate, zip(*parts, strict=True))
    return Boxes(crops, logits), finished


def _is_apart(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    return geometry.ious(boxes, others).max(1, initial=0) < geometry.SAME_OBJECT


def _is_examined(boxes: np.ndarray, sample: Sample) -> np.ndarray:
    return ~geometry.contains(sample.ignore, geometry.centres(boxes)).any(0)


def teaching(sample: Sample) -> Sample:
    """Keep the answers that teach, in the order of their places. Nothing in an ignore region does.

    Nor does a rejected box with an example over it, as when a person deletes a box to draw it better.
    """
    objects, rejected = (
        sample.objects[np.lexsort(sample.objects.boxes.T)],
        sample.rejected[np.lexsort(sample.rejected.T)],
    )
    rejected = rejected[_is_examined(rejected, sample) & _is_apart(rejected, objects.boxes)]
    return replace(sample, objects=objects[_is_examined(objects.boxes, sample)], rejected=rejected)


def _chosen(marked: Sequence[Sample]) -> list[np.ndarray]:
    """Tell which of each image's examples are used. The choice hardly changes as more are marked."""
    objects = Objects.join([sample.objects for sample in marked])
    finished = np.repeat([sample.labelled for sample in marked], [len(sample.objects) for sample in marked])
    order = np.lexsort((np.array([zlib.crc32(box.tobytes()) for box in objects.boxes]), finished))
    chosen = np.zeros(len(objects), bool)
    for label in np.unique(objects.classes):
        chosen[order[objects.classes[order] == label][:MOST_EXAMPLES]] = True
    return np.split(chosen, np.cumsum([len(sample.objects) for sample in marked])[:-1])


def _patches(store: FeatureStore, marked: Sequence[Sample], pool: Sequence[Sample]) -> dict[Sample, UnlabelledPatch]:
    """Look at a few images, spread over the folder. Those that cannot be read are passed over."""
    known = {image_key(sample): sample for sample in marked}
    spread = [known.get(image_key(sample), sample) for sample in pool[:: max(len(pool) // PATCHES, 1)]]
    patches: dict[Sample, UnlabelledPatch] = {}
    for sample in (*spread, *marked):
        if len(patches) < PATCHES:
            with suppress(SpecksError):
                patches[sample] = store.patch(sample)
    return patches
