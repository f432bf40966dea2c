"""From a specimen's counts and an assay's factors to its rows: values, intervals and bands."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from specks.assays import intervals
from specks.assays.results import FINDINGS, NOT_ASSESSED, Band, Counting, Result, ResultRow, figure
from specks.assays.tally import tidy
from specks.assays.uncertainty import Count


def count_of(result: Result, labels: Sequence[int], classes: Sequence[str], counting: Counting) -> Count:
    """Return what was counted of some classes, taken as one."""
    counted, chosen = result.tally, list(labels)
    total = tidy(counted.counts[:, chosen].sum())
    images, unreviewed = result.specimen.images(), result.specimen.images(lambda one: not one.reviewed)
    if not counting.by_model:
        return Count(total, total, 0, 0, 0, images, 0)
    members = [member for label in chosen for member in counting.members.get(classes[label], ())]
    return Count(
        total,
        tidy(counted.reviewed[chosen].sum()),
        tidy(counted.unchecked[chosen].sum()),
        float(counted.false_by_scores[chosen].sum()),
        tidy(counted.unchecked.sum()),
        images,
        unreviewed,
        counting.errors.of(members) if counting.errors and members else None,
    )


def class_rows(result: Result, label: int, classes: Sequence[str], counting: Counting) -> Iterator[ResultRow]:
    """Yield one class's row in each of the result's units."""
    name, count = classes[label], result.counts[label]
    low, high = count.limits() if result.factors.keys() - {FINDINGS} else (0, 0)
    for unit, factor in result.factors.items():
        if factor is None:
            yield ResultRow(name, count.total, unit)
        elif unit == FINDINGS and count.unreviewed_images:
            scores = np.concatenate([one.objects.scores[one.objects.classes == label] for one in result.specimen.read])
            limits = intervals.fewest_real(scores), count.total + count.most_missed()
            yield ResultRow(name, count.total, unit, count.total, *limits)
        elif unit == FINDINGS:
            yield ResultRow(name, count.total, unit, count.total)
        else:
            yield ResultRow(name, count.total, unit, count.total * factor, low * factor, high * factor)
    if result.share_unit and label not in result.in_shares:
        yield ResultRow(name, count.total, NOT_ASSESSED)
    elif result.share_unit:
        others = count_of(result, [other for other in result.in_shares if other != label], classes, counting)
        if total := count.total + others.total:
            low, high = count.share_limits(others)
            yield ResultRow(name, count.total, result.share_unit, 100 * count.total / total, 100 * low, 100 * high)
        else:
            yield ResultRow(name, 0, result.share_unit)


def with_band(row: ResultRow, bands: Sequence[Band]) -> ResultRow:
    """Return the row with the lab's band for its value, and those that its interval spans."""
    in_unit = sorted((band for band in bands if band.unit == row.unit), key=lambda band: band.up_to)
    own = [band for band in in_unit if band.class_name == row.name] or [b for b in in_unit if not b.class_name]
    if not own or row.value is None:
        return row
    band, lowest, highest = (
        # As it is printed, so that a result shown as 2 is never above a band that ends at 2.
        next((b.name for b in own if float(figure(n).replace(",", "")) <= b.up_to), f"over {own[-1].up_to:g}")
        for n in (row.value if end is None else end for end in (row.value, row.low, row.high))
    )
    return replace(row, band=band, bands_spanned=(lowest, highest) if lowest != highest else ())
