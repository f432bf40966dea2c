"""One module a label format, and the table of those that are files of text."""

from typing import Any

from specks.labels.formats import coco, cvat, geojson, label_studio, labelme, tables, voc, yolo
from specks.labels.sheets import SHEET_SUFFIXES

READERS: dict[str, tuple[Any, ...]] = {
    "coco": (coco.read, ".json"),
    "cvat": (cvat.read, ".xml"),
    "label-studio": (label_studio.read, ".json"),
    "labelme": (labelme.read, ".json"),
    "geojson": (geojson.read, ".geojson", ".json"),
    "voc": (voc.read, ".xml"),
    "yolo": (yolo.read, ".txt"),
    "csv": (tables.read, *SHEET_SUFFIXES, ".txt"),
}
"""Each format's reader, which returns None for a file of another format, and its suffixes.

Where an image has labels in several formats the earlier wins, as it holds more. Masks come after all of these.
"""
