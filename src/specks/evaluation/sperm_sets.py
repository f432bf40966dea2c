"""One DATA of heads, and how its pixels are read."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from specks.core.dataset import Dataset, Sample
from specks.core.errors import SpecksError
from specks.core.parallel import in_order
from specks.core.progress import SILENT, Progress
from specks.evaluation.sperm_examples import SpermExample, read_examples
from specks.images import ImageReader, Intensity
from specks.labels import sperm_names as names


@dataclass(frozen=True, eq=False)
class HeadSet:
    dataset: Dataset
    reader: ImageReader

    @cached_property
    def crops(self) -> bool:
        """Whether each image is one head, with a class and no position."""
        return self.dataset.is_crops

    @cached_property
    def names(self) -> list[str]:
        """The labels that say something of a head's class."""
        return class_names(self.dataset)

    def read(
        self, samples: Sequence[Sample], intensity: Intensity, window: int, progress: Progress = SILENT
    ) -> tuple[list[SpermExample], dict[str, str]]:
        """Return the samples' heads, and the reason for each image that could not be read."""

        def work(sample: Sample) -> list[SpermExample] | SpecksError:
            try:
                with self.reader.under(intensity).view_sample(sample) as view:
                    return read_examples(view, sample, self.dataset.classes, self.crops, window)
            except SpecksError as error:
                return error

        examples, failed = [], {}
        for number, (sample, outcome) in enumerate(zip(samples, in_order(work, samples, 2), strict=True), 1):
            if isinstance(outcome, SpecksError):
                failed[sample.name] = str(outcome)
            else:
                examples += outcome
            progress.update("Reading heads", number / len(samples))
        return examples, failed


def class_names(dataset: Dataset) -> list[str]:
    """Return the names in the labels that say something of a head's class."""
    classes, samples = dataset.classes, dataset.labelled()
    used = {classes[label] for sample in samples for label in sample.objects.classes}
    used = {name for name in used if not names.is_other_part(name)} if used else {s.tag for s in samples if s.tag}
    return [name for name in dict.fromkeys([*classes, *sorted(used)]) if name in used and names.says_class(name)]


def sperm_sets(dataset: Dataset, reader: ImageReader) -> list[HeadSet]:
    """Return a set for each DATA, in the order of `dataset.parts()`."""
    return [HeadSet(part, reader) for part in dataset.parts().values()]
