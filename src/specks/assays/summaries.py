"""Figures over several specimens: a flock's burden, and agreement with counts made by eye."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from specks.assays import intervals
from specks.assays.results import Result
from specks.assays.specimens import ALL_CLASSES
from specks.assays.tally import tidy
from specks.metrics.agreement import agreement
from specks.sampling.estimate import Estimate, widened

Interval = tuple[float, float]


@dataclass(frozen=True)
class Flock:
    """One class over the complete specimens of a flock. Values are per gram."""

    name: str
    class_name: str
    specimens: int
    left_out: int
    positive: int
    prevalence: Interval
    """Of the share that is positive, from 0 to 1."""
    mean: float
    interval: Interval | None
    """For the mean of these animals. None where a count has no interval."""
    median: float
    least: float
    most: float
    timepoint: str = ""


@dataclass(frozen=True)
class ManualAgreement:
    """Bland and Altman's bias and limits, for counted minus manual."""

    class_name: str
    """`ALL_CLASSES` for the total."""
    specimens: tuple[str, ...]
    counted: tuple[float, ...]
    manual: tuple[float, ...]
    bias: float
    limits: Interval | None
    """Within which 95% of differences fall. None for one specimen."""


def flocks(results: Sequence[Result]) -> list[Flock]:
    """Summarise each flock and time point that has two usable specimens or more."""
    members = defaultdict(list)
    for result in results:
        members[result.specimen.flock, result.specimen.timepoint].append(result)
    return [
        _flock(label, usable, len(flock))
        for flock in members.values()
        for label in range(len(flock[0].firsts))
        if len(usable := [r for r in flock if r.specimen.complete and r.firsts[label].value is not None]) > 1
    ]


def _flock(label: int, usable: Sequence[Result], size: int) -> Flock:
    factors = np.array([result.factor for result in usable], float)
    counts = np.array([result.tally.estimates[label].value for result in usable])
    values, positive, used = counts * factors, int(np.count_nonzero(counts)), len(usable)
    mean = Estimate.total([result.tally.estimates[label] for result in usable], factors / used)
    low, high = widened(mean.value, mean.limits(), intervals.weighted_poisson(counts, factors / used))
    interval = (max(low, 0), high) if np.isfinite(high) else None
    median, least, most = np.percentile(values, [50, 0, 100]).tolist()
    first, prevalence = usable[0], intervals.binomial(positive, used)
    figures = positive, prevalence, values.mean(), interval, median, least, most
    return Flock(first.specimen.flock, first.firsts[label].name, used, size - used, *figures, first.specimen.timepoint)


def agreements(results: Sequence[Result], classes: Sequence[str]) -> list[ManualAgreement]:
    """Compare complete specimens with their manual counts, in total and by class."""
    found = []
    for key in (ALL_CLASSES, *classes):
        if paired := [result for result in results if key in result.specimen.manual and result.specimen.complete]:
            totals = [[tidy(count.value) for count in result.tally.estimates] for result in paired]
            counted = tuple(sum(own) if key == ALL_CLASSES else own[classes.index(key)] for own in totals)
            manual = tuple(result.specimen.manual[key] for result in paired)
            seen, names = agreement(np.subtract(counted, manual)), tuple(result.specimen.name for result in paired)
            found.append(ManualAgreement(key, names, counted, manual, seen.bias, seen.limits))
    return found
