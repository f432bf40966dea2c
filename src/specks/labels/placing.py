"""Put an image's labels in the frame that a viewer shows, and mend or drop those that do not fit it."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import shapely

from specks.core import geometry
from specks.core.dataset import Sample
from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.images import open_image
from specks.images.orientation import viewer_matrix, viewer_size
from specks.images.source import Source
from specks.labels.edits.areas import outside
from specks.labels.folder import Folder
from specks.labels.marks import ImageLabels, Mark, outline_of, pieces, rectangle, solid

POINT_SIDE = 3
"""A class with no box longer than this many pixels is a class of points."""
IGNORE_NAMES = ("__ignore__", "Ignore*")
"""LabelMe's and QuPath's names for an ignore region."""
_ROUNDING = 0.01
_STRIPS = 32


class UnknownFrame(SpecksError):
    """Nothing tells whether labels were drawn before or after the image was turned."""


def labelled_frames(
    folder: Folder, header: Source, entries: list[ImageLabels], exif: str | None, pixel_size: float | None, whole: bool
) -> dict[int, list[Mark]]:
    """Return the marks of each frame that `entries` label, or with `whole` of every frame.

    If any of the entries cannot be used, there is a note and no frame is labelled.
    """
    options, image = folder.options, header.path
    _number_frames(entries, image)
    if options.plane is not None:
        entries = [replace(entry, frame=None) for entry in entries if entry.frame in (None, options.plane)]
    marks: dict[int, list[Mark]] = defaultdict(list)
    for entry in entries:
        try:
            marks[entry.frame or 0] += _place(entry, header, options.exif or exif, pixel_size)
        except UnknownFrame as error:
            folder.note("warning", "exif-frame", image, str(error))
            return {}
        except SpecksError as error:
            about = "" if entry.sidecar else f" This leaves {folder.name(image)} unlabelled."
            folder.note("error", "broken-labels", entry.source, f"{error}{about}")
            return {}
        if entry.rulers:
            message = f"{entry.rulers} rulers, arrows or texts were passed over."
            folder.note("warning", "unread-shapes", entry.source, message)
        if entry.marks and entry.size and sorted(entry.size) != sorted((header.width, header.height)):
            message = f"Its labels in {entry.source.name} were drawn at another resolution, and were scaled to it."
            folder.note("warning", "resized-labels", image, message)
    if options.exif and header.orientation != 1 and any(marks.values()):
        message = f"It has EXIF orientation {header.orientation}. Check that its labels sit on its objects."
        folder.note("info", "exif-turned", image, message)
    frames = range(header.frames) if whole else [entry.frame or 0 for entry in entries if not entry.extra]
    return {frame: marks[frame] for frame in frames}


def _place(entry: ImageLabels, header: Source, exif: str | None, pixel_size: float | None) -> list[Mark]:
    """Return an entry's marks in pixels of the viewer's frame, with corners in order."""
    if entry.error:
        raise SpecksError(entry.error)
    if entry.rulers and not entry.marks:
        raise SpecksError(
            "It holds only rulers, arrows or texts, which outline no object. Outline or click each object."
        )
    if entry.frame is None and header.frames > 1:
        raise SpecksError(f"The image has {header.frames} frames, and the labels name none. Choose one with --plane.")
    if not 0 <= (entry.frame or 0) < header.frames:
        raise SpecksError(f"The labels are for frame {entry.frame}, and the image has {header.frames}, counted from 0.")
    if not entry.marks:
        return []
    scale = 1 / _units_per_pixel(entry, header, pixel_size) if entry.calibrated else 1
    matrix = _matrix(entry, header, exif) @ np.diag([scale, scale, 1])

    def moved(points: np.ndarray) -> np.ndarray:
        return points @ matrix[:2, :2].T + matrix[:2, 2]

    still = np.array_equal(matrix, np.eye(3))
    corners = np.sort(moved(np.reshape([mark.box for mark in entry.marks], (-1, 2, 2))), axis=1)
    placed = [
        mark._replace(
            box=tuple(box),
            kind="ignore" if mark.kind == "object" and mark.name in IGNORE_NAMES else mark.kind,
            outline=mark.outline if still else tuple(map(moved, mark.outline)),
        )
        for mark, box in zip(entry.marks, corners.reshape(-1, 4).tolist(), strict=True)
    ]
    # An image whose objects were all dropped must not pass for a negative.
    boxes = [mark.box for mark in placed if mark.kind in ("object", "point") and not entry.extra]
    if boxes and all(x0 > header.width or y0 > header.height or x1 < 0 or y1 < 0 for x0, y0, x1, y1 in boxes):
        raise SpecksError("Every object lies outside the image. Check that the coordinates are its pixels.")
    regions = [strip for mark in placed if mark.kind == "region" for strip in _strips(mark)]
    rest = [Mark(IGNORE_NAMES[0], box, "ignore") for box in outside(regions, header.width, header.height)]
    return [*(mark for mark in placed if mark.kind != "region"), *rest]


def _strips(region: Mark) -> Iterator[tuple[float, float, float, float]]:
    """Cover a region with boxes, in horizontal strips."""
    left, top, right, bottom = region.box
    shape = solid(region.outline or [rectangle(*region.box)])
    for upper, lower in pairwise(np.linspace(top, bottom, _STRIPS + 1 if region.outline else 2).tolist()):
        for part in pieces(shape & shapely.box(left, upper, right, lower)):
            yield part.bounds[0], upper, part.bounds[2], lower


def _units_per_pixel(entry: ImageLabels, header: Source, pixel_size: float | None) -> float:
    """Return the size of a pixel in the unit of ImageJ's Results, whose bounding boxes are always whole pixels.

    ImageJ measures in the file's own unit. If it has none, the table is in pixels or in the micrometres that were
    stated, and of two that fit, that which spreads the objects further over the image is the likelier.
    """
    own = [header.pixel_size / header.length_unit] if header.pixel_size else []
    corners = np.reshape([mark.box for mark in entry.marks], (-1, 2))
    boxed = any(mark.kind == "object" for mark in entry.marks)
    for size in (*own, *sorted([1.0, pixel_size or 1.0])):
        pixels = corners / size
        whole = np.abs(pixels - pixels.round()) <= 0.02 + 0.001 / size  # ImageJ rounds to three decimals.
        # In too large a unit, such as a scanner's inches, everything lies in the image's corner.
        fits = pixels.max() > 0.02 * header.width and (pixels < (header.width + 1, header.height + 1)).all()
        if fits and (whole.all() or not boxed):
            return size
    raise SpecksError(
        "ImageJ measured it in a unit that does not fit the image. Give that scale with --pixel-size, or save the "
        "ROI set in place of the table."
    )


def _number_frames(entries: Sequence[ImageLabels], image: Path) -> None:
    """Give labels that name a page or a (z, t) of their image the number of its frame."""
    if not (entries := [entry for entry in entries if entry.page is not None or entry.plane is not None]):
        return
    with open_image(image) as source:
        positions = [source.position(frame) for frame in range(source.frames)]
    # ImageJ's pages run through channels, then depth, then time, in whatever order a microscope stored them.
    pages = sorted(range(source.frames), key=lambda at: (positions[at].scene, positions[at].time))
    frames = {(positions[at].z, positions[at].time): at for at in reversed(range(source.frames))}
    has_both = all(len(set(axis)) > 1 for axis in zip(*frames, strict=True))
    for entry in entries:
        z, t = entry.plane or (0, 0)
        if entry.page is not None:
            index = entry.page // source.channel_pages
            entry.frame = pages[index] if index < len(pages) and not source.from_scanner else index
        elif has_both and (z, t) in frames:
            entry.frame = frames[z, t]
        elif has_both or (z and t):
            entry.error = f"The labels are for z = {z} and t = {t}, counted from 0, and the image has no such plane."
        else:
            entry.frame = z + t  # Tools disagree on whether a plain stack runs in depth or in time.
        if entry.calibrated and entry.page and source.frames == 1:
            entry.frame = 0  # What looked like a slice in the Label of ImageJ's Results was the name of a ROI.


def _matrix(entry: ImageLabels, header: Source, exif: str | None) -> np.ndarray:
    shown = header.width, header.height
    stored = viewer_size(header.orientation, *shown)
    sizes = {"viewer": shown, "stored": stored} if header.orientation != 1 else {"viewer": shown}
    fitting = [frame for frame, size in sizes.items() if entry.size is None or _same_shape(entry.size, size)]
    if entry.size and not fitting:
        raise SpecksError(
            f"The labels were drawn on an image of {entry.size[0]:g} x {entry.size[1]:g}, and this one is "
            f"{header.width} x {header.height}. Supply that image, or correct the recorded size."
        )
    fitting = [frame for frame in fitting if entry.size == sizes[frame]] or fitting
    frame = fitting[0] if len(fitting) == 1 else exif
    if frame is None:
        raise UnknownFrame(
            f"Left out: it has EXIF orientation {header.orientation}, and its labels do not say whether they were "
            "drawn before or after turning it. Pass --exif stored or --exif viewer; 'specks inspect --out' draws them."
        )
    width, height = sizes[frame]
    across, down = (1, 1) if entry.relative else entry.size or (width, height)
    matrix = np.diag([width / across, height / down, 1])
    if entry.upwards:
        matrix[1] = [0, 0, height] - matrix[1]
    return viewer_matrix(header.orientation, *stored) @ matrix if frame == "stored" else matrix


def _same_shape(first: Sequence[float], second: Sequence[float]) -> bool:
    """Return whether two sizes have one aspect ratio, give or take the rounding of their sides."""
    return math.isclose(first[0] / first[1], second[0] / second[1], rel_tol=min(0.02, 2 / min(*first, *second)))


def point_classes(marks: Collection[Mark]) -> set[str]:
    """Return the classes that were written as tiny boxes because the format has no points."""
    boxed = [mark for mark in marks if mark.kind == "object"]
    large = {m.name for m in boxed if max(m.box[2] - m.box[0], m.box[3] - m.box[1]) > POINT_SIDE + _ROUNDING}
    return {mark.name for mark in boxed} - large


def fill(folder: Folder, sample: Sample, marks: Sequence[Mark], classes: Mapping[str, int]) -> Sample:
    """Return the sample with its marks clipped to it. A box of no class in `classes` becomes a point."""
    size = sample.width, sample.height
    boxed = [mark for mark in marks if mark.kind == "object" and mark.name in classes]
    given = np.reshape([mark.box for mark in boxed], (-1, 4)).astype(np.float64)
    boxes = geometry.clip(given, *size)
    has_area = geometry.extents(boxes).min(1) > 1e-6
    clipped = (np.abs(given - boxes) > _ROUNDING).any(1)
    if count := int((~has_area).sum()):
        folder.note("warning", "empty-box", sample.path, f"Boxes dropped as having no area inside the image: {count}.")
    if count := int((clipped & has_area).sum()):
        folder.note("warning", "clipped-box", sample.path, f"Boxes clipped at the image's edge: {count}.")
    pairs = zip(boxed, clipped, strict=True)
    outlines = [outline_of(solid(m.outline) & shapely.box(0, 0, *size)) if cut else m.outline for m, cut in pairs]
    numbers = [classes[mark.name] for mark in boxed]
    objects = Objects.of(boxes, numbers, [mark.score for mark in boxed], outlines, [mark.group for mark in boxed])

    regions = geometry.clip(np.reshape([mark.box for mark in marks if mark.kind == "ignore"], (-1, 4)), *size)
    dots = [mark for mark in marks if mark.kind == "point" or (mark.kind == "object" and mark.name not in classes)]
    points = geometry.centres(np.reshape([mark.box for mark in dots], (-1, 4)))
    inside = np.asarray(((points >= 0) & (points <= size)).all(1))
    if count := int((~inside).sum()):
        folder.note("warning", "outside-point", sample.path, f"Points dropped as lying outside the image: {count}.")
    return replace(
        sample,
        objects=objects[has_area],
        ignore=regions[geometry.areas(regions) > 0].astype(np.float64),
        points=points[inside],
        point_classes=tuple(mark.name for mark, kept in zip(dots, inside, strict=True) if kept),
    )
