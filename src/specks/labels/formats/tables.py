"""Tables of boxes, circles or points, a row an object."""

import csv
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from specks.core.dataset import Dataset, Sample
from specks.core.errors import SpecksError
from specks.core.output import mark_as_utf8, path_cell, text_cell
from specks.labels.class_lists import is_class_list
from specks.labels.columns import roles_in
from specks.labels.documents import Document
from specks.labels.folder import Folder
from specks.labels.formats import imagej_results
from specks.labels.formats.export import decimal, has_scores, marks_of, stacks, write_lines
from specks.labels.marks import UNNAMED, ImageLabels, Mark, recorded_size
from specks.labels.names import split_named, tidy, words
from specks.labels.sheets import SHEET_SUFFIXES, Row, Sheet, heading_key

_SHAPES: dict[tuple[str, ...], Any] = {
    ("x_min", "y_min", "x_max", "y_max"): lambda *corners: corners,
    ("x_min", "y_min", "width", "height"): lambda x, y, w, h: (x, y, x + w, y + h),
    ("x_centre", "y_centre", "width", "height"): lambda x, y, w, h: (x - w / 2, y - h / 2, x + w / 2, y + h / 2),
    ("x", "y", "width", "height"): lambda x, y, w, h: (x, y, x + w, y + h),
    ("x_centre", "y_centre", "radius"): lambda x, y, r: (x - r, y - r, x + r, y + r),
    ("x", "y", "radius"): lambda x, y, r: (x - r, y - r, x + r, y + r),
    ("x_centre", "y_centre", "diameter"): lambda x, y, d: (x - d / 2, y - d / 2, x + d / 2, y + d / 2),
    ("x", "y", "diameter"): lambda x, y, d: (x - d / 2, y - d / 2, x + d / 2, y + d / 2),
    ("x_centre", "y_centre"): lambda x, y: (x, y, x, y),
    ("x", "y"): lambda x, y: (x, y, x, y),
}
"""The columns of each kind of shape, most telling first, and its corners from them."""
_NOTHING = {"", "norm", "normal", "negative", "neg", "none", "nofinding", "healthy", "background", "empty", "na", "nan"}
"""Classes that, with no position, say that an image holds no object."""


def is_extra(path: Path) -> bool:
    """Return whether a table adds ignore regions or points to labels of any format."""
    return path.suffix.lower() in SHEET_SUFFIXES and (_ignores(path) or words(path.stem) == ["points"])


@lru_cache  # Every row asks.
def _ignores(path: Path) -> bool:
    return not {"ignore", "ignored"}.isdisjoint(words(path.stem))


