"""Everything that `inspect` finds out about a data set."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from specks.core.dataset import Dataset, Note
from specks.core.progress import SILENT, Progress
from specks.images import ImageReader
from specks.labels.audit.census import PERCENTILES, Census, is_negative
from specks.labels.audit.checks import disagreement, leaks, quick_checks
from specks.labels.audit.duplicates import Duplicate, find_duplicates
from specks.labels.audit.variation import class_variation
from specks.labels.names import listed

FORMAT_VERSION = 1
LEVELS = ("error", "warning", "info")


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
