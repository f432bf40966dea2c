"""The table of assays, and the steps that every specimen goes through."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from specks.assays import counts, faecal, lesion, motility, plate, semen, urine
from specks.assays.quantities import option_for
from specks.assays.results import FINDINGS, Remark, Result, ResultRow, plural
from specks.assays.rows import class_rows, with_band
from specks.assays.specimens import MATERIAL, Counting, Specimen
from specks.assays.status import with_status
from specks.assays.tally import CUT, REPEAT, Tally, tidy
from specks.core.errors import SpecksError
from specks.core.layouts import LayoutName
from specks.labels.names import listed, natural
from specks.results.regions import named_areas


@dataclass(frozen=True)
class Assay:
    """One assay: its estimator, and what it needs."""

    title: str
    units: tuple[str, ...]
    estimate: Callable[[Specimen, Counting], Result]
    """Gives the tally and the factors, from which `assess` makes the rows."""
    quantities: tuple[str, ...] = ()
    in_fields: bool = True
    """Whether the images are fields of a slide, which may overlap by mistake."""
    measured: bool = False
    """Whether the report gives its objects' length and width."""
    layout: LayoutName | None = None
    """How its images relate, unless the lab states otherwise."""


_MASS = ("faeces_g", "suspension_ml")
_OF_FAECES = ("chamber", "factor", "coverage", *_MASS, "depth_mm")
_OF_PLATES = ("dilution", "volume_ul", *_MASS)
_OF_CHAMBERS = ("depth_mm", "volume_ul", "dilution")
ASSAYS = {
    "faecal": Assay("Faecal count", (faecal.UNIT,), faecal.estimate, _OF_FAECES, measured=True),
    "urine": Assay("Urine sediment", urine.UNITS, urine.estimate, ("field_number", "depth_mm", "concentration")),
    "semen": Assay("Sperm heads", (semen.UNIT,), semen.estimate, measured=True),
    "lesion": Assay("Lesions", (FINDINGS,), lesion.estimate, in_fields=False),
    "plate": Assay("Plate count", plate.UNITS, plate.estimate, _OF_PLATES, measured=True, layout="fields"),
    "motility": Assay("Motility", motility.UNITS, motility.estimate, (*_OF_CHAMBERS, "frame_rate")),
    "count": Assay("Count", counts.UNITS, counts.estimate, (*_OF_CHAMBERS, *_MASS), measured=True),
}


def assess(assay: str, specimen: Specimen, classes: Sequence[str], counting: Counting = Counting()) -> Result:
    """Estimate a specimen's result and decide its status. Raise `SpecksError` for a missing or unfit quantity."""
    method = ASSAYS[assay]
    try:
        result = _estimate(method, specimen, replace(counting, classes=classes))
    except SpecksError as error:
        raise SpecksError(f"Specimen {specimen.name}: {error}") from None
    if method.in_fields:
        result = replace(result, notes=(*_unsettled(method, result), *result.notes, *_counted_once(result)))
    result = with_status(result)
    rows = plate.as_reported(result.rows) if assay == "plate" else result.rows
    return replace(result, rows=tuple(with_band(row, counting.bands) for row in rows))


def with_regions(assay: str, result: Result) -> Result:
    """Return the result with that of each named region alone. Their counts add up to the specimen's."""
    specimen, counting, parts = result.specimen, replace(result.tally.counting, bands=()), {}
    setups = {one.setup for one in specimen.read}
    names = {name for one in setups if one.regions for name in named_areas(one.regions, one.region_names)}
    for name in sorted(names, key=natural) if names != {"1"} and ASSAYS[assay].in_fields else ():
        fields = tuple(one.of_region(name) for one in specimen.fields)
        parts[name] = assess(assay, replace(specimen, fields=fields), counting.classes, counting)
    if result.check.answered and all(one.regions for one in setups):
        # Each region is estimated from its own part of the sample, so the estimates are scaled to the whole one.
        totals = np.array([[count.value for count in one.tally.estimates] for one in (result, *parts.values())])
        scales = dict(zip(counting.classes, (totals[0] / np.maximum(totals[1:].sum(0), 1e-9)).tolist(), strict=True))
        for name, one in parts.items():
            parts[name] = replace(one, rows=tuple(_scaled(row, scales[row.name]) for row in one.rows))
    return replace(result, regions=parts)


