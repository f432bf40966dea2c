"""CVAT for images: one XML file for many images."""

import re
from xml.etree.ElementTree import Element

import numpy as np

from specks.core.errors import SpecksError
from specks.labels import marks
from specks.labels.documents import Document
from specks.labels.folder import Folder
from specks.labels.marks import ImageLabels, Mark, class_name, number, polygon
from specks.labels.names import tidy
from specks.labels.outlines import decode_runs, from_mask


def read(document: Document, folder: Folder) -> list[ImageLabels] | None:
    root = document.xml
    if root.tag != "annotations" or (root.find("image") is None and root.find("track") is None):
        return None
    if root.find("track") is not None:
        raise SpecksError("It holds CVAT's video tracks. Export it as 'CVAT for images'.")
    labels = (label for label in root.iterfind("meta//labels/label") if label.findtext("type") != "tag")
    classes = tuple(filter(None, (tidy(label.findtext("name") or "") for label in labels)))
    entries = []
    for image in root.iterfind("image"):
        size = marks.recorded_size(image.get("width"), image.get("height"))
        entry = ImageLabels(document.path, image.get("name", ""), size=size, classes=classes)
        entry.tagged = image.find("tag") is not None
        for count, shape in enumerate(image, 1):
            with entry.reading(f"Shape {count}"):
                group = int(shape.get("group_id") or -1)
                entry.marks += [mark._replace(group=group) for mark in _marks(shape)]
        entries.append(entry)
    return entries


def _marks(shape: Element) -> list[Mark]:
    if shape.tag == "tag":
        return []
    name, angle = class_name(shape.attrib["label"]), number(shape.get("rotation", 0))

    def values(*keys: str) -> list[float]:
        return [number(shape.attrib[key]) for key in keys]

    def points() -> np.ndarray:
        return marks.vertices([number(value) for value in re.split("[,;]", shape.attrib["points"])])

    match shape.tag:
        case "box" if not angle:
            return [marks.box(name, values("xtl", "ytl", "xbr", "ybr"))]
        case "box":
            ring = marks.rectangle(*values("xtl", "ytl", "xbr", "ybr"))
        case "ellipse":
            ring = marks.ellipse(*values("cx", "cy", "rx", "ry"))
        case "polygon":
            return [polygon(name, [points()])]
        case "polyline":
            return [polygon(name, [points()])._replace(outline=())]
        case "points":
            return [marks.point(name, x, y) for x, y in points()]
        case "mask":
            left, top, width, height = map(int, values("left", "top", "width", "height"))
            runs = [int(run) for run in shape.attrib["rle"].split(",")]
            return [from_mask(name, decode_runs(runs, height, width), left, top)]
        case other:
            raise ValueError(f"specks does not read CVAT's {other} shapes")
    return [polygon(name, [marks.rotated(ring, angle, ring.mean(0).tolist())])]
