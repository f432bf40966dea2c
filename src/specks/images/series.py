"""DICOM files that are the slices of one scan."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from specks.core.errors import SpecksError
from specks.images.files import ImageFile
from specks.images.formats import is_dicom, open_image


def order_series(files: Sequence[ImageFile]) -> list[tuple[ImageFile, int | None]]:
    """The same files, with each scan's slices together and numbered along its axis, as from feet to head.

    A scan takes the place of its first file. Everything else, broken files included, stays put and has no number.
    """
    scans: dict[object, list[tuple[float, int]]] = defaultdict(list)
    for index, file in enumerate(files):
        if is_dicom(file.path) and (place := _place(file)):
            scans[place[0]].append((place[1], index))
    ranks = [(index, 0) for index in range(len(files))]
    numbers: list[int | None] = [None] * len(files)
    for slices in scans.values():
        if len({position for position, _ in slices}) > 1:
            for number, (_, index) in enumerate(sorted(slices)):
                ranks[index], numbers[index] = (slices[0][1], number), number
    return [(files[index], numbers[index]) for index in sorted(range(len(files)), key=ranks.__getitem__)]


def _place(file: ImageFile) -> tuple[object, float] | None:
    """What a slice shares with the rest of its scan (and not with a scout view or a copy), and how far along it is."""
    try:
        with open_image(file.path) as source:
            affine = source.affine()
    except SpecksError:
        return None
    if affine is None or source.series is None or source.frames > 1:
        return None
    normal = np.cross(affine[:, 0], affine[:, 1])
    normal /= np.linalg.norm(normal)
    scan = source.series, file.path.parent, source.width, source.height, tuple(normal.round(2))
    return scan, round(float(normal @ affine[:, 2]), 3)
