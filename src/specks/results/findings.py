"""Join a lesion's boxes across the slices of a volume."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from specks.core import geometry
from specks.core.errors import SpecksError
from specks.core.measure import diameters
from specks.core.objects import Objects
from specks.images import ImageFile, ImageReader, Position, Source, group_series
from specks.results.fields import Field

SHARED = 0.3
"""Boxes in neighbouring slices are one lesion when they share this much of the smaller."""
MOST_MISSED = 1
"""A lesion may be missed in this many slices in a row without being split in two."""
BREATHING_MM, SIMILAR_SIZE = 25, 1.5
"""Between passes, a lesion whose size stays within that factor may move this much further than its own width."""

_Track = list[tuple[int, int]]
"""The index of the frame, and of the object in it, for each box of a lesion in one pass."""


@dataclass(frozen=True)
class Finding:
    """One lesion in a volume."""

    volume: str
    label: int
    score: float
    """That of its best box."""
    members: tuple[tuple[int, int], ...]
    """The index of the frame, and of the object in it, for each box."""
    largest: tuple[int, int]
    """The member with the largest box."""
    first_frame: int
    last_frame: int
    """With `volume` and `centre`, these are of the pass that has its largest box."""
    centre: tuple[float, float, float] | None
    """In patient coordinates (LPS), mm: the mean of the boxes' centres, weighted by area and score."""
    diameter: float | None
    """In mm, on the slice with its largest box."""


def join_slices(frames: Sequence[Field]) -> list[Finding]:
    """Return the findings in slices of any volumes, best first.

    Boxes are joined along each pass through a volume. A lesion that several passes show, as the phases of a scan do, is
    then joined by its place in the patient.
    """
    passes: dict[Hashable, list[int]] = defaultdict(list)
    for at in sorted(range(len(frames)), key=lambda at: _depth(frames[at])):
        place = frames[at].position or Position(0)
        passes[frames[at].volume, place.scene, place.time].append(at)
    spaces: dict[Hashable, list[list[_Track]]] = defaultdict(list)
    for places in passes.values():
        first = frames[places[0]]
        is_placed = first.affine is not None and first.frame_of_reference
        space = (first.study, first.frame_of_reference) if is_placed else first.volume
        _add_pass(spaces[space], _tracks(frames, places), frames)
    findings = [_finding(frames, tracks) for lesions in spaces.values() for tracks in lesions]
    return sorted(findings, key=lambda finding: -finding.score)


def _depth(frame: Field) -> int:
    return frame.position.z if frame.position else frame.key[1]


def _add_pass(lesions: list[list[_Track]], tracks: list[_Track], frames: Sequence[Field]) -> None:
    """Add each track to the nearest lesion that is within reach, one to one, or else as a new lesion."""
    loose = dict(enumerate(tracks))
    if lesions and tracks:
        known, new = (np.array([_sphere(frames, t) for t in own]) for own in ([one[0] for one in lesions], tracks))
        radii = np.array(np.broadcast_arrays(new[:, None, 3], known[:, 3]))
        movable = (radii.max(0) <= SIMILAR_SIZE * radii.min(0)) & (frames[tracks[0][0][0]].affine is not None)
        reach = radii.sum(0) + BREATHING_MM * movable + 1e-6
        gaps = np.linalg.norm(new[:, None, :3] - known[:, :3], axis=2)
        gaps[gaps >= reach] = np.inf
        while np.isfinite(gaps.min()):
            track, lesion = (int(i) for i in np.unravel_index(gaps.argmin(), gaps.shape))
            lesions[lesion].append(loose.pop(track))
            gaps[track] = gaps[:, lesion] = np.inf
    lesions += [[track] for track in loose.values()]


def _sphere(frames: Sequence[Field], track: _Track) -> np.ndarray:
    """Return the centre and radius of a track in mm or, without patient coordinates, in pixels and slices."""
    boxes = np.array([frames[f].objects.boxes[o] for f, o in track])
    weights = geometry.areas(boxes) * [frames[f].objects.scores[o] for f, o in track] + 1e-9
    slices = [frames[f] for f, _ in track]
    affines = np.array([np.diag([1, 1, _depth(one)]) if one.affine is None else one.affine for one in slices])
    places = np.einsum("nij,nj->ni", affines, np.c_[geometry.centres(boxes), np.ones(len(boxes))])
    sides = geometry.extents(boxes) * np.linalg.norm(affines[:, :, :2], axis=1)
    return np.append(np.average(places, 0, weights), sides.mean(1).max() / 2)


