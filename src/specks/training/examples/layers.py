"""Fit the linear layers of a model from examples: the detector's head, and the probes that score and name."""

import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from specks.core import geometry
from specks.core.dataset import Sample
from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.inference.crop_classifier import CropClassifier
from specks.inference.probe import LinearProbe
from specks.labels.edits.patches import REPEAT_IOU
from specks.metrics.calibration import logit
from specks.model.ood import ImageStatistics
from specks.training.examples.discriminant import fit_discriminant
from specks.training.examples.features import PROPOSAL_FLOOR, VIEWS, BoxFeatures, FeatureStore, SearchWindow, image_key
from specks.training.examples.head import box_logits, fit_head
from specks.training.examples.rescoring import Boxes, fit_rescorer, proposal_floor

MOST_EXAMPLES = 100
"""Of each class. Full training makes better use of more."""
FINISHED_PARTS, UNLABELLED_IMAGES = 12, 6
"""The most of each that a fit looks at."""
UNLABELLED_SIDE, DRAWN_CELLS, DRAWN_PROPOSALS = 400, 250, 16
"""Of each unlabelled image, in working pixels. A finished part gives up to twice as many proposals."""


@dataclass(frozen=True, eq=False)
class _Seen:
    """A window on a part of an image. In a finished part, whatever is not marked is background."""

    sample: Sample
    part: np.ndarray
    window: SearchWindow

    def examines(self, points: np.ndarray) -> np.ndarray:
        return geometry.contains(self.part[None], points)[0] & ~geometry.contains(self.sample.ignore, points).any(0)

    def free_cells(self, most: int | None = None) -> np.ndarray:
        """Return the indices of the window's cells that lie in the part and in no example, or of a draw of `most`."""
        places = self.window.places
        drawn = np.random.default_rng(0).choice(len(places), most) if most else np.arange(len(places))
        boxes = self.sample.objects.boxes
        boxes = boxes[geometry.intersections(self.part[None], boxes)[0] > 0]
        return drawn[self.examines(places[drawn]) & ~geometry.contains(boxes, places[drawn]).any(0)]


@dataclass(frozen=True, eq=False)
class Layers:
    """The detector's head and its lowest score, the stage that follows it, and what they were fitted to."""

    head: LinearProbe
    floor: float
    classifier: CropClassifier
    statistics: list[ImageStatistics]
    answered: np.ndarray
    """The crop features of every example, and of every box that is known to hold no object."""


def fit_layers(store: FeatureStore, class_count: int, marked: Sequence[Sample], pool: Sequence[Sample]) -> Layers:
    examples, rejected, labels = [], [], []
    for sample, chosen in zip(marked, _chosen(marked), strict=True):
        examples += store.box_features(sample, sample.objects.boxes[chosen])
        rejected += store.box_features(sample, sample.rejected)
        labels.append(sample.objects.classes[chosen])
    classes, finished, unlabelled = np.concatenate(labels), _finished(store, marked), _unlabelled(store, marked, pool)
    positives, negatives = ([answer.cells for answer in answers] for answers in (examples, rejected))
    background = [(one.window.cells, one.free_cells()) for one in finished]
    weak = [positives[0].central[:0], *(one.window.cells[one.free_cells(DRAWN_CELLS)] for one in unlabelled)]
    head = fit_head(store.graph.head, positives, negatives, background, np.concatenate(weak))

    def boxes_of(answers: Sequence[BoxFeatures]) -> Boxes:
        crops = np.reshape([answer.crops for answer in answers], (-1, store.encoder.width)).astype(np.float32)
        logits = box_logits(head, [answer.cells for answer in answers]).repeat(len(VIEWS))
        return Boxes(crops, logits, np.full(len(crops), 1 / len(VIEWS)))

    shown, classes = boxes_of(examples), classes.repeat(len(VIEWS))
    wrong = Boxes.join([boxes_of(rejected), *(_unmarked(store, one, head, 2 * DRAWN_PROPOSALS) for one in finished)])
    unknown = Boxes.join([boxes_of([]), *(_unmarked(store, one, head, DRAWN_PROPOSALS) for one in unlabelled)])
    naming = fit_discriminant(shown.crops, classes, class_count)
    classifier = CropClassifier(probe=naming, snaps=True, existence=(rescorer := fit_rescorer(shown, wrong, unknown)))
    floor = max(proposal_floor(rescorer, Boxes.join([shown, wrong, unknown])), PROPOSAL_FLOOR)
    statistics = [one.window.statistics for one in (*finished, *unlabelled)]
    return Layers(head, floor, classifier, statistics, np.r_[shown.crops, wrong.crops])


