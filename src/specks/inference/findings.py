"""Join a lesion's boxes across the slices of a volume."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from specks.core import geometry
from specks.inference.scanning import Frame

SHARED = 0.3
"""Boxes in neighbouring slices are one lesion when they share this much of the smaller."""
MOST_MISSED = 1
"""A lesion may be missed in this many slices in a row without being split in two."""


@dataclass(frozen=True)
class Finding:
    volume: str
    label: int
    score: float
    """That of its best box."""
    members: tuple[tuple[int, int], ...]
    """The index of the frame, and of the object in it, for each box."""
    first_frame: int
    last_frame: int
    centre: tuple[float, float, float] | None
    """In patient coordinates (LPS), mm: the mean of the boxes' centres, weighted by area and score."""
    diameter: float | None
    """In mm: the mean side of its largest box."""


def join_slices(frames: Sequence[Frame]) -> list[Finding]:
    """`frames` are the slices of one volume, in order. A finding has at most one box in each."""
    tracks: list[list[tuple[int, int]]] = []
    open_tracks: list[list[tuple[int, int]]] = []
    for index, frame in enumerate(frames):
        open_tracks = [t for t in open_tracks if frame.number - frames[t[-1][0]].number <= 1 + MOST_MISSED]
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


def _finding(frames: Sequence[Frame], track: list[tuple[int, int]]) -> Finding:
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
    elif pixel_size := slices[0].pixel_size:
        diameter = float(geometry.extents(boxes[largest]).mean() * pixel_size / 1000)
    return Finding(
        volume=slices[0].volume or "",
        label=int(np.bincount(labels, scores + 1e-9).argmax()),
        score=float(scores.max()),
        members=tuple(track),
        first_frame=slices[0].number,
        last_frame=slices[-1].number,
        centre=centre,
        diameter=diameter,
    )
