"""The one rule for `ok`: a person checked the model, every quantity was measured or stated, and nothing is amiss."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from specks.assays.results import OF_CLASSES, Remark, Result, ResultRow, Status, plural
from specks.assays.specimens import Counting, Specimen
from specks.assays.tally import field_areas
from specks.core.objects import UNCLASSIFIED
from specks.labels.names import listed
from specks.model.ood import OFF_SCALE, UNFAMILIAR
from specks.results.fields import Field

NO_VALUE = frozenset({"layout-unsettled", "setup-unsettled", "setup-wrong"})
"""The flags of a fact that has two readings, or is wrong. There is no value until it is settled."""
DOUBTS = NO_VALUE | {
    *("coverage-assumed", "dilution-assumed", "poor-images", "no-area", "shared-image", "repeated-crop"),
    *("moved-images", "replicates-differ", "dilutions-differ", "outside-range", OFF_SCALE, "wide-interval"),
    "no-speeds",
}
"""The flags that make a number doubtful."""
UNCHECKED = frozenset({"not-checked", "layout-inferred", "not-trained"})
"""The flags that leave it unchecked. Any other only informs."""
POOR_SHARE = 0.25
"""With this share of its images flagged, a specimen is doubtful whatever was seen."""
POOR_LOSS = 0.1
"""So it is where they lower the count per image by more than this."""
WIDEST_SHARE, WIDEST_FACTOR, NARROW = 0.75, 5, 20
"""A count's interval may span this share of all objects, and this many times the count itself. A span of
`NARROW` objects is never too wide, and a smaller count is allowed as much as that one."""


def with_status(result: Result) -> Result:
    """Return the result with all that is known against it: as notes, as flags, and as each row's status."""
    specimen, read, counting = result.specimen, result.specimen.read, result.tally.counting
    notes = [*_gaps(specimen), *_not_checked(specimen, counting), *_doubts_of_setup(specimen), *_poor_images(result)]
    notes += result.notes
    if unsettled := any(note.flag in NO_VALUE for note in notes):
        result = replace(result, factors=dict.fromkeys(result.factors))
    total = sum(count.value for count in result.tally.estimates)
    unusable = unsettled or (all(_flags(one, specimen) for one in read) and not total)
    rows = []
    for row in result.rows:
        if result.check.sampled and _is_too_wide(row, total):
            row = replace(row, flags=("wide-interval",))
        elif row.name in counting.untrained - {UNCLASSIFIED} and any(_on_trust(one, specimen) for one in read):
            row = replace(row, flags=("not-trained",))
        # Shares must add up, so one that a person's own class takes is kept.
        if unusable or ("not-trained" in row.flags and not (row.count and row.unit == result.share_unit)):
            row = replace(row, value=None, low=None, high=None, count_low=None, count_high=None)
        rows.append(replace(row, status=_status(specimen, (*row.flags, *(note.flag for note in notes)))))
    for flag, text in OF_CLASSES.items():
        if names := list(dict.fromkeys(row.name for row in rows if flag in row.flags)):
            notes.append(Remark(flag, text.format(listed(names, 8))))
    return replace(result, rows=tuple(rows), notes=notes, status=_status(specimen, (note.flag for note in notes)))


def causes(result: Result) -> list[Remark]:
    """Return the notes that keep a result from being `ok`."""
    reasons = {*DOUBTS, *UNCHECKED, "no-images", "failed-image"}
    return [note for note in result.notes if note.flag in reasons]


def _status(specimen: Specimen, flags: Iterable[str]) -> Status:
    if not specimen.complete:
        return "incomplete"
    return "doubtful" if DOUBTS & (own := set(flags)) else "unchecked" if UNCHECKED & own else "ok"


def _is_too_wide(row: ResultRow, total: float) -> bool:
    width = math.inf if row.count_high is None else row.count_high - (row.count_low or 0)
    return width > min(WIDEST_FACTOR * max(row.count or 0, NARROW), max(WIDEST_SHARE * total, NARROW))


def _on_trust(field: Field, specimen: Specimen) -> bool:
    """Return whether nothing would show it if a model had failed on an image. A random sample of the specimen does."""
    return not (field.reviewed or specimen.checked.sampled)