def read(document: Document, folder: Folder) -> list[ImageLabels] | None:
    path = document.path
    if path.suffix.lower() == ".txt" and (is_class_list(path) or split_named(path.stem)):
        return None
    sheet = folder.sheet(path)
    roles = roles_in(sheet, folder.options)
    if "image" not in roles and not folder.options.columns and imagej_results.is_results(sheet):
        return imagej_results.read(sheet, folder)
    axes = [at for axis in range(4) if (at := sheet.column([f"axis-{axis}"])) is not None]
    if is_napari := len(axes) > 1 and not folder.options.columns:
        if len(axes) > 3 or sheet.column(["shape-type"]) is not None:
            raise SpecksError("Of napari's tables, specks reads points in 2 or 3 axes. Save shapes as a label image.")
        roles |= dict(zip(("x", "y", "frame"), reversed(axes), strict=False))
    shape = next((shape for shape in _SHAPES if roles.keys() >= set(shape)), None)
    sidecar = "image" not in roles
    if shape is None or (sidecar and not folder.called(path.stem)):
        return None
    prose = path.suffix.lower() == ".txt" and (folder.options.columns or not sheet.headings)
    if prose and not sidecar and not any(folder.called(Path(row.text(roles["image"])).name) for row in sheet.rows):
        return None
    if not sheet.rows and not sidecar and not is_extra(path):
        message = "It has headings and no rows. If no image holds an object, pass --missing-labels negative."
        folder.note("warning", "empty-table", path, message)
    entries: dict[tuple[str, str], ImageLabels] = {}
    if sidecar and not sheet.rows:
        entries[path.stem, ""] = ImageLabels(path, path.stem)
    for row in sheet.rows:
        image, frame = path.stem if sidecar else row.text(roles["image"]), row.text(roles.get("frame"))
        if not image:
            folder.note("warning", "missing-image", path, f"Line {row.line} names no image, and was passed over.")
            continue
        entry = entries.setdefault((image, frame), ImageLabels(path, image))
        with entry.reading(f"Line {row.line}"):
            entry.frame = int(sheet.number(row, roles["frame"])) if frame else None
            marks = _marks(sheet, row, roles, shape, folder.options.columns is not None)
            if is_napari:  # It puts whole numbers at the centres of pixels.
                marks = [mark._replace(box=tuple(value + 0.5 for value in mark.box)) for mark in marks]
            entry.marks += marks
            # Beside four corners, a width and height are the image's, unless they are the box's own.
            size = recorded_size(row.text(roles.get("width")), row.text(roles.get("height")))
            widths = [abs(mark.box[2] - mark.box[0]) for mark in marks if mark.kind != "unplaced"]
            if "x_max" in shape and size and widths and abs(widths[0] - size[0]) > 1.5:
                entry.size = size
            if "image_width" in roles:
                entry.size = recorded_size(row.text(roles["image_width"]), row.text(roles.get("image_height")))
    values = [value for entry in entries.values() for mark in entry.marks for value in mark.box]
    relative = any(value % 1 for value in values) and max(values) <= 1.5
    for entry in entries.values():
        entry.relative, entry.upwards = relative, folder.options.origin == "bottom-left"
        entry.sidecar, entry.extra = sidecar, is_extra(path)
    return list(entries.values())


def _marks(sheet: Sheet, row: Row, roles: dict[str, int], shape: tuple[str, ...], mapped: bool) -> list[Mark]:
    name = tidy(row.text(roles.get("class")))
    if sheet.headings and not mapped and any(row.cells[len(sheet.headings) :]):
        raise ValueError("it has more cells than there are headings, as when decimal commas are not in quotes")
    blank = [row.is_blank(roles[role]) for role in shape]
    if all(blank):
        return [] if heading_key(name) in _NOTHING else [Mark(name, kind="unplaced")]
    if any(blank):
        return [Mark(name or UNNAMED, kind="unplaced")]
    corners = _SHAPES[shape](*(sheet.number(row, roles[role]) for role in shape))
    mark = Mark(name or UNNAMED, corners, "point" if len(shape) == 2 else "object")
    flagged = row.text(roles.get("ignore")).lower() in ("1", "1.0", "true", "yes", "y")
    if (flagged or _ignores(sheet.path)) and mark.kind == "object":
        return [mark._replace(kind="ignore")]
    if not row.is_blank(roles.get("score")):
        mark = mark._replace(score=sheet.number(row, roles["score"]))
    if not row.is_blank(roles.get("part_of")):
        mark = mark._replace(group=int(sheet.number(row, roles["part_of"])))
    return [mark]


def write(dataset: Dataset, out: Path) -> None:
    scored, framed = has_scores(dataset), stacks(dataset)
    rows: list[list[object]] = []
    for sample in dataset.labelled():
        place = place_cells(sample, framed)
        for mark in marks_of(sample, dataset.classes):
            score, group = decimal(mark.score, 6) if scored else "", mark.group if mark.group >= 0 else ""
            rows.append([*place, text_cell(mark.name), *map(decimal, mark.box), score, group])
        if not len(sample.objects):
            rows.append([*place, *[""] * 7])
    headings = ["image", "frame", "class", "x_min", "y_min", "x_max", "y_max", "score", "part_of"]
    write_table(out / "labels.csv", headings, rows)
    write_lines(out / "classes.txt", list(dataset.classes))


def place_cells(sample: Sample, framed: set[str]) -> list[object]:
    """Return the cells under `image` and `frame`."""
    return [path_cell(sample.name), sample.frame if sample.name in framed else ""]


def write_table(path: Path, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([headings, *rows])
    mark_as_utf8(path)
