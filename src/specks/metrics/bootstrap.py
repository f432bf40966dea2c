"""Intervals and paired tests that treat a patient or specimen as one draw, however many images it has.

`groups` has an entry an image. All draws are seeded, so the same input gives the same figures.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence

import numpy as np

from specks.metrics.matching import Matches
from specks.metrics.scores import ap_figures

DRAWS = 1000
_AT_ONCE = 100

Interval = tuple[float, float]


def memberships(groups: Sequence[Hashable]) -> np.ndarray:
    """Each image's group, numbered from 0."""
    numbers = {group: number for number, group in enumerate(dict.fromkeys(groups))}
    return np.array([numbers[group] for group in groups])


def redraws(groups: Sequence[Hashable], draws: int = DRAWS) -> Iterator[np.ndarray]:
    """Batches of (draws, images): how often each image was drawn."""
    member, random = memberships(groups), np.random.default_rng(0)
    count = member.max() + 1
    for size in _batches(draws):
        yield random.multinomial(count, np.full(count, 1 / count), size)[:, member].astype(float)


def coin_tosses(groups: Sequence[Hashable], draws: int = DRAWS) -> Iterator[np.ndarray]:
    """Batches of (draws, images): 1 for the images of a random half of the groups, and else 0."""
    member, random = memberships(groups), np.random.default_rng(0)
    for size in _batches(draws):
        yield random.integers(2, size=(size, member.max() + 1))[:, member].astype(float)


def resample(
    statistic: Callable[[np.ndarray], Sequence[float | None]], groups: Sequence[Hashable], draws: int = DRAWS
) -> np.ndarray:
    """(draws, figures) of `statistic`, which takes how often each image was drawn."""
    return np.array([statistic(weights) for batch in redraws(groups, draws) for weights in batch], float)


def interval(values: np.ndarray) -> Interval | None:
    """The central 95% of the draws in which the figure exists."""
    known = values[~np.isnan(values)]
    return (float(np.quantile(known, 0.025)), float(np.quantile(known, 0.975))) if known.size else None


def p_value(observed: float, by_chance: np.ndarray) -> float:
    """Two-sided. What was observed counts as one of the draws, so the result is never 0."""
    known = by_chance[~np.isnan(by_chance)]
    return float((1 + (np.abs(known) >= abs(observed) - 1e-12).sum()) / (1 + known.size))


def paired_p(differences: np.ndarray, groups: Sequence[Hashable]) -> list[float]:
    """For each column of (images, figures): how often a random sign for each group gives a sum this far from 0."""
    sums = np.concatenate([(2 * tosses - 1) @ differences for tosses in coin_tosses(groups)])
    return [p_value(observed, by_chance) for observed, by_chance in zip(differences.sum(0), sums.T, strict=True)]


def ap_intervals(matches: Matches, groups: Sequence[Hashable], draws: int = DRAWS) -> dict[str, Interval | None]:
    batches = [ap_figures(matches, weights) for weights in redraws(groups, draws)]
    return {name: interval(np.concatenate([batch[name][:, -1] for batch in batches])) for name in ("ap", "ap50")}


def _batches(draws: int) -> list[int]:
    return [min(_AT_ONCE, draws - done) for done in range(0, draws, _AT_ONCE)]
