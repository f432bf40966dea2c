"""Mask images: binary, one for each class, with class values or instance numbers, and several for an image."""

from collections import Counter, defaultdict
from itertools import pairwise

import numpy as np

from specks.core.errors import SpecksError
from specks.core.parallel import thread_pool
from specks.labels.class_folders import named_folders
from specks.labels.folder import Folder
from specks.labels.formats.mask_files import MaskFile
from specks.labels.formats.mask_pixels import COLOUR, Component, Plane, read_planes
from specks.labels.marks import UNNAMED, ImageLabels, Mark, polygon

_TINY = 9
"""Pixels. Only a region this small can be a stray speck."""
_MOST_CLASSES = 32


def read(files: list[MaskFile], folder: Folder) -> list[ImageLabels]:
    with thread_pool() as pool:
        results = list(pool.map(_planes, files))
    entries = []
    by_name: dict[str | None, list[tuple[MaskFile, Plane]]] = defaultdict(list)
    for file, result in zip(files, results, strict=True):
        if isinstance(result, str):
            entries.append(ImageLabels(file.path, file.image, error=result))
        else:
            by_name[file.name] += [(file, plane) for plane in result]
    tags = named_folders(folder)
    for name, planes in by_name.items():
        least = _least_area([component.area for _, plane in planes for component in plane.components])
        kept = [[component for component in plane.components if component.area >= least] for _, plane in planes]
        meaning = folder.options.mask_values or _meaning(kept, named=name is not None)
        if meaning and not folder.options.mask_values:
            message = f"The values in the masks were read as {meaning}. If that is wrong, set --mask-values."
            folder.note("info", "mask-values", planes[0][0].path.parent, message)
        for (file, plane), components in zip(planes, kept, strict=True):
            if specks := len(plane.components) - len(components):
                folder.note("warning", "stray-specks", file.path, f"Stray specks left out: {specks}.")
            marks = _marks(components, name or (None if meaning == "classes" else tags.get(file.image)), meaning)
            entries.append(ImageLabels(file.path, file.image, marks, plane.frame, plane.size, sidecar=True))
    return entries


def _planes(file: MaskFile) -> list[Plane] | str:
    try:
        return read_planes(file.path)
    except SpecksError as error:
        return str(error).removeprefix(f"{file.path}: ")


def _least_area(areas: list[int]) -> int:
    """Return the area below which a region is a speck. It depends on the class: some lesions are one pixel."""
    sizeable = [area for area in areas if area > _TINY]
    if not sizeable:
        return 0
    steps = pairwise(sorted(set(areas)))
    gaps = [small + 1 for small, large in steps if small <= _TINY and large > _TINY and large >= 5 * small]
    return max([min(_TINY + 1, int(np.median(sizeable) / 100) + 1), *gaps])


def _meaning(planes: list[list[Component]], named: bool) -> str | None:
    """Return whether mask values are `classes` or `instances`, or None for binary masks."""
    counts = [Counter(component.value for component in components) for components in planes if components]
    values = set().union(*counts)
    if all(len(count) == 1 for count in counts):
        return None if named or len(values) < 2 or values <= {1, 255, 65535} else "classes"
    regions = [number for count in counts for number in count.values()]
    if len(values) > _MOST_CLASSES:
        return "instances"
    if 5 * sum(number > 1 for number in regions) > len(regions):
        return "classes"
    return "instances" if all(max(count) == len(count) for count in counts) else "classes"


def _marks(components: list[Component], name: str | None, meaning: str | None) -> list[Mark]:
    if meaning == "instances":
        rings = defaultdict(list)
        for component in components:
            rings[component.value].append(component.outline)
        return [polygon(name or UNNAMED, own) for own in rings.values()]

    def called(value: int) -> str:
        if meaning is None:
            return name or UNNAMED
        text = f"#{value - COLOUR:06x}" if value >= COLOUR else str(value)
        return f"{name} {text}" if name else text

    return [Mark(called(component.value), component.box, outline=(component.outline,)) for component in components]
