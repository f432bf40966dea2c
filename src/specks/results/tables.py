"""The tables of a results folder: fields to rows as they come, and rows back to fields."""

import csv
import json
import re
from base64 import b64decode, b64encode
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import lru_cache, partial
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any, NamedTuple, Self, TextIO

import numpy as np
from pydantic_core import to_json

from specks.core import geometry
from specks.core.dataset import Sample
from specks.core.measure import measure, part_percents
from specks.core.objects import UNCLASSIFIED, Objects
from specks.core.output import cell_text, checksum, mark_as_utf8, path_cell, text_cell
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
    "track": "%.0f",
    "direction_deg": "%.1f",
    "ratio": "%.3f",
    "circularity": "%.3f",
    "mean_intensity": "%.7g",
}
CHANNEL_MEAN = "mean_intensity_"
"""Begins the name of each channel's column."""
_ESCAPES: dict[str, Callable[[Any], str]] = {
    **dict.fromkeys(("image", "volume"), path_cell),
    **dict.fromkeys(("class", "region", "reason"), text_cell),
    "at_edge": "{:d}".format,
}
_NEEDS_QUOTES = re.compile('[,"\r\n]').search

Row = dict[str, str]


class FieldRows(NamedTuple):
    """One field as the tables hold it. A worker makes these, so that little is left to the one thread that writes."""

    image: Row
    """Its row of images.csv. Empty cells may be left out, and text is not yet guarded against spreadsheets."""
    objects: list[list[str]]
    """For each line of objects.csv: what precedes `id`, `finding` and `track`, then the track, and then the rest."""
    candidates: list[str]
    """Its lines of candidates.csv."""
    thumbnail: str
    """In base 64."""

    @property
    def failed(self) -> bool:
        return self.image["status"] != "ok"

    def with_tracks(self, tracks: Iterable[int]) -> Self:
        pairs = zip(self.objects, tracks, strict=True)
        return self._replace(objects=[[*parts[:3], str(track or ""), parts[4]] for parts, track in pairs])

    def lines(self, first_id: int, findings: dict[int, int]) -> list[str]:
        """Return its lines of objects.csv. `findings` has the number of each object's finding, by its index."""
        return [
            f"{start},{first_id + at},{middle},{findings.get(at, '')},{measures},{track}{rest}\r\n"
            for at, (start, middle, measures, track, rest) in enumerate(self.objects)
        ]


