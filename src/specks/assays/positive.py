"""Objects that are positive for a stain: the threshold on a channel's intensity, and each specimen's share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from specks.assays import intervals
from specks.assays.results import Remark, Result, ResultRow
from specks.assays.selection import check_measured, parse_measure
from specks.assays.sizes import Histogram, counted_values
from specks.assays.tally import tidy
from specks.core.errors import SpecksError
from specks.images.limits import Unreadable
from specks.images.source import channel_index
from specks.results.fields import Field
from specks.results.tables import CHANNEL_MEAN

UNIT = "% positive"
BARS = 40
"""In the histogram of intensities."""
LEAST_SPREAD = 0.1
"""Added to that of the logarithms in a population. Cells differ by this much, even if a few happen not to."""
LEAST_SEPARATION = 4
"""The distance between two populations, in their mean spread. An even run of values that is cut in two gives 3.5."""


@dataclass(frozen=True, eq=False)
class Staining:
    """The threshold over which an object is positive, on the histogram of every specimen's objects."""

    channel: str
    threshold: float | None
    """None where none was given, and the objects do not fall into two populations."""
    proposed: bool
    histogram: Histogram


def parse_positive(text: str) -> tuple[str, float | None]:
    """Read CHANNEL=THRESHOLD, or CHANNEL alone."""
    channel, given = parse_measure("--positive", text, "GFP=500") if "=" in text else (text.strip(), [])
    if len(given) > 1:
        raise SpecksError(f"--positive {text} has more than one threshold. Write decimals with a point.")
    return channel, given[0] if given else None


def with_positives(results: Sequence[Result], channel: str, given: float | None) -> tuple[list[Result], Staining]:
    """Add each class's share over the `given` threshold to the results. With none, a threshold is proposed."""
    measured = [counted_values(one, lambda field: CHANNEL_MEAN + _label(channel, field)) for one in results]
    values = np.concatenate([np.zeros(0), *(own for own, _ in measured)])
    check_measured(values, f"the intensity in {channel}")
    values = values[~np.isnan(values)]
    threshold = propose_threshold(values) if given is None else given
    staining = Staining(channel, threshold, given is None, _histogram(values, threshold))
    return [_with_shares(one, *own, staining) for one, own in zip(results, measured, strict=True)], staining


def _histogram(values: np.ndarray, threshold: float | None) -> Histogram:
    """Bin values by their logarithm, with the threshold at an edge."""
    reach = np.append(values, [] if threshold is None else threshold) if len(values) else np.zeros(1)
    offset = (np.ptp(reach) or 1) / 100 - min(reach.min(), 0)
    low, high = np.log([reach.min() + offset, reach.max() + 2 * offset])
    step, anchor = (high - low) / BARS, low if threshold is None or not len(values) else np.log(threshold + offset)
    steps = np.arange(np.floor((low - anchor) / step) - 1, np.ceil((high - anchor) / step) + 1)
    edges = np.exp(anchor + step * steps) - offset
    return Histogram("intensity", edges, np.histogram(values, edges)[0])


def propose_threshold(values: np.ndarray) -> float | None:
    """Return the value that parts two populations, or None where there are not plainly two.

    It is Kittler and Illingworth's minimum-error threshold on the logarithms, which finds a population of 1% too.
    """
    if len(values := np.sort(values)) < 4 or values[0] == values[-1]:
        return None
    offset = (values[-1] - values[0]) / 100 - min(values[0], 0)  # Keeps values near zero from spreading without end.
    logs, count = np.log(values + offset), len(values)
    sizes = np.array([np.arange(1, count), np.arange(count - 1, 0, -1)])
    sums, squares = (np.array([part.cumsum()[:-1], part.sum() - part.cumsum()[:-1]]) for part in (logs, logs**2))
    means = sums / sizes
    spreads = np.sqrt(squares / sizes - means**2 + LEAST_SPREAD**2)
    costs = np.where(sizes.min(0) > max(1, count / 100), (sizes * np.log(spreads * count / sizes)).sum(0), np.inf)
    at = int(costs.argmin())
    gain = count * np.log(np.hypot(logs.std(), LEAST_SPREAD)) - costs[at]
    cut, distance = logs[at : at + 2].mean(), np.ptp(means[:, at])
    valley, *peaks = (np.abs(logs - np.array([cut, *means[:, at]])[:, None]) < distance / 6).sum(1)
    # A second population costs three parameters, by the Bayesian information criterion.
    if gain < 1.5 * np.log(count) or distance < LEAST_SEPARATION * spreads[:, at].mean() or valley > min(peaks):
        return None
    return float(f"{np.exp(cut) - offset:.4g}")


def _label(channel: str, field: Field) -> str:
    labels = field.setup.channels
    if not labels:
        raise SpecksError(f"{field.name} was not measured in each channel. Predict again for --positive.")
    try:
        return labels[channel_index(channel, labels)]
    except Unreadable as error:
        raise SpecksError(f"{field.name}: {error}") from None


def _with_shares(result: Result, values: np.ndarray, labels: np.ndarray, staining: Staining) -> Result:
    """Return the result with a further row for each class. Its count is that share of the class's best estimate."""
    option = f"--positive {staining.channel}={staining.threshold or 'THRESHOLD'}"
    if staining.threshold is None:
        text = f"The intensities do not fall into two populations. Choose from the histogram, and give {option}."
        note = Remark("no-threshold", text)
    elif staining.proposed:
        text = f"The threshold was proposed. If the histogram bears it out, give {option}."
        note = Remark("threshold-proposed", text)
    else:
        note = Remark("", f"Positive objects have a mean over {staining.threshold:g} in channel {staining.channel}.")
    status = "unchecked" if note.flag and result.status == "ok" else result.status

    def rows() -> Iterator[ResultRow]:
        for label, own in enumerate(result.by_class):
            first, seen = own[0], values[(labels == label) & ~np.isnan(values)]
            row = ResultRow(first.name, None, UNIT, flags=first.flags, status=status)
            if staining.threshold is not None and len(seen) and first.value is not None:
                positive = int((seen > staining.threshold).sum())
                # The frames of a time series show the same objects again, so they do not narrow the interval.
                share, total = positive / len(seen), min(len(seen), result.tally.totals[label])
                low, high = (100 * limit for limit in intervals.binomial(share * total, total))
                row = replace(row, count=tidy(share * (first.count or 0)), value=100 * share)
                row = row if first.high is None else replace(row, low=low, high=high)  # The model's errors are unknown.
            yield from (*own, row)

    return replace(result, rows=tuple(rows()), notes=(*result.notes, note), status=status)
