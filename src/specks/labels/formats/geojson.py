"""QuPath's GeoJSON: a file an image, in pixels from the top left."""

import json
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from specks.core.dataset import Dataset
from specks.core.holes import join_holes
from specks.core.palette import class_colour
from specks.labels import marks
from specks.labels.documents import Document
from specks.labels.folder import Folder
from specks.labels.formats.export import has_scores, marks_of, rounded, sidecars, write_lines
from specks.labels.marks import UNNAMED, ImageLabels, Mark, class_name, number


def read(document: Document, folder: Folder) -> list[ImageLabels] | None:
    content, path = document.json, document.path
    if isinstance(content, dict) and content.get("type") == "FeatureCollection":
        content = content.get("features")
    features = content if isinstance(content, list) else [content]
    featured = any(isinstance(feature, dict) and "geometry" in feature for feature in features[:1])
    if not featured and (features or (document.json == [] and path.suffix.lower() != ".geojson")):
        return None
    planes: dict[tuple[int, int], list[tuple[Mark, bool]]] = defaultdict(list)
    failed = ImageLabels(path, path.stem, sidecar=True)
    for count, feature in enumerate(features, 1):
        with failed.reading(f"Feature {count}"):
            plane, properties = feature["geometry"].get("plane") or {}, feature.get("properties") or {}
            kind = str(properties.get("objectType") or properties.get("object_type") or feature.get("id")).lower()
            found = [(mark, "detection" in kind or "cell" in kind) for mark in _marks(feature["geometry"], properties)]
            planes[int(plane.get("z", 0)), int(plane.get("t", 0))] += found
    if failed.error or not planes:
        return [failed]
    # QuPath names no plane for a stack's first, and neither does a file that knows nothing of stacks.
    named = planes.keys() != {(0, 0)}
    return [replace(failed, marks=_with_regions(own), plane=plane if named else None) for plane, own in planes.items()]


def _with_regions(found: list[tuple[Mark, bool]]) -> list[Mark]:
    """Tell regions from objects, given each mark and whether it is a detection.

    `Region*` and the parents of objects bound what was labelled. A parent is an annotation that holds a detection,
    or one with no class that holds any object. Other classes that end in `*` are ignored, as in QuPath.
    """
    shapes = np.array([_shape(mark) for mark, _ in found], object)
    holders, held = shapely.STRtree(shapely.centroid(shapes)).query(shapes, "contains")
    parents = {
        outer
        for outer, inner in zip(holders.tolist(), held.tolist(), strict=True)
        if not found[outer][1] and (found[inner][1] or not found[outer][0].name)
        if 2 * shapes[inner].area < shapes[outer].area
    }
    result = []
    for index, (mark, _) in enumerate(found):
        if mark.kind == "object" and mark.name.endswith("*") and mark.name != "Region*":
            mark = mark._replace(kind="ignore")
        elif mark.kind == "object" and (mark.name == "Region*" or index in parents):
            mark = mark._replace(kind="region")
        if mark.kind != "point" or not mark.name.endswith("*"):
            result.append(mark._replace(name=mark.name or UNNAMED))
    return result


def _shape(mark: Mark) -> shapely.Geometry:
    if mark.kind == "point":
        return shapely.Point(mark.box[:2])
    return shapely.MultiPolygon([(ring, None) for ring in mark.outline or [marks.rectangle(*mark.box)]])


def _marks(geometry: dict[str, Any], properties: dict[str, Any]) -> list[Mark]:
    named = properties.get("classification")
    if isinstance(named, dict):
        named = ": ".join(named["names"]) if "names" in named else named["name"]
    name, kind, coordinates = class_name(named) if named else "", geometry["type"], geometry["coordinates"]
    parts = coordinates if kind.startswith("Multi") else [coordinates]
    match kind.removeprefix("Multi"):
        case "Point":
            return [marks.point(name, *part[:2]) for part in parts]
        case "LineString":
            mark = Mark(name, marks.polygon(name, [np.array(part, float)[:, :2] for part in parts]).box)
        case "Polygon":
            pieces = (marks.rings([np.array(ring, float)[:, :2] for ring in part]) for part in parts)
            mark = marks.area(name, [join_holes(outer, holes) for outer, *holes in pieces])
        case _:
            raise ValueError(f"specks does not read a {kind}")
    measured = properties.get("measurements")
    measured = measured if isinstance(measured, dict) else {}
    return [mark._replace(score=number(measured.get("score", 1)), group=int(measured.get("part_of", -1)))]


def write(dataset: Dataset, out: Path) -> None:
    scored = has_scores(dataset)
    names = dict.fromkeys([*dataset.classes, *(name for sample in dataset.samples for name in sample.point_classes)])
    colours = {name: list(bytes.fromhex(class_colour(index)[1:])) for index, name in enumerate(names)}
    for sample, path in sidecars(dataset, out / "annotations", "images", ".geojson"):
        features = []
        for mark in marks_of(sample, dataset.classes):
            measured = {"score": round(mark.score, 6)} if scored else {}
            measured |= {"part_of": mark.group} if mark.group >= 0 else {}
            features.append(_feature(_area(mark), mark.name, colours[mark.name], measured))
        for region in sample.ignore.tolist():
            features.append(_feature(_area(Mark("", region)), "Ignore*", [180, 180, 180], {}))
        for place, name in zip(sample.points, sample.point_classes, strict=True):
            features.append(_feature({"type": "Point", "coordinates": rounded(place)}, name, colours[name], {}))
        path.write_text(json.dumps({"type": "FeatureCollection", "features": features}), encoding="utf-8")
    write_lines(out / "classes.txt", list(dataset.classes))


def _area(mark: Mark) -> dict[str, Any]:
    """Return a valid polygon geometry, as QuPath refuses rings that cross or touch themselves."""
    pieces = marks.pieces(shapely.set_precision(marks.solid(mark.outline), 1e-4)) or [shapely.box(*mark.box)]
    rings = [[rounded(ring.coords) for ring in (piece.exterior, *piece.interiors)] for piece in pieces]
    if len(rings) == 1:
        return {"type": "Polygon", "coordinates": rings[0]}
    return {"type": "MultiPolygon", "coordinates": rings}


def _feature(geometry: dict[str, Any], name: str, colour: list[int], measured: dict[str, float]) -> dict[str, Any]:
    properties = {"objectType": "annotation", "classification": {"name": name, "color": colour}}
    properties |= {"measurements": measured} if measured else {}
    return {"type": "Feature", "geometry": geometry, "properties": properties}
