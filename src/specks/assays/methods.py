"""The table of assays, and the steps that every specimen goes through."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from specks.assays import counts, faecal, lesion, semen, urine
from specks.assays.quantities import option_for
from specks.assays.results import FINDINGS, Counting, Remark, Result, ResultRow, plural
from specks.assays.rows import class_rows, count_of, with_band
from specks.assays.specimens import Specimen
from specks.assays.status import with_status
from specks.assays.tally import CUT, REPEAT, tally
from specks.core.errors import SpecksError
from specks.labels.names import listed

REPEATED = 0.9
"""A field that another covers this much of is a repeat."""


@dataclass(frozen=True)
class Assay:
    """One assay: its estimator, and what it needs."""

    title: str
    units: tuple[str, ...]
    estimate: Callable[[Specimen, Sequence[str], Counting], Result]
    """Gives the tally and the factors, from which `assess` makes the rows."""
    quantities: tuple[str, ...] = ()
    in_fields: bool = True
    """Whether the images are fields of a slide, which may overlap by mistake."""
    measured: bool = False
    """Whether the report gives its objects' length and width."""


ASSAYS = {
    "faecal": Assay(
        "Faecal count",
        (faecal.UNIT,),
        faecal.estimate,
        ("chamber", "factor", "coverage", "faeces_g", "suspension_ml", "depth_mm"),
        measured=True,
    ),
    "urine": Assay("Urine sediment", urine.UNITS, urine.estimate, ("field_number", "depth_mm", "concentration")),
    "semen": Assay("Sperm heads", (semen.UNIT,), semen.estimate, measured=True),
    "lesion": Assay("Lesions", (FINDINGS,), lesion.estimate, in_fields=False),
    "count": Assay(
        "Count",
        counts.UNITS,
        counts.estimate,
        ("depth_mm", "volume_ul", "dilution", "faeces_g", "suspension_ml"),
        measured=True,
    ),
}


def assess(assay: str, specimen: Specimen, classes: Sequence[str], counting: Counting = Counting()) -> Result:
    """Estimate a specimen's result and decide its status. Raise `SpecksError` for a missing or unfit quantity."""
    method, labels = ASSAYS[assay], range(len(classes))
    examined = any(one.examined_px2 for one in specimen.read)
    try:
        if (
            method.quantities
            and "dilution" not in method.quantities
            and (specimen.dilutions or specimen.quantities.dilution)
        ):
            others = ", ".join(map(option_for, method.quantities))
            raise SpecksError(f"dilution is for --assay count, and would be passed over. This assay takes {others}.")
        if examined:
            result = method.estimate(specimen, classes, counting)
        else:
            result = Result(specimen, tally(specimen, len(classes), "all"), {method.units[0]: None})
        if examined and (wanting := {band.unit for band in counting.bands} - {*result.factors, result.share_unit}):
            needs = "".join(f" {note.text}" for note in result.notes if note.flag.startswith("no-"))
            raise SpecksError(f"the bands are {min(wanting)}, which its quantities do not give.{needs}")
    except SpecksError as error:
        raise SpecksError(f"Specimen {specimen.name}: {error}") from None
    result = replace(result, counts=tuple(count_of(result, [label], classes, counting) for label in labels))
    if specimen.read:
        rows = [row for label in labels for row in class_rows(result, label, classes, counting)]
    else:
        rows = [ResultRow(name, None, method.units[0]) for name in classes]
    notes = (*result.notes, *(_repeats(result) if method.in_fields else ()))
    result = with_status(replace(result, rows=tuple(rows), notes=notes), counting)
    return replace(result, rows=tuple(with_band(row, counting.bands) for row in result.rows))


def _repeats(result: Result) -> Iterator[Remark]:
    specimen, counted = result.specimen, result.tally
    fields = specimen.fields
    if crops := [
        f"{fields[o.later].label} and {fields[o.earlier].label}" for o in specimen.overlaps if fields[o.later].is_crop
    ]:
        text = f"These crops overlap, and may show one object twice: {listed(crops, 5)}. Each is counted, so keep one."
        yield Remark("repeated-crop", text)
    for flag, verb, pairs in (
        ("repeated-field", "repeats", [o for o in specimen.overlaps if o.share >= REPEATED]),
        ("overlapping-fields", "overlaps", [o for o in specimen.overlaps if o.share < REPEATED]),
    ):
        if pairs and not crops:
            named = [f"{fields[o.later].label} {verb} {fields[o.earlier].label} ({o.share:.0%})" for o in pairs]
            yield Remark(flag, f"{listed(named, 5)}. What they share counts once.")
    if again := counted.number(REPEAT):
        yield Remark("", f"Left out as seen in an earlier image: {plural(again, 'object')}.")
    if specimen.twins:
        named = [f"{own} is also {other}" for own, other in specimen.twins]
        yield Remark("shared-image", f"Another specimen has the same picture, so check for a mix-up: {listed(named)}.")
    mosaic_of = {at: min(mosaic) for mosaic in specimen.mosaics for at in mosaic}
    places, scenes = defaultdict(set), defaultdict(set)
    for at, one in enumerate(fields):
        places[one.name].add(mosaic_of.get(at, at))
        scenes[one.name].add(one.position.scene if one.position else at)
    if stacks := sorted({one.name for one in fields if one.sample.frame and len(places[one.name]) > 1}):
        text = f"The pages of {listed(stacks)} are taken as fields. For planes of focus, choose one with --plane."
        yield Remark("stack", text)
    if series := sorted(name for name in places if len(places[name]) > len(scenes[name])):
        text = f"By its own account {listed(series)} shows one place several times, but its pages could not be aligned."
        yield Remark("repeats-differ", text)
    if cut := counted.number(CUT):
        text = f"Left out as cut by the right or bottom edge: {plural(cut, 'object')}. Those at the top and left count."
        yield Remark("", text)
