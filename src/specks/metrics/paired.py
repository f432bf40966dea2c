"""Whether two trials on the same images differ by more than chance."""

from dataclasses import dataclass

import numpy as np

from specks.metrics.bootstrap import Interval, coin_tosses, interval, p_value
from specks.metrics.trial import Trial, stacked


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


def differences(first: Trial, second: Trial) -> list[dict[str, Difference]]:
    """For each class, then for all: every figure that both have."""
    both = Trial.join([first, second])
    batches = []
    for kept in coin_tosses(first.groups):
        one, other = both.weighted(np.hstack([kept, 1 - kept])), both.weighted(np.hstack([1 - kept, kept]))
        batches.append({name: one[name] - other[name] for name in one})
    result: list[dict[str, Difference]] = [{} for _ in range(len(first.classes) + 1)]
    for name, by_chance in stacked(batches).items():
        spread = first.draws[name] - second.draws[name]
        for index, (a, b) in enumerate(zip(first.figures[name].tolist(), second.figures[name].tolist(), strict=True)):
            if not np.isnan(a - b):
                within = interval(spread[:, index]) if first.group_count > 1 else None
                result[index][name] = Difference(a, b, a - b, within, p_value(a - b, by_chance[:, index]))
    return result
