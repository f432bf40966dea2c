"""The one rule for `ok`: every quantity was measured or stated, and nothing known makes the number doubtful."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from specks.assays import intervals
from specks.assays.results import FINDINGS, Counting, Remark, Result, ResultRow, Status, plural
from specks.assays.specimens import Specimen
from specks.assays.tally import field_areas
from specks.assays.uncertainty import Count
from specks.core.objects import UNCLASSIFIED
from specks.labels.names import listed
from specks.model.ood import OFF_SCALE, UNFAMILIAR
from specks.results.fields import Field

NO_VALUE = frozenset({"layout-unsettled", "setup-unsettled"})
"""The flags of a fact that has two readings. There is no value until it is settled."""
DOUBTS = NO_VALUE | frozenset(
    {
        *("coverage-assumed", "dilution-assumed"),
        *("poor-images", "no-area", "shared-image", "repeated-crop", "moved-images"),
        *("replicates-differ", "dilutions-differ"),
        *("scale", "not-trained", "not-validated", "hardly-validated", "weak-model", "may-be-false"),
    }
)
"""The flags that make a number doubtful. Any other only informs."""
POOR_SHARE = 0.25
"""With this share of its images flagged, a specimen is doubtful whatever was seen."""
POOR_LOSS = 0.1
"""So it is where they lower the count per image by more than this."""
FEWEST_VALIDATED = 10
LEAST_RECALL = LEAST_PRECISION = 0.7

_OF_THE_MODEL = {
    "not-trained": "The model was shown no {}, so it cannot have counted them.",
    "not-validated": "The model's errors in {} were not measured at these thresholds, so the interval leaves them out.",
    "hardly-validated": f"Validation held fewer than {FEWEST_VALIDATED} of {{}}, too few to say what the model misses.",
    "weak-model": f"In validation the model's recall or precision for {{}} was under {LEAST_RECALL:.0%}.",
    "may-be-false": "False alarms alone could give the count of {}.",
}


def with_status(result: Result, counting: Counting) -> Result:
    """Return the result with all that is known against it: as notes, as flags, and as each row's status."""
    specimen, read = result.specimen, result.specimen.read
    notes = [*_gaps(specimen), *_doubts_of_setup(specimen), *_poor_images(result), *result.notes]
    if unsettled := any(note.flag in NO_VALUE for note in notes):
        result = replace(result, factors=dict.fromkeys(result.factors))
    unusable = unsettled or (all(map(_flags, read)) and not result.tally.counts.any())
    rows = []
    for count, own in zip(result.counts, result.by_class, strict=True):
        for row in own:
            if counting.by_model and read:
                row = _with_model_flags(row, count, result, counting)
            # Shares must add up, so one that a person's own class takes is kept.
            if unusable or ("not-trained" in row.flags and not (row.count and row.unit == result.share_unit)):
                row = replace(row, value=None, low=None, high=None)
            rows.append(replace(row, status=_status(specimen, (*row.flags, *(note.flag for note in notes)))))
    status = _status(specimen, (*(note.flag for note in notes), *(flag for row in rows for flag in row.flags)))
    return replace(result, rows=tuple(rows), notes=tuple(notes), class_notes=tuple(_explained(rows)), status=status)


def _status(specimen: Specimen, flags: Iterable[str]) -> Status:
    return "incomplete" if not specimen.complete else "ok" if DOUBTS.isdisjoint(flags) else "doubtful"


