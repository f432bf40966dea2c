"""From a specimen's counts and an assay's factors to its rows: values, intervals and bands."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from specks.assays import intervals
from specks.assays.results import FINDINGS, NOT_ASSESSED, Result, ResultRow, rounded
from specks.assays.specimens import Band, Specimen
from specks.assays.tally import tidy
from specks.sampling.estimate import Estimate, widened


def class_rows(result: Result, label: int) -> Iterator[ResultRow]:
    """Yield one class's row in each of the result's units."""
    specimen, counted, counting = result.specimen, result.tally, result.tally.counting
    count, limits = tidy(counted.estimates[label].value), _limits(counted.estimates[label], specimen)
    row = ResultRow(counting.classes[label], count, "", count_low=known(limits[0]), count_high=known(limits[1]))
    if counting.by_model:
        found = specimen.check.found(label, counted) if specimen.check else counted.totals[label]
        false = min(counted.expected_false(label, FINDINGS in result.factors), float(counted.unconfirmed[label]))
        row = replace(row, found=tidy(found), expected_false=false)
    if errors := counting.validated(label):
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
        yield from result.motility.rows(label, row.name)
    total = sum(counted.estimates[one].value for one in result.in_shares)
    if result.share_unit and total and label in result.in_shares:
        others = _limits(counted.estimate([one for one in result.in_shares if one != label]), specimen)
        shares = -math.inf, math.inf
        if np.isfinite([limits, others]).all():
            # What one class lacks, another usually has, so the limits of both are taken to come together.
            shares = limits[0] / (limits[0] + others[1] or 1), limits[1] / (limits[1] + others[0] or 1)
        low, high = widened(count / total, shares, intervals.binomial(count, total))
        yield valued(result.share_unit, count / total, (low, min(high, 1) if high < math.inf else high), 100)
    elif result.share_unit:
        yield replace(row, unit=result.share_unit if label in result.in_shares else NOT_ASSESSED)


def known(limit: float) -> float | None:
    """Return a limit as the tables hold it: None where it is not known."""
    return limit if math.isfinite(limit) else None


def _limits(count: Estimate, specimen: Specimen) -> tuple[float, float]:
    """Return the limits of a count in whole objects, unless it is the mean of a frame."""
    low, high = count.limits()
    if not specimen.layout.weights:
        low, high = np.floor(low + 1e-6).item(), np.ceil(high - 1e-6).item()
    return tidy(low) if math.isfinite(low) else low, tidy(high) if math.isfinite(high) else high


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