class Columns(NamedTuple):
    """What a run's tables have columns for. It turns fields into rows, and rows back into fields."""

    classes: Sequence[str]
    parts: Sequence[str] = ()
    channels: Sequence[str] = ()

    def header(self, table: str) -> list[str]:
        names = [name for name in self.classes if table == IMAGES or name != UNCLASSIFIED]
        header = [
            one.replace("*", name) for one in _HEADERS[table].split(",") for name in (names if "*" in one else "-")
        ]
        further = [*(CHANNEL_MEAN + name for name in self.channels), *_part_columns(Objects.of(), self.parts)]
        return header + further if table == OBJECTS else header

    def rows(self, fields: Sequence[Field]) -> list[FieldRows]:
        """Format some fields. Each column is measured and formatted for all of them at once."""
        values, header = object_columns(fields, self.classes, self.parts), self.header(OBJECTS)
        values["source"] = np.full(total := len(values["score"]), "model")
        cells = [_cells(name, values[name]) if name in values else [""] * total for name in header]
        number, finding, track = map(header.index, ("id", "finding", "track"))
        parts = cells[:number], cells[number + 1 : finding], cells[finding + 1 : track], cells[track : track + 1]
        objects = zip(*map(_joined, (*parts, [[""] * total, *cells[track + 1 :]])), strict=True)
        values = _box_columns(fields, [field.faint for field in fields], self.classes)
        candidates = _joined([_cells(name, values[name]) for name in _HEADERS[CANDIDATES].split(",")])
        return [
            FieldRows(
                self._counted(_image_cells(field), field.objects),
                list(map(list, islice(objects, len(field.objects)))),
                list(islice(candidates, len(field.faint))),
                b64encode(field.thumbnail_jpeg).decode() if isinstance(field.thumbnail_jpeg, bytes) else "",
            )
            for field in fields
        ]

    def field(self, rows: FieldRows, path: Path, stacked: bool) -> Field:
        """Read a field back. Unless it is a slice of a volume, its objects have only boxes, classes and scores."""
        objects = self._boxes(parts[0] for parts in rows.objects)
        if rows.image.get("volume"):
            lines = csv.DictReader(rows.lines(0, {}), self.header(OBJECTS))
            objects = read_objects(list(map(unescaped, lines)), self.classes)
        return read_field(defaultdict(str, rows.image), objects, path, stacked, None)

    def joined(self, regions: Sequence[FieldRows], survivors: Callable[[Objects], np.ndarray]) -> FieldRows:
        """Join a slide's regions, with only the `survivors`. It takes the flags that most have, empty ones aside."""
        objects = [parts for rows in regions for parts in rows.objects]
        candidates = [line for rows in regions for line in rows.candidates]
        found, judged = self._boxes(parts[0] for parts in objects), [one for one in regions if one.objects] or regions
        kept, votes = (
            survivors(found),
            Counter(flag for one in judged for flag in one.image["flags"].split(";") if flag),
        )
        image = regions[0].image | {"flags": ";".join(flag for flag in votes if 2 * votes[flag] > len(judged))}
        candidates = [candidates[at] for at in survivors(self._boxes(candidates))]
        return FieldRows(self._counted(image, found[kept]), [objects[at] for at in kept], candidates, "")

    def _counted(self, image: Row, objects: Objects) -> Row:
        counts = zip(self.classes, objects.counts(len(self.classes)).tolist(), strict=True)
        cells = {"count": str(len(objects)), **{f"count_{name}": str(number) for name, number in counts}}
        return image | cells if image["status"] == "ok" else image

    def _boxes(self, lines: Iterable[str]) -> Objects:
        """Parse lines that end in a class, a score and a box."""
        rows = [cells[-6:] for cells in csv.reader(lines)]
        table = np.array([cells[1:] for cells in rows], float).reshape(-1, 5)
        return Objects.of(table[:, 1:], [self.classes.index(cell_text(cells[0])) for cells in rows], table[:, 0])


class Tables:
    """Writes rows, inside a `with` block. The objects of volumes come last, once they have been joined."""

    def __init__(self, folder: Path, classes: Sequence[str], *further: Sequence[str]) -> None:
        """`classes` and the `further` arguments are those of `Columns`."""
        self._folder, self._columns, self._stack = folder, Columns(classes, *further), ExitStack()
        self._image_header, self._next_id = self._columns.header(IMAGES), 1
        self._files: dict[str, TextIO] = {}
        self._slices: list[FieldRows] = []
        self.counts = np.zeros(len(classes), int)
        self.failed: dict[str, str] = {}
        self.flagged = 0
        self.setups: dict[str, list[str]] = defaultdict(list)
        """The names of the images that have each `setup`."""
        self.findings: int | None = None
        """None until there is a volume."""
        self.checksums: dict[str, str] = {}
        """Of each table, once the block has ended."""

    def __enter__(self) -> Self:
        for table in (OBJECTS, CANDIDATES, IMAGES):
            self._open(table)
        self._thumbnails = self._stack.enter_context((self._folder / THUMBNAILS).open("wb"))
        return self

    def __exit__(self, error: object, *_: object) -> None:
        with self._stack:
            if error is not None:
                return
            if self.findings is not None:
                self._write_findings()
        for table in self._files:
            mark_as_utf8(self._folder / table)
        self.checksums = {name: checksum(self._folder / name) for name in (*self._files, THUMBNAILS)}

    def add(self, field: Field) -> None:
        """Format and write one field."""
        self.write(*self._columns.rows([field]))

    def write(self, rows: FieldRows) -> None:
        """Write a field's row of images.csv, its objects, its candidates and its thumbnail."""
        image = rows.image | {name: _ESCAPES[name](rows.image.get(name, "")) for name in ("image", "volume", "reason")}
        if jpeg := b64decode(rows.thumbnail):
            image["thumbnail"] = f"{self._thumbnails.tell()} {len(jpeg)}"
            self._thumbnails.write(jpeg)
        csv.writer(self._files[IMAGES]).writerow(map(image.get, self._image_header))
        if rows.failed:
            self.failed[rows.image["image"]] = rows.image["reason"]
            return
        if image["volume"]:
            self.findings = 0
            self._slices += [rows] if rows.objects else []
        else:
            self._write_objects(rows, {})
        self._files[CANDIDATES].write("\r\n".join([*rows.candidates, ""]))
        self.counts += [int(image[f"count_{name}"]) for name in self._columns.classes]
        self.flagged += image["flags"] not in ("", OFF_SCALE)
        self.setups[image["setup"]].append(rows.image["image"])

    def _write_findings(self) -> None:
        findings = join_slices([self._columns.field(rows, Path(), False) for rows in self._slices])
        owners: list[dict[int, int]] = [{} for _ in self._slices]
        writer = csv.writer(self._open(FINDINGS))
        for number, finding in enumerate(findings, 1):
            for frame, index in finding.members:
                owners[frame][index] = number
            lengths = ["" if v is None else f"{v:.2f}" for v in (*(finding.centre or [None] * 3), finding.diameter)]
            names = path_cell(finding.volume), text_cell(self._columns.classes[finding.label])
            extent = finding.first_frame, finding.last_frame, len(finding.members)
            writer.writerow([number, *names, finding.score, *extent, *lengths])
        for rows, numbers in zip(self._slices, owners, strict=True):
            self._write_objects(rows, numbers)
        self.findings = len(findings)

    def _write_objects(self, rows: FieldRows, findings: dict[int, int]) -> None:
        self._files[OBJECTS].write("".join(rows.lines(self._next_id, findings)))
        self._next_id += len(rows.objects)

    def _open(self, table: str) -> TextIO:
        file = (self._folder / table).open("w", newline="", encoding="utf-8", errors="backslashreplace")
        self._files[table] = self._stack.enter_context(file)
        csv.writer(file).writerow(self._columns.header(table))
        return file


