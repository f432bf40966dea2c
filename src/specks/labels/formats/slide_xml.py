"""ASAP and Aperio ImageScope: an XML file for each slide, in pixels of its finest level."""

from collections.abc import Iterable
from xml.etree.ElementTree import Element

import numpy as np

from specks.labels import marks
from specks.labels.documents import Document
from specks.labels.folder import Folder
from specks.labels.marks import UNNAMED, ImageLabels, Mark, number
from specks.labels.names import tidy


def read_asap(document: Document, folder: Folder) -> list[ImageLabels] | None:
    """Read ASAP's annotations. An annotation's group is its class."""
    if document.xml.tag != "asap_annotations":
        return None
    entry = ImageLabels(document.path, document.path.stem, sidecar=True)
    for count, shape in enumerate(document.xml.iterfind("annotations/annotation"), 1):
        with entry.reading(f"Annotation {count}"):
            group, kind = tidy(shape.get("PartOfGroup", "")), shape.attrib["Type"].lower()
            name = UNNAMED if group in ("", "None") else group
            points = _vertices(sorted(shape.iter("coordinate"), key=lambda vertex: number(vertex.get("Order", 0))))
            if kind not in ("dot", "pointset", "polygon", "spline", "rectangle"):
                entry.rulers += 1
            else:
                points = marks.spline(points) if kind == "spline" and len(points) > 2 else points
                entry.marks += _marks(name, points, kind in ("dot", "pointset"))
    return [entry]


def read_aperio(document: Document, folder: Folder) -> list[ImageLabels] | None:
    """Read ImageScope's layers. The class is the layer's name, or else the region's text."""
    root = document.xml
    if root.tag != "annotations" or (root.find("annotation/regions") is None and "MicronsPerPixel" not in root.attrib):
        return None
    entry = ImageLabels(document.path, document.path.stem, sidecar=True)
    for layer in root.iterfind("annotation"):
        for region in layer.iterfind("regions/region"):
            with entry.reading(f"Region {region.get('Id')} of layer {layer.get('Id')}"):
                name = tidy(layer.get("Name", "")) or tidy(region.get("Text", "")) or f"Layer {layer.get('Id', 1)}"
                kind, points = region.get("Type", "0"), _vertices(region.iterfind("vertices/*"))
                if kind in ("3", "4"):  # An arrow or a ruler.
                    entry.rulers += 1
                elif region.get("NegativeROA") == "1":
                    continue  # A hole.
                elif kind == "2" and len(points) == 2:
                    entry.marks.append(marks.oval(name, *points.ravel()))
                elif kind in ("0", "1", "2", "5"):
                    entry.marks += _marks(name, points, kind == "5" or region.get("GeoShape") == "Points")
                else:
                    raise ValueError(f"specks does not know the region type {kind}")
    return [entry]


def _vertices(elements: Iterable[Element]) -> np.ndarray:
    return marks.vertices([(number(vertex.attrib["X"]), number(vertex.attrib["Y"])) for vertex in elements])


def _marks(name: str, points: np.ndarray, are_dots: bool) -> list[Mark]:
    if are_dots or len(points) == 1:
        return [marks.point(name, x, y) for x, y in points]
    return [marks.area(name, [points])]
