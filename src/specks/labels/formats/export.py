"""What the writers share."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import numpy as np

from specks.core.dataset import Dataset, Sample
from specks.labels.marks import Mark
from specks.labels.names import folded


def marks_of(sample: Sample, classes: tuple[str, ...]) -> Iterator[Mark]:
    found = sample.objects
    columns = found.classes, found.boxes.tolist(), found.outlines, found.scores.tolist(), found.groups.tolist()
    for index, corners, outline, score, group in zip(*columns, strict=True):
        yield Mark(classes[index], tuple(corners), "object", outline, score, group)


def has_scores(dataset: Dataset) -> bool:
    return any((sample.objects.scores != 1).any() for sample in dataset.samples)


def stacks(dataset: Dataset) -> set[str]:
    """Return the names of the images with several frames."""
    return {sample.name for sample in dataset.samples if sample.frame}


def rounded(values: object) -> list:
    """Round to a ten-thousandth of a pixel, as nested lists."""
    return np.round(np.asarray(values, np.float64), 4).tolist()


def decimal(value: float, places: int = 4) -> str:
    return f"{value:.{places}f}".rstrip("0").rstrip(".")


def sidecars(dataset: Dataset, folder: Path, images: str, suffix: str) -> Iterator[tuple[Sample, Path]]:
    """Yield each labelled sample with its label file, which lies under `folder` as the image under `images`."""
    names = {sample.name: PurePosixPath(sample.name.removeprefix(f"{images}/")) for sample in dataset.samples}
    stems = Counter(folded(str(name.with_suffix(""))) for name in names.values())
    for sample in dataset.labelled():
        name = names[sample.name]
        stem = name.with_suffix("")
        path = folder / f"{stem if stems[folded(str(stem))] == 1 else name}{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        yield sample, path


def write_lines(path: Path, lines: list[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8", newline="\n")
