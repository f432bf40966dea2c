"""The tables of a results folder, written as the rows come."""

import csv
import math
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import numpy as np

from specks.core import geometry
from specks.core.measure import measure
from specks.core.objects import UNCLASSIFIED, Objects
from specks.core.output import path_cell, text_cell
from specks.inference.findings import Finding, join_slices
from specks.inference.scanning import Failure, Frame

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
_ROWS_AT_ONCE = 4096


def at_edge(boxes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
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
        [reason, " ".join(f"{value:.1f}" for ring in outline[:1] for value in ring.flat)]
        + ["" if math.isnan(value) else f"{value:.{places}f}" for value, places in zip(row, decimals, strict=True)]
        for reason, outline, row in zip(objects.reasons, objects.outlines, table.tolist(), strict=True)
    ]


class Tables:
    """Use in a `with` block. The slices of a volume are held until it ends, as their findings depend on each other."""

    def __init__(self, folder: Path, classes: Sequence[str], outlined: bool = False) -> None:
        """With `outlined`, objects.csv has the columns of outlines, sizes and class probabilities too."""
        self._folder, self._classes = folder, classes
        self._columns = (
            [*_OUTLINE_COLUMNS, *(f"p_{name}" for name in classes if name != UNCLASSIFIED)] if outlined else []
        )
        self._cells = [text_cell(name) for name in classes]
        self._files = ExitStack()
        self._writers: dict[str, Any] = {}
        self._slices: list[Frame] = []
        self._objects = 0
        self.findings: list[Finding] = []

    def __enter__(self) -> Self:
        self._write(OBJECTS, [])
        self._write(IMAGES, [])
        return self

    def __exit__(self, error: object, *_: object) -> None:
        with self._files:
            if error is None:
                self._close_volume()

    def add(self, frame: Frame) -> None:
        if self._slices and self._slices[0].volume != frame.volume:
            self._close_volume()
        if frame.volume:
            self._slices.append(frame)
        else:
            self._write_objects(frame, {})
        counts = frame.objects.counts(len(self._classes)).tolist()
        pixel_size = f"{frame.pixel_size:.6g}" if frame.pixel_size else ""
        row = [path_cell(frame.file.name), "ok", "", frame.number, *frame.size, pixel_size, ";".join(frame.flags)]
        self._write(IMAGES, [[*row, sum(counts), *counts]])

    def add_failure(self, failure: Failure) -> None:
        row = [path_cell(failure.file.name), "failed", text_cell(failure.reason)]
        self._write(IMAGES, [row + [""] * (6 + len(self._classes))])

    def _close_volume(self) -> None:
        if not self._slices:
            return
        findings = join_slices(self._slices)
        owners: list[dict[int, int]] = [{} for _ in self._slices]
        rows = []
        for number, finding in enumerate(findings, len(self.findings) + 1):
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
        self.findings += findings
        self._slices = []

    def _write_objects(self, frame: Frame, findings: dict[int, int]) -> None:
        for start in range(0, len(frame.objects), _ROWS_AT_ONCE):
            self._write_rows(frame, start, findings)

    def _write_rows(self, frame: Frame, start: int, findings: dict[int, int]) -> None:
        objects, name = frame.objects[start : start + _ROWS_AT_ONCE], path_cell(frame.file.name)
        blank = [["", ""]] * len(objects)
        lengths = (geometry.extents(objects.boxes) * frame.pixel_size).round(2).tolist() if frame.pixel_size else blank
        labels, scores, boxes = objects.classes.tolist(), objects.scores.tolist(), objects.boxes.round(2).tolist()
        edges, first = at_edge(objects.boxes, frame.size).astype(int).tolist(), self._objects + 1
        self._objects += len(objects)
        further = _outline_cells(objects, frame.pixel_size) if self._columns else [[]] * len(objects)
        rows = (
            [name, self._cells[labels[i]], f"{scores[i]:.5f}", *boxes[i], first + i, frame.number, edges[i], "model"]
            + [*lengths[i], findings.get(start + i, "")]
            + further[i]
            for i in range(len(objects))
        )
        self._write(OBJECTS, rows)

    def _write(self, table: str, rows: Iterable[list[Any]]) -> None:
        if table not in self._writers:
            file = (self._folder / table).open("w", newline="", encoding="utf-8", errors="backslashreplace")
            self._writers[table] = csv.writer(self._files.enter_context(file))
            further = {IMAGES: [f"count_{name}" for name in self._classes], OBJECTS: list(self._columns)}
            self._writers[table].writerow(_HEADERS[table].split(",") + further.get(table, []))
        self._writers[table].writerows(rows)
