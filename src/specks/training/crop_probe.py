"""Fit a linear probe that names objects, on augmented crops of their labels. No torch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from specks.core import geometry
from specks.core.dataset import Sample
from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.core.parallel import core_count, in_order
from specks.core.progress import SILENT, Progress
from specks.images import ImageReader, View
from specks.inference.crop_encoder import ORIENTATIONS, SIZES, CropEncoder
from specks.inference.probe import LinearProbe, fit_probe
from specks.training.camera import random_camera
from specks.training.plan import Augment

MOST_VIEWS = 16
"""An object is drawn at most this often."""
JITTER = 0.04
"""Each side of a box moves by about this share of its size, as a detector's does."""
PENALTY = 2e-5
"""For each row, on features that are scaled to a total variance of about 1."""


@dataclass(frozen=True, eq=False)
class Rows:
    """What was made of some objects, with the box, the class and the index of the image of each."""

    features: np.ndarray
    boxes: np.ndarray
    classes: np.ndarray
    images: np.ndarray


def as_objects(sample: Sample, classes: Sequence[str]) -> Sample:
    """Give a crop from a class folder one object, which fills it. Other samples stay as they are."""
    if len(sample.objects) or sample.tag not in classes:
        return sample
    return replace(sample, objects=Objects.of([0, 0, sample.width, sample.height], [classes.index(sample.tag)]))


def augmented_features(encoder: CropEncoder, view: View, boxes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the features of each box, in turn in each orientation, moved, zoomed and through a random camera."""
    count, augment = len(boxes), Augment()
    moved = boxes + rng.normal(0, JITTER, (count, 4)) * geometry.sizes(boxes)[:, None]
    poses = ORIENTATIONS[(rng.integers(8) + np.arange(count)) % 8] * (
        1 + augment.zoom * rng.uniform(-1, 1, (count, 1, 1))
    )
    return encoder.encode(random_camera(encoder.cut(view, moved, poses), augment, rng), moved)


def draw_rows(
    samples: Sequence[Sample],
    class_count: int,
    reader: ImageReader,
    describe: Callable[[View, np.ndarray, np.random.Generator], np.ndarray],
    count: int,
    most_views: int = MOST_VIEWS,
    progress: Progress = SILENT,
) -> Rows:
    """Draw about `count` objects, as evenly over the classes as they allow, and `describe` the boxes of each image."""
    classes = np.concatenate([sample.objects.classes for sample in samples])
    repeats, rng = np.zeros(len(classes), int), np.random.default_rng(0)
    for place, label in enumerate(np.argsort(np.bincount(classes, minlength=class_count))):
        members = rng.permutation(np.flatnonzero(classes == label))
        quota = min((count - repeats.sum()) // (class_count - place), most_views * len(members))
        np.add.at(repeats, np.resize(members, quota), 1)
    by_image = np.split(repeats, np.cumsum([len(sample.objects) for sample in samples])[:-1])
    wanted = [index for index, own in enumerate(by_image) if own.any()]

    def work(index: int) -> tuple[np.ndarray, ...] | SpecksError:
        own = samples[index].objects[np.repeat(np.arange(len(by_image[index])), by_image[index])]
        try:
            with reader.view_sample(samples[index]) as view:
                features = describe(view, own.boxes, np.random.default_rng(index))
        except SpecksError as error:
            return error
        return features, own.boxes, own.classes, np.full(len(own), index)

    parts = []
    for done, part in enumerate(in_order(work, wanted, core_count()), 1):
        if isinstance(part, SpecksError):
            progress.say(f"Left out: {part}")
        else:
            parts.append(part)
        progress.update("Cutting crops", done / len(wanted))
    if not parts:
        raise SpecksError("No image of train could be read.")
    return Rows(*map(np.concatenate, zip(*parts, strict=True)))


def feature_scale(features: np.ndarray, *, sizes: bool = True) -> np.ndarray:
    """Return divisors that give each of the network's features a like say. Without `sizes`, those have none."""
    spread = features[:, :-SIZES].std(0)
    return np.r_[(spread + 0.2 * spread.mean() + 1e-6) * np.sqrt(len(spread)), [1 if sizes else np.inf] * SIZES]


def fit_naming(features: np.ndarray, classes: np.ndarray, class_count: int, *, sizes: bool = True) -> LinearProbe:
    """Fit a probe under equal priors. Add the log of each class's true share to its bias to put the priors back."""
    counts = np.bincount(classes, minlength=class_count)
    targets = (np.eye(class_count) * len(classes) / np.count_nonzero(counts) / counts.clip(1))[classes]
    return fit_probe(features, targets, PENALTY * len(classes), scale=feature_scale(features, sizes=sizes))