def _unmarked(store: FeatureStore, seen: _Seen, head: LinearProbe, most: int) -> Boxes:
    """Draw some of a window's proposals that nobody has marked. The draw hardly changes with the head."""
    sample, found = seen.sample, store.proposals(seen.window, head)
    is_new = geometry.ious(found.boxes, np.r_[sample.objects.boxes, sample.rejected]).max(1, initial=0) < REPEAT_IOU
    found = found[is_new & seen.examines(geometry.centres(found.boxes))]
    places = geometry.centres(found.boxes) * store.scale(sample) // store.card.stride
    drawn = found[np.argsort([zlib.crc32(place.tobytes()) for place in places], kind="stable")[:most]]
    weights = np.full(len(drawn), len(found) / max(len(drawn), 1))
    return Boxes(store.crops(sample, seen.window, drawn.boxes), logit(drawn.scores), weights)


def _is_examined(boxes: np.ndarray, sample: Sample) -> np.ndarray:
    return geometry.contains(sample.ignore, geometry.centres(boxes)).sum(0) == 0


def teaching(sample: Sample) -> Sample:
    """Keep the answers that teach, in the order of their places. Nothing in an ignore region does.

    Nor does a rejected box with an example over it, as when a person deletes a box to draw it better.
    """
    objects = sample.objects[np.lexsort(sample.objects.boxes.T)]
    rejected, finished = (boxes[np.lexsort(boxes.T)] for boxes in (sample.rejected, sample.finished))
    is_apart = geometry.ious(rejected, objects.boxes).max(1, initial=0) < geometry.SAME_OBJECT
    rejected = rejected[_is_examined(rejected, sample) & is_apart]
    return replace(sample, objects=objects[_is_examined(objects.boxes, sample)], rejected=rejected, finished=finished)


def is_marked(sample: Sample) -> bool:
    return bool(len(sample.objects) or len(sample.rejected) or len(finished_parts(sample)))


def finished_parts(sample: Sample) -> np.ndarray:
    """Return the (P, 4) parts of an image in which every object is marked."""
    return np.array([[0.0, 0, sample.width, sample.height]]) if sample.labelled else sample.finished


def _chosen(marked: Sequence[Sample]) -> list[np.ndarray]:
    """Tell which of each image's examples are used. The choice hardly changes as more are marked."""
    objects = Objects.join([sample.objects for sample in marked])
    finished = np.repeat([sample.labelled for sample in marked], [len(sample.objects) for sample in marked])
    order = np.lexsort((np.array([zlib.crc32(box.tobytes()) for box in objects.boxes]), finished))
    chosen = np.zeros(len(objects), bool)
    for label in np.unique(objects.classes):
        chosen[order[objects.classes[order] == label][:MOST_EXAMPLES]] = True
    return np.split(chosen, np.cumsum([len(sample.objects) for sample in marked])[:-1])


def _finished(store: FeatureStore, marked: Sequence[Sample]) -> list[_Seen]:
    """Look at the finished parts, and then at the middles of finished images."""
    parts = [(one, part) for one in sorted(marked, key=lambda one: one.labelled) for part in finished_parts(one)]
    return [_Seen(sample, part, store.window(sample, part)) for sample, part in parts[:FINISHED_PARTS]]


def _unlabelled(store: FeatureStore, marked: Sequence[Sample], pool: Sequence[Sample]) -> list[_Seen]:
    """Look at a few images, spread over the folder, each in another place. Unreadable ones are passed over."""
    known, seen = {image_key(sample): sample for sample in marked}, dict[Sample, _Seen]()
    spread = [known.get(image_key(sample), sample) for sample in pool[:: max(len(pool) // UNLABELLED_IMAGES, 1)]]
    for sample in (*spread, *marked):
        if len(seen) < UNLABELLED_IMAGES and not sample.labelled:
            with suppress(SpecksError):
                size, turn = np.array([sample.width, sample.height]), len(seen) * 2 * np.pi / UNLABELLED_IMAGES
                half = np.minimum(size, UNLABELLED_SIDE / store.scale(sample)) / 2
                centre = size / 2 + (size / 2 - half) * [np.cos(turn), np.sin(turn)] * (1 + len(seen) % 2 * 2) / 4
                part, rest = np.r_[centre - half, centre + half], np.r_[sample.ignore, sample.finished]
                seen[sample] = _Seen(replace(sample, ignore=rest), part, store.window(sample, part))
    return list(seen.values())
