"""The tables of a results folder: fields to rows as they come, and rows back to fields."""

import csv
import json
import math
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import ExitStack
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from specks.core import geometry
from specks.core.dataset import Sample
from specks.core.measure import measure, part_percents
from specks.core.objects import UNCLASSIFIED, Objects, widened
from specks.core.output import checksum, mark_as_utf8, path_cell, text_cell
from specks.images import Position
from specks.model.ood import OFF_SCALE
from specks.results.fields import Field
from specks.results.findings import join_slices
from specks.results.setup import Setup
from specks.results.thumbnails import THUMBNAILS, ThumbnailFile

OBJECTS, CANDIDATES, IMAGES, FINDINGS = "objects.csv", "candidates.csv", "images.csv", "findings.csv"
_HEADERS = {
    OBJECTS: "image,class,score,x_min,y_min,x_max,y_max,id,frame,at_edge,source,box_width_um,box_height_um,finding,"
    "reason,outline,direction_deg,length_px,width_px,area_px2,perimeter_px,ratio,length_um,width_um,area_um2,"
    "perimeter_um,mean_intensity,outline_score,p_*,circularity,region,track",
    IMAGES: "image,status,reason,frame,width,height,pixel_size_um,flags,count,count_*,examined_px2,examined_area,"
    "volume,affine,lit_area,scale,scene,z,time,study,frame_of_reference,sha256,thumbnail,setup,stage_um",
    CANDIDATES: "image,frame,class,score,x_min,y_min,x_max,y_max",
    FINDINGS: "finding,volume,class,score,first_frame,last_frame,boxes,x_mm,y_mm,z_mm,diameter_mm",
}
"""`*` stands for each class in turn."""
IMAGE_COLUMNS = _HEADERS[IMAGES].split(",")
_STYLES = {
    "score": "%.5f",
    "track": "%d",
    "direction_deg": "%.1f",
    "ratio": "%.3f",
    "circularity": "%.3f",
    "mean_intensity": "%.7g",
}
CHANNEL_MEAN = "mean_intensity_"
"""Begins the name of each channel's column."""
_ROWS_AT_ONCE = 4096

Row = dict[str, str]


