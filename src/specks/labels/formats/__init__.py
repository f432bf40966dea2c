"""One module a label format, and the table of those that are files of text."""

from collections.abc import Callable
from dataclasses import dataclass

from specks.labels.documents import Document
from specks.labels.folder import Folder
from specks.labels.formats import coco, cvat, geojson, label_studio, labelme, tables, voc, yolo
from specks.labels.marks import Entry
from specks.labels.sheets import SHEET_SUFFIXES


@dataclass(frozen=True)
class Reader:
    suffixes: tuple[str, ...]
    read: Callable[[Document, Folder], list[Entry] | None]
    """Gives None for a file of another format."""


READERS = {
    "coco": Reader((".json",), coco.read),
    "cvat": Reader((".xml",), cvat.read),
    "label-studio": Reader((".json",), label_studio.read),
    "labelme": Reader((".json",), labelme.read),
    "geojson": Reader((".geojson", ".json"), geojson.read),
    "voc": Reader((".xml",), voc.read),
    "yolo": Reader((".txt",), yolo.read),
    "csv": Reader((*SHEET_SUFFIXES, ".txt"), tables.read),
}
"""Where an image has labels in several formats the earlier wins, as it holds more. Masks come after all of these."""
