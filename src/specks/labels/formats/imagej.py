"""ImageJ's ROI sets: a zip of `.roi` files for each image, or a single ROI."""

import json
import re
import struct
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import numpy as np
from roifile import ROI_OPTIONS, ROI_SUBTYPE, ROI_TYPE, ImagejRoi

from specks.core.dataset import Dataset
from specks.core.errors import SpecksError
from specks.core.holes import join_holes
from specks.images import open_image
from specks.labels import marks
from specks.labels.documents import Document, check_size
from specks.labels.folder import Folder
from specks.labels.formats.export import has_scores, marks_of, sidecars, stacks
from specks.labels.marks import UNNAMED, ImageLabels, Mark, number
from specks.labels.names import tidy

_SET_WORD = re.compile(r"(?i)^(roi_?set|rois)[_. -]*|[_. -]*(roi_?set|rois)$|[_ -]roi$")
_AUTOMATIC = re.compile(r"[\d\s_-]*|[0-9a-f-]{36}")
"""The names that ImageJ, Cellpose and roifile give to a ROI that nobody has named."""


def read(document: Document, folder: Folder) -> list[ImageLabels] | None:
    """Read `NAME.zip`, `NAME.roi`, `NAME_RoiSet.zip` and their like, or a `RoiSet.zip` beside one image."""
    path = document.path
    name = path.stem if folder.called(path.stem) else _SET_WORD.sub("", path.stem)
    if not name:
        beside = list(folder.beside(path))
        name = beside[0].name if len(beside) == 1 else path.parent.name
    whole = ImageLabels(path, name, sidecar=True)
    try:
        members = _members(path)
    except (BadZipFile, OSError, RuntimeError, EOFError, zlib.error) as error:
        if name == path.stem and not folder.called(name):
            return None
        members, whole.error = {}, f"It cannot be read as a ROI set: {error}. Save it again from the ROI Manager."
    if members is None or (not members and name == path.stem and not folder.called(name)):
        return None
    if not _SET_WORD.sub("", path.stem) and not folder.called(name):
        raise SpecksError(whole.error or f"Its name does not say which image it is for. Call it IMAGE_{path.name}.")
    places: dict[tuple[int | None, tuple[int, int] | None], list[Mark]] = defaultdict(list)
    for member, data in members.items():
        with whole.reading(member):
            try:
                roi = ImagejRoi.frombytes(data)
                found = _marks(roi, Path(member).stem if path.suffix.lower() == ".zip" else "")
            except (struct.error, RuntimeError) as error:
                raise ValueError(error) from None
            whole.rulers += not found
            z, t = roi.z_position, roi.t_position
            plane = (max(z - 1, 0), max(t - 1, 0)) if z or t else None
            pages = [roi.position] * len(found) if roi.counter_positions is None else roi.counter_positions.tolist()
            for mark, page in zip(found, pages, strict=True):
                page = page or roi.position
                places[(None, plane) if plane else (page - 1 if page > 0 else None, None)].append(mark)
    entries = [replace(whole, marks=own, page=page, plane=plane) for (page, plane), own in places.items()]
    return [whole] if whole.error or not entries else entries


def _members(path: Path) -> dict[str, bytes] | None:
    """Return each ROI's bytes by name, or None for an archive of other things."""
    if path.suffix.lower() == ".roi":
        check_size(path.stat().st_size)
        return {path.name: path.read_bytes()}
    with ZipFile(path) as archive:
        files = [info for info in archive.infolist() if not info.is_dir() and Path(info.filename).name[0] != "."]
        rois = [info for info in files if info.filename.lower().endswith(".roi")]
        check_size(sum(info.file_size for info in rois))
        return {info.filename: archive.read(info) for info in rois} if rois or not files else None


