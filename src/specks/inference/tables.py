"""The tables of a results folder: fields to rows as they come, and rows back to fields."""

import codecs
import csv
import json
import math
import shutil
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import numpy as np

from specks.core import geometry
from specks.core.dataset import Sample
from specks.core.measure import measure
from specks.core.objects import UNCLASSIFIED, Objects
from specks.core.output import checksum, path_cell, rename, text_cell
from specks.inference.fields import Field
from specks.inference.findings import join_slices

OBJECTS, IMAGES, FINDINGS = "objects.csv", "images.csv", "findings.csv"
_HEADERS = {
    OBJECTS: "image,class,score,x_min,y_min,x_max,y_max,id,frame,at_edge,source,box_width_um,box_height_um,finding",
    IMAGES: "image,status,reason,frame,width,height,pixel_size_um,flags,count",
    FINDINGS: "finding,volume,class,score,first_frame,last_frame,boxes,x_mm,y_mm,z_mm,diameter_mm",
}
_OUTLINE_COLUMNS = (
    *("reason", "outline", "direction_deg", "length_px", "width_px", "area_px2", "perimeter_px", "ratio"),
    *("length_um", "width_um", "area_um2", "perimeter_um"),
)
_GEOMETRY_COLUMNS = ("examined_px2", "examined_area", "volume", "affine")
_ROWS_AT_ONCE = 4096

Row = dict[str, str]


