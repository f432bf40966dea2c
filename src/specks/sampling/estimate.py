"""A total, estimated from a stratified random sample, with its interval."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy import special

TAIL = 0.025
SLOTS = 1e6
"""An area is treated as this many places that could each hold an object, which makes its count a Poisson one."""
MISFIT = 0.04
"""A crop does not show that its box holds two objects, or shares one with another box. This share is allowed for it."""
FEW = 5
"""Added to a specimen's objects before an error is taken as a share of them, so that few objects give no wild share."""
FEWEST_HELD_OUT = 3


@dataclass(frozen=True, eq=False)
class Estimate:
    """A number of objects, and how far it may be from the truth."""

    value: float
    least: float
    most: float
    """What is certain: the objects that a person has seen, and those with all that nobody has looked at."""
    below: float = 0
    above: float = 0
    """How far the part that no sample covers may be too high, and too low. Infinite where nothing is known of that."""
    strata: np.ndarray = field(default_factory=lambda: np.zeros((0, 3)))
    """For each sampled stratum with an unseen part: its size, the sample's share, and the effective sample size."""

    @classmethod
    def exactly(cls, value: float) -> Self:
        return cls(value, value, value)

    @classmethod
    def total(cls, parts: Sequence[Self], weights: Sequence[float] | np.ndarray | None = None) -> Self:
        """Add estimates, such as those of a specimen's strata or of a flock's animals, with weights above 0."""
        weights = np.ones(len(parts)) if weights is None else weights
        numbers = np.reshape([(one.value, one.least, one.most, one.below, one.above) for one in parts], (-1, 5))
        value, least, most, below, above = (numbers.T * weights).sum(1).tolist()
        strata = [one.strata * [weight, 1, 1] for one, weight in zip(parts, weights, strict=True)]
        return cls(value, least, most, below, above, np.vstack([np.zeros((0, 3)), *strata]))

    def in_whole_objects(self) -> Self:
        return replace(self, value=round(self.value), least=np.floor(self.least + 1e-6), most=np.ceil(self.most - 1e-6))

    def limits(self, tail: float = TAIL) -> tuple[float, float]:
        """Return the stratified score interval, which is Wilson's for one stratum. An unknown end is infinite.

        It allows for objects that the sample never showed, in the stratum where most could hide. Unlike a prior for
        each stratum, that allowance does not grow with the number of strata or specimens.
        """
        down = up = 0.0
        if len(self.strata):
            sizes, shares, samples = self.strata.T
            critical = special.ndtri(tail) ** 2
            down, up = (
                math.hypot(_reach(sizes, p, samples, critical), MISFIT * self.value) for p in (1 - shares, shares)
            )
        low = max(self.value - down - self.below, self.least) if self.below < math.inf else -math.inf
        return low, min(self.value + up + self.above, self.most)


def held_out_margin(counts: np.ndarray) -> float:
    """Return how far a class's count in a new specimen may be off, as a share of all that is found in it.

    `counts` are the objects that were labelled, found and both, as (specimens, classes, 3), in specimens that training
    did not see. Too few give infinity. Misses and false alarms never offset each other here, as they would not in a
    denser specimen, and any class may fare as badly as the worst, since a new stain confuses other classes.
    """
    if len(counts) < FEWEST_HELD_OUT:
        return math.inf
    labelled, found, hits = counts.T
    worst = (np.maximum(labelled, found) - hits).max(0) / (found.sum(0) + FEW)
    return float(-special.stdtrit(len(counts), TAIL) * np.sqrt(np.mean(worst**2)))


def widened(value: float, *intervals: tuple[float, float]) -> tuple[float, float]:
    """Join the intervals that independent causes of error give one value: each side's distances add in squares."""
    lows, highs = zip(*intervals, strict=True)
    return value - math.hypot(*(value - low for low in lows)), value + math.hypot(*(high - value for high in highs))


def _reach(sizes: np.ndarray, shares: np.ndarray, samples: np.ndarray, critical: float) -> float:
    """Return how far the total can rise before the score statistic reaches `critical`.

    For each Lagrange multiplier, the likeliest shares solve a quadratic, and the statistic is the multiplier times the
    rise.
    """
    multipliers = np.geomspace(1e-4, 1e4, 2000) / (sizes / samples).max()
    tilt = multipliers[:, None] * sizes / samples
    raised = (tilt - 1 + np.sqrt((tilt - 1) ** 2 + 4 * tilt * shares)) / (2 * tilt)
    rises = (raised - shares).clip(0) @ sizes
    return float(np.interp(critical, multipliers * rises, rises))


def from_sample(
    seen: np.ndarray, settled: np.ndarray, sampled: np.ndarray, is_area: bool, guess: float = 0
) -> Estimate:
    """Estimate one stratum's total.

    Args:
        seen: (N,) the objects that a person has seen in each candidate or area.
        settled: (N,) whether that is all that it holds.
        sampled: (N,) whether it is in the random sample. The others only bound the estimate.
        is_area: Whether each may hold any number of objects. A candidate holds one or none.
        guess: The objects among the unsettled, as far as that can be said before there is a sample.
    """
    size, drawn, least, slots = len(seen), seen[sampled], float(seen.sum()), SLOTS if is_area else 1
    if settled.all():
        return Estimate.exactly(least)
    most = math.inf if is_area else least + int((~settled).sum())
    if not len(drawn):
        return Estimate(least + guess, least, most, guess, most - least - guess)
    mean = float(drawn.mean())
    effective = slots * len(drawn) * (size - 1) / (size - len(drawn))
    if is_area and mean and len(drawn) > 1:  # What a model misses comes in clumps.
        student = (special.stdtrit(len(drawn) - 1, TAIL) / special.ndtri(TAIL)) ** 2
        effective /= max(1, student * drawn.var(ddof=1) / mean)
    strata = np.array([[slots * size, mean / slots, effective]])
    return Estimate(min(max(size * mean, least), most), least, most, strata=strata)
