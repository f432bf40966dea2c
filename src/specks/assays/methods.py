"""The table of assays, and what every result is checked for."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from specks.assays import faecal, intervals, lesion, semen, urine
from specks.assays.results import FINDINGS, Counting, Remark, Result, ResultRow, Status, plural
from specks.assays.specimens import Specimen
from specks.assays.tally import COUNTED, CUT, REPEAT, tally
from specks.core.errors import SpecksError
from specks.labels.names import listed

REPEATED = 0.9
"""A field that another covers this much of is a repeat."""
DOUBTFUL_SHARE = 0.25
"""With this share of its images flagged, a specimen is doubtful whatever was seen."""


@dataclass(frozen=True)
class Assay:
    """One assay: its estimator, and what it needs."""

    title: str
    unit: str
    estimate: Callable[[Specimen, Sequence[str], Counting], Result]
    quantities: tuple[str, ...] = ()
    in_fields: bool = True
    """Whether the images are fields of a slide, which may overlap by mistake."""
    measured: bool = False
    """Whether its objects are ovals, with a length and a width."""


ASSAYS = {
    "faecal": Assay(
        "Faecal count",
        faecal.UNIT,
        faecal.estimate,
        ("chamber", "factor", "faeces_g", "suspension_ml", "depth_mm"),
        measured=True,
    ),
    "urine": Assay("Urine sediment", urine.HPF, urine.estimate, ("field_number", "depth_mm", "concentration")),
    "semen": Assay("Sperm heads", semen.UNIT, semen.estimate, measured=True),
    "lesion": Assay("Lesions", FINDINGS, lesion.estimate, in_fields=False),
}


def assess(assay: str, specimen: Specimen, classes: Sequence[str], counting: Counting = Counting()) -> Result:
    """Estimate a specimen's result and decide its status. Raise `SpecksError` for a missing or unfit quantity."""
    method = ASSAYS[assay]
    if not specimen.read:
        blank = tuple(ResultRow(name, None, method.unit) for name in classes)
        result = Result(specimen, tally(specimen, len(classes), "all"), blank)
        return replace(result, notes=tuple(_gaps(specimen)), status="incomplete")
    try:
        result = method.estimate(specimen, classes, counting)
    except SpecksError as error:
        raise SpecksError(f"Specimen {specimen.name}: {error}") from None

    flagged = sum(bool(one.flags) for one in specimen.read) / len(specimen.read)
    nothing_seen = not result.tally.counts.any()
    by_model = not all(one.reviewed for one in specimen.read)
    doubts = counting.doubts if by_model else ()
    doubtful = doubts or flagged >= DOUBTFUL_SHARE or (flagged and nothing_seen)
    status: Status = "incomplete" if not specimen.complete else "doubtful" if doubtful else "ok"
    expected = _expected_false(result, classes, counting, method.in_fields)
    rows = []
    for row in result.rows:
        untrained = by_model and row.name in counting.untrained
        # Shares must add up, so one that a person's own class takes is kept.
        if (untrained and not (row.count and row.unit == semen.UNIT)) or (flagged == 1 and nothing_seen):
            row = ResultRow(row.name, row.count, row.unit)
        false = expected.get(row.name)
        by_chance = false is not None and intervals.could_be_chance(row.count or 0, false)
        if row.unit == FINDINGS:  # Each finding has a chance of its own, and one sure finding is enough.
            by_chance = bool(row.count) and row.low == 0
        flags = tuple(flag for flag, holds in (("not-trained", untrained), ("may-be-false", by_chance)) if holds)
        rows.append(replace(row, expected_false=false, flags=flags))
    repeats = _repeats(result) if method.in_fields else ()
    notes = (*_gaps(specimen), *doubts, *_flagged(specimen), *result.notes, *repeats)
    return replace(result, rows=tuple(rows), notes=notes, status=status)


def _expected_false(result: Result, classes: Sequence[str], counting: Counting, in_fields: bool) -> dict[str, float]:
    """Estimate false positives in unreviewed images: the larger of what validation and the scores say.

    The rate alone misses that an image is larger or busier than those of validation. The scores alone miss that
    in a negative specimen every detection is false.
    """
    if counting.false_rates is None:
        return {}
    images, by_scores = 0, np.zeros(len(classes))
    for one, fates in zip(result.specimen.fields, result.tally.fates, strict=True):
        if one.failure is None and not one.reviewed:
            if in_fields or not one.volume:  # The rate is of boxes, and a volume's count is of findings.
                images += 1
            counted = one.objects[fates == COUNTED]
            by_scores += np.bincount(counted.classes, 1 - counted.scores, len(classes))
    rates = counting.false_rates
    return {name: max(images * rates.get(name, 0), own) for name, own in zip(classes, by_scores.tolist(), strict=True)}


def _gaps(specimen: Specimen) -> Iterator[Remark]:
    if not specimen.fields:
        yield Remark("no-images", "It is in the sheet, but no image belongs to it.")
    elif failed := [one.label for one in specimen.fields if one.failure]:
        text = f"{len(failed):,} of {plural(len(specimen.fields), 'image')} could not be counted: {listed(failed)}."
        yield Remark("failed-image", text)


def _flagged(specimen: Specimen) -> Iterator[Remark]:
    for flag, count in Counter(flag for one in specimen.read for flag in one.flags).most_common():
        names = listed([one.label for one in specimen.read if flag in one.flags])
        share = f"{count:,} of {plural(len(specimen.read), 'image')}"
        yield Remark(flag, f"Flagged {flag}, so that a low count there is no negative: {share} ({names}).")


def _repeats(result: Result) -> Iterator[Remark]:
    specimen, counted = result.specimen, result.tally
    fields = specimen.fields
    crops = any(one.is_crop for one in fields)
    outcome = "Their objects have no position, so each is counted." if crops else "What they share counts once."
    for flag, verb, pairs in (
        ("repeated-field", "repeats", [o for o in specimen.overlaps if o.share >= REPEATED]),
        ("overlapping-fields", "overlaps", [o for o in specimen.overlaps if o.share < REPEATED]),
    ):
        if pairs:
            named = [f"{fields[o.later].label} {verb} {fields[o.earlier].label} ({o.share:.0%})" for o in pairs]
            yield Remark(flag, f"{listed(named, 5)}. {outcome}")
    if again := counted.number(REPEAT):
        yield Remark("", f"Left out as seen in an earlier image: {plural(again, 'object')}.")
    if specimen.twins:
        named = [f"{own} is also {other}" for own, other in specimen.twins]
        yield Remark("shared-image", f"Another specimen has the same picture, so check for a mix-up: {listed(named)}.")
    if stacks := sorted({one.name for one in fields if one.sample.frame}):
        text = f"Each page of {listed(stacks)} is taken as a field. For planes of focus, choose one with --plane."
        yield Remark("stack", text)
    if cut := counted.number(CUT):
        text = f"Left out as cut by the right or bottom edge: {plural(cut, 'object')}. Those at the top and left count."
        yield Remark("", text)