def _marks(roi: ImagejRoi, member: str) -> list[Mark]:
    """Return a ROI's object or points. Its class is its name without a trailing number, or else its group."""
    if roi.subtype in (ROI_SUBTYPE.TEXT, ROI_SUBTYPE.IMAGE) or roi.roitype in (ROI_TYPE.LINE, ROI_TYPE.ANGLE):
        return []
    label = tidy(roi.name or member)
    name = "" if _AUTOMATIC.fullmatch(label) else re.sub(r"[\s_-]*\d[\d\s_-]*$", "", label)
    properties = dict(line.partition(": ")[::2] for line in roi.props.splitlines())
    if stated := properties.get("class"):
        name = tidy(json.loads(stated) if stated.startswith('"') else stated)
    name = name or (f"Group {roi.group}" if roi.group else UNNAMED)
    rings = [np.asarray(ring, np.float64) for ring in roi.coordinates(multi=True)]
    if roi.roitype == ROI_TYPE.POINT:
        counters = [0] * len(rings[0]) if roi.counters is None else roi.counters.tolist()
        names = [f"Counter {counter}" if counter else name for counter in counters]
        # ImageJ puts a point's coordinates at the centre of a pixel, and an area's at its corner.
        return [marks.point(own, x + 0.5, y + 0.5) for own, (x, y) in zip(names, rings[0], strict=True)]
    if roi.roitype in (ROI_TYPE.RECT, ROI_TYPE.OVAL) and not roi.composite:
        exact = roi.xd, roi.yd, roi.xd + roi.widthd, roi.yd + roi.heightd
        corners = exact if roi.subpixelrect else (roi.left, roi.top, roi.right, roi.bottom)
        mark = marks.oval(name, *corners) if roi.roitype == ROI_TYPE.OVAL else marks.box(name, corners)
    elif roi.roitype in (ROI_TYPE.POLYLINE, ROI_TYPE.FREELINE):
        mark = marks.polygon(name, rings)._replace(outline=())
    elif roi.options & ROI_OPTIONS.SPLINE_FIT and not roi.composite:
        mark = marks.polygon(name, [marks.spline(rings[0])])
    else:
        mark = marks.polygon(name, _with_holes(rings) if roi.composite else rings)
    return [mark._replace(score=number(properties.get("score", 1)))]


def _with_holes(rings: list[np.ndarray]) -> list[np.ndarray]:
    """Return the pieces of a composite ROI. A ring that lies inside an odd number of others is a hole."""
    rings = marks.rings(rings)
    shapes = [marks.solid([ring]) for ring in rings]
    around = [{at for at, other in enumerate(shapes) if other.area > one.area and other.covers(one)} for one in shapes]
    return [
        join_holes(ring, [hole for hole, others in zip(rings, around, strict=True) if others == {at, *around[at]}])
        for at, ring in enumerate(rings)
        if len(around[at]) % 2 == 0
    ]


def write(dataset: Dataset, out: Path) -> None:
    """Write a ROI set for each image. A ROI is named CLASS-NUMBER, and its properties hold its class and score."""
    scored, framed, positions = has_scores(dataset), stacks(dataset), cache(_positions)
    sets: dict[Path, list[ImagejRoi]] = defaultdict(list)
    for sample, path in sidecars(dataset, out, "images", ".zip"):
        rois = sets[path]
        position = positions(sample.path)[sample.frame] if sample.name in framed else {}
        for mark in marks_of(sample, dataset.classes):
            roi = replace(_roi(mark), **position)
            roi.name = re.sub(r"[^\w ]|[^\0-\uffff]", "_", mark.name) + f"-{len(rois) + 1}"
            roi.props = f"class: {json.dumps(mark.name)}\n" + (f"score: {mark.score:.6g}\n" if scored else "")
            rois.append(roi)
    for path, rois in sets.items():
        with ZipFile(path, "w", ZIP_DEFLATED) as archive:
            for roi in rois:
                archive.writestr(f"{roi.name}.roi", roi.tobytes())


def _positions(stack: Path) -> list[dict[str, Any]]:
    """Return the place of each frame's ROIs. In a hyperstack, ImageJ would take a plain position for a depth."""
    with open_image(stack) as source:
        places = [source.position(frame) for frame in range(source.frames)]
    scenes, depths, times = (len(set(axis)) for axis in zip(*places, strict=True))
    if scenes > 1 or sorted([source.channel_pages, depths, times])[1] == 1:
        return [{"position": frame * source.channel_pages + 1} for frame in range(source.frames)]
    return [{"z_position": place.z + 1, "t_position": place.time + 1} for place in places]


def _roi(mark: Mark) -> ImagejRoi:
    if len(mark.outline) == 1:
        roi = ImagejRoi.frompoints(np.asarray(mark.outline[0], np.float64))
        roi.roitype, roi.options = ROI_TYPE.POLYGON, ROI_OPTIONS.SUB_PIXEL_RESOLUTION
        return roi
    x_min, y_min, x_max, y_max = mark.box
    left, top, right, bottom = map(round, mark.box)
    roi = ImagejRoi(roitype=ROI_TYPE.RECT, left=left, top=top, right=right, bottom=bottom)
    if mark.outline:
        roi.multi_coordinates = np.fromiter(_path(mark.outline), np.float32)
        roi.shape_roi_size = len(roi.multi_coordinates)
    else:
        roi.options = ROI_OPTIONS.SUB_PIXEL_RESOLUTION
        roi.xd, roi.yd, roi.widthd, roi.heightd = x_min, y_min, x_max - x_min, y_max - y_min
    return roi


def _path(outline: tuple[np.ndarray, ...]) -> Iterator[float]:
    """Yield a composite ROI's path, in Java's codes: 0 moves, 1 draws a line and 4 closes."""
    for ring in outline:
        for index, (x, y) in enumerate(ring.tolist()):
            yield from (min(index, 1), x, y)
        yield 4
