"""How a specimen's counted objects divide: into size classes, and among named regions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from specks.assays.methods import assess
from specks.assays.results import Counting, Result, ResultRow
from specks.assays.selection import check_measured, parse_measure, values_of
from specks.assays.sizes import sizes_of
from specks.assays.tally import COUNTED, tidy
from specks.labels.names import natural
from specks.results.fields import Field
from specks.results.regions import named_areas

BARS = 40
"""In a histogram of intensities."""


@dataclass(frozen=True, eq=False)
class Histogram:
    """How many values lie in each bin. A bin holds its lower edge, and not its upper one."""

    measure: str
    edges: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, measure: str, values: np.ndarray, edges: np.ndarray) -> Self:
        return cls(measure, edges, np.histogram(values, edges)[0])

    @classmethod
    def of_intensities(cls, values: np.ndarray, threshold: float | None) -> Self:
        """Bin values by their logarithm, with the threshold at an edge."""
        reach = np.append(values, [] if threshold is None else threshold) if len(values) else np.zeros(1)
        offset = (np.ptp(reach) or 1) / 100 - min(reach.min(), 0)
        low, high = np.log([reach.min() + offset, reach.max() + 2 * offset])
        step, anchor = (high - low) / BARS, low if threshold is None or not len(values) else np.log(threshold + offset)
        steps = np.arange(np.floor((low - anchor) / step) - 1, np.ceil((high - anchor) / step) + 1)
        return cls.of("intensity", values, np.exp(anchor + step * steps) - offset)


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


def size_histograms(result: Result, size_classes: str | None) -> dict[int, Histogram]:
    """Return each class's histogram: in the lab's `size_classes`, given as MEASURE=EDGE,EDGE, or else of length."""
    edges = None
    if size_classes:
        name, limits = parse_measure("--size-classes", size_classes, "length_um=10,20,40")
        values, labels = counted_values(result, lambda _: name, whole=True)
        check_measured(values, name)
        edges = np.array([0, *(limit for limit in limits if limit > 0), np.inf])
    else:
        unit, sizes, labels = sizes_of(result)
        name, values = f"length_{unit}", sizes[:, 0]
    measured = {label: values[(labels == label) & ~np.isnan(values)] for label in np.unique(labels).tolist()}
    return {
        label: Histogram.of(name, own, _round_edges(own) if edges is None else edges)
        for label, own in measured.items()
        if len(own)
    }


def _round_edges(values: np.ndarray) -> np.ndarray:
    """Return the edges of about a dozen bins, whose width is 1, 2 or 5 times a power of ten."""
    width = max(np.ptp(values), values.max() / 10) / 12
    step = next(n * power for power in [10 ** np.floor(np.log10(width))] for n in (1, 2, 5, 10) if n * power >= width)
    return step * np.arange(values.min() // step - 1, values.max() // step + 3).clip(0)[1:-1]


def by_region(result: Result, assay: str, classes: Sequence[str], counting: Counting) -> dict[str, Result]:
    """Return the result of each named region alone. Their counts add up to the specimen's."""
    specimen, parts, setups = result.specimen, {}, {one.setup for one in result.specimen.read}
    names = [name for one in setups if one.regions for name in named_areas(one.regions, one.region_names)]
    for name in sorted(set(names), key=natural) if set(names) != {"1"} else ():
        fields = tuple(one.of_region(name) for one in specimen.fields)
        selection = replace(specimen.selection)  # The spot check keeps the weights that it has found for each.
        parts[name] = assess(assay, replace(specimen, fields=fields, selection=selection), classes, counting)
    if not (result.check.answered and all(one.regions for one in setups)):
        return parts
    # Each region is estimated from its own part of the sample, so the estimates are scaled to the whole one.
    totals = np.array([[count.value for count in one.counts] for one in (result, *parts.values())])
    scales = dict(zip(classes, (totals[0] / np.maximum(totals[1:].sum(0), 1e-9)).tolist(), strict=True))
    return {
        name: replace(one, rows=tuple(_scaled(row, scales[row.name]) for row in one.rows))
        for name, one in parts.items()
    }


def _scaled(row: ResultRow, scale: float) -> ResultRow:
    is_share = row.unit.startswith(("%", "log10"))
    names = ("count", "count_low", "count_high", *(() if is_share else ("value", "low", "high")))
    scaled: dict[str, Any] = {name: tidy(scale * value) for name in names if (value := getattr(row, name))}
    return replace(row, **scaled)
