"""Count a data set's images and objects."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from specks.core import geometry
from specks.core.dataset import SPLITS, Dataset, Sample
from specks.core.objects import Objects

PERCENTILES = (5, 25, 50, 75, 95)


def is_negative(sample: Sample) -> bool:
    return sample.labelled and not len(sample.objects) and not len(sample.points)


@dataclass(frozen=True)
class Counts:
    """The counts of one split or of all. Each frame of a stack is an image."""

    images: int
    labelled: int
    negative: int
    """Labelled images with no object and no point. In a set of class folders alone, none."""
    unlabelled: int
    groups: int
    objects: int
    wholes: int
    """The things that objects are grouped into as parts, such as sperm for their heads and tails."""
    ignore_regions: int
    classes: dict[str, int]
    """Objects by class."""
    points: dict[str, int]
    tags: dict[str, int]
    """Images by the class of the whole image."""

    @classmethod
    def of(cls, samples: Sequence[Sample], classes: Sequence[str], tags_only: bool) -> Self:
        labelled = [sample for sample in samples if sample.labelled]
        objects = Objects.join([sample.objects for sample in labelled])
        return cls(
            images=len(samples),
            labelled=len(labelled),
            negative=0 if tags_only else sum(map(is_negative, labelled)),
            unlabelled=len(samples) - len(labelled),
            groups=len({sample.group for sample in samples} - {None}),
            objects=len(objects),
            wholes=sum(len(set(sample.objects.groups.tolist()) - {-1}) for sample in labelled),
            ignore_regions=sum(len(sample.ignore) for sample in labelled),
            classes={} if tags_only else dict(zip(classes, objects.counts(len(classes)).tolist(), strict=True)),
            points=dict(sorted(Counter(name for sample in labelled for name in sample.point_classes).items())),
            tags=dict(sorted(Counter(sample.tag for sample in labelled if sample.tag).items())),
        )


class Census:
    """The counts of a data set and of each of its splits, with the sizes of its objects, images and pixels."""

    def __init__(self, dataset: Dataset) -> None:
        samples, classes, tags_only = dataset.samples, dataset.classes, dataset.is_crops
        self.total = Counts.of(samples, classes, tags_only)
        dealt = {split or "no split": [s for s in samples if s.split == split] for split in (*SPLITS, None)}
        given = any(sample.split for sample in samples)
        self.splits = {name: Counts.of(own, classes, tags_only) for name, own in dealt.items() if own and given}
        objects = Objects.join([sample.objects for sample in dataset.labelled()])
        sizes = {classes[i]: geometry.sizes(objects.boxes[objects.classes == i]) for i in np.unique(objects.classes)}
        self.object_sizes = {name: np.percentile(own, PERCENTILES).round(1).tolist() for name, own in sizes.items()}
        self.image_sizes = dict(Counter(f"{sample.width}x{sample.height}" for sample in samples).most_common())
        known = [sample.pixel_size for sample in samples if sample.pixel_size]
        self.pixel_sizes = (min(known), max(known)) if known else None

    def columns(self) -> dict[str, Counts]:
        return {**self.splits, "all": self.total}

    def image_rows(self) -> dict[str, list[int]]:
        """Return rows with a value for each of `columns`. Rows of zeros are left out, bar the first four."""
        fields = {name: name for name in ("images", "labelled", "negative", "unlabelled", "groups", "objects")}
        fields |= {"wholes made of them": "wholes", "ignore regions": "ignore_regions"}
        rows = {name: [getattr(c, field) for c in self.columns().values()] for name, field in fields.items()}
        for name in self.total.points:
            rows[f"points: {name}"] = [counts.points.get(name, 0) for counts in self.columns().values()]
        return {name: row for place, (name, row) in enumerate(rows.items()) if place < 4 or row[-1]}

    def class_rows(self) -> dict[str, list[int]]:
        """Return objects by class, or nothing for a set of points alone, which `image_rows` counts."""
        names = self.total.classes if self.total.objects or not self.total.points else ()
        return {name: [counts.classes[name] for counts in self.columns().values()] for name in names}

    def tag_rows(self) -> dict[str, list[int]]:
        return {name: [counts.tags.get(name, 0) for counts in self.columns().values()] for name in self.total.tags}
