"""The table of assays, and the steps that every specimen goes through."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from specks.assays import counts, faecal, lesion, motility, plate, semen, urine
from specks.assays.quantities import LayoutName, option_for
from specks.assays.results import FINDINGS, Counting, Remark, Result, ResultRow, plural
from specks.assays.rows import class_rows, count_of, false_alarms, with_band
from specks.assays.specimens import MATERIAL, Specimen
from specks.assays.status import with_status
from specks.assays.tally import CUT, REPEAT, tally
from specks.core.errors import SpecksError
from specks.labels.names import listed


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
    layout: LayoutName | None = None
    """How its images relate, unless the lab states otherwise."""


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
    "plate": Assay(
        "Plate count",
        plate.UNITS,
        plate.estimate,
        ("dilution", "volume_ul", "faeces_g", "suspension_ml"),
        measured=True,
        layout="fields",
    ),
    "motility": Assay(
        "Motility", motility.UNITS, motility.estimate, ("depth_mm", "volume_ul", "dilution", "frame_rate")
    ),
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
    result = _estimate(assay, specimen, classes, counting)
    if ASSAYS[assay].in_fields:
        notes = (*_unsettled(assay, result, classes, counting), *result.notes, *_counted_once(result))
        result = replace(result, notes=notes)
    result = with_status(result, counting)
    if assay == "plate":
        result = replace(result, rows=tuple(plate.as_reported(result.rows)))
    return replace(result, rows=tuple(with_band(row, counting.bands) for row in result.rows))


def _estimate(assay: str, specimen: Specimen, classes: Sequence[str], counting: Counting) -> Result:
    method, labels = ASSAYS[assay], range(len(classes))
    examined = any(one.examined_px2 for one in specimen.read)
    try:
        if (
            method.quantities
            and "dilution" not in method.quantities
            and (specimen.dilutions or specimen.quantities.dilution)
        ):
            others = ", ".join(map(option_for, method.quantities))
            raise SpecksError(
                f"dilution is for --assay count or plate, and would be passed over. This assay takes {others}."
            )
        if examined:
            result = method.estimate(specimen, classes, counting)
        else:
            result = Result(specimen, tally(specimen, len(classes), "all"), {method.units[0]: None})
        if examined and (
            wanting := {band.unit for band in counting.bands} - {*result.factors, result.share_unit, *motility.SHARES}
        ):
            needs = "".join(f" {note.text}" for note in result.notes if note.flag.startswith("no-"))
            raise SpecksError(f"the bands are {min(wanting)}, which its quantities do not give.{needs}")
    except SpecksError as error:
        raise SpecksError(f"Specimen {specimen.name}: {error}") from None
    result = replace(
        result,
        counts=tuple(count_of(result.specimen, result.tally, [label], counting) for label in labels),
        false_alarms=tuple(false_alarms(result, label, classes[label], counting) for label in labels),
    )
    if specimen.read:
        rows = [row for label in labels for row in class_rows(result, label, classes[label], counting)]
    else:
        rows = [ResultRow(name, None, method.units[0]) for name in classes]
    return replace(result, rows=tuple(rows))


def _unsettled(assay: str, result: Result, classes: Sequence[str], counting: Counting) -> Iterator[Remark]:
    """Say so if the stated layout cannot be applied, or if a second reading of the layout gives another result."""
    layout = result.specimen.layout
    if layout.failure:
        text = f"The images were stated to be {layout.text}, but {layout.failure}, so there is no value."
        yield Remark("layout-unsettled", f"{text} If they are separate fields, use --layout fields.")
    elif other := layout.other:
        try:
            rows = _estimate(assay, replace(result.specimen, layout=other), classes, counting).rows
        except SpecksError:  # The lab's quantities rule it out, as the area of a grid does.
            return
        values = ((own.value or 0, second.value or 0) for own, second in zip(result.rows, rows, strict=False))
        text = f"These images may be {layout.text}, or {other.text}"
        choice = f"Say which with --layout {layout.kind} or --layout {other.kind}."
        if any(max(pair) > (1 + MATERIAL) * min(pair) for pair in values):
            yield Remark("layout-unsettled", f"{text}. The two give different results, so there is no value. {choice}")
        else:
            yield Remark("", f"{text}. The value is the same, and the interval is that of the first. {choice}")


def _counted_once(result: Result) -> Iterator[Remark]:
    """Say in a few sentences what the layout and the edge rule did to the count."""
    specimen, counted = result.specimen, result.tally
    layout, fields = specimen.layout, specimen.fields
    if joined := [fields[at].label for placed in layout.overlapping for at in placed]:
        names = f"{len(joined):,} of {plural(len(fields), 'image')} ({listed(joined)})"
        if any(one.is_crop for one in fields):
            yield Remark("repeated-crop", f"{names} may show an object twice. Each is counted, so keep one of each.")
        else:
            flag = "overlapping-fields" if "tiles" in layout.kinds else "repeated-field"
            again = plural(counted.number(REPEAT), "object")
            yield Remark(flag, f"{names} overlap. What they share counts once, which leaves out {again}.")
    if layout.weights:
        text = f"{len(layout.weights):,} of {plural(len(fields), 'image')} are time points."
        yield Remark(
            "time-points", f"{text} The count is the mean of a frame, and more frames do not narrow its interval."
        )
    if filters := specimen.selection.filters:
        text = f"The filter {' and '.join(map(str, filters))} keeps {specimen.selection.share:.0%} of the objects."
        yield Remark("", f"{text} Any that has no measures, as one that the model missed, counts for that share.")
    if specimen.twins:
        named = [f"{own} is also {other}" for own, other in specimen.twins]
        yield Remark("shared-image", f"Another specimen has the same picture, so check for a mix-up: {listed(named)}.")
    if cut := counted.number(CUT):
        text = f"Left out as cut by the right or bottom edge: {plural(cut, 'object')}. Those at the top and left count."
        yield Remark("", text)
