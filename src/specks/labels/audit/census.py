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
NO_SPLIT = "no split"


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


@dataclass(frozen=True)
class Census:
    total: Counts
    splits: dict[str, Counts]
    """Empty where no image has a split."""
    object_sizes: dict[str, tuple[float, ...]]
    """`PERCENTILES` of each class's sizes in pixels."""
    image_sizes: dict[str, int]
    """Images by `WIDTHxHEIGHT`, commonest first."""
    pixel_sizes: tuple[float, float] | None
    """The least and greatest known, in micrometres."""

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        samples = dataset.samples
        objects = Objects.join([sample.objects for sample in dataset.labelled()])
        tags_only = not len(objects) and any(sample.tag for sample in samples)
        present = {sample.split for sample in samples}
        splits = [split for split in (*SPLITS, None) if split in present] if any(present) else []
        sizes = geometry.sizes(objects.boxes)
        known = [sample.pixel_size for sample in samples if sample.pixel_size]
        return cls(
            Counts.of(samples, dataset.classes, tags_only),
            {
                split or NO_SPLIT: Counts.of([s for s in samples if s.split == split], dataset.classes, tags_only)
                for split in splits
            },
            {
                dataset.classes[index]: tuple(
                    np.percentile(sizes[objects.classes == index], PERCENTILES).round(1).tolist()
                )
                for index in np.unique(objects.classes)
            },
            dict(Counter(f"{sample.width}x{sample.height}" for sample in samples).most_common()),
            (min(known), max(known)) if known else None,
        )

    def columns(self) -> dict[str, Counts]:
        return {**self.splits, "all": self.total}

    def image_rows(self) -> dict[str, list[int]]:
        """Return rows with a value for each of `columns`. Rows of zeros are left out, bar the first four."""
        fields = {"images": "images", "labelled": "labelled", "negative": "negative", "unlabelled": "unlabelled"}
        fields |= {"groups": "groups", "objects": "objects"}
        fields |= {"wholes made of them": "wholes", "ignore regions": "ignore_regions"}
        rows = {name: [getattr(c, field) for c in self.columns().values()] for name, field in fields.items()}
        for name in self.total.points:
            rows[f"points: {name}"] = [counts.points.get(name, 0) for counts in self.columns().values()]
        return {name: row for place, (name, row) in enumerate(rows.items()) if place < 4 or row[-1]}

    def class_rows(self) -> dict[str, list[int]]:
        return {name: [counts.classes[name] for counts in self.columns().values()] for name in self.total.classes}

    def tag_rows(self) -> dict[str, list[int]]:
        return {name: [counts.tags.get(name, 0) for counts in self.columns().values()] for name in self.total.tags}