def _scaled(row: ResultRow, scale: float) -> ResultRow:
    is_share = row.unit.startswith(("%", "log10"))
    names = ("count", "count_low", "count_high", *(() if is_share else ("value", "low", "high")))
    scaled: dict[str, Any] = {name: tidy(scale * value) for name in names if (value := getattr(row, name))}
    return replace(row, **scaled)


def _estimate(method: Assay, specimen: Specimen, counting: Counting) -> Result:
    is_diluted, unit = specimen.dilutions or specimen.quantities.dilution, method.units[0]
    if is_diluted and method.quantities and "dilution" not in method.quantities:
        takes = f"This assay takes {', '.join(map(option_for, method.quantities))}."
        raise SpecksError(f"dilution is for --assay count or plate, and would be passed over. {takes}")
    if any(one.examined_px2 for one in specimen.read):
        result = method.estimate(specimen, counting)
        if wanting := {band.unit for band in counting.bands} - {*result.factors, result.share_unit, *motility.SHARES}:
            needs = "".join(f" {note.text}" for note in result.notes if note.flag.startswith("no-"))
            raise SpecksError(f"the bands are {min(wanting)}, which its quantities do not give.{needs}")
    else:
        result = Result(specimen, Tally(specimen, counting, "all"), {unit: None})
    if not specimen.read:
        return replace(result, rows=tuple(ResultRow(name, None, unit) for name in counting.classes))
    return replace(result, rows=tuple(row for at in range(len(counting.classes)) for row in class_rows(result, at)))


def _unsettled(method: Assay, result: Result) -> Iterator[Remark]:
    """Say so if the stated layout cannot be applied, or if a second reading of the layout gives another result."""
    layout = result.specimen.layout
    if layout.failure:
        text = f"The images were stated to be {layout.text}, but {layout.failure}, so there is no value."
        yield Remark("layout-unsettled", f"{text} If they are separate fields, use --layout fields.")
    elif other := layout.other:
        try:
            rows = _estimate(method, replace(result.specimen, layout=other), result.tally.counting).rows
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

    def some(indices: Sequence[int]) -> str:
        return f"{len(indices):,} of {plural(len(fields), 'image')} ({listed([fields[at].label for at in indices])})"

    if crops := sorted({at for own in layout.repeated_crops for at in own}):
        yield Remark("repeated-crop", f"{some(crops)} may show an object twice. Each is counted, so keep one of each.")
    if joined := [at for placed in layout.overlapping for at in placed]:
        flag = "overlapping-fields" if "tiles" in layout.kinds else "repeated-field"
        again = plural(counted.number(REPEAT), "object")
        yield Remark(flag, f"{some(joined)} overlap. What they share counts once, which leaves out {again}.")
    if layout.weights:
        text = "are time points. The count is the mean of a frame, and more frames do not narrow its interval."
        yield Remark("time-points", f"{len(layout.weights):,} of {plural(len(fields), 'image')} {text}")
    if filters := specimen.selection.filters:
        text = f"The filter {' and '.join(map(str, filters))} keeps {specimen.selection.share:.0%} of the objects."
        yield Remark("", f"{text} Any that has no measures, as one that the model missed, counts for that share.")
    if specimen.twins:
        named = [f"{own} is also {other}" for own, other in specimen.twins]
        yield Remark("shared-image", f"Another specimen has the same picture, so check for a mix-up: {listed(named)}.")
    if cut := counted.number(CUT):
        text = f"Left out as cut by the right or bottom edge: {plural(cut, 'object')}. Those at the top and left count."
        yield Remark("", text)