class Tables:
    """Writes fields as rows, inside a `with` block. The objects of volumes come last, once they have been joined."""

    def __init__(
        self, folder: Path, classes: Sequence[str], parts: Sequence[str] = (), setups: Iterable[Setup] = ()
    ) -> None:
        """objects.csv gains columns for the objects' `parts` and size class, and for the channels of the `setups`."""
        self._channels = list(dict.fromkeys(CHANNEL_MEAN + name for setup in setups for name in setup.channels))
        self._folder, self._classes, self._parts = folder, classes, parts
        self._files = ExitStack()
        self._writers: dict[str, csv.DictWriter] = {}
        self._slices: list[Field] = []
        self._objects = 0
        self.counts = np.zeros(len(classes), int)
        self.failed: dict[str, str] = {}
        self.flagged = 0
        self.setups: dict[Setup, list[str]] = {}
        """The names of the images that have each setup."""
        self.findings: int | None = None
        """None until there is a volume."""
        self.checksums: dict[str, str] = {}
        """Of each table, once the block has ended."""

    def __enter__(self) -> Self:
        self._writer(OBJECTS)
        self._writer(CANDIDATES)
        self._writer(IMAGES)
        self._thumbnails = self._files.enter_context((self._folder / THUMBNAILS).open("wb"))
        return self

    def __exit__(self, error: object, *_: object) -> None:
        with self._files:
            if error is not None:
                return
            if self.findings is not None:
                self._write_findings()
        for table in self._writers:
            mark_as_utf8(self._folder / table)
        self.checksums = {name: checksum(self._folder / name) for name in (*self._writers, THUMBNAILS)}

    def add(self, field: Field) -> None:
        """Write a field's row of images.csv, and its objects."""
        row = {"image": path_cell(field.name), "volume": path_cell(field.volume or "")}
        if field.failure:
            self.failed[field.name] = field.failure
            self._writer(IMAGES).writerow(row | {"status": "failed", "reason": text_cell(field.failure)})
            return
        if not field.volume:
            self._write_objects(field, {})
        else:
            self.findings = 0
            if len(field.objects):
                self._slices.append(field)
        self._write_candidates(field)
        if isinstance(jpeg := field.thumbnail_jpeg, bytes) and jpeg:
            row["thumbnail"] = f"{self._thumbnails.tell()} {len(jpeg)}"
            self._thumbnails.write(jpeg)
        counts = field.objects.counts(len(self._classes))
        self.counts += counts
        self.flagged += bool(set(field.flags) - {OFF_SCALE})
        self.setups.setdefault(field.setup, []).append(field.name)
        by_class = {f"count_{name}": count for name, count in zip(self._classes, counts.tolist(), strict=True)}
        self._writer(IMAGES).writerow(row | _image_cells(field) | by_class)

    def _write_candidates(self, field: Field) -> None:
        faint, image = field.faint, (path_cell(field.name), field.number or 0)
        rows = zip(faint.classes.tolist(), faint.scores.tolist(), faint.boxes.round(2).tolist(), strict=True)
        self._writer(CANDIDATES).writer.writerows(
            (*image, text_cell(self._classes[label]), score, *box) for label, score, box in rows
        )

    def _write_findings(self) -> None:
        findings = join_slices(self._slices)
        owners: list[dict[int, int]] = [{} for _ in self._slices]
        writer = self._writer(FINDINGS).writer
        for number, finding in enumerate(findings, 1):
            for frame, index in finding.members:
                owners[frame][index] = number
            lengths = ["" if v is None else f"{v:.2f}" for v in (*(finding.centre or [None] * 3), finding.diameter)]
            names = path_cell(finding.volume), text_cell(self._classes[finding.label])
            extent = finding.first_frame, finding.last_frame, len(finding.members)
            writer.writerow([number, *names, finding.score, *extent, *lengths])
        for piece, numbers in zip(self._slices, owners, strict=True):
            self._write_objects(piece, numbers)
        self.findings = len(findings)

    def _write_objects(self, field: Field, findings: dict[int, int]) -> None:
        writer = self._writer(OBJECTS)
        for start in range(0, len(field.objects), _ROWS_AT_ONCE):
            part = field.with_sample(objects=field.objects[start : start + _ROWS_AT_ONCE])
            count = len(part.objects)
            values = _part_columns(part.objects, self._parts) | object_columns(part, self._classes)
            columns = {name: _cells(name, column) for name, column in values.items()} | {
                "id": range(self._objects + 1, self._objects + count + 1),
                "source": ["model"] * count,
                "finding": map(findings.get, range(start, start + count)),
            }
            writer.writer.writerows(zip(*(columns.get(name, [""] * count) for name in writer.fieldnames), strict=True))
            self._objects += count

    def _writer(self, table: str) -> Any:
        if table not in self._writers:
            names = [name for name in self._classes if table == IMAGES or name != UNCLASSIFIED]
            header = [
                column.replace("*", name)
                for column in _HEADERS[table].split(",")
                for name in (names if "*" in column else [""])
            ]
            header += [*self._channels, *_part_columns(Objects.of(), self._parts)] if table == OBJECTS else ()
            file = (self._folder / table).open("w", newline="", encoding="utf-8", errors="backslashreplace")
            self._writers[table] = csv.DictWriter(self._files.enter_context(file), header)
            self._writers[table].writeheader()
        return self._writers[table]


def _image_cells(field: Field) -> dict[str, Any]:
    return {
        "status": "ok",
        "frame": field.number or 0,
        "width": field.sample.width,
        "height": field.sample.height,
        "pixel_size_um": f"{field.sample.pixel_size:.6g}" if field.sample.pixel_size else "",
        "flags": ";".join(field.flags),
        "count": len(field.objects),
        "examined_px2": round(field.examined_px2),
        "examined_area": field.examined_wkt or field.lit_wkt,
        "lit_area": field.lit_wkt,
        "scale": f"{field.setup.scale:.6g}",
        "setup": field.setup.model_dump_json(exclude_defaults=True),
        "stage_um": " ".join(f"{value:.3f}" for value in field.stage or ()),
        "study": field.study,
        "frame_of_reference": field.frame_of_reference,
        "sha256": field.sha256,
        **(field.position._asdict() if field.position else {}),
        "affine": "" if field.affine is None else json.dumps(field.affine.tolist()),
    }


