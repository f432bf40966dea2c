"""The length and width of a specimen's counted objects. What the frame cuts is never measured."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from specks.assays.ellipses import Ellipse, fit_in_box
from specks.assays.results import Result
from specks.assays.tally import COUNTED
from specks.core import geometry
from specks.core.errors import SpecksError
from specks.core.measure import measure
from specks.images import ImageReader, View

MOST_FITTED = 200
"""Of each class in a specimen, a seeded sample of this many boxes have an ellipse fitted to their pixels."""
FITTING_SIZE = 64
"""In pixels: objects are brought to this size to be fitted."""
SMALLEST = 8
"""In pixels. A smaller object has no edge to speak of."""

Place = tuple[int, int]
"""The index of a field in its specimen, and of an object in the field."""


@dataclass(frozen=True, eq=False)
class Size:
    """One object's length and width."""

    length: float
    width: float
    """In pixels."""
    fitted: np.ndarray | None = None
    """The ellipse that was fitted, for an object with no outline of its own."""


@dataclass(frozen=True)
class SizeSummary:
    """The sizes of one class. Each triple is the median, and the 5th and 95th centiles."""

    label: int
    measured: int
    unit: str
    length: tuple[float, ...]
    width: tuple[float, ...]
    ratio: tuple[float, ...]


def specimen_sizes(result: Result, reader: ImageReader) -> dict[Place, Size]:
    """Measure the counted objects: by their outlines, or else by an ellipse fitted inside the box."""
    fields, sizes = result.specimen.fields, {}
    boxed: dict[int, list[Place]] = defaultdict(list)
    for at, (field, fates) in enumerate(zip(fields, result.tally.fates, strict=True)):
        objects = field.objects
        whole = (fates == COUNTED) & ~geometry.cut_sides(objects.boxes, field.size).any(1)
        outlined = measure(objects)
        for index in np.flatnonzero(whole).tolist():
            if outlined.width[index] > 0:
                sizes[at, index] = Size(float(outlined.length[index]), float(outlined.width[index]))
            elif geometry.extents(objects.boxes[index]).min() >= SMALLEST:
                boxed[objects.classes[index]].append((at, index))
    random, chosen = np.random.default_rng(0), defaultdict(list)
    for places in boxed.values():
        for at, index in random.permutation(places)[:MOST_FITTED].tolist():
            chosen[at].append(index)
    for at, indices in chosen.items():
        # The report says which images could not be opened again.
        with suppress(SpecksError), reader.view_sample(fields[at].sample) as view:
            for index in indices:
                if ellipse := _fit(view, fields[at].objects.boxes[index], fields[at].size):
                    sizes[at, index] = Size(*ellipse.axes, ellipse.ring())
    return sizes


def spreads(result: Result, sizes: Mapping[Place, Size]) -> list[SizeSummary]:
    """Summarise each class's sizes: in micrometres if every image has a pixel size, and otherwise in pixels."""
    fields = result.specimen.fields
    known = all(field.sample.pixel_size for field in result.specimen.read)
    by_class = defaultdict(list)
    for (at, index), size in sizes.items():
        scale = (known and fields[at].sample.pixel_size) or 1
        by_class[int(fields[at].objects.classes[index])].append(
            (size.length * scale, size.width * scale, size.length / size.width)
        )
    return [
        SizeSummary(
            label, len(rows), "um" if known else "px", *map(tuple, np.percentile(rows, [50, 5, 95], 0).T.tolist())
        )
        for label, rows in sorted(by_class.items())
    ]


def _fit(view: View, box: np.ndarray, size: tuple[int, int]) -> Ellipse | None:
    margin = 0.3 * geometry.extents(box).max() * np.array([-1, -1, 1, 1])
    region = geometry.clip(box + margin, *size).round().astype(int)
    shown = np.maximum(geometry.extents(region) * FITTING_SIZE / geometry.sizes(box), 1).round().astype(int)
    corner, scale = region[:2], shown / geometry.extents(region)
    pixels = view.read(tuple(region.tolist()), tuple(shown.tolist()))
    ellipse = fit_in_box(pixels, (box - np.tile(corner, 2)) * np.tile(scale, 2))
    return ellipse and Ellipse(ellipse.centre / scale + corner, ellipse.shape / scale[:, None])
