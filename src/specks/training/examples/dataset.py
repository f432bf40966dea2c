"""Make a model from the examples in a data set."""

from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np

from specks.core.dataset import Dataset, Sample
from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.core.progress import Progress
from specks.images import ImageReader
from specks.model.folder import Model
from specks.training.dots import size_at_dots, with_squares
from specks.training.examples.layers import MOST_EXAMPLES
from specks.training.examples.learner import CHECKING_IMAGES, CHECKING_OBJECTS, Learner
from specks.training.settings import About


def learn_from_examples(
    dataset: Dataset, reader: ImageReader, out: Path, *, overwrite: bool, about: About, progress: Progress
) -> Model:
    """Learn from every split but test. Only a sample that is `labelled` is taken to be finished."""
    if dataset.is_crops:
        raise SpecksError("Folders of crops do not say where objects are. Leave out --examples to train a classifier.")
    dataset = replace(dataset, samples=tuple(sample for sample in dataset.samples if sample.split != "test"))
    samples = _without_dots(dataset, reader)
    counts = Objects.join([sample.objects for sample in samples]).counts(len(dataset.classes))
    if not counts.any():
        raise SpecksError(
            "There is no example to learn from outside the test split. Click a few objects of each class in "
            "'specks review', or give a few boxes, outlines or dots."
        )
    progress.say(f"Examples: {', '.join(f'{n} {name}' for name, n in zip(dataset.classes, counts, strict=True))}.")
    if counts.max() > MOST_EXAMPLES:
        progress.say(f"{MOST_EXAMPLES} of a class are used. Without --examples, train learns from them all.")
    numbers = np.cumsum(counts > 0) - 1  # a class with no example is left out
    marked = [
        replace(sample, objects=replace(sample.objects, classes=numbers[sample.objects.classes]))
        for sample in samples
        if len(sample.objects) or len(sample.rejected) or sample.labelled
    ]
    learner = Learner(reader)
    learner.fit(list(compress(dataset.classes, counts)), marked, samples)
    model = learner.save(out, overwrite=overwrite, about=about)
    if model.card.errors is None:
        progress.say(
            f"The model is not validated, and reports will say so. To check it, finish {CHECKING_IMAGES} images with "
            f"{CHECKING_OBJECTS} objects or more in 'specks review', and run this again."
        )
    return model


def _without_dots(dataset: Dataset, reader: ImageReader) -> list[Sample]:
    """Turn each dot into a square of its class's size."""
    dotted = {name for sample in dataset.samples for name in sample.point_classes} & set(dataset.classes)
    squared = with_squares(dataset, {name: size_at_dots(dataset.samples, name, reader) for name in dotted})
    pairs = zip(dataset.samples, squared.samples, strict=True)
    return [replace(new, objects=Objects.join([old.objects, new.objects])) for old, new in pairs]