def object_columns(field: Field, classes: Sequence[str]) -> dict[str, np.ndarray]:
    """Return the columns of objects.csv that one field settles, unrounded."""
    objects, um, count = field.objects, field.sample.pixel_size or np.nan, len(field.objects)
    box_width, box_height = geometry.extents(objects.boxes).T
    chances = np.full((len(classes), count), 1.0 if len(classes) == 1 else np.nan)
    chances[: objects.probabilities.shape[1]] = objects.probabilities.T
    return {
        "image": np.full(count, field.name, object),
        "class": np.array(classes, object)[objects.classes],
        "score": objects.scores,
        **dict(zip(("x_min", "y_min", "x_max", "y_max"), objects.boxes.T, strict=True)),
        "frame": np.full(count, field.number or 0),
        "track": np.where(objects.tracks, objects.tracks, np.nan),
        "at_edge": field.at_edge,
        "box_width_um": box_width * um,
        "box_height_um": box_height * um,
        "reason": objects.reasons,
        "outline": objects.outlines,
        "direction_deg": objects.directions.round(1) % 360,
        **measure_columns(field),
        "outline_score": objects.outline_scores,
        **{f"p_{name}": own for name, own in zip(classes, chances, strict=True) if name != UNCLASSIFIED},
        "region": field.regions,
        **_part_columns(objects, next(filter(None, objects.parts), ())),
    }


def measure_columns(field: Field) -> dict[str, np.ndarray]:
    """Return the columns of size, shape and intensity. An object that is `cut` has no true size."""
    objects, um, channels = field.objects, field.sample.pixel_size or np.nan, field.setup.channels
    sizes, whole = measure(objects), np.where(objects.reasons == "cut", np.nan, 1)
    length, width, area, perimeter = np.array([sizes.length, sizes.width, sizes.area, sizes.perimeter]) * whole
    means = widened(objects.channel_means, max(len(channels), objects.channel_means.shape[1]))
    return {
        **{"length_px": length, "width_px": width, "area_px2": area, "perimeter_px": perimeter},
        "ratio": length / width,
        "circularity": 4 * np.pi * area / perimeter**2,
        **{"length_um": length * um, "width_um": width * um, "area_um2": area * um**2, "perimeter_um": perimeter * um},
        "mean_intensity": objects.intensities,
        **{CHANNEL_MEAN + name: own for name, own in zip(channels, means.T, strict=False)},
    }


def _part_columns(objects: Objects, parts: Collection[str]) -> dict[str, np.ndarray]:
    columns = {"size_class": objects.size_classes} if parts else {}
    for name in parts:
        columns[f"{name}_count"] = np.array([len(own[name]) if name in own else None for own in objects.parts], object)
        columns[f"{name}_percent"] = part_percents(objects, name)
        columns[f"{name}_outline"] = np.fromiter((own.get(name, ()) for own in objects.parts), object)
    return columns


def _cells(name: str, column: np.ndarray) -> list[Any]:
    """Format a column of objects.csv. NaN is left empty."""
    values = column.tolist()
    if column.dtype.kind == "f":
        style = _STYLES.get(name, "%.4f" if name.startswith("p_") else "%.7g" if CHANNEL_MEAN in name else "%.2f")
        return ["" if math.isnan(value) else style % value for value in values]
    if name.endswith("outline"):
        return [";".join(("%.1f " * p.size % tuple(p.ravel().tolist()))[:-1] for p in pieces) for pieces in values]
    escapes: dict[str, Callable[[Any], Any]] = {"image": path_cell, "class": text_cell, "at_edge": int}
    escapes["region"] = text_cell
    return list(map(escapes[name], values)) if name in escapes else values


