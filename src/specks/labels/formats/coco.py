"""COCO: one JSON file for many images."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from specks.core import geometry
from specks.core.dataset import Dataset
from specks.labels import marks
from specks.labels.documents import Document
from specks.labels.folder import Folder
from specks.labels.formats.export import has_scores, marks_of, rounded, stacks
from specks.labels.marks import UNNAMED, ImageLabels, Mark, class_name, number, well_formed
from specks.labels.outlines import decode_runs, from_mask


def read(document: Document, folder: Folder) -> list[ImageLabels] | None:
    content = document.json
    if not isinstance(content, dict) or "images" not in content or not {"annotations", "categories"} & content.keys():
        return None
    if "annotations" not in content:
        folder.note("info", "no-annotations", document.path, "It lists images but has no 'annotations'.")
        return []
    with well_formed("The list of categories"):
        categories = sorted(content["categories"], key=lambda category: number(category["id"]))
        names = {_id(category["id"]): class_name(category["name"]) for category in categories}
        parents = {category.get("supercategory") for category in categories}
    entries: dict[str, ImageLabels] = {}
    with well_formed("The list of images"):
        for image in content["images"]:
            size = marks.recorded_size(image.get("width"), image.get("height"))
            frame = int(image["frame"]) if "frame" in image else None
            entry = ImageLabels(document.path, str(image["file_name"]), frame=frame, size=size)
            if entries.setdefault(_id(image["id"]), entry) is not entry:
                raise ValueError(f"two images have the id {image['id']}")
    strays = 0
    with well_formed("The list of annotations"):
        for count, annotation in enumerate(content["annotations"], 1):
            if (owner := entries.get(_id(annotation["image_id"]))) is None:
                strays += 1
                continue
            with owner.reading(f"Annotation {count}"):
                if (category := _id(annotation["category_id"])) not in names:
                    raise ValueError(f"its category {category} is not among 'categories'")
                owner.marks.append(_mark(annotation, names[category]))
        if strays and strays == len(content["annotations"]):
            raise ValueError("no 'image_id' is the id of an image")
    if strays:
        folder.note("warning", "missing-image", document.path, f"{strays} annotations have the id of no listed image.")
    # Some tools list the heading over their classes as a category too.
    used = {mark.name for entry in entries.values() for mark in entry.marks if mark.kind == "object"}
    classes = tuple(name for name in names.values() if name in used or name not in parents)
    for entry in entries.values():
        entry.classes = classes
    return list(entries.values())


def _id(value: Any) -> str:
    return str(value).removesuffix(".0")


def _mark(annotation: dict[str, Any], name: str) -> Mark:
    crowd = number(annotation.get("iscrowd") or 0) or number(annotation.get("ignore") or 0)
    shape, stated = annotation.get("segmentation"), annotation.get("bbox")
    corners, outline = Mark(name).box, list[np.ndarray]()
    if isinstance(shape, dict) and not (crowd and stated):
        height, width = map(int, shape["size"])
        runs = _unpack(shape["counts"]) if isinstance(shape["counts"], str) else shape["counts"]
        mark = from_mask(name, decode_runs(runs, width, height).T)
        corners, outline = mark.box, list(mark.outline)
    elif isinstance(shape, list) and any(shape):
        outline = marks.rings(list(filter(None, shape)) if isinstance(shape[0], list) else [shape])
        corners = corners if stated else marks.polygon(name, outline).box
    if stated or not shape:
        x, y, across, down = marks.box(name, annotation["bbox"]).box
        corners = x, y, x + across, y + down
    score, group = number(annotation.get("score", 1)), int(annotation.get("part_of", -1))
    return Mark(name, corners, "ignore" if crowd else "object", tuple(r for r in outline if len(r) > 2), score, group)


def _unpack(text: str) -> list[int]:
    """Decode COCO's compressed runs: signed, five bits a character, and relative to the run two before."""
    runs: list[int] = []
    value = shift = 0
    for code in (ord(character) - 48 for character in text):
        value |= (code & 31) << shift
        shift += 5
        if shift > 64:
            raise ValueError("a run of a mask is too long")
        if not code & 32:
            value -= (1 << shift) if code & 16 else 0
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs


def write(dataset: Dataset, out: Path) -> None:
    scored = has_scores(dataset)
    framed = stacks(dataset)
    ids = {name: index for index, name in enumerate(dataset.classes, 1)}
    categories = [{"id": index, "name": name} for name, index in ids.items()]
    # A crowd must have a category, even where the data set has no class.
    categories = categories or [{"id": 1, "name": UNNAMED, "supercategory": UNNAMED}]
    files: dict[str | None, dict[str, Any]] = {}
    count = 0
    for image_id, sample in enumerate(dataset.labelled(), 1):
        content = files.setdefault(
            sample.split, {"info": {}, "categories": categories, "images": [], "annotations": []}
        )
        image = {"id": image_id, "file_name": sample.name, "width": sample.width, "height": sample.height}
        content["images"].append(image | ({"frame": sample.frame} if sample.name in framed else {}))
        crowds = [Mark("", tuple(region.tolist()), "ignore", (geometry.corners(region),)) for region in sample.ignore]
        for mark in (*marks_of(sample, dataset.classes), *crowds):
            count += 1
            x_min, y_min, x_max, y_max = mark.box
            area = sum(shapely.Polygon(ring).area for ring in mark.outline) or (x_max - x_min) * (y_max - y_min)
            content["annotations"].append(
                {
                    "id": count,
                    "image_id": image_id,
                    "category_id": ids.get(mark.name, 1),
                    "bbox": rounded([x_min, y_min, x_max - x_min, y_max - y_min]),
                    "area": round(area, 4),
                    "segmentation": [rounded(ring.ravel()) for ring in mark.outline],
                    "iscrowd": int(mark.kind == "ignore"),
                    **({"score": round(mark.score, 6)} if scored else {}),
                    **({"part_of": mark.group} if mark.group >= 0 else {}),
                }
            )
    (out / "annotations").mkdir(exist_ok=True)
    for split, content in files.items():
        name = f"instances_{split}.json" if split else "instances.json"
        (out / "annotations" / name).write_text(json.dumps(content), encoding="utf-8")
