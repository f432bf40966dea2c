"""ImageJ's Results table: a row for each object, in the image's own unit, with slices counted from 1."""

import re

from specks.labels.folder import Folder
from specks.labels.marks import UNNAMED, ImageLabels, Mark, point
from specks.labels.names import tidy
from specks.labels.sheets import Row, Sheet


def is_results(sheet: Sheet) -> bool:
    """Return whether a table has ImageJ's headings for a bounding box, or a centroid after unheaded row numbers."""
    headings = set(sheet.headings)
    # pandas leaves its row numbers unheaded too, but counts from 0.
    numbered = bool(sheet.rows) and sheet.rows[0].cells[0] == "1"
    return None not in _box_columns(sheet) or (headings >= {"X", "Y"} and not sheet.headings[0] and numbered)


def read(sheet: Sheet, folder: Folder) -> list[ImageLabels]:
    """Read a table whose `Label` column names the images, as `a.tif:0110-0110`, or that is named after its image."""
    box_at, centre_at = _box_columns(sheet), [sheet.column([axis]) for axis in "XY"]
    place_at = [at for at in (centre_at if None in box_at else box_at) if at is not None]
    own = re.sub(r"(?i)^results( of|[_ -])\s*|[_ -]results$", "", sheet.path.stem)
    entries: dict[tuple[object, ...], ImageLabels] = {}
    for row in sheet.rows:
        label = row.text(sheet.column(["Label"]))
        if label in ("Mean", "SD", "Min", "Max"):  # The rows that Summarize adds.
            continue
        names_image = bool(folder.called(label) or re.search(r":|\.[A-Za-z]{3,4}$", label))
        image = label.partition(":")[0] if names_image and not folder.called(own) else own
        z, t = _index(sheet, row, "Slice", "z"), _index(sheet, row, "Frame", "t")
        number = None if z or t or not names_image else _page(label)
        blank = ImageLabels(sheet.path, image, page=number, calibrated=True, sidecar=not names_image)
        entry = entries.setdefault((image, z, t, number), blank)
        with entry.reading(f"Line {row.line}"):
            entry.plane = (int(z or 1) - 1, int(t or 1) - 1) if z or t else None
            name = row.text(sheet.column(["class", "type", "counter"])) or ("" if names_image else label)
            x, y, *size = (sheet.number(row, at) for at in place_at)
            name = tidy(name) or UNNAMED
            entry.marks.append(Mark(name, (x, y, x + size[0], y + size[1])) if size else point(name, x, y))
    return list(entries.values()) or [ImageLabels(sheet.path, own, sidecar=True)]


def _box_columns(sheet: Sheet) -> list[int | None]:
    return [sheet.column([heading]) for heading in ("BX", "BY", "Width", "Height")]


def _index(sheet: Sheet, row: Row, heading: str, axis: str) -> str:
    """Return a row's place on an axis, from its column or from a Label by Bio-Formats, such as `c:1/2 z:3/6`."""
    found = re.search(rf"\b{axis}:(\d+)/", row.text(sheet.column(["Label"])))
    return row.text(sheet.column([heading])) or (found[1] if found else "")


def _page(label: str) -> int | None:
    """Return the page of a stack, from 0. A Label ends in its number, or else the ROI's name starts with that."""
    found = re.search(r":(\d+)$", label) or re.search(r":(\d+)-\d+-\d+:", label)
    return max(int(found[1]) - 1, 0) if found else None
