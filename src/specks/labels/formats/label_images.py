"""The label images that specks writes: a TIFF for each image, and a table of the class and score of each value."""

import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tifffile

from specks.core.dataset import Dataset, Sample
from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.core.output import path_cell, text_cell
from specks.core.raster import drawn_bounds, label_dtype, label_image
from specks.images.limits import LARGEST_WHOLE
from specks.labels.folder import Folder
from specks.labels.formats.export import decimal, sidecars, stacks
from specks.labels.formats.mask_files import MaskFile
from specks.labels.formats.mask_pixels import Plane, outlines_by_value
from specks.labels.formats.tables import write_table
from specks.labels.marks import UNNAMED, ImageLabels, polygon, well_formed

TABLE = "masks.csv"
_HEADINGS = ("mask", "frame", "value", "class", "score")
_TILE = 1024

Values = dict[int, dict[int, tuple[str, float]]]
"""The class and score by frame and value. Value 0 is listed too, so that an empty frame is known to be labelled."""


def write(dataset: Dataset, out: Path) -> list[str]:
    """Write a label image for each image, with a page for each frame. Return what was lost."""
    files: dict[Path, dict[int, Sample]] = defaultdict(dict)
    for sample, path in sidecars(dataset, out, "images", ".tif"):
        files[path][sample.frame] = sample
    last = {sample.name: sample.frame for sample in sorted(dataset.samples, key=lambda sample: sample.frame)}
    rows: list[list[object]] = []
    framed, hidden = stacks(dataset), 0
    for path, samples in files.items():
        first = next(iter(samples.values()))
        pages = [samples[frame].objects if frame in samples else Objects.of() for frame in range(last[first.name] + 1)]
        hidden += _write_tiff(path, pages, (first.width, first.height))
        for frame, sample in samples.items():
            place = [path_cell(path.relative_to(out).as_posix()), frame if sample.name in framed else ""]
            rows.append([*place, 0, "", ""])
            for value, (index, score) in enumerate(zip(sample.objects.classes, sample.objects.scores, strict=True), 1):
                rows.append([*place, value, text_cell(dataset.classes[index]), decimal(score, 6)])
    write_table(out / TABLE, _HEADINGS, rows)
    boxes = sum(not len(outline) for sample in dataset.labelled() for outline in sample.objects.outlines)
    lost = {"have no outline, and fill their boxes": boxes, "lie under others or between pixels, and are lost": hidden}
    return [f"In the masks, {count} objects {what}." for what, count in lost.items() if count]


def _write_tiff(path: Path, pages: list[Objects], size: tuple[int, int]) -> int:
    """Write a page or a tile at a time, and return how many objects got no pixel."""
    (width, height), dtype = size, label_dtype(max(map(len, pages)))
    tiled = width * height > LARGEST_WHOLE  # ImageJ opens no tiled TIFF without a plugin.
    step = (_TILE, _TILE) if tiled else size
    unseen = [np.ones(len(objects) + 1, bool) for objects in pages]
    empty = zlib.compress(np.zeros(step[::-1], dtype).tobytes(), 1)

    def segments() -> Iterator[bytes]:
        for objects, missing in zip(pages, unseen, strict=True):
            x_min, y_min, x_max, y_max = drawn_bounds(objects).T
            for top in range(0, height, step[1]):
                band = np.flatnonzero((y_max > top) & (y_min < top + step[1]))
                for left in range(0, width, step[0]):
                    if not len(own := band[(x_max[band] > left) & (x_min[band] < left + step[0])]):
                        yield empty
                        continue
                    drawn = label_image(objects[own], size, (left, top, left + step[0], top + step[1]))
                    values = np.append(0, own + 1).astype(dtype)[drawn]
                    missing[values[drawn > 0]] = False
                    yield zlib.compress(values.tobytes(), 1)

    shape = (len(pages), height, width) if len(pages) > 1 else (height, width)
    with tifffile.TiffWriter(path, bigtiff=tiled) as tiff:
        tiff.write(
            segments(),
            shape=shape,
            dtype=dtype,
            photometric="minisblack",
            compression="zlib",
            tile=step if tiled else None,
            rowsperstrip=None if tiled else height,
        )
    return sum(int(missing[1:].sum()) for missing in unseen)


def read_tables(folder: Folder) -> dict[Path, Values]:
    """Read each table of values in a folder, by the path of the label image."""
    tables: dict[Path, Values] = defaultdict(lambda: defaultdict(dict))
    for path in (path for path in folder.files if path.name == TABLE):
        try:
            sheet = folder.sheet(path)
            mask, frame, value, name, score = (sheet.column([heading]) for heading in _HEADINGS)
            for row in sheet.rows if mask is not None and value is not None else ():
                with well_formed(f"Line {row.line}"):
                    sure = 1.0 if score is None or row.is_blank(score) else sheet.number(row, score)
                    own = tables[path.parent / row.text(mask)][int(row.text(frame) or 0)]
                    own[int(row.text(value))] = row.text(name) or UNNAMED, sure
        except SpecksError as error:
            raise SpecksError(f"{path}: {error}") from None
    return dict(tables)


def read(file: MaskFile, planes: list[Plane], values: Values) -> Iterator[ImageLabels]:
    """Yield the objects of each frame that the table lists. A value that it lacks was painted in later."""
    for plane in (plane for plane in planes if (plane.frame or 0) in values):
        rings = outlines_by_value(plane.components)
        named = [(values[plane.frame or 0].get(value, (UNNAMED, 1.0)), own) for value, own in rings.items()]
        marks = [polygon(name, own)._replace(score=score) for (name, score), own in named]
        yield ImageLabels(file.path, file.image, marks, plane.frame, size=plane.size, sidecar=True)
