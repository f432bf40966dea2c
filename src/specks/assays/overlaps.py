"""Find the fields that show one place twice, so that neither its objects nor its area count twice."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise

import cv2
import numpy as np
import shapely

from specks.assays import registration
from specks.assays.registration import Detail, Keypoints
from specks.assays.specimens import Overlap, Specimen
from specks.assays.tally import moved, moved_boxes
from specks.core import geometry
from specks.core.parallel import core_count, in_order, thread_pool
from specks.core.progress import SILENT, Progress
from specks.images import ImageReader
from specks.model.ood import OUT_OF_FOCUS
from specks.results.fields import Field

COPY = 0.98, 0.8
"""The least correlation and coherence of two files of one photograph, which share their noise."""
SAME_PLACE = 0.5, 0.3
"""Of two photographs of one place."""
SAME_OBJECTS = 0.5, 0.12
"""Of two photographs in which several objects lie at the same places."""
DIRT_LINES_UP = 0.7
"""Dirt in the optics agrees as well as a specimen does where fields share this much, so then the objects decide."""
SAME_OUTLINE = 0.985
"""The correlation of the coarse detail of two planes of focus."""
OTHER_FOCUS = 1.2
"""Their sharpness differs by this factor, which tells them from empty fields with the same dust."""
MOST_FAILURES = 4
"""A field is given up after this many of its best partners prove to be other places."""


@dataclass(frozen=True, eq=False)
class _Print:
    """What is kept of a field's thumbnail."""

    field: Field
    to_thumbnail: np.ndarray
    """(3, 3) from the field's coordinates to the thumbnail's pixel indices."""
    shape: tuple[int, ...]
    keypoints: Keypoints
    small: np.ndarray
    coarse: np.ndarray
    sharpness: float


def with_overlaps(specimens: Sequence[Specimen], reader: ImageReader, progress: Progress = SILENT) -> list[Specimen]:
    """Return the specimens with their `overlaps`, `mosaics` and `twins`."""
    fields = [field for one in specimens for field in one.fields]
    prints = in_order(lambda field: _print(field, reader) if len(fields) > 1 else None, fields, core_count())
    found, strongest, done = [], [], 0
    with thread_pool() as pool:
        for number, one in enumerate(specimens):
            own = {at: made for at in range(len(one.fields)) if (made := next(prints))}
            found.append(_with_mosaics(one, own, reader, pool))
            strongest += [
                (number, replace(p, keypoints=p.keypoints.strongest(), small=np.zeros(0))) for p in own.values()
            ]
            progress.update("Looking for overlapping fields", (done := done + len(one.fields)) / max(len(fields), 1))
        twins: list[list[tuple[str, str]]] = [[] for _ in specimens]
        for number, names in _twins(strongest, reader, pool) if len(specimens) > 1 else ():
            twins[number].append(names)
    return [replace(one, twins=tuple(own)) for one, own in zip(found, twins, strict=True)]


def _print(field: Field, reader: ImageReader) -> _Print | None:
    if field.failure or not field.examined_px2:
        return None
    field = field.with_sample(tag=None).inspected(reader) if field.is_crop else field
    if not (made := _detail(field, reader)):
        return None
    detail, to_thumbnail = made
    return _Print(
        field,
        to_thumbnail,
        detail.grey.shape,
        registration.keypoints(detail),
        registration.shrunk(detail),
        *registration.coarse_detail(detail),
    )


def _detail(field: Field, reader: ImageReader) -> tuple[Detail, np.ndarray] | None:
    if (grey := field.thumbnail(reader)) is None:
        return None
    left, top, right, bottom = field.lit.bounds
    across, down = grey.shape[1] / (right - left), grey.shape[0] / (bottom - top)
    matrix = np.array([[across, 0, -0.5 - across * left], [0, down, -0.5 - down * top], [0, 0, 1]])
    mask = np.full_like(grey, field.is_wholly_examined)
    if not field.is_wholly_examined:
        rings = shapely.get_rings(shapely.get_parts(moved(field.examined, matrix)))
        cv2.fillPoly(mask, [shapely.get_coordinates(ring).round().astype(np.int32) for ring in rings], (1,))
    return Detail(grey, mask), matrix


