"""Everything that `inspect` finds out about a data set."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from specks.core import geometry
from specks.core.dataset import SPLITS, Dataset, Note, Sample
from specks.core.objects import Objects
from specks.core.progress import SILENT, Progress
from specks.images import ImageReader
from specks.labels.audit.checks import disagreement, leaks, quick_checks
from specks.labels.audit.duplicates import Duplicate, find_duplicates
from specks.labels.audit.variation import class_variation
from specks.labels.names import listed

FORMAT_VERSION = 1
LEVELS = ("error", "warning", "info")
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


@dataclass(frozen=True)
class Pair:
    """Two near-duplicates, by name."""

    a: str
    b: str
    frames: tuple[int, int]
    splits: tuple[str | None, str | None]
    similarity: float
    overlap: float
    leak: bool
    disagreement: str | None


class Inspection:
    """A data set's `census`, the `variation` of each class, near-duplicate `pairs` and `notes`, errors first."""

    def __init__(self, dataset: Dataset, reader: ImageReader, progress: Progress = SILENT) -> None:
        self.dataset, self.reader, self.census = dataset, reader, Census(dataset)
        notes = list(dataset.notes)
        duplicates = find_duplicates(dataset, reader, progress=progress, unreadable=notes.append)
        notes += [*quick_checks(dataset, duplicates), *_without_objects(dataset, self.census)]
        self.notes = tuple(sorted(notes, key=lambda note: LEVELS.index(note.level)))
        self.pairs = tuple(_pair(dataset, duplicate) for duplicate in duplicates)
        self.variation = class_variation(dataset, reader, progress)

    def notes_by_kind(self) -> list[list[Note]]:
        kinds = defaultdict(list)
        for note in self.notes:
            kinds[note.level, note.kind].append(note)
        return list(kinds.values())

    def facts(self) -> dict[str, str]:
        sizes = [f"{size} ({count})" for size, count in self.census.image_sizes.items()]
        pixel_sizes = " to ".join(dict.fromkeys(f"{size:.4g}" for size in self.census.pixel_sizes or ()))
        return {
            "Label formats": ", ".join(self.dataset.formats) or "none",
            "Image sizes": listed(sizes, 4),
            "Pixel size": f"{pixel_sizes} \N{MICRO SIGN}m" if pixel_sizes else "unknown",
            "Intensity rule": str(self.reader.intensity),
        }

    def to_json(self) -> dict[str, Any]:
        census = self.census
        return {
            "format_version": FORMAT_VERSION,
            "formats": list(self.dataset.formats),
            **asdict(census.total),
            "splits": {name: asdict(counts) for name, counts in census.splits.items()},
            "object_sizes_px": {
                name: {f"p{rank}": size for rank, size in zip(PERCENTILES, sizes, strict=True)}
                for name, sizes in census.object_sizes.items()
            },
            "image_sizes_px": census.image_sizes,
            "pixel_size_range_um": census.pixel_sizes,
            "variation": {
                "distance": "DSSIM",
                "classes": {
                    name: {"mean": round(one.distance, 4), "examples": len(one.examples)}
                    for name, one in self.variation.items()
                },
            },
            "duplicates": [asdict(pair) for pair in self.pairs],
            "notes": [asdict(note) for note in self.notes],
        }


def _without_objects(dataset: Dataset, census: Census) -> Iterator[Note]:
    """Name the unlabelled and negative images, since a lost or emptied label file looks like either."""
    frames = Counter(sample.name for sample in dataset.samples)
    unlabelled = Counter(sample.name for sample in dataset.samples if not sample.labelled)
    negative = Counter(sample.name for sample in dataset.labelled() if is_negative(sample) and census.total.negative)
    for kind, counts, message in (
        ("unlabelled", unlabelled if census.total.labelled else {}, "not trained on or scored"),
        ("negative", negative, "labelled as holding no object"),
    ):
        for name, count in counts.items():
            share = f" ({count} of {frames[name]} frames)" if frames[name] > 1 else ""
            yield Note("info", kind, name, f"{message}{share}.")


def _pair(dataset: Dataset, duplicate: Duplicate) -> Pair:
    a, b = dataset.samples[duplicate.a], dataset.samples[duplicate.b]
    likeness = round(duplicate.similarity, 3), round(duplicate.overlap, 3)
    faults = leaks(a, b), disagreement(dataset, duplicate)
    return Pair(a.name, b.name, (a.frame, b.frame), (a.split, b.split), *likeness, *faults)
