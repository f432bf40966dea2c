"""Make a model from the examples in a data set."""

from dataclasses import replace
from itertools import compress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from specks.core import geometry
from specks.core.dataset import Dataset
from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.core.progress import Progress
from specks.images import ImageReader
from specks.model.folder import Model, open_model
from specks.training.dots import size_at_dots, with_squares
from specks.training.examples.fine_tuning import FEWEST_PATCHES, fine_tune, missing_extra
from specks.training.examples.layers import MOST_EXAMPLES, finished_parts, is_marked
from specks.training.examples.learner import Learner
from specks.training.settings import About


def learn_from_examples(
    dataset: Dataset, reader: ImageReader, out: Path, *, overwrite: bool, about: About, progress: Progress
) -> Model:
    """Learn from every split but test. Only a sample that is `labelled` is taken to be finished."""
    if dataset.is_crops:
        raise SpecksError("Folders of crops do not say where objects are. Leave out --examples to train a classifier.")
    dataset = replace(dataset, samples=tuple(sample for sample in dataset.samples if sample.split != "test"))
    dotted = {name for sample in dataset.samples for name in sample.point_classes} & set(dataset.classes)
    samples = list(
        with_squares(dataset, {name: size_at_dots(dataset.samples, name, reader) for name in dotted}).samples
    )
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
    samples = [replace(one, objects=replace(one.objects, classes=numbers[one.objects.classes])) for one in samples]
    marked = list(filter(is_marked, samples))
    if not any(len(finished_parts(sample)) for sample in marked):
        progress.say(
            "Scattered examples do not show what is no object, so the threshold is not validated. "
            "To set it, make a few patches right in 'specks review', and run this again."
        )
    with TemporaryDirectory() as scratch:
        patches, network = [(one, box) for one in marked for box in one.finished], None
        if len(patches) >= FEWEST_PATCHES and not missing_extra():
            try:
                scores = fine_tune(reader, samples, patches, None, Path(scratch, "network"), progress=progress)
                progress.say(str(scores))
                network = open_model(Path(scratch, "network")) if scores.new > scores.in_use else None
            except SpecksError as error:  # The examples give a model without it.
                progress.say(f"The network was not fine-tuned. {error}")
        (learner := Learner(reader, network)).fit(list(compress(dataset.classes, counts)), marked, samples)
        for sample, is_stray in zip(marked, learner.strays(marked), strict=True):
            for x, y in geometry.centres(sample.objects.boxes[is_stray]):
                progress.say(
                    f"No object stands out at x={x:.0f}, y={y:.0f} in {sample.name}. That example is left out."
                )
        return learner.save(out, overwrite=overwrite, about=about)
