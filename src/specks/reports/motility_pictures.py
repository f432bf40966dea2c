"""Tracks, drawn over the first frame of their clip."""

from collections import defaultdict
from contextlib import suppress

import numpy as np

from specks.assays.motility import GRADES
from specks.assays.results import Result
from specks.core.errors import SpecksError
from specks.images import ImageReader
from specks.reports.pictures import MOST_DRAWN, Overlay, thumbnail
from specks.results.fields import Field

FRAMES_DRAWN = 150
"""More of a clip would be a tangle."""


def track_pictures(result: Result, reader: ImageReader, most: int) -> list[tuple[str, Overlay]]:
    """Return the name and the picture of some of a specimen's clips. A track's colour is its grade, if it has one."""
    if not (motility := result.motility):
        return []
    parts = [(one.track, one.part, one.grade) for one in motility.stretches]
    clips: dict[Field, list[tuple[int, np.ndarray]]] = defaultdict(list)
    for track, part, grade in parts or [(track, slice(None), len(GRADES)) for track in motility.tracks]:
        if shown := [point for frame, point, _ in track.path[part] if frame < FRAMES_DRAWN]:
            clips[track.clip].append((grade, np.array(shown)))
    pictures = []
    for first in list(clips)[:most]:
        paths = defaultdict[int, str](str)
        with suppress(SpecksError), first.view(reader) as view:  # The page names an image that will not open.
            picture = thumbnail(view, first.size, 760)
            for grade, points in clips[first][:MOST_DRAWN]:
                line = " ".join(f"{p.real:.0f} {p.imag:.0f}" for p in (points * picture.width / first.size[0]).tolist())
                paths[grade] += f"M{line}" + "m-7 0a7 7 0 1 0 0-.1" * (grade >= len(GRADES) - 2)
            pictures.append((first.name, Overlay(picture, tuple(paths.items()))))
    return pictures
