"""One module a label format, and the table of their readers."""

from typing import Any

from specks.labels.formats import (
    cell_counter,
    coco,
    cvat,
    geojson,
    imagej,
    label_studio,
    labelme,
    slide_xml,
    tables,
    via,
    voc,
    yolo,
)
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
    "imagej": (imagej.read, ".zip", ".roi"),
    "via": (via.read, ".json", ".csv"),
    "asap": (slide_xml.read_asap, ".xml"),
    "aperio": (slide_xml.read_aperio, ".xml"),
    "cell-counter": (cell_counter.read, ".xml"),
}
"""Each format's reader, which returns None for a file of another format, and its suffixes.

Where an image has labels in several formats the earlier wins. Masks come after all of these.
"""
