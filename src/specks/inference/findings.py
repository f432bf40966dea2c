"""Join a lesion's boxes across the slices of a volume."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from specks.core import geometry
from specks.core.errors import SpecksError
from specks.images import ImageFile, ImageReader, group_series
from specks.inference.fields import Field

SHARED = 0.3
"""Boxes in neighbouring slices are one lesion when they share this much of the smaller."""
MOST_MISSED = 1
"""A lesion may be missed in this many slices in a row without being split in two."""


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
    centre: tuple[float, float, float] | None
    """In patient coordinates (LPS), mm: the mean of the boxes' centres, weighted by area and score."""
    diameter: float | None
    """In mm: the mean side of its largest box."""


def join_slices(frames: Sequence[Field]) -> list[Finding]:
    """Return the findings in one volume's ordered slices, best first. Each has at most one box in a slice."""
    tracks: list[list[tuple[int, int]]] = []
    open_tracks: list[list[tuple[int, int]]] = []
    for index, frame in enumerate(frames):
        open_tracks = [t for t in open_tracks if frame.key[1] - frames[t[-1][0]].key[1] <= 1 + MOST_MISSED]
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
    return sorted((_finding(frames, track) for track in tracks), key=lambda finding: -finding.score)


def with_findings(fields: Sequence[Field]) -> list[Field]:
    """Return the fields with each finding of a volume reduced to its largest box, which takes its class and score."""
    fields, volumes = list(fields), defaultdict(list)
    for at in sorted(range(len(fields)), key=lambda at: fields[at].key[1]):
        if fields[at].volume and fields[at].failure is None:
            volumes[fields[at].volume].append(at)
    for places in volumes.values():
        by_slice = defaultdict(list)
        for finding in join_slices([fields[at] for at in places]):
            by_slice[places[finding.largest[0]]].append(finding)
        for at in places:
            own = by_slice[at]
            objects = fields[at].objects[np.array([finding.largest[1] for finding in own], int)]
            objects = objects.with_columns(classes=[f.label for f in own], scores=[f.score for f in own])
            fields[at] = replace(fields[at].with_sample(objects=objects), findings=tuple(own))
    return fields


def with_volumes(fields: Sequence[Field], reader: ImageReader) -> list[Field]:
    """Return the fields with each slice's volume and affine read from its file, for sources that store neither."""
    fields, pages = list(fields), defaultdict(list)
    for at, field in enumerate(fields):
        pages[field.name].append(at)
    for file in group_series([ImageFile(name, fields[places[0]].sample.path) for name, places in pages.items()]):
        for at in pages[file.name] if file.series else ():
            fields[at] = replace(fields[at], volume=file.series, number=fields[at].number or file.number)
        if stacked := [at for at in pages[file.name] if fields[at].number is not None]:
            with suppress(SpecksError), reader.open(file.path) as source:
                for at in stacked if file.series or source.is_volume else ():
                    affine = source.affine(fields[at].sample.frame)
                    fields[at] = replace(fields[at], volume=file.series or file.name, affine=affine)
    return fields


def _finding(frames: Sequence[Field], track: list[tuple[int, int]]) -> Finding:
    slices = [frames[f] for f, _ in track]
    boxes = np.array([frames[f].objects.boxes[o] for f, o in track])
    scores = np.array([frames[f].objects.scores[o] for f, o in track])
    labels = np.array([frames[f].objects.classes[o] for f, o in track])
    largest = int(geometry.areas(boxes).argmax())
    centre = diameter = None
    affines = [frame.affine for frame in slices if frame.affine is not None]
    if len(affines) == len(slices):
        places = [affine @ (*middle, 1) for affine, middle in zip(affines, geometry.centres(boxes), strict=True)]
        x, y, z = np.average(places, 0, weights=geometry.areas(boxes) * scores + 1e-9).tolist()
        centre = x, y, z
        diameter = float(np.mean(geometry.extents(boxes[largest]) * np.linalg.norm(affines[largest][:, :2], axis=0)))
    elif pixel_size := slices[0].sample.pixel_size:
        diameter = float(geometry.extents(boxes[largest]).mean() * pixel_size / 1000)
    return Finding(
        volume=slices[0].volume or "",
        label=int(np.bincount(labels, scores + 1e-9).argmax()),
        score=float(scores.max()),
        members=tuple(track),
        largest=track[largest],
        first_frame=slices[0].key[1],
        last_frame=slices[-1].key[1],
        centre=centre,
        diameter=diameter,
    )
