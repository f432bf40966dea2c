"""ImageJ's Cell Counter: an XML file of points for each image, by marker type."""

import re

from specks.labels.documents import Document
from specks.labels.folder import Folder
from specks.labels.marks import ImageLabels, number, point
from specks.labels.names import tidy


def read(document: Document, folder: Folder) -> list[ImageLabels] | None:
    root, path = document.xml, document.path
    if root.tag != "cellcounter_marker_file":
        return None
    name, alias = re.sub(r"(?i)^cellcounter_", "", path.stem), root.findtext("*/image_filename") or ""
    whole = ImageLabels(path, name, sidecar=True, alias=alias.strip())
    pages: dict[int, ImageLabels] = {}
    for kind in root.iter("marker_type"):
        label = tidy(kind.findtext("name") or "") or f"Type {tidy(kind.findtext('type') or '')}"
        for count, marker in enumerate(kind.iter("marker"), 1):
            with whole.reading(f"Marker {count} of {label}"):
                x, y = (number(marker.findtext(f"marker{axis}")) for axis in "xy")
                page = max(int(number(marker.findtext("markerz") or 1)) - 1, 0)
                entry = pages.setdefault(page, ImageLabels(path, name, page=page, sidecar=True, alias=whole.alias))
                entry.marks.append(point(label, x + 0.5, y + 0.5))  # A marker is the index of a pixel.
    return [whole] if whole.error or not pages else list(pages.values())
