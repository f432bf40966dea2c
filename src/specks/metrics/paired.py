"""Paired tests of whether two sets of metrics on the same images differ by more than chance."""

from dataclasses import dataclass

import numpy as np

from specks.metrics.bootstrap import Interval, Metrics, coin_tosses, interval, p_value, stacked


@dataclass(frozen=True)
class Difference:
    first: float
    second: float
    difference: float
    """The first less the second."""
    interval: Interval | None
    """95%, from a bootstrap that draws the same groups for both."""
    p: float
    """How often a difference as large comes of swapping the two's results in a random half of the groups."""


def differences(first: Metrics, second: Metrics) -> list[dict[str, Difference]]:
    """Compare every figure that both have, for each class and then for all."""
    both = first.join([first, second])
    batches = []
    for kept in coin_tosses(first.groups):
        one, other = both.weighted(np.hstack([kept, 1 - kept])), both.weighted(np.hstack([1 - kept, kept]))
        batches.append({name: one[name] - other[name] for name in one})
    result: list[dict[str, Difference]] = [{} for _ in first.intervals]
    for name, by_chance in stacked(batches).items():
        spread = first.draws[name] - second.draws[name]
        for index, (a, b) in enumerate(zip(first.figures[name].tolist(), second.figures[name].tolist(), strict=True)):
            if not np.isnan(a - b):
                within = interval(spread[:, index]) if first.group_count > 1 else None
                result[index][name] = Difference(a, b, a - b, within, p_value(a - b, by_chance[:, index]))
    return result