def _with_model_flags(row: ResultRow, count: Count, result: Result, counting: Counting) -> ResultRow:
    # The rate alone misses that an image is larger or busier than those of validation, and the scores alone that
    # in a negative specimen every detection is false. The rate is of boxes, and not of a volume's findings.
    images = result.specimen.images(lambda one: not one.reviewed and not (row.unit == FINDINGS and one.volume))
    false = max(images * counting.false_rates.get(row.name, 0), count.false_by_scores)
    errors, flags = count.errors, []
    if count.unreviewed_images and row.name != UNCLASSIFIED:
        if row.name in counting.untrained:
            flags.append("not-trained")
        elif not errors:
            flags.append("not-validated")
        elif errors.labelled < FEWEST_VALIDATED:
            flags.append("hardly-validated")
        elif errors.hits < max(LEAST_RECALL * errors.labelled, LEAST_PRECISION * errors.found):
            flags.append("weak-model")
        # Each finding has a chance of its own, and one sure finding is enough.
        by_chance = row.low == 0 if row.unit == FINDINGS else intervals.could_be_chance(count.total, false)
        if by_chance and count.unchecked == count.total > 0:
            flags.append("may-be-false")
    recall, validated = (errors.recall, errors.labelled) if errors else (None, None)
    return replace(
        row, expected_false=min(false, count.unchecked), flags=tuple(flags), recall=recall, validated=validated
    )


def _explained(rows: list[ResultRow]) -> Iterator[Remark]:
    for flag, text in _OF_THE_MODEL.items():
        if names := list(dict.fromkeys(row.name for row in rows if flag in row.flags)):
            remedy = "Accept or reject them" if flag == "may-be-false" else "Check every image"
            yield Remark(flag, f"{text.format(listed(names, 8))} {remedy} in 'specks review'.")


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
    """Name the facts that have two readings, in the images that no person has finished."""
    doubted = [one for one in specimen.read if (one.setup.doubts_of_channels if one.reviewed else one.setup.doubts)]
    if doubted:
        # Doubts of one kind differ only in their figures, so those of the first image stand for all.
        where = f"There is no value, because of {plural(len(doubted), 'image')} ({listed([f.label for f in doubted])})."
        remedy = (
            [] if doubted[0].setup.doubts_of_channels else ["Finishing those images in 'specks review' settles it too."]
        )
        yield Remark("setup-unsettled", " ".join([where, *doubted[0].setup.doubts, *remedy]))


def _flags(field: Field) -> list[str]:
    """Return an image's flags, without those that trouble only a model where a person has reviewed it."""
    return [flag for flag in field.flags if not (field.reviewed and flag in (OFF_SCALE, UNFAMILIAR))]


def _poor_images(result: Result) -> Iterator[Remark]:
    read = result.specimen.read
    for flag, count in Counter(flag for one in read for flag in _flags(one)).most_common():
        names = listed([one.label for one in read if flag in _flags(one)])
        share = f"{count:,} of {plural(len(read), 'image')}"
        yield Remark(flag, f"Flagged {flag}, so that a low count there is no negative: {share} ({names}).")
    # A blurred plane of focus does no harm beside a sharp one.
    fields, areas, repeats = result.specimen.fields, field_areas(result.specimen), set()
    for placed in result.specimen.layout.overlapping:
        sharp = [at for at in placed if not _flags(fields[at])]
        if sharp and areas[list(placed)].sum() < 1.1 * fields[sharp[0]].examined_px2:
            repeats |= placed.keys() - sharp
    good: list[float] = []
    poor: list[float] = []
    for at, (one, found) in enumerate(zip(fields, result.tally.counts.sum(1).tolist(), strict=True)):
        # A blank frame has no area, so it changes no result by area.
        if one.failure is None and at not in repeats and (one.examined_px2 or not result.by_area):
            (poor if _flags(one) else good).append(found)
    if read and not good and not poor:
        yield Remark("no-area", "No image shows anything to examine.")
    elif poor:
        images, found = len(good) + len(poor), sum(good) + sum(poor)
        if len(poor) >= POOR_SHARE * images or not found or found * len(good) < (1 - POOR_LOSS) * sum(good) * images:
            remedy = "Retake them or move them out, and then run 'specks predict' again with --overwrite."
            yield Remark("poor-images", f"The flagged images may have changed the result. {remedy}")