def at_edge(boxes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Return whether the frame cuts each box."""
    return geometry.cut_sides(boxes, size).max(1)


def _outline_cells(objects: Objects, pixel_size: float | None) -> list[list[str]]:
    """Format the `_OUTLINE_COLUMNS` and the probabilities. An object that is `cut` has no true size."""
    sizes = measure(objects)
    pixels = np.column_stack([sizes.length, sizes.width, sizes.area, sizes.perimeter, sizes.ratio])
    pixels[objects.reasons == "cut"] = np.nan
    micrometres = pixels[:, :4] * (pixel_size or np.nan) ** np.array([1, 1, 2, 1])
    table = np.column_stack([objects.directions.round(1) % 360, pixels, micrometres, objects.probabilities])
    decimals = [1, 2, 2, 2, 2, 3, 2, 2, 2, 2, *[4] * objects.probabilities.shape[1]]
    return [
        [reason, ";".join(" ".join(f"{value:.1f}" for value in piece.flat) for piece in outline)]
        + ["" if math.isnan(value) else f"{value:.{places}f}" for value, places in zip(row, decimals, strict=True)]
        for reason, outline, row in zip(objects.reasons, objects.outlines, table.tolist(), strict=True)
    ]


class Tables:
    """Writes fields as rows, inside a `with` block. A volume's slices are held until it ends, to be joined."""

    def __init__(self, folder: Path, classes: Sequence[str], outlined: bool = False) -> None:
        """With `outlined`, objects.csv has the columns of outlines, sizes and class probabilities too."""
        self._folder, self._classes = folder, classes
        self._columns = (
            [*_OUTLINE_COLUMNS, *(f"p_{name}" for name in classes if name != UNCLASSIFIED)] if outlined else []
        )
        self._cells = [text_cell(name) for name in classes]
        self._files = ExitStack()
        self._writers: dict[str, Any] = {}
        self._slices: list[Field] = []
        self._objects = 0
        self.counts = np.zeros(len(classes), int)
        self.failed: dict[str, str] = {}
        self.flagged = 0
        self.findings: int | None = None
        """None until there is a volume."""
        self.checksums: dict[str, str] = {}
        """Of each table, once the block has ended."""

    def __enter__(self) -> Self:
        self._write(OBJECTS, [])
        self._write(IMAGES, [])
        return self

    def __exit__(self, error: object, *_: object) -> None:
        with self._files:
            if error is None:
                self._close_volume()
        for table in self._writers if error is None else ():
            mark_as_utf8(self._folder / table)
            self.checksums[table] = checksum(self._folder / table)

    def add(self, field: Field) -> None:
        """Write a field's row of images.csv, and its objects."""
        name, volume = path_cell(field.name), path_cell(field.volume or "")
        if field.failure:
            self.failed[field.name] = field.failure
            blank = [""] * (8 + len(self._classes))
            self._write(IMAGES, [[name, "failed", text_cell(field.failure), *blank, volume, ""]])
            return
        if self._slices and self._slices[0].volume != field.volume:
            self._close_volume()
        if field.volume:
            self._slices.append(field)
        else:
            self._write_objects(field, {})
        counts = field.objects.counts(len(self._classes))
        self.counts += counts
        self.flagged += bool(field.flags)
        pixel_size = f"{field.sample.pixel_size:.6g}" if field.sample.pixel_size else ""
        affine = "" if field.affine is None else json.dumps(field.affine.tolist())
        row = [name, "ok", "", field.number or 0, *field.size, pixel_size, ";".join(field.flags), len(field.objects)]
        self._write(IMAGES, [[*row, *counts.tolist(), round(field.examined_px2), field.examined_wkt, volume, affine]])

    def _close_volume(self) -> None:
        if not self._slices:
            return
        findings = join_slices(self._slices)
        owners: list[dict[int, int]] = [{} for _ in self._slices]
        rows = []
        for number, finding in enumerate(findings, (self.findings or 0) + 1):
            for frame, index in finding.members:
                owners[frame][index] = number
            lengths = ["" if v is None else f"{v:.2f}" for v in (*(finding.centre or [None] * 3), finding.diameter)]
            place = finding.first_frame, finding.last_frame, len(finding.members)
            rows.append(
                [number, path_cell(finding.volume), self._cells[finding.label], finding.score, *place, *lengths]
            )
        self._write(FINDINGS, rows)
        for piece, numbers in zip(self._slices, owners, strict=True):
            self._write_objects(piece, numbers)
        self.findings = (self.findings or 0) + len(findings)
        self._slices = []

    def _write_objects(self, field: Field, findings: dict[int, int]) -> None:
        for start in range(0, len(field.objects), _ROWS_AT_ONCE):
            self._write_rows(field, start, findings)

    def _write_rows(self, field: Field, start: int, findings: dict[int, int]) -> None:
        objects, name = field.objects[start : start + _ROWS_AT_ONCE], path_cell(field.name)
        blank, pixel_size = [["", ""]] * len(objects), field.sample.pixel_size
        lengths = (geometry.extents(objects.boxes) * pixel_size).round(2).tolist() if pixel_size else blank
        labels, scores, boxes = objects.classes.tolist(), objects.scores.tolist(), objects.boxes.round(2).tolist()
        edges, first = at_edge(objects.boxes, field.size).astype(int).tolist(), self._objects + 1
        self._objects += len(objects)
        further = _outline_cells(objects, pixel_size) if self._columns else [[]] * len(objects)
        rows = (
            [name, self._cells[labels[i]], f"{scores[i]:.5f}", *boxes[i], first + i, field.number or 0, edges[i]]
            + ["model", *lengths[i], findings.get(start + i, "")]
            + further[i]
            + [""] * (len(self._columns) - len(further[i]))  # where no stage gave probabilities
            for i in range(len(objects))
        )
        self._write(OBJECTS, rows)

    def _write(self, table: str, rows: Iterable[list[Any]]) -> None:
        if table not in self._writers:
            file = (self._folder / table).open("w", newline="", encoding="utf-8", errors="backslashreplace")
            self._writers[table] = csv.writer(self._files.enter_context(file))
            further = {
                IMAGES: [*(f"count_{name}" for name in self._classes), *_GEOMETRY_COLUMNS],
                OBJECTS: list(self._columns),
            }
            self._writers[table].writerow(_HEADERS[table].split(",") + further.get(table, []))
        self._writers[table].writerows(rows)


def read_objects(rows: Sequence[Row], classes: Sequence[str]) -> Objects:
    """Parse rows of objects.csv."""

    def numbers(*columns: str) -> np.ndarray:
        table = [[float(row.get(column) or "nan") for column in columns] for row in rows]
        return np.reshape(table, (len(rows), len(columns)))

    found = numbers("x_min", "y_min", "x_max", "y_max", "score")
    if not np.isfinite(found).all():
        raise ValueError("a box or a score is not a number")
    pieces = (filter(None, row.get("outline", "").split(";")) for row in rows)
    return Objects.of(
        found[:, :4],
        [classes.index(row["class"]) for row in rows],
        found[:, 4],
        [[np.array(piece.split(), float).reshape(-1, 2) for piece in outline] for outline in pieces],
        probabilities=numbers(*(f"p_{name}" for name in classes if rows and f"p_{name}" in rows[0])),
        directions=numbers("direction_deg")[:, 0],
        reasons=[row.get("reason", "") for row in rows],
        ids=[int(row["id"]) for row in rows],
    )


def read_field(row: Row, objects: Objects, path: Path, stacked: bool) -> Field:
    """Parse a row of images.csv. `stacked` says whether its file has other rows."""
    volume = row.get("volume") or None
    if row["status"] != "ok":
        return Field.failed(row["image"], row["reason"] or "It failed.", path, volume)
    number, size = int(row["frame"]), (int(row["width"]), int(row["height"]))
    pixel_size = float(row["pixel_size_um"] or 0) or None
    return Field(
        Sample(row["image"], path, *size, objects, frame=number if stacked else 0, pixel_size=pixel_size),
        flags=tuple(filter(None, row["flags"].split(";"))),
        number=number if number or stacked or volume else None,
        volume=volume,
        affine=np.array(json.loads(row["affine"])) if row.get("affine") else None,
        examined_wkt=row.get("examined_area", ""),
    )


def mark_as_utf8(table: Path) -> None:
    """Start a table with a byte order mark unless it is all ASCII. Without one, Excel garbles its text."""
    marked = table.with_suffix(".marked")
    with table.open("rb") as source:
        if all(block.isascii() for block in iter(lambda: source.read(1 << 20), b"")):
            return
        source.seek(0)
        with marked.open("wb") as target:
            target.write(codecs.BOM_UTF8)
            shutil.copyfileobj(source, target)
    rename(marked, table)