def _image_cells(field: Field) -> Row:
    named = {"image": field.name, "volume": field.volume or ""}
    if field.failure:
        return named | {"status": "failed", "reason": field.failure}
    cells = {
        "status": "ok",
        "frame": field.number or 0,
        "width": field.sample.width,
        "height": field.sample.height,
        "pixel_size_um": f"{field.sample.pixel_size:.6g}" if field.sample.pixel_size else "",
        "flags": ";".join(field.flags),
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
    return named | {name: str(value) for name, value in cells.items() if value is not None}


def object_columns(
    fields: Sequence[Field], classes: Sequence[str], parts: Collection[str] = ()
) -> dict[str, np.ndarray]:
    """Return the columns of objects.csv that some fields settle, unrounded. The default `parts` are those found."""
    objects = Objects.join([field.objects for field in fields])
    box_width, box_height = geometry.extents(objects.boxes).T * _pixel_sizes(fields)
    chances = np.full((len(classes), len(objects)), 1.0 if len(classes) == 1 else np.nan)
    chances[: objects.probabilities.shape[1]] = objects.probabilities.T
    return {
        **_box_columns(fields, [field.objects for field in fields], classes),
        "track": np.where(objects.tracks, objects.tracks, np.nan),
        "at_edge": np.concatenate([field.at_edge for field in fields]),
        "box_width_um": box_width,
        "box_height_um": box_height,
        "reason": objects.reasons,
        "outline": objects.outlines,
        "direction_deg": objects.directions.round(1) % 360,
        **measure_columns(*fields),
        "outline_score": objects.outline_scores,
        **{f"p_{name}": own for name, own in zip(classes, chances, strict=True) if name != UNCLASSIFIED},
        "region": np.concatenate([field.regions for field in fields]),
        **_part_columns(objects, parts or next(filter(None, objects.parts), ())),
    }


def _box_columns(fields: Sequence[Field], objects: Sequence[Objects], classes: Sequence[str]) -> dict[str, np.ndarray]:
    counts, every = list(map(len, objects)), Objects.join(objects)
    return {
        "image": np.repeat(np.array([field.name for field in fields], object), counts),
        "class": np.array(classes, object)[every.classes],
        "score": every.scores,
        **dict(zip(("x_min", "y_min", "x_max", "y_max"), every.boxes.T, strict=True)),
        "frame": np.repeat([field.number or 0 for field in fields], counts),
    }


def _pixel_sizes(fields: Sequence[Field]) -> np.ndarray:
    return np.repeat([field.sample.pixel_size or np.nan for field in fields], [len(field.objects) for field in fields])


def measure_columns(*fields: Field) -> dict[str, np.ndarray]:
    """Return the columns of size, shape and intensity. An object that is `cut` has no true size."""
    objects, um = Objects.join([field.objects for field in fields]), _pixel_sizes(fields)
    sizes, whole = measure(objects), np.where(objects.reasons == "cut", np.nan, 1)
    length, width, area, perimeter = np.array([sizes.length, sizes.width, sizes.area, sizes.perimeter]) * whole
    means, start = defaultdict[str, np.ndarray](lambda: np.full(len(objects), np.nan)), 0
    for field in fields:
        table = field.objects.channel_means
        for name, own in zip(field.setup.channels, chain(table.T, repeat(np.nan)), strict=False):
            means[CHANNEL_MEAN + name][start : start + len(table)] = own
        start += len(table)
    return {
        **{"length_px": length, "width_px": width, "area_px2": area, "perimeter_px": perimeter},
        "ratio": length / width,
        "circularity": 4 * np.pi * area / perimeter**2,
        **{"length_um": length * um, "width_um": width * um, "area_um2": area * um**2, "perimeter_um": perimeter * um},
        "mean_intensity": objects.intensities,
        **means,
    }


def _part_columns(objects: Objects, parts: Collection[str]) -> dict[str, np.ndarray]:
    columns = {"size_class": objects.size_classes} if parts else {}
    for name in parts:
        columns[f"{name}_count"] = np.array([len(own[name]) if name in own else None for own in objects.parts], object)
        columns[f"{name}_percent"] = part_percents(objects, name)
        columns[f"{name}_outline"] = np.fromiter((own.get(name, ()) for own in objects.parts), object)
    return columns


def _cells(name: str, column: np.ndarray) -> list[str]:
    """Format a column of objects.csv. NaN is left empty."""
    values = column.tolist()
    if column.dtype.kind == "f":
        style = _STYLES.get(name, "%.4f" if name.startswith("p_") else "%.7g" if CHANNEL_MEAN in name else "%.2f")
        return (f"{style}," * len(values) % tuple(values)).replace("nan", "").split(",")[:-1]
    if name.endswith("outline"):
        return [";".join(map(_outline_cell, pieces)) for pieces in values]
    cells = {value: "" if value is None else _ESCAPES.get(name, str)(value) for value in set(values)}
    cells |= {value: '"{}"'.format(cell.replace('"', '""')) for value, cell in cells.items() if _NEEDS_QUOTES(cell)}
    return list(map(cells.__getitem__, values))


def _outline_cell(piece: np.ndarray) -> str:
    """Format a polygon to a tenth of a pixel. Python's own formatting would take longer than outlining it."""
    return to_json((np.rint(piece.ravel() * 10.0, dtype=float) / 10).tolist())[1:-1].replace(b",", b" ").decode()


def _joined(columns: Sequence[Sequence[str]]) -> Iterator[str]:
    return map(",".join, zip(*columns, strict=True))


def unescaped(row: Row) -> Row:
    """Undo what keeps a spreadsheet from taking a row's text for formulas."""
    for column in row.keys() & {"image", "volume"}:
        row[column] = row[column].removeprefix("./")
    for column in row.keys() & {"class", "reason"}:
        row[column] = cell_text(row[column])
    return row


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


def read_field(row: Row, objects: Objects, path: Path, stacked: bool, thumbnails: ThumbnailFile | None) -> Field:
    """Parse a row of images.csv. `stacked` says whether its file has other rows."""
    volume = row["volume"] or None
    if row["status"] != "ok":
        return Field.failed(row["image"], row["reason"] or "It failed.", path, volume)
    number, size = int(row["frame"]), (int(row["width"]), int(row["height"]))
    pixel_size, place = float(row["pixel_size_um"] or 0) or None, list(map(int, row["thumbnail"].split()))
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
        thumbnail_jpeg=partial(thumbnails.read, *place) if thumbnails and place else b"",
    )


@lru_cache
def read_setup(cell: str) -> Setup:
    """Parse the `setup` of a row of images.csv, which is empty where the image failed."""
    return Setup.model_validate_json(cell or "{}")