class _Comparer:
    """Compares the thumbnails of some prints, and holds the last few."""

    def __init__(self, prints: Sequence[_Print], reader: ImageReader) -> None:
        self._prints, self._failures = prints, np.zeros(len(prints), int)
        self._detail = lru_cache(32)(lambda at: _detail(prints[at].field, reader)[0])  # type: ignore[index]

    def same_place(self, a: int, b: int, matrix: np.ndarray) -> np.ndarray | None:
        """Test an alignment of two thumbnails. Return it as (3, 3) between their fields' coordinates, or None."""
        if self._failures[[a, b]].min() >= MOST_FAILURES:
            return None
        first, second = self._prints[a], self._prints[b]

        def between_fields(between_thumbnails: np.ndarray) -> np.ndarray:
            return np.linalg.inv(second.to_thumbnail) @ np.vstack([between_thumbnails, [0, 0, 1]]) @ first.to_thumbnail

        seen = registration.agreement(self._detail(a), self._detail(b), matrix, SAME_PLACE[0])
        if seen.correlation > 0.9999 or seen.coherence >= SAME_OBJECTS[1]:
            full = between_fields(seen.matrix)
            share, paired, unpaired = _compare_objects(first.field, second.field, full)
            turned = abs(full[0, 1]) > 0.05  # Dirt that is taken for an object then pairs with nothing.
            if paired >= max(1 if turned else 3, unpaired / 2):
                needed = SAME_OBJECTS
            elif (paired and not unpaired) or (share < DIRT_LINES_UP and unpaired < 4 + 4 * paired):
                needed = SAME_PLACE
            else:
                needed = COPY
            enough = seen.correlation >= needed[0] and seen.coherence >= needed[1]
            if seen.correlation > 0.9999 or (enough and (seen.varied or needed is SAME_OBJECTS)):
                return full
        self._failures[[a, b]] += 1
        return None


def _compare_objects(first: Field, second: Field, matrix: np.ndarray) -> tuple[float, int, int]:
    """Return the share of the second field that the first covers, and there the pairs of objects and the odd ones."""
    shared = moved(first.examined, matrix).intersection(second.examined)
    # An object that either frame cuts has another centre in each, or none.
    whole = moved_boxes(first, matrix)[~first.at_edge], moved_boxes(second, np.eye(3))[~second.at_edge]
    a, b = (boxes[shapely.contains(shared, shapely.box(*boxes.T))] for boxes in whole)
    centres = shapely.STRtree(shapely.points(geometry.centres(b)))
    near = centres.query(shapely.points(geometry.centres(a)), "dwithin", geometry.sizes(a) / 4)
    paired = min(len(set(side)) for side in near.tolist())
    return shared.area / second.examined_px2, paired, len(a) + len(b) - 2 * paired


