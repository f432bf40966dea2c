"""Label Studio's JSON and JSON-MIN exports: a list of tasks, with coordinates in percent."""

import re
from typing import Any
from urllib.parse import unquote

import numpy as np

from specks.labels import marks
from specks.labels.documents import Document
from specks.labels.folder import Folder
from specks.labels.marks import UNNAMED, ImageLabels, Mark, class_name, number, polygon, well_formed
from specks.labels.names import folded

_UPLOAD_PREFIX = re.compile(r"^.*/[0-9a-f]{8}-")


def read(document: Document, folder: Folder) -> list[ImageLabels] | None:
    tasks = document.json if isinstance(document.json, list) else [document.json]
    first = tasks[0] if tasks and isinstance(tasks[0], dict) else {}
    if not ({"data", "annotations"} <= first.keys() or {"annotation_id", "annotator"} <= first.keys()):
        return None
    entries = {}
    with well_formed("The list of tasks"):
        tasks = sorted(enumerate(tasks, 1), key=lambda pair: number(pair[1].get("annotation_id") or 0))
    for count, task in tasks:
        with well_formed(f"Task {count}"):
            address = _address(task.get("data", task))
            results = _results(task)
        if results is None:
            continue
        plain = _UPLOAD_PREFIX.sub("", address)
        names = sorted(folder.uploaded.get(folded(plain), ())) or [plain]
        for name in names:
            # JSON-MIN has a row for each annotation of a task. The last holds.
            entries[address, name] = entry = ImageLabels(document.path, address, relative=True, alias=name)
            with entry.reading(f"Task {count}"):
                if len(names) > 1:
                    raise ValueError(f"its image may be {' or '.join(names)}, which upload under one name")
                entry.tagged = "choice" in task
                _fill(entry, results)
    return list(entries.values())


def _address(data: dict[str, Any]) -> str:
    texts = [value for value in data.values() if isinstance(value, str) and re.search(r"\.[A-Za-z]\w+(\?|$)", value)]
    address = data.get("image") or texts[0]
    return unquote(address.partition("?d=")[2] or address.partition("?")[0])


def _results(task: dict[str, Any]) -> list[dict[str, Any]] | None:
    """Return the regions of the ground-truth annotation, or else of the last. None if nobody did the task."""
    if "data" not in task:
        regions = [item for value in task.values() if isinstance(value, list) for item in value]
        done = task.get("annotation_id") not in (None, "")
        return [{**region, "value": region} for region in regions if isinstance(region, dict)] if done else None
    done_once = [annotation for annotation in task.get("annotations") or [] if not annotation.get("was_cancelled")]
    best = [annotation for annotation in done_once if annotation.get("ground_truth")] or done_once
    return best[-1]["result"] if best else None


def _fill(entry: ImageLabels, results: list[dict[str, Any]]) -> None:
    # A region's shape, its label and its further attributes may be separate results with one id.
    regions: dict[object, dict[str, Any]] = {}
    for index, result in enumerate(results):
        regions.setdefault(result.get("id", index), {}).update(result.get("value", {}))
        entry.size = marks.recorded_size(result.get("original_width"), result.get("original_height")) or entry.size
    for value in regions.values():
        if "rle" in value:
            raise ValueError("specks does not read brush labels here; export them as PNG masks")
        if "x" in value or "points" in value:
            entry.marks.append(_mark(value, np.array(entry.size or (1, 1))))
        entry.tagged |= "choices" in value


def _mark(value: dict[str, Any], size: np.ndarray) -> Mark:
    names = [name for key, listed in value.items() if key.endswith("labels") for name in listed]
    names = names or value.get("choices") or []
    name = class_name(names[0]) if names else UNNAMED
    if "points" in value:
        return polygon(name, [marks.vertices(value["points"]) / 100])
    x, y, angle = number(value["x"]) / 100, number(value["y"]) / 100, number(value.get("rotation") or 0)
    if "radiusX" in value:
        ring = marks.ellipse(x, y, number(value["radiusX"]) / 100, number(value["radiusY"]) / 100)
    elif "height" in value:
        corners = x, y, x + number(value["width"]) / 100, y + number(value["height"]) / 100
        if not angle:
            return Mark(name, corners)
        ring = marks.rectangle(*corners)
    else:
        return marks.point(name, x, y)
    return polygon(name, [marks.rotated(ring * size, angle, (size * (x, y)).tolist()) / size])
