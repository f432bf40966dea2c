"""The faecal egg count reduction test: the same animals, counted before and after treatment."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import special

from specks.assays.results import Result, Status
from specks.assays.sheet import AFTER, BEFORE, side_of_treatment
from specks.core.errors import SpecksError
from specks.labels.names import listed
from specks.sampling.estimate import Estimate, widened

TAIL = 0.05
FEWEST_ANIMALS = 5
"""Fewer say too little of how animals differ, so they get no interval and no verdict."""

Verdict = Literal["resistant", "susceptible", "inconclusive"]


@dataclass(frozen=True)
class VerdictLimits:
    """The reductions, in percent, against which a verdict is given. They depend on the host and the drug."""

    upper: float = 99
    lower: float = 95

    def __post_init__(self) -> None:
        if not 0 < self.lower < self.upper <= 100:
            raise SpecksError(
                "--upper-threshold must be above --lower-threshold, and both percentages, such as 99 and 95."
            )

    def verdict(self, low: float, high: float) -> Verdict:
        return "resistant" if high < self.upper else "susceptible" if low > self.lower else "inconclusive"


@dataclass(frozen=True)
class Reduction:
    """One class in one flock, over the animals with a value at both times."""

    flock: str
    class_name: str
    animals: int
    left_out: tuple[str, ...]
    counted_before: int
    """Eggs, not eggs per gram: the test's power depends on this."""
    mean_before: float | None = None
    mean_after: float | None = None
    reduction: float | None = None
    low: float | None = None
    high: float | None = None
    """The 90% interval. All three are in percent."""
    verdict: Verdict = "inconclusive"
    status: Status = "incomplete"
    reason: str = ""
    """Why there is no verdict."""

    @property
    def text(self) -> str:
        if self.reason:
            what = "no result" if self.reduction is None else f"{self.reduction:.1f}%, no verdict"
            return f"{what}: {self.reason}"
        doubt = f", from {self.status} counts" if self.status != "ok" else ""
        return f"{self.reduction:.1f}% ({self.low:.1f} to {self.high:.1f}), {self.verdict}{doubt}"


def reductions(results: Sequence[Result], limits: VerdictLimits = VerdictLimits()) -> list[Reduction]:
    """Test each flock and class that has time points, or say why it cannot be tested."""
    flocks = defaultdict(list)
    for result in results:
        if result.specimen.timepoint:
            flocks[result.specimen.flock].append(result)
    found = []
    for flock, own in flocks.items():
        times = list(dict.fromkeys(result.specimen.timepoint for result in own))
        sides = _sides(times)
        animals: dict[str, dict[str | None, Result]] = defaultdict(dict)
        for result in own:
            animals[result.specimen.subject][sides[result.specimen.timepoint]] = result
        clear = all(sides.values()) and sum(map(len, animals.values())) == len(own)
        reason = (
            f"the time points ({listed(times, 5)}) must be one before treatment and one after for each animal. Write "
            "before and after in the sheet, or 0 and the days since treatment, and leave out any other visit"
        )
        for label, row in enumerate(own[0].firsts):
            untested = Reduction(flock, row.name, 0, (), 0, reason=reason)
            found.append(_reduction(flock, label, row.name, animals, limits) if clear else untested)
    return found


def _sides(times: Collection[str]) -> dict[str, str | None]:
    """Return whether each time point is `BEFORE` or `AFTER` treatment: by its words, or as days from a day 0."""
    numbers = {time: re.fullmatch(r"\D*(\d+)(\.0)?\D*", time) for time in times}
    days = {time: int(number[1]) for time, number in numbers.items() if number}
    sides = {time: side_of_treatment(time) or (BEFORE if days.get(time) == 0 else None) for time in times}
    return {
        time: side or (AFTER if time in days and BEFORE in sides.values() else None) for time, side in sides.items()
    }


def reduction_limits(counts: np.ndarray, factors: np.ndarray) -> tuple[float, float]:
    """Return the 90% interval of 100 (1 - mean after / mean before). Both arrays are (animals, 2): before, after.

    It is the exact interval for a ratio of two Poisson counts, with the counts shrunk by how much more than chance the
    animals differ in their response (Korn and Graubard's effective sample size). So it holds when all are 0 after.
    """
    values = counts * factors
    totals = values.sum(0)
    ratio, shares = totals[1] / totals[0], values[:, 0] / totals[0]
    # Per gram for each egg, as weighted by the eggs that each animal is expected to show.
    weights = shares @ factors
    by_chance = totals[1] * weights[1] + ratio**2 * totals[0] * weights[0]
    # A few heavy shedders hold most of the eggs. The ratio fits them too well, so residuals are the jackknife's (HC3),
    # and the degrees of freedom are Satterthwaite's.
    seen = (((values[:, 1] - ratio * values[:, 0]) / (1 - shares).clip(0.1)) ** 2).sum()
    freedom = (shares**2).sum() ** 2 / (shares**4).sum()
    widening = (special.stdtrit(freedom, TAIL) / special.ndtri(TAIL)) ** 2
    before, after = totals / weights / max(1, widening * seen / by_chance if by_chance else 1)
    least = special.betaincinv(after, before + 1, TAIL) if after else 0
    most = special.betaincinv(after + 1, before, 1 - TAIL)
    low, high = (100 * (1 - weights[1] / weights[0] * share / max(1 - share, 1e-12)) for share in (most, least))
    return float(low), float(high)


