"""From a specimen's counts and an assay's factors to its rows: values, intervals and bands."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from specks.assays import intervals
from specks.assays.results import FINDINGS, NOT_ASSESSED, Band, Counting, FalseAlarms, Result, ResultRow, rounded
from specks.assays.specimens import Specimen
from specks.assays.tally import Tally, tidy
from specks.metrics.errors import ClassErrors
from specks.sampling.estimate import FEW, Estimate, widened


def count_of(specimen: Specimen, counted: Tally, labels: Sequence[int], counting: Counting) -> Estimate:
    """Return the best estimate of some classes, taken as one. A spot check corrects a model's count."""
    total, unfinished = float(counted.counts[:, list(labels)].sum()), [not one.reviewed for one in specimen.fields]
    if not counting.by_model or all(one.reviewed for one in specimen.read):
        return Estimate.exactly(total)
    if specimen.check and specimen.check.answered.any():
        estimate = specimen.check.estimate(labels, specimen, counted.edges)
        return estimate if specimen.layout.weights else estimate.in_whole_objects()
    margin = counting.margin * (counted.counts[unfinished].sum() + FEW)
    # In a negative specimen every detection is false, which positive ones in validation do not show.
    below = math.hypot(margin, counted.false_by_scores[list(labels)].sum())
    return Estimate(total, total - counted.unchecked[list(labels)].sum(), math.inf, below, margin)


def false_alarms(result: Result, label: int, name: str, counting: Counting) -> FalseAlarms:
    """Return the false alarms that a class's count still holds. A corrected count holds none."""
    if not counting.by_model or result.check.sampled:
        return FalseAlarms()
    # The rate alone misses that an image is larger or busier than those of validation, and the scores alone that
    # in a negative specimen every detection is false. The rate is of boxes, and not of a volume's findings.
    images = result.specimen.images(lambda one: not one.reviewed and not (FINDINGS in result.factors and one.volume))
    expected = max(images * counting.false_rates.get(name, 0), float(result.tally.false_by_scores[label]))
    errors = _validated(name, counting)
    return FalseAlarms(expected, errors.found - errors.hits if errors else 0)


def class_rows(result: Result, label: int, name: str, counting: Counting) -> Iterator[ResultRow]:
    """Yield one class's row in each of the result's units."""
    specimen, counted = result.specimen, result.tally
    count, limits = tidy(result.counts[label].value), _limits(result.counts[label], specimen)
    row = ResultRow(name, count, "", count_low=known(limits[0]), count_high=known(limits[1]))
    if counting.by_model:
        found = specimen.check.found([label], specimen, counted.edges) if specimen.check else counted.totals[label]
        false = min(result.false_alarms[label].expected, float(counted.unchecked[label]))
        row = replace(row, found=tidy(found), expected_false=false)
    if errors := _validated(name, counting):
        row = replace(row, recall=errors.recall, validated=errors.labelled)

    def valued(unit: str, value: float, ends: tuple[float, float], factor: float) -> ResultRow:
        low, high = (known(end * factor) for end in ends)
        return replace(row, unit=unit, value=value * factor, low=low and max(low, 0), high=high)

    for unit, factor in result.factors.items():
        if factor is None:
            yield replace(row, unit=unit)
        elif unit == FINDINGS:  # A study is examined whole, so it has no sampling error.
            yield valued(unit, count, limits if counting.by_model else (math.inf, math.inf), factor)
        else:
            yield valued(unit, count, widened(count, limits, intervals.poisson(count)), factor)
    if result.motility:
        yield from result.motility.rows(label, name)
    if result.share_unit and label not in result.in_shares:
        yield replace(row, unit=NOT_ASSESSED)
    elif result.share_unit:
        others = count_of(specimen, counted, [other for other in result.in_shares if other != label], counting)
        if total := sum(result.counts[other].value for other in result.in_shares):
            # What one class lacks, another usually has, so the limits of both are taken to come together.
            low, high = _share_limits(limits, _limits(others, specimen))
            low, high = widened(count / total, (low, high), intervals.binomial(count, total))
            yield valued(result.share_unit, count / total, (low, min(high, 1) if high < math.inf else high), 100)
        else:
            yield replace(row, unit=result.share_unit)


def known(limit: float) -> float | None:
    """Return a limit as the tables hold it: None where it is not known."""
    return limit if math.isfinite(limit) else None


def _limits(count: Estimate, specimen: Specimen) -> tuple[float, float]:
    """Return the limits of a count in whole objects, unless it is the mean of a frame."""
    low, high = count.limits()
    if not specimen.layout.weights:
        low, high = np.floor(low + 1e-6).item(), np.ceil(high - 1e-6).item()
    return tidy(low) if math.isfinite(low) else low, tidy(high) if math.isfinite(high) else high


def _share_limits(own: tuple[float, float], others: tuple[float, float]) -> tuple[float, float]:
    if not np.isfinite([own, others]).all():
        return -math.inf, math.inf
    return own[0] / (own[0] + others[1] or 1), own[1] / (own[1] + others[0] or 1)


def _validated(name: str, counting: Counting) -> ClassErrors | None:
    members = counting.members.get(name)
    return counting.errors.of(members) if counting.errors and members else None


def with_band(row: ResultRow, bands: Sequence[Band]) -> ResultRow:
    """Return the row with the lab's band for its value, and those that its interval spans."""
    in_unit = sorted((band for band in bands if band.unit == row.unit), key=lambda band: band.up_to)
    own = [band for band in in_unit if band.class_name == row.name] or [b for b in in_unit if not b.class_name]
    if not own or row.value is None:
        return row
    band, lowest, highest = (
        # As it is printed, so that a result shown as 2 is never above a band that ends at 2.
        next((b.name for b in own if rounded(n) <= b.up_to), f"over {own[-1].up_to:g}")
        for n in (row.value if end is None else end for end in (row.value, row.low, row.high))
    )
    return replace(row, band=band, bands_spanned=(lowest, highest) if lowest != highest else ())
