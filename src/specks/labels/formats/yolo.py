"""YOLO: a text file an image, a line an object, coordinates as fractions of the image."""

import re
from pathlib import Path

import numpy as np
import yaml

from specks.core.dataset import SPLITS, Dataset
from specks.core.errors import SpecksError
from specks.labels.class_lists import ClassList, is_class_list, nearest_list
from specks.labels.documents import Document
from specks.labels.folder import Folder
from specks.labels.formats.export import decimal, has_scores, marks_of, sidecars, write_lines
from specks.labels.marks import ImageLabels, Mark, number, polygon

_LINE = re.compile(r"\d+([ \t,;]+[-+.\deE]+){4,}")
_MOST_OVERHANG = 2.0
"""No fraction of an image is this large, and nearly every coordinate in pixels is."""


def read(document: Document, folder: Folder) -> list[ImageLabels] | None:
    path = document.path
    if is_class_list(path):
        return None
    entry = ImageLabels(path, path.stem, relative=True, sidecar=True)
    if not folder.called(path.stem):
        # Only to report that its image is missing.
        first = [line for _, line in document.lines[:1]]
        return [entry] if first and _LINE.fullmatch(first[0]) and not folder.options.columns else None
    listed = nearest_list(folder.class_lists, path.parent)
    if listed and listed.error:
        raise SpecksError(f"Its classes are listed in {folder.name(listed.path)}. {listed.error}")
    entry.classes = tuple(listed.names.values()) if listed else ()
    for line, text in document.lines:
        with entry.reading(f"Line {line}"):
            if fields := _fields(text):
                entry.marks.append(_mark(fields, listed, folder))
    return [entry]


def _fields(line: str) -> list[str]:
    """Split a line. A comma separates only where nothing else does, and otherwise marks decimals."""
    line = line.partition("#")[0]
    fields = [field.strip(",") for field in re.split(r"[\s;]+", line) if field.strip(",")]
    return fields if len(fields) > 1 else [field for field in line.split(",") if field.strip()]


def _mark(fields: list[str], listed: ClassList | None, folder: Folder) -> Mark:
    if len(fields) < 5:
        raise ValueError(f"it has {len(fields)} values, and a box needs 5: class, centre x, centre y, width, height")
    index, *values = map(number, fields)
    if index < 0 or not index.is_integer():
        raise ValueError(f"the class is {fields[0]}, and must be a whole number from 0")
    if listed and int(index) not in listed.names:
        raise ValueError(
            f"class {int(index)} is not in {folder.name(listed.path)}, which lists {len(listed.names)} counted from 0. "
            "Either the labels count from 1, or the list is out of date"
        )
    name = listed.names[int(index)] if listed else str(int(index))
    if listed and "kpt_shape" in listed.config:
        values = values[:4]
    if max(map(abs, values)) > _MOST_OVERHANG:
        raise ValueError("the coordinates look like pixels, and YOLO's are fractions of the image, from 0 to 1")
    score = values.pop() if len(values) % 2 else 1.0
    if len(values) > 4:
        return polygon(name, [values])._replace(score=score)
    x, y, width, height = values
    return Mark(name, (x - width / 2, y - height / 2, x + width / 2, y + height / 2), score=score)


def write(dataset: Dataset, out: Path) -> None:
    scored = has_scores(dataset)
    for sample, path in sidecars(dataset, out / "labels", "images", ".txt"):
        lines = []
        for index, mark in zip(sample.objects.classes, marks_of(sample, dataset.classes), strict=True):
            corners = np.reshape(mark.box, (2, 2))
            pairs = _one_ring(mark.outline) if mark.outline else np.stack([corners.mean(0), corners[1] - corners[0]])
            values = [*(pairs / (sample.width, sample.height)).ravel(), *[mark.score] * scored]
            lines.append(" ".join([str(index), *(decimal(value, 8) for value in values)]))
        write_lines(path, lines)
    present = [split for split in SPLITS if any(s.name.startswith(f"images/{split}/") for s in dataset.samples)]
    config = {**{split: f"images/{split}" for split in present}, "names": dict(enumerate(dataset.classes))}
    (out / "data.yaml").write_text(yaml.safe_dump(config, allow_unicode=True, sort_keys=False), encoding="utf-8")


def _one_ring(pieces: tuple[np.ndarray, ...]) -> np.ndarray:
    """Join the pieces of an outline by seams of no width, as YOLO has one polygon for each object."""
    first, *rest = pieces
    return np.concatenate([first, *(part for piece in rest for part in (first[:1], piece, piece[:1]))])