def _tracks(frames: Sequence[Field], places: Sequence[int]) -> list[_Track]:
    """Join boxes along the ordered slices of one pass. Each track has at most one box in a slice."""
    tracks: list[_Track] = []
    open_tracks: list[_Track] = []
    for index in places:
        frame = frames[index]
        open_tracks = [t for t in open_tracks if _depth(frame) - _depth(frames[t[-1][0]]) <= 1 + MOST_MISSED]
        last = np.array([frames[f].objects.boxes[o] for f, o in (t[-1] for t in open_tracks)]).reshape(-1, 4)
        boxes = frame.objects.boxes
        smaller = np.minimum(geometry.areas(boxes)[:, None], geometry.areas(last))
        fit = np.where(geometry.intersections(boxes, last) >= SHARED * smaller, geometry.ious(boxes, last), 0)
        loose = set(range(len(boxes)))
        while fit.size and fit.max() > 0:
            box, track = (int(i) for i in np.unravel_index(fit.argmax(), fit.shape))
            open_tracks[track].append((index, box))
            loose.remove(box)
            fit[box] = fit[:, track] = 0
        begun = [[(index, box)] for box in sorted(loose)]
        tracks += begun
        open_tracks += begun
    return tracks


def with_findings(fields: Sequence[Field]) -> list[Field]:
    """Return the fields with each finding of a volume reduced to its largest box, which takes its class and score."""
    fields, by_slice = list(fields), defaultdict(list)
    places = [at for at, field in enumerate(fields) if field.volume and field.failure is None]
    for finding in join_slices([fields[at] for at in places]):
        by_slice[places[finding.largest[0]]].append(finding)
    for at in places:
        own = by_slice[at]
        objects = fields[at].objects[np.array([finding.largest[1] for finding in own], int)]
        objects = objects.with_columns(classes=[f.label for f in own], scores=[f.score for f in own])
        fields[at] = replace(fields[at].with_sample(objects=objects), findings=tuple(own))
    return fields


def with_volumes(fields: Sequence[Field], reader: ImageReader) -> list[Field]:
    """Return the fields with their place in a scan read from their files, for sources that do not store it."""
    fields, pages = list(fields), defaultdict(list)
    for at, field in enumerate(fields):
        pages[field.name].append(at)
    for file in group_series([ImageFile(name, fields[places[0]].sample.path) for name, places in pages.items()]):
        for at in pages[file.name] if file.series else ():
            fields[at] = replace(fields[at], volume=file.series, number=fields[at].number or file.number)
        with suppress(SpecksError), reader.open(file.path) as source:
            for at in pages[file.name]:
                fields[at] = placed(fields[at], file, source)
    return fields


def placed(field: Field, file: ImageFile, source: Source) -> Field:
    """Return a field with what its open file says of its scan and its place in it."""
    page, volume = field.sample.frame, file.series or (file.name if source.is_volume else None)
    return replace(
        field,
        volume=volume,
        affine=source.affine(page) if volume else None,
        position=file.position or (source.position(page) if source.frames > 1 else None),
        stage=source.stage_position(page),
        study=source.study,
        frame_of_reference=source.frame_of_reference,
    )


def _finding(frames: Sequence[Field], tracks: list[_Track]) -> Finding:
    members = [member for track in tracks for member in track]
    boxes = np.array([frames[f].objects.boxes[o] for f, o in members])
    scores = np.array([frames[f].objects.scores[o] for f, o in members])
    labels = np.array([frames[f].objects.classes[o] for f, o in members])
    at, index = largest = members[int(geometry.areas(boxes).argmax())]
    track, frame = next(track for track in tracks if largest in track), frames[at]
    one, centre, diameter = frame.objects[index : index + 1], None, None
    if all(frames[f].affine is not None for f, _ in track):
        x, y, z, _ = _sphere(frames, track).tolist()
        centre = x, y, z
    if frame.affine is not None:
        spacing = np.linalg.norm(frame.affine[:, :2], axis=0)
        diameter = float(diameters(_stretched(one, spacing))[0])
    elif pixel_size := frame.sample.pixel_size:
        diameter = float(diameters(one)[0] * pixel_size / 1000)
    numbers = [frames[f].key[1] for f, _ in track]
    return Finding(
        volume=frame.volume or "",
        label=int(np.bincount(labels, scores + 1e-9).argmax()),
        score=float(scores.max()),
        members=tuple(members),
        largest=largest,
        first_frame=numbers[0],
        last_frame=numbers[-1],
        centre=centre,
        diameter=diameter,
    )


def _stretched(objects: Objects, spacing: np.ndarray) -> Objects:
    outlines = [[piece * spacing for piece in outline] for outline in objects.outlines]
    return Objects.of(objects.boxes * np.tile(spacing, 2), outlines=outlines)
