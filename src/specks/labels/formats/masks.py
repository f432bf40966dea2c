"""Mask images: binary, one for each class, with class values or instance numbers, and several for an image."""

import os
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import numpy as np

from specks.core.errors import SpecksError
from specks.labels.class_folders import named_folders
from specks.labels.folder import Folder
from specks.labels.formats.mask_files import MaskFile
from specks.labels.formats.mask_pixels import COLOUR, Piece, Plane, read_planes
from specks.labels.marks import UNNAMED, Entry, Mark, bounds

_TINY = 9
"""Pixels. Only a region this small can be a stray speck."""
_MOST_CLASSES = 32


def read(files: list[MaskFile], folder: Folder) -> list[Entry]:
    files = _one_set(files, folder)
    with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
        results = list(pool.map(_planes, files))
    entries = []
    by_name: dict[str | None, list[tuple[MaskFile, Plane]]] = defaultdict(list)
    for file, result in zip(files, results, strict=True):
        if isinstance(result, str):
            entries.append(Entry(file.path, file.image, fault=result))
        else:
            by_name[file.name] += [(file, plane) for plane in result]
    tags = named_folders(folder)
    for name, planes in by_name.items():
        least = _least_area([piece.area for _, plane in planes for piece in plane.pieces])
        kept = [[piece for piece in plane.pieces if piece.area >= least] for _, plane in planes]
        meaning = folder.options.mask_values or _meaning(kept, named=name is not None)
        if meaning and not folder.options.mask_values:
            message = f"The values in the masks were read as {meaning}. If that is wrong, set --mask-values."
            folder.note("info", "mask-values", planes[0][0].path.parent, message)
        for (file, plane), pieces in zip(planes, kept, strict=True):
            if specks := len(plane.pieces) - len(pieces):
                folder.note("warning", "stray-specks", file.path, f"Stray specks left out: {specks}.")
            marks = _marks(pieces, name or (None if meaning == "classes" else tags.get(file.image)), meaning)
            entries.append(Entry(file.path, file.image, marks, plane.frame, plane.size, sidecar=True))
    return entries


def _planes(file: MaskFile) -> list[Plane] | str:
    try:
        return read_planes(file.path)
    except SpecksError as error:
        return str(error).removeprefix(f"{file.path}: ")


def _one_set(files: list[MaskFile], folder: Folder) -> list[MaskFile]:
    """Masks of one class for one image in two folders are two opinions, not twice the objects."""
    homes: dict[tuple[Path, str | None], Path] = {}
    nearest_first = sorted(files, key=lambda file: -folder.nearness(file.image.parent, file.path.parent)[0])
    for file in nearest_first:
        homes.setdefault((file.image, file.name), file.path.parent)
    passed = {file for file in files if homes[file.image, file.name] != file.path.parent}
    for parent, count in sorted(Counter(file.path.parent for file in passed).items()):
        message = f"Not used for {count} images that have other masks. Choose with --labels-from."
        folder.note("info", "other-labels", parent, message)
    return [file for file in files if file not in passed]


def _least_area(areas: list[int]) -> int:
    """Tiny regions are specks only where they are unlike the class's others: some lesions really are one pixel."""
    sizeable = [area for area in areas if area > _TINY]
    if not sizeable:
        return 0
    steps = pairwise(sorted(set(areas)))
    gaps = [small + 1 for small, large in steps if small <= _TINY and large > _TINY and large >= 5 * small]
    return max([min(_TINY + 1, int(np.median(sizeable) / 100) + 1), *gaps])


def _meaning(planes: list[list[Piece]], named: bool) -> str | None:
    """`classes`, `instances`, or None for binary masks."""
    counts = [Counter(piece.value for piece in pieces) for pieces in planes if pieces]
    values = set().union(*counts)
    if all(len(count) == 1 for count in counts):
        return None if named or len(values) < 2 or values <= {1, 255, 65535} else "classes"
    regions = [number for count in counts for number in count.values()]
    if len(values) > _MOST_CLASSES:
        return "instances"
    if 5 * sum(number > 1 for number in regions) > len(regions):
        return "classes"
    return "instances" if all(max(count) == len(count) for count in counts) else "classes"


def _marks(pieces: list[Piece], name: str | None, meaning: str | None) -> list[Mark]:
    if meaning == "instances":
        rings = defaultdict(list)
        for piece in pieces:
            rings[piece.value].append(piece.outline)
        return [Mark(name or UNNAMED, bounds(np.concatenate(own)), outline=tuple(own)) for own in rings.values()]

    def called(value: int) -> str:
        if meaning is None:
            return name or UNNAMED
        text = f"#{value - COLOUR:06x}" if value >= COLOUR else str(value)
        return f"{name} {text}" if name else text

    return [Mark(called(piece.value), piece.box, outline=(piece.outline,)) for piece in pieces]
