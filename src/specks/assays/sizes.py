"""The sizes of a specimen's counted objects, and their histograms. What the frame cuts is never measured."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from specks.assays.results import Result
from specks.assays.selection import check_measured, values_of
from specks.assays.tally import COUNTED
from specks.core import geometry
from specks.core.errors import SpecksError
from specks.core.measure import measure
from specks.images import ImageReader
from specks.inference.outliner import UNSURE, OutlinerStage
from specks.results.fields import Field

MOST_OUTLINED = 200
"""Of each class in a specimen, a seeded sample of this many bare boxes are outlined."""
SMALLEST = 8
"""In pixels. A smaller object has no edge to speak of."""


class Histogram(NamedTuple):
    """How many values lie in each bin. A bin holds its lower edge, and not its upper one."""

    measure: str
    edges: np.ndarray
    counts: np.ndarray


def with_sizes(result: Result, reader: ImageReader, labels: bool = True) -> Result:
    """Return the result with its `sizes`, after outlining a sample of the `labels` that have only a box."""
    fields = list(result.specimen.fields)
    whole = [(fates == COUNTED) & ~one.at_edge for one, fates in zip(fields, result.tally.fates, strict=True)]
    # What `predict` left without an outline stays so.
    bare = [
        own & labels & ~one.objects.outlines.astype(bool) & (geometry.extents(one.objects.boxes).min(1) >= SMALLEST)
        for one, own in zip(fields, whole, strict=True)
    ]
    for at, indices in sample_objects(result, bare, MOST_OUTLINED).items():
        one, outlines = fields[at], fields[at].objects.outlines.copy()
        with suppress(SpecksError), one.view(reader) as view:  # The page names what cannot be opened.
            found = _outliner()(view, one.objects[np.array(indices)])
            sure = found.outline_scores >= UNSURE
            outlines[np.array(indices)[sure]] = found.outlines[sure]
        fields[at] = one.with_sample(objects=replace(one.objects, outlines=outlines))
    sizes = tuple(
        np.where(own, [found.length, found.width], np.nan).T
        for own, found in zip(whole, (measure(one.objects) for one in fields), strict=True)
    )
    return replace(result, specimen=replace(result.specimen, fields=tuple(fields)), sizes=sizes)


@cache
def _outliner() -> OutlinerStage:
    return OutlinerStage()


def sample_objects(result: Result, wanted: Sequence[np.ndarray], most: int) -> dict[int, list[int]]:
    """Draw up to `most` of each class among the objects that `wanted` marks. Return their indices, by field."""
    fields, chosen, taken = result.specimen.fields, defaultdict(list), Counter[int]()
    random = np.random.default_rng(0)
    for at in random.permutation(len(fields)).tolist():  # Field by field, so that few images need be opened.
        for index in random.permutation(np.flatnonzero(wanted[at])).tolist():
            if taken[label := fields[at].objects.classes[index]] < most:
                taken[label] += 1
                chosen[at].append(index)
    return chosen


def sizes_of(result: Result) -> tuple[str, np.ndarray, np.ndarray]:
    """Return the unit, (N, 2) sizes and classes of the measured objects: in um if every image has a pixel size."""
    fields = result.specimen.fields
    if not result.sizes:
        return "px", np.zeros((0, 2)), np.zeros(0, int)
    known = all(one.sample.pixel_size for one in result.specimen.read)
    scales = [(known and one.sample.pixel_size) or 1 for one in fields]
    sizes = np.concatenate([own * scale for own, scale in zip(result.sizes, scales, strict=True)])
    labels = np.concatenate([one.objects.classes for one in fields])
    return "um" if known else "px", sizes[sizes[:, 1] > 0], labels[sizes[:, 1] > 0]


def summarise_sizes(result: Result) -> list[dict[str, Any]]:
    """Return the median, 5th and 95th centile of each class's sizes."""
    unit, sizes, labels = sizes_of(result)
    length, width = sizes.T
    return [
        {"label": label, "measured": int((labels == label).sum()), "unit": unit}
        | {
            name: np.percentile(values[labels == label], [50, 5, 95]).tolist()
            for name, values in (("length", length), ("width", width), ("ratio", length / width))
        }
        for label in np.unique(labels).tolist()
        if result.tally.estimates[label].value  # A spot check may have shown that they are all something else.
    ]


def counted_values(
    result: Result, measure: Callable[[Field], str], *, whole: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Return a measure of each counted object, or of each that is `whole` too, and the objects' classes."""
    values, labels = [np.zeros(0)], [np.zeros(0, int)]
    for one, fates in zip(result.specimen.fields, result.tally.fates, strict=True):
        if (kept := (fates == COUNTED) & ~(whole & one.at_edge)).any():
            values.append(values_of(one, measure(one))[kept])
            labels.append(one.objects.classes[kept])
    return np.concatenate(values), np.concatenate(labels)


def with_histograms(result: Result, size_classes: tuple[str, list[float]] | None) -> Result:
    """Return the result with each class's histogram: in the lab's `size_classes`, or else in even bins of length."""
    if size_classes:
        name, limits = size_classes
        values, labels = counted_values(result, lambda _: name, whole=True)
        check_measured(values, name)
    else:
        unit, sizes, labels = sizes_of(result)
        name, values = f"length_{unit}", sizes[:, 0]
    histograms = {}
    for label in np.unique(labels[~np.isnan(values)]).tolist():
        own = values[(labels == label) & ~np.isnan(values)]
        edges = np.array([0, *(limit for limit in limits if limit > 0), np.inf]) if size_classes else _round_edges(own)
        histograms[label] = Histogram(name, edges, np.histogram(own, edges)[0])
    return replace(result, histograms=histograms)


def _round_edges(values: np.ndarray) -> np.ndarray:
    """Return the edges of about a dozen bins, whose width is 1, 2 or 5 times a power of ten."""
    width = max(np.ptp(values), values.max() / 10) / 12
    step = next(n * power for power in [10 ** np.floor(np.log10(width))] for n in (1, 2, 5, 10) if n * power >= width)
    return step * np.arange(values.min() // step - 1, values.max() // step + 3).clip(0)[1:-1]
