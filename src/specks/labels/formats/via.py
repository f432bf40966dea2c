"""VGG Image Annotator 1 and 2: a project, or its JSON or CSV export, for many images."""

import json
import math
from collections import defaultdict
from typing import Any

from specks.core.errors import SpecksError
from specks.labels import marks
from specks.labels.columns import ROLES
from specks.labels.documents import Document
from specks.labels.folder import Folder
from specks.labels.marks import UNNAMED, ImageLabels, Mark, number, well_formed
from specks.labels.names import listed, tidy
from specks.labels.sheets import Sheet, heading_key

_Regions = dict[str, list[dict[str, Any]]]
"""VIA's regions by file name."""


def read(document: Document, folder: Folder) -> list[ImageLabels] | None:
    """Read the images that have regions. VIA lists the others alike, whether or not anyone has looked at them."""
    path = document.path
    with well_formed("The list of images"):
        images = _from_json(document.json) if path.suffix.lower() == ".json" else _from_table(folder.sheet(path))
        if images is None:
            return None
        attributes = (region.get("region_attributes", ()) for regions in images.values() for region in regions)
        keys = list(dict.fromkeys(key for own in attributes for key in own))
    known = [key for name in (*ROLES["class"], "name") for key in keys if heading_key(key) == heading_key(name)]
    attribute = next(iter(known + keys), "")
    if len(keys) > 1:
        folder.note("info", "class-attribute", path, f"Of {listed(keys, 10)}, the classes were read from {attribute}.")
    if empty := [name for name, regions in images.items() if not regions]:
        message = f"{listed(empty)}: no region, so unlabelled. If they hold no object, pass --missing-labels negative."
        folder.note("info", "no-annotations", path, message)
    entries = []
    for name in [name for name, regions in images.items() if regions]:
        entries.append(entry := ImageLabels(path, name))
        for count, region in enumerate(images[name], 1):
            with entry.reading(f"Region {count}"):
                value = region.get("region_attributes", {}).get(attribute, "")
                ticked = ", ".join(sorted(filter(value.get, value))) if isinstance(value, dict) else str(value)
                entry.marks.append(_mark(tidy(ticked) or UNNAMED, region["shape_attributes"]))
    return entries


def _from_json(content: Any) -> _Regions | None:
    if not isinstance(content, dict):
        return None
    if content.keys() >= {"project", "file", "metadata", "view"}:
        raise SpecksError("It is a project of VIA 3, which specks does not read. Label images with VIA 2.")
    files = list(content.get("_via_img_metadata", content).values())
    if not files or not isinstance(files[0], dict) or not files[0].keys() >= {"filename", "regions"}:
        return None
    # VIA 1 numbers its regions in a dictionary.
    return {f["filename"]: list(r.values() if isinstance(r := f["regions"], dict) else r) for f in files}


def _from_table(sheet: Sheet) -> _Regions | None:
    headings = "filename", "region_shape_attributes", "region_attributes"
    image, shape, attributes = (sheet.column([heading]) for heading in headings)
    if image is None or shape is None:
        return None
    images: _Regions = defaultdict(list)
    for row in sheet.rows:
        with well_formed(f"Line {row.line}"):
            drawn, named = (json.loads(row.text(at) or "{}") for at in (shape, attributes))
        images[row.text(image)] += [{"shape_attributes": drawn, "region_attributes": named}] if drawn else []
    return images


def _mark(name: str, shape: dict[str, Any]) -> Mark:
    def values(*keys: str) -> list[float]:
        return [number(shape[key]) for key in keys]

    match shape["name"]:
        case "rect":
            x, y, width, height = values("x", "y", "width", "height")
            return Mark(name, (x, y, x + width, y + height))
        case "point":
            return marks.point(name, *values("cx", "cy"))
        case "circle":
            return marks.polygon(name, [marks.ellipse(*values("cx", "cy", "r", "r"))])
        case "ellipse":
            ring, degrees = marks.ellipse(*values("cx", "cy", "rx", "ry")), math.degrees(number(shape.get("theta", 0)))
            return marks.polygon(name, [marks.rotated(ring, degrees, values("cx", "cy"))])
        case "polygon" | "polyline":
            mark = marks.polygon(name, [list(zip(shape["all_points_x"], shape["all_points_y"], strict=True))])
            return mark if shape["name"] == "polygon" else mark._replace(outline=())
        case other:
            raise ValueError(f"specks does not know the shape {other!r}")