def read_objects(rows: Sequence[Row], classes: Sequence[str], channels: Sequence[str] = ()) -> Objects:
    """Parse rows of objects.csv, from an image with those `channels`."""

    def numbers(*columns: str) -> np.ndarray:
        table = [[float(row.get(column) or "nan") for column in columns] for row in rows]
        return np.reshape(table, (len(rows), len(columns)))

    found = numbers("x_min", "y_min", "x_max", "y_max", "score")
    if not np.isfinite(found).all():
        raise ValueError("a box or a score is not a number")
    probabilities = numbers(*(f"p_{name}" for name in classes if rows and f"p_{name}" in rows[0]))
    parts = [name.removesuffix("_outline") for name in (rows[0] if rows else ()) if name.endswith("_outline")]
    parts = [name for name in parts if not name.startswith(("p_", CHANNEL_MEAN))]
    return Objects.of(
        found[:, :4],
        [classes.index(row["class"]) for row in rows],
        found[:, 4],
        [_read_outline(row.get("outline", "")) for row in rows],
        probabilities=None if np.isnan(probabilities).all() else probabilities,
        directions=numbers("direction_deg")[:, 0],
        intensities=numbers("mean_intensity")[:, 0],
        channel_means=numbers(*(CHANNEL_MEAN + name for name in channels)),
        outline_scores=numbers("outline_score")[:, 0],
        reasons=[row.get("reason", "") for row in rows],
        parts=[{name: _read_outline(row[f"{name}_outline"]) for name in parts if row[f"{name}_count"]} for row in rows],
        size_classes=[row.get("size_class", "") for row in rows],
        ids=[int(row["id"]) for row in rows],
        tracks=[int(row.get("track") or 0) for row in rows],
    )


def read_candidates(rows: Sequence[Row], classes: Sequence[str], first_id: int) -> Objects:
    """Parse rows of candidates.csv, and number them from `first_id`."""
    table = np.array([[row[name] for name in ("x_min", "y_min", "x_max", "y_max", "score")] for row in rows], float)
    labels = [classes.index(row["class"]) for row in rows]
    return Objects.of(table[:, :4], labels, table[:, 4], ids=first_id + np.arange(len(rows)))


def _read_outline(cell: str) -> list[np.ndarray]:
    return [np.array(piece.split(), float).reshape(-1, 2) for piece in cell.split(";") if piece]


def read_field(row: Row, objects: Objects, path: Path, stacked: bool, thumbnails: ThumbnailFile) -> Field:
    """Parse a row of images.csv. `stacked` says whether its file has other rows."""
    volume = row["volume"] or None
    if row["status"] != "ok":
        return Field.failed(row["image"], row["reason"] or "It failed.", path, volume)
    number, size = int(row["frame"]), (int(row["width"]), int(row["height"]))
    pixel_size = float(row["pixel_size_um"] or 0) or None
    return Field(
        Sample(row["image"], path, *size, objects, frame=number if stacked else 0, pixel_size=pixel_size),
        flags=tuple(filter(None, row["flags"].split(";"))),
        number=number if number or stacked or volume else None,
        volume=volume,
        affine=np.array(json.loads(row["affine"])) if row["affine"] else None,
        position=Position(*(int(row[axis]) for axis in Position._fields)) if row["scene"] else None,
        stage=(float(stage[0]), float(stage[1])) if (stage := row["stage_um"].split()) else None,
        study=row["study"] or None,
        frame_of_reference=row["frame_of_reference"] or None,
        lit_wkt=row["lit_area"],
        examined_wkt=row["examined_area"],
        setup=read_setup(row["setup"]),
        sha256=row["sha256"],
        thumbnail_jpeg=partial(thumbnails.read, *map(int, row["thumbnail"].split())) if row["thumbnail"] else b"",
    )


@lru_cache
def read_setup(cell: str) -> Setup:
    """Parse the `setup` of a row of images.csv, which is empty where the image failed."""
    return Setup.model_validate_json(cell or "{}")
