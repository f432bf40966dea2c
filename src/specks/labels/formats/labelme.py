"""LabelMe: a JSON file an image. Each shape is an object, and `group_id` says which are parts of one thing."""

import base64
import io
from typing import Any

import numpy as np
from PIL import Image

from specks.labels.documents import Document
from specks.labels.folder import Folder
from specks.labels.marks import ImageLabels, Mark, class_name, ellipse, point, polygon, recorded_size, vertices
from specks.labels.outlines import from_mask


def read(document: Document, folder: Folder) -> list[ImageLabels] | None:
    content = document.json
    if not isinstance(content, dict) or not isinstance(content.get("shapes"), list):
        return None
    size = recorded_size(content.get("imageWidth"), content.get("imageHeight"))
    path, alias = document.path, str(content.get("imagePath", ""))
    entry = ImageLabels(path, path.stem, size=size, sidecar=True, alias=alias)
    entry.tagged = isinstance(flags := content.get("flags"), dict) and any(flags.values())
    for count, shape in enumerate(content["shapes"], 1):
        with entry.reading(f"Shape {count}"):
            group = -1 if shape.get("group_id") is None else int(shape["group_id"])
            entry.marks += [mark._replace(group=group) for mark in _marks(shape)]
    return [entry]


def _marks(shape: dict[str, Any]) -> list[Mark]:
    name, points = class_name(shape["label"]), vertices(shape["points"])
    match shape.get("shape_type") or "polygon":
        case "point" | "points":
            return [point(name, x, y) for x, y in points]
        case "rectangle" | "line" | "linestrip":
            return [polygon(name, [points])._replace(outline=())]
        case "circle":
            radius = float(np.linalg.norm(points[1] - points[0]))
            return [polygon(name, [ellipse(points[0, 0], points[0, 1], radius, radius)])]
        case "polygon" | "rotation" | "oriented_rectangle":
            return [polygon(name, [points])]
        case "mask":
            return [from_mask(name, _decode(shape["mask"]), *points.min(0))]
        case other:
            raise ValueError(f"specks does not know the shape type {other!r}")


def _decode(text: str) -> np.ndarray:
    try:
        with Image.open(io.BytesIO(base64.b64decode(text)), formats=["PNG"]) as image:
            return np.asarray(image.convert("L")) > 0
    except (OSError, Image.DecompressionBombError):
        raise ValueError("its mask is not a readable PNG") from None
