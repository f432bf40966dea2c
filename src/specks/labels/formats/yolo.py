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
from specks.labels.marks import ImageLabels, Mark, area, number, rectangle

SCORES = ".scores"
"""Beside a label file, the score of each of its rows. YOLO's own loader refuses a row that ends in one."""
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
    rows = {line: fields for line, text in document.lines if (fields := _fields(text))}
    pose = bool(listed and "kpt_shape" in listed.config) or _is_pose(list(rows.values()))
    for line, fields in rows.items():
        with entry.reading(f"Line {line}"):
            entry.marks.append(_mark(fields[:5] if pose else fields, listed, folder))
    # Scores that no longer match the rows are those of labels that somebody has corrected since.
    if (beside := path.with_suffix(SCORES)).is_file() and len(scores := Document(beside).lines) == len(entry.marks):
        with entry.reading(beside.name):
            entry.marks = [m._replace(score=number(text)) for m, (_, text) in zip(entry.marks, scores, strict=True)]
    return [entry]


def _fields(line: str) -> list[str]:
    """Split a line. A comma separates only where nothing else does, and otherwise marks decimals."""
    line = line.partition("#")[0]
    fields = [field.strip(",") for field in re.split(r"[\s;]+", line) if field.strip(",")]
    return fields if len(fields) > 1 else [field for field in line.split(",") if field.strip()]


def _is_pose(rows: list[list[str]]) -> bool:
    """Return whether rows are boxes followed by key points, where no configuration says so.

    Such rows are all as long. Their key points have a visibility of 0, 1 or 2, or all lie in the box while its own
    (width, height) does not, as it would if that were a polygon's second vertex.
    """
    if len(set(map(len, rows))) != 1 or len(rows[0]) < 7:
        return False
    try:
        table = np.array([[number(field) for field in row[1:]] for row in rows])
    except ValueError:
        return False
    centres, extents, rest = table[:, None, :2], table[:, None, 2:4], table[:, 4:]
    flagged = rest.shape[1] % 3 == 0 and bool(np.isin(rest[:, 2::3], (0, 1, 2)).all())
    if flagged and (rest[:, 2::3] == 2).any():
        return True
    if not flagged and rest.shape[1] % 2:
        return False
    points = rest.reshape(len(rest), -1, 3 if flagged else 2)[..., :2]
    inside = (np.abs(points - centres) <= 0.6 * extents).all(2) | (points == 0).all(2)
    apart = (np.abs(extents - centres) > (0.6 if points.shape[1] > 1 else 2) * extents).any()  # Triangles are spiky.
    return bool(inside.all() and apart and (np.abs(centres - 0.5) + extents / 2 <= 0.51).all())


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
    if max(map(abs, values)) > _MOST_OVERHANG:
        raise ValueError("the coordinates look like pixels, and YOLO's are fractions of the image, from 0 to 1")
    score = values.pop() if len(values) % 2 else 1.0
    if len(values) > 4:
        return area(name, [values])._replace(score=score)
    x, y, width, height = values
    return Mark(name, (x - width / 2, y - height / 2, x + width / 2, y + height / 2), score=score)


def write(dataset: Dataset, out: Path) -> None:
    """Write one kind of row, as Ultralytics requires: beside outlines, a box is a polygon of four corners."""
    scored = has_scores(dataset)
    outlined = any(len(outline) for sample in dataset.labelled() for outline in sample.objects.outlines)
    for sample, path in sidecars(dataset, out / "labels", "images", ".txt"):
        lines = []
        for index, mark in zip(sample.objects.classes, marks_of(sample, dataset.classes), strict=True):
            corners = np.reshape(mark.box, (2, 2))
            if outlined:
                pairs = _one_ring(mark.outline or (rectangle(*mark.box),))
            else:
                pairs = np.stack([corners.mean(0), corners[1] - corners[0]])
            values = (pairs / (sample.width, sample.height)).clip(0, 1).ravel()
            lines.append(" ".join([str(index), *(decimal(value, 8) for value in values)]))
        write_lines(path, lines)
        if scored:
            write_lines(path.with_suffix(SCORES), [decimal(score, 8) for score in sample.objects.scores])
    homes = {sample.name.split("/")[1] for sample in dataset.samples if re.match("images/.*/", sample.name)}
    folders = {split: f"images/{split}" for split in SPLITS if split in homes}
    train = next(iter(folders.values()), "images")  # The loader needs both train and val.
    config = {"train": train, "val": train, **folders, "names": dict(enumerate(dataset.classes))}
    (out / "data.yaml").write_text(yaml.safe_dump(config, allow_unicode=True, sort_keys=False), encoding="utf-8")


def _one_ring(pieces: tuple[np.ndarray, ...]) -> np.ndarray:
    """Join the pieces of an outline by seams of no width, as YOLO has one polygon for each object."""
    first, *rest = pieces
    return np.concatenate([first, *(part for piece in rest for part in (first[:1], piece, piece[:1]))])
