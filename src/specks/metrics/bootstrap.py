"""Intervals from resampling whole patients or specimens."""

from collections.abc import Callable, Hashable, Sequence

import numpy as np

from specks.metrics.matching import Matches
from specks.metrics.precision import average_precision, mean_or_none


def resample(
    statistic: Callable[[np.ndarray], Sequence[float | None]], groups: Sequence[Hashable], draws: int = 1000
) -> np.ndarray:
    """(draws, figures) of `statistic`, which takes how often each image was drawn. `groups` has an entry an image."""
    numbers = {group: number for number, group in enumerate(dict.fromkeys(groups))}
    member = np.array([numbers[group] for group in groups])
    counts = np.random.default_rng(0).multinomial(len(numbers), np.full(len(numbers), 1 / len(numbers)), draws)
    return np.array([statistic(row[member].astype(float)) for row in counts], float)


def interval(values: np.ndarray) -> tuple[float, float] | None:
    """The central 95% of the draws in which the figure exists."""
    known = values[~np.isnan(values)]
    return (float(np.quantile(known, 0.025)), float(np.quantile(known, 0.975))) if known.size else None


def ap_intervals(
    matches: Matches, groups: Sequence[Hashable], draws: int = 1000
) -> dict[str, tuple[float, float] | None]:
    def both(weights: np.ndarray) -> list[float | None]:
        ap = average_precision(matches, weights=weights)
        return [mean_or_none(ap), mean_or_none(ap[:, 0])]

    values = resample(both, groups, draws)
    return {"ap": interval(values[:, 0]), "ap50": interval(values[:, 1])}