def _not_checked(specimen: Specimen, counting: Counting) -> Iterator[Remark]:
    state, layout = specimen.checked, specimen.layout
    if state.setup is False:
        remedy = "Predict again with the right --scale, --pixel-size, --region or --layout, or change that answer."
        yield Remark("setup-wrong", f"The setup was found wrong in the check, so there is no value. {remedy}")
    elif counting.by_model and not state.done and not all(one.reviewed for one in specimen.read):
        if state.answered:
            text = f"The check has {plural(state.asked - state.answered + (not state.setup), 'question')} to go."
        else:
            text = "Nobody has checked the model on this specimen, so the count could be far off."
        yield Remark("not-checked", f"{text} Press Check in 'specks review' of the results.")
    elif layout.kinds and layout.source == "inferred" and not (state.setup or layout.other):
        text = f"Nobody has confirmed that the images are {layout.text}."
        yield Remark("layout-inferred", f"{text} If they are, say so with --layout {layout.kind}.")


def _gaps(specimen: Specimen) -> Iterator[Remark]:
    if not specimen.fields:
        yield Remark("no-images", "It is in the sheet, but no image belongs to it.")
    elif failed := [one.label for one in specimen.fields if one.failure]:
        text = f"{len(failed):,} of {plural(len(specimen.fields), 'image')} could not be counted: {listed(failed)}."
        yield Remark("failed-image", text)
    if specimen.layout.unseen:
        text = f"The overlaps of {listed(specimen.layout.unseen)} could not be checked. Give their folder as --images."
        yield Remark("moved-images", text)


def _doubts_of_setup(specimen: Specimen) -> Iterator[Remark]:
    """Name the facts that have two readings. A person's check of the objects settles a doubt of their scale."""
    doubted = [
        one for one in specimen.read if (one.setup.doubts if _on_trust(one, specimen) else one.setup.doubts_of_channels)
    ]
    if doubted:
        # Doubts of one kind differ only in their figures, so those of the first image stand for all.
        where = f"There is no value, because of {plural(len(doubted), 'image')} ({listed([f.label for f in doubted])})."
        remedy = [] if doubted[0].setup.doubts_of_channels else ["A check in 'specks review' settles it too."]
        yield Remark("setup-unsettled", " ".join([where, *doubted[0].setup.doubts, *remedy]))


def _flags(field: Field, specimen: Specimen) -> list[str]:
    """Return an image's flags, without those that trouble only a model where a person has checked that."""
    return [flag for flag in field.flags if flag not in (OFF_SCALE, UNFAMILIAR) or _on_trust(field, specimen)]


def _poor_images(result: Result) -> Iterator[Remark]:
    specimen, read = result.specimen, result.specimen.read
    for flag, count in Counter(flag for one in read for flag in _flags(one, specimen)).most_common():
        names = listed([one.label for one in read if flag in _flags(one, specimen)])
        share = f"{count:,} of {plural(len(read), 'image')}"
        yield Remark(flag, f"Flagged {flag}, so that a low count there is no negative: {share} ({names}).")
    # A blurred plane of focus does no harm beside a sharp one.
    fields, areas, repeats = specimen.fields, field_areas(specimen), set()
    for placed in specimen.layout.overlapping:
        sharp = [at for at in placed if not _flags(fields[at], specimen)]
        if sharp and areas[list(placed)].sum() < 1.1 * fields[sharp[0]].examined_px2:
            repeats |= placed.keys() - sharp
    good: list[float] = []
    poor: list[float] = []
    for at, (one, found) in enumerate(zip(fields, result.tally.counts.sum(1).tolist(), strict=True)):
        # A blank frame has no area, so it changes no result by area.
        if one.failure is None and at not in repeats and (one.examined_px2 or not result.by_area):
            (poor if _flags(one, specimen) else good).append(found)
    if read and not good and not poor:
        yield Remark("no-area", "No image shows anything to examine.")
    elif poor:
        images, found = len(good) + len(poor), sum(good) + sum(poor)
        if len(poor) >= POOR_SHARE * images or not found or found * len(good) < (1 - POOR_LOSS) * sum(good) * images:
            remedy = "Retake them or move them out, and then run 'specks predict' again with --overwrite."
            yield Remark("poor-images", f"The flagged images may have changed the result. {remedy}")
