"""Tracks, drawn over the first frame of their clip."""

from collections import defaultdict
from contextlib import suppress

import numpy as np

from specks.assays.motility import GRADES
from specks.assays.results import Result
from specks.core.errors import SpecksError
from specks.images import ImageReader
from specks.reports.pictures import MOST_DRAWN, Overlay, thumbnail

FRAMES_DRAWN = 150
"""More of a clip would be a tangle."""


def track_pictures(result: Result, reader: ImageReader, most: int) -> list[tuple[str, Overlay]]:
    """Return the name and the picture of some of a specimen's clips. A track's colour is its grade, if it has one."""
    if not (motility := result.motility):
        return []
    parts = [(one.trail, one.part, one.grade) for one in motility.stretches]
    clips: dict[int, list[tuple[int, np.ndarray]]] = defaultdict(list)
    for trail, part, grade in parts or [(trail, slice(None), len(GRADES)) for trail in motility.trails]:
        if len(points := trail.points[part][trail.frames[part] < FRAMES_DRAWN]):
            clips[trail.clip].append((grade, points))
    pictures = []
    for at in sorted(clips)[:most]:
        first, paths = result.specimen.fields[at], defaultdict[int, str](str)
        with suppress(SpecksError), first.view(reader) as view:  # The page names an image that will not open.
            picture = thumbnail(view, first.size, 760)
            for grade, points in clips[at][:MOST_DRAWN]:
                line = " ".join(f"{p.real:.0f} {p.imag:.0f}" for p in (points * picture.width / first.size[0]).tolist())
                paths[grade] += f"M{line}" + "m-7 0a7 7 0 1 0 0-.1" * (grade >= len(GRADES) - 2)
            pictures.append((first.name, Overlay(picture, tuple(paths.items()))))
    return pictures
