"""Mask images: binary, one for each class, with class values or instance numbers, and several for an image."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import shapely

from specks.core.errors import SpecksError
from specks.core.holes import split_holes
from specks.core.parallel import thread_pool
from specks.labels.folder import Folder
from specks.labels.formats import clumps, label_images
from specks.labels.formats.mask_files import MaskFile
from specks.labels.formats.mask_pixels import COLOUR, VOID, Component, Plane, has_void, outlines_by_value, read_planes
from specks.labels.marks import UNNAMED, ImageLabels, Mark, polygon

_TINY = 9
"""Pixels. Only a region this small can be a stray speck."""
_MOST_CLASSES = 32


def read(files: list[MaskFile], folder: Folder) -> list[ImageLabels]:
    """Read masks. What their values mean, and how large an object is, are judged over all the masks of a class."""
    tables = label_images.read_tables(folder) if files else {}
    with thread_pool() as pool:
        results = list(pool.map(_planes, files, [file.path in tables for file in files]))
    entries = []
    by_name: dict[str | None, list[tuple[MaskFile, Plane]]] = defaultdict(list)
    for file, result in zip(files, results, strict=True):
        if isinstance(result, str):
            entries.append(ImageLabels(file.path, file.image, error=result))
        elif file.path in tables:
            entries += label_images.read(file, result, tables[file.path])
        else:
            by_name[file.name] += [(file, plane) for plane in result]
    for name, planes in by_name.items():
        entries += _read_class(name, planes, folder)
    return entries


def _read_class(name: str | None, planes: list[tuple[MaskFile, Plane]], folder: Folder) -> Iterator[ImageLabels]:
    values = [{component.value for component in plane.components} for _, plane in planes]
    void = VOID if any(map(has_void, values)) and has_void(set().union(*values)) else None
    drawn = [[component for component in plane.components if component.value != void] for _, plane in planes]
    least = _least_area([component.area for components in drawn for component in components])
    kept = [[component for component in components if component.area >= least] for components in drawn]
    meaning = folder.options.mask_values or _meaning(kept, named=name is not None)
    if meaning and not folder.options.mask_values:
        message = f"The values in the masks were read as {meaning}. If that is wrong, set --mask-values."
        folder.note("info", "mask-values", planes[0][0].path.parent, message)
    cell, tags = None if meaning else clumps.cell_area(kept), folder.tags(beside_labels=True)
    for (file, plane), before, own in zip(planes, drawn, kept, strict=True):
        if specks := len(before) - len(own):
            folder.note("warning", "stray-specks", file.path, f"Stray specks left out: {specks}.")
        label = name or (None if meaning == "classes" else tags.get(file.image))
        marks = _parted(own, label or UNNAMED, cell, file, folder) if cell else _marks(own, label, meaning)
        # A thin void is the rim of an object. A solid one hides what nobody could label.
        marks += [Mark(UNNAMED, one.box, "ignore") for one in plane.components if one.value == void and _is_solid(one)]
        yield ImageLabels(file.path, file.image, marks, plane.frame, size=plane.size, sidecar=True)


def _parted(components: list[Component], name: str, cell: float, file: MaskFile, folder: Folder) -> list[Mark]:
    """Return a binary mask's objects, with each clump parted into its cells or else made an ignore region."""
    marks, parted = [], 0
    for component in components:
        if not clumps.is_clump(component, cell):
            marks.append(Mark(name, component.box, outline=(component.outline,)))
        elif cells := clumps.part(component, name, cell):
            marks += cells
            parted += 1
        else:
            marks.append(Mark(name, component.box, "ignore"))
    if (ignored := sum(mark.kind == "ignore" for mark in marks)) or parted:
        message = (
            f"Clumps of touching cells: {parted} were parted, and {ignored} could not be and are ignore regions. "
            "To decide yourself, give each cell its own value in the mask."
        )
        folder.note("warning", "touching-cells", file.path, message)
    return marks


def _is_solid(component: Component) -> bool:
    x_min, y_min, x_max, y_max = component.box
    filled = shapely.Polygon(split_holes(component.outline)[0]).area
    return component.area > max(100, 0.9 * filled, 0.3 * (x_max - x_min) * (y_max - y_min))


def _planes(file: MaskFile, exact: bool) -> list[Plane] | str:
    try:
        return read_planes(file.path, exact)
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
    # Each value makes one region. Deleting objects leaves gaps in their numbers, but not the wide ones between shades.
    has_no_gaps = all(max(count) == len(count) for count in counts)
    are_numbers = len(regions) > 2 * len(counts) and max(values) - min(values) < 10 * len(values)
    return "instances" if has_no_gaps or are_numbers else "classes"


def _marks(components: list[Component], name: str | None, meaning: str | None) -> list[Mark]:
    if meaning == "instances":
        return [polygon(name or UNNAMED, own) for own in outlines_by_value(components).values()]

    def called(value: int) -> str:
        if meaning is None:
            return name or UNNAMED
        text = f"#{value - COLOUR:06x}" if value >= COLOUR else str(value)
        return f"{name} {text}" if name else text

    return [Mark(called(component.value), component.box, outline=(component.outline,)) for component in components]
