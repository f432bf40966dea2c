"""Heads to learn from: those of class folders, of labelled fields and of simulated smears."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from specks.core import geometry
from specks.core.dataset import Dataset, Sample
from specks.core.errors import SpecksError
from specks.core.progress import Progress
from specks.evaluation.sperm_labels import SpermLabel, labels_of
from specks.images import ImageReader
from specks.inference.sperm.spots import HEAD_SHARE, Spot, Window, spot_at, whole_spot
from specks.labels import sperm_names as names
from specks.simulate.smear import smear


@dataclass(frozen=True, eq=False)
class SpermExample:
    """One head, in the pixels of its spot."""

    spot: Spot
    outline: np.ndarray | None = None
    acrosome: np.ndarray | None = None
    """A unit vector from the centroid towards it."""
    name: str | None = None
    """Its class, where the labels give one."""
    cut: bool = False
    sample: Sample | None = None
    """None for a simulated one."""

    @property
    def is_head(self) -> bool:
        return not names.is_not_a_head(self.name)


def read_examples(
    part: Dataset, splits: Sequence[str], reader: ImageReader, window: int, progress: Progress
) -> list[SpermExample]:
    """Read the labelled heads of some splits of one DATA. An image that cannot be read is named and left out."""
    samples, crops, examples = [s for split in splits for s in part.labelled(split)], part.is_crops, []
    for number, sample in enumerate(samples, 1):
        try:
            with reader.view_sample(sample) as view:
                if crops:
                    name = sample.tag if sample.tag and names.says_class(sample.tag) else None
                    examples.append(SpermExample(whole_spot(view), name=name, sample=sample))
                for label in labels_of(sample, part.classes):
                    examples.append(
                        replace(_example(spot_at(view, label.box, window), label, view.size), sample=sample)
                    )
        except SpecksError as error:
            progress.say(f"Left out: {error}")
        progress.update("Reading heads", number / len(samples))
    return examples


def simulated_examples(fields: int, seed: int, window: int) -> list[SpermExample]:
    """Return the heads of some simulated smears, and a few pieces of debris from each."""
    length = min(HEAD_SHARE * window, 80)
    side, examples = round(7 * length), []
    for number in range(fields):
        field = smear([seed, 1, number], side, length)
        heads = map(SpermLabel, map(geometry.bounds, field.outlines), field.outlines, field.acrosomes)
        for label in [*heads, *(SpermLabel(box, name=names.NOT_A_HEAD) for box in field.debris[:3])]:
            examples.append(_example(Spot(field.pixels, Window.about(label.box)), label, (side, side)))
    return examples


def _example(spot: Spot, label: SpermLabel, size: tuple[int, int]) -> SpermExample:
    cut = bool(geometry.cut_sides(label.box[None], size).any())
    outline = None if label.outline is None else spot.from_image(label.outline)
    return SpermExample(spot, outline, None if cut else label.direction, label.name, cut)