def _with_mosaics(specimen: Specimen, prints: dict[int, _Print], reader: ImageReader, pool: Executor) -> Specimen:
    """Join the fields of a specimen into mosaics, by the likeliest links first."""
    fields, indices, own = specimen.fields, list(prints), list(prints.values())
    mosaics = {at: {at: np.eye(3)} for at in range(len(fields))}
    overlaps = []

    def apart(a: int, b: int) -> bool:
        return mosaics[indices[a]] is not mosaics[indices[b]]

    def join(a: int, b: int, matrix: np.ndarray) -> None:
        shared = moved(fields[a].lit, matrix).intersection(fields[b].lit).area
        share = shared / (fields[b].lit.area if a < b else moved(fields[a].lit, matrix).area)
        overlaps.append(Overlap(min(a, b), max(a, b), share))
        if len(mosaics[a]) > len(mosaics[b]):
            a, b, matrix = b, a, np.linalg.inv(matrix)
        change = mosaics[b][b] @ matrix @ np.linalg.inv(mosaics[a][a])
        for at, placed in mosaics[a].items():
            mosaics[at] = mosaics[b]
            mosaics[b][at] = change @ placed

    copies: dict[tuple[str, int], int] = {}
    for at, field in enumerate(fields):  # Slides have no thumbnail.
        if field.sha256 and (first := copies.setdefault((field.sha256, field.sample.frame), at)) != at:
            join(first, at, np.eye(3))
    if len(own) > 1:
        shifts = registration.shifts([p.small for p in own], lambda a, b: apart(a, b) and own[a].shape == own[b].shape)
        for candidates in (
            registration.alignments([p.keypoints for p in own], np.arange(len(own)), pool),
            ((a, b, np.column_stack([np.eye(2), shift * own[a].shape[::-1]])) for a, b, shift in shifts),
            registration.turns([p.keypoints for p in own], apart),
        ):
            comparer = _Comparer(own, reader)
            for a, b, matrix in candidates:
                if apart(a, b) and (full := comparer.same_place(a, b, matrix)) is not None:
                    join(indices[a], indices[b], full)
        for a, b in _planes_of_focus(own):
            if apart(a, b):
                join(indices[a], indices[b], np.linalg.inv(own[b].to_thumbnail) @ own[a].to_thumbnail)
    joined = {id(mosaic): mosaic for mosaic in mosaics.values() if len(mosaic) > 1}
    overlaps.sort(key=lambda overlap: (overlap.later, overlap.earlier))
    return replace(specimen, overlaps=tuple(overlaps), mosaics=tuple(joined.values()))


def _planes_of_focus(prints: Sequence[_Print]) -> Iterator[tuple[int, int]]:
    """Yield pairs that have the same coarse detail, and another sharpness or else that their file calls one scene."""
    coarse, sharpness = np.array([one.coarse for one in prints]), np.log([one.sharpness for one in prints])
    for start in range(0, len(prints), 512):
        block = np.s_[start : start + 512]
        alike = coarse[block] @ coarse.T * (np.abs(sharpness[block, None] - sharpness) >= np.log(OTHER_FOCUS))
        for row, b in enumerate(alike.argmax(1).tolist()):
            first, second = prints[start + row].field, prints[b].field
            if alike[row, b] < SAME_OUTLINE or prints[start + row].shape != prints[b].shape:
                continue
            # Uneven light makes sparse fields alike too, so an object must be shared unless one is too blurred to tell.
            if OUT_OF_FOCUS in (*first.flags, *second.flags) or _compare_objects(first, second, np.eye(3))[1]:
                yield start + row, b
    scenes = [(one.field.name, one.field.position and one.field.position.scene) for one in prints]
    for a, b in pairwise(range(len(prints))):
        if scenes[a] == scenes[b] and scenes[a][1] is not None and coarse[a] @ coarse[b] >= SAME_OUTLINE:
            yield a, b


def _twins(
    owned: Sequence[tuple[int, _Print]], reader: ImageReader, pool: Executor
) -> Iterator[tuple[int, tuple[str, str]]]:
    """Yield each specimen that has half of a picture or more in common with another, and the two images' names."""
    owners, prints = np.array([number for number, _ in owned]), [one for _, one in owned]
    comparer, paired = _Comparer(prints, reader), set[int]()
    for a, b, matrix in registration.alignments([p.keypoints for p in prints], owners, pool, 6) if owned else ():
        if not paired >= {a, b} and (full := comparer.same_place(a, b, matrix)) is not None:
            first, second = prints[a].field, prints[b].field
            if moved(first.lit, full).intersection(second.lit).area >= second.lit.area / 2:
                paired |= {a, b}
                yield owners[a], (first.name, second.name)
                yield owners[b], (second.name, first.name)