def _reduction(
    flock: str, label: int, name: str, animals: dict[str, dict[str | None, Result]], limits: VerdictLimits
) -> Reduction:
    pairs = {
        subject: (times[BEFORE], times[AFTER])
        for subject, times in animals.items()
        if len(times) == 2
        and all(one.specimen.complete and one.firsts[label].value is not None for one in times.values())
    }
    left_out = tuple(subject for subject in animals if subject not in pairs)
    counts = np.reshape([[one.tally.estimates[label].value for one in pair] for pair in pairs.values()], (-1, 2))
    test = Reduction(flock, name, len(pairs), left_out, int(counts[:, 0].sum()))
    if not counts[:, 0].any():
        reason = "none was seen before treatment" if pairs else "no animal was counted at both times"
        return replace(test, reason=reason)
    factors = np.array([[one.factor for one in pair] for pair in pairs.values()], float)
    before, after = (counts * factors).mean(0).tolist()
    test = replace(test, mean_before=before, mean_after=after, reduction=100 * (1 - after / before))
    if len(pairs) < FEWEST_ANIMALS:
        return replace(test, reason=f"that needs {FEWEST_ANIMALS} animals or more, counted at both times")
    checked = [[_as_checked(one, label) for one in pair] for pair in pairs.values()]
    low, high = checked_reduction_limits(checked, factors)
    high = max(high, _without_false_alarms(list(pairs.values()), label, counts * factors, factors, high))
    statuses = {one.firsts[label].status for pair in pairs.values() for one in pair}
    status: Status = "doubtful" if "doubtful" in statuses else "unchecked" if "unchecked" in statuses else "ok"
    return replace(test, low=low, high=high, verdict=limits.verdict(low, high), status=status)


def checked_reduction_limits(counts: Sequence[Sequence[Estimate]], factors: np.ndarray) -> tuple[float, float]:
    """Return `reduction_limits`, widened by what spot checks leave uncertain of the totals before and after."""
    limits = reduction_limits(np.array([[one.value for one in pair] for pair in counts], float), factors)
    before, after = (Estimate.total([pair[at] for pair in counts], factors[:, at]) for at in (0, 1))
    by_after = 100 * (1 - np.array(after.limits(TAIL)[::-1]) / before.value)
    by_before = 100 * (1 - after.value / np.array(before.limits(TAIL)))
    low, high = widened(100 * (1 - after.value / before.value), limits, tuple(by_after), tuple(by_before))
    return low, min(high, 100)


def _as_checked(result: Result, label: int) -> Estimate:
    """Return a count with the uncertainty of its check. An unchecked one has errors that are treated apart."""
    count = result.tally.estimates[label]
    return count if result.check.sampled and math.isfinite(count.above) else Estimate.exactly(count.value)


def _without_false_alarms(
    pairs: Sequence[Sequence[Result]], label: int, values: np.ndarray, factors: np.ndarray, high: float
) -> float:
    """Return the upper limit of the reduction with the false alarms of unchecked counts taken from the whole flock's.

    Misses cancel in the ratio. False alarms do not, and alone could make a drug seem to have failed. An animal that
    shows fewer than expected offsets one that shows more, so nothing is clipped before the sum.
    """
    before, after = values.sum(0)
    expected = [[one.tally.expected_false(label) for one in pair] for pair in pairs]
    false_before, false_after = (factors * expected).sum(0)
    if before <= false_before:
        return 100
    # The rate is itself only a count made in validation. Its error and that of sampling add in squares.
    errors = pairs[0][0].tally.counting.validated(label)
    measured = errors.found - errors.hits if errors else 0
    rate_error = special.gammaincinv(measured + 1, 1 - TAIL) / measured - 1 if measured else 0
    fewest = after - false_after - np.hypot(after - before * (1 - high / 100), false_after * rate_error)
    return float(100 * (1 - max(fewest, 0) / (before - false_before)))
