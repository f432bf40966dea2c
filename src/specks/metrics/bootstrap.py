"""Intervals and paired tests that treat a patient or specimen as one draw, however many images it has.

`groups` has one entry per image. All draws are seeded, so the same input gives the same figures.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from specks.core.dataset import Sample
from specks.metrics.scores import Terms, ratio

DRAWS = 1000
_AT_ONCE = 100

Interval = tuple[float, float]
Figures = dict[str, np.ndarray]
"""By name. The last axis has an entry for each class, if any, then one for all. NaN is a figure that does not exist."""


@dataclass(frozen=True, eq=False)
class Metrics:
    """Figures over a set of images, with their intervals. Each is computed when it is first asked for."""

    samples: Sequence[Sample]
    shares: ClassVar[tuple[str, ...]] = ()
    """The names of the `terms` that are shares of a number of objects."""

    @cached_property
    def terms(self) -> Terms:
        """The figures that are ratios of two sums over the images."""
        return {}

    def weighted(self, weights: np.ndarray) -> Figures:
        """Return a row of figures for each row of `weights`, which says how often each image counts."""
        return {name: ratio(weights @ part, weights @ whole) for name, (part, whole) in self.terms.items()}

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Pool the images of several parts. A field that is a list has one entry per image."""
        lists = [name for name in parts[0].__dataclass_fields__ if isinstance(getattr(parts[0], name), list)]
        return replace(parts[0], **{name: [row for part in parts for row in getattr(part, name)] for name in lists})

    @cached_property
    def groups(self) -> list[Hashable]:
        """What each image is drawn with: its patient or specimen, or else its file."""
        return [sample.path if sample.group is None else sample.group for sample in self.samples]

    @property
    def group_count(self) -> int:
        return len(set(self.groups))

    @cached_property
    def figures(self) -> Figures:
        return {name: rows[0] for name, rows in self.weighted(np.ones((1, len(self.samples)))).items()}

    @cached_property
    def draws(self) -> Figures:
        """The figures of each bootstrap draw. Metrics on the same images get the same draws."""
        return stacked([self.weighted(weights) for weights in redraws(self.groups)])

    @property
    def trials(self) -> Figures:
        """For each figure that is a share, the number of objects that it rests on."""
        return {name: self.terms[name][1].sum(0) for name in self.shares}

    @cached_property
    def intervals(self) -> list[dict[str, Interval | None]]:
        """95%. One group alone says nothing of how groups vary, and gets none."""
        columns, trials = range(len(next(iter(self.figures.values())))), self.trials

        def ends(name: str, index: int) -> Interval | None:
            value = self.figures[name][index]
            if self.group_count < 2 or np.isnan(value) or not (drawn := interval(self.draws[name][:, index])):
                return None
            # Draws of a few objects that were all right are all right too, though the next may well be wrong.
            if name in trials:
                low, high = wilson(value, trials[name][index])
                return min(low, drawn[0]), max(high, drawn[1])
            return None if np.isclose(*drawn) else drawn

        return [{name: ends(name, index) for name in self.figures} for index in columns]


def wilson(share: float, trials: float) -> Interval:
    """Return Wilson's 95% interval for a share of independent trials."""
    prior = 1.96**2 / trials
    middle, reach = share + prior / 2, np.sqrt(prior * share * (1 - share) + prior**2 / 4)
    return max(float((middle - reach) / (1 + prior)), 0), min(float((middle + reach) / (1 + prior)), 1)


def stacked(batches: Sequence[Figures]) -> Figures:
    """Concatenate batches of draws."""
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def memberships(groups: Sequence[Hashable]) -> np.ndarray:
    """Return each image's group, numbered from 0."""
    numbers = {group: number for number, group in enumerate(dict.fromkeys(groups))}
    return np.array([numbers[group] for group in groups])


def redraws(groups: Sequence[Hashable]) -> Iterator[np.ndarray]:
    """Yield batches of (draws, images): how often each image was drawn."""
    member, random = memberships(groups), np.random.default_rng(0)
    count = member.max() + 1
    for _ in range(DRAWS // _AT_ONCE):
        yield random.multinomial(count, np.full(count, 1 / count), _AT_ONCE)[:, member].astype(float)


def coin_tosses(groups: Sequence[Hashable]) -> Iterator[np.ndarray]:
    """Yield batches of (draws, images): 1 for the images of a random half of the groups, and else 0."""
    member, random = memberships(groups), np.random.default_rng(0)
    for _ in range(DRAWS // _AT_ONCE):
        yield random.integers(2, size=(_AT_ONCE, member.max() + 1))[:, member].astype(float)


def interval(values: np.ndarray) -> Interval | None:
    """Return the central 95% of the draws in which the figure exists."""
    known = values[~np.isnan(values)]
    return (float(np.quantile(known, 0.025)), float(np.quantile(known, 0.975))) if known.size else None


def p_value(observed: float, by_chance: np.ndarray) -> float:
    """Return a two-sided p. What was observed counts as one of the draws, so it is never 0."""
    known = by_chance[~np.isnan(by_chance)]
    return float((1 + (np.abs(known) >= abs(observed) - 1e-12).sum()) / (1 + known.size))


def paired_p(differences: np.ndarray, groups: Sequence[Hashable]) -> list[float]:
    """Test each column of (images, figures) against 0, by flipping the signs of whole groups at random."""
    sums = np.concatenate([(2 * tosses - 1) @ differences for tosses in coin_tosses(groups)])
    return [p_value(observed, by_chance) for observed, by_chance in zip(differences.sum(0), sums.T, strict=True)]
