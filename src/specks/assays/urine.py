"""Urine sediment per high-power field, low-power field and microlitre. A camera's frame is none of these."""

import math

from specks.assays.quantities import named
from specks.assays.results import Remark, Result, figure
from specks.assays.specimens import Counting, Specimen
from specks.assays.tally import Tally, imaged_area
from specks.core.errors import SpecksError

HPF, LPF, MICROLITRE = UNITS = "per HPF", "per LPF", "per uL"
OBJECTIVES = {HPF: 40, LPF: 10}
FEWEST_FIELDS = 10


def field_area(field_number: float, objective: float) -> float:
    """Return the area in mm2 that an eyepiece shows."""
    return math.pi * (field_number / objective / 2) ** 2


def estimate(specimen: Specimen, counting: Counting) -> Result:
    """Find the factors per HPF, LPF and microlitre, as the quantities allow."""
    quantities, area = specimen.quantities, imaged_area(specimen)
    depth, concentration = quantities.depth_mm, quantities.concentration
    for_fields = f"per HPF and LPF needs {named(['field_number'])}"
    lacking = [name for name, value in (("depth_mm", depth), ("concentration", concentration)) if not value]
    for_volume = f"per uL needs {named(lacking)}" if lacking else ""
    neither = not quantities.field_number and lacking
    if not area:
        more = f" Besides, a count {for_fields}, and one {for_volume}." if neither else ""
        raise SpecksError(f"a camera's frame is not an HPF, so the count needs {named(['pixel_size_um'])}.{more}")
    if neither:
        raise SpecksError(f"a count {for_fields}, and one {for_volume}.")

    factors, working, notes = {}, [], []
    if quantities.field_number:
        for unit, objective in OBJECTIVES.items():
            one = field_area(quantities.field_number, objective)
            factors[unit] = one / area
            working.append(f"{unit} = count x {figure(one)} mm² / {figure(area)} mm² imaged")
        if (seen := 1 / factors[HPF]) < FEWEST_FIELDS:
            text = f"The images make up {figure(seen)} HPF, where {FEWEST_FIELDS} to 20 are usual."
            notes.append(Remark(f"under-{FEWEST_FIELDS}-hpf", text))
    else:
        notes.append(Remark("no-field-number", f"A count {for_fields}."))
    if depth and concentration:
        factors[MICROLITRE] = 1 / (area * depth * concentration)
        volume = f"{figure(area)} mm² x {depth:g} mm deep x concentration {concentration:g}"
        working.append(f"{MICROLITRE} = count / ({volume})")
    else:
        notes.append(Remark("no-volume", f"A count {for_volume}."))
    counted = Tally(specimen, counting, counting.edges or "two")
    return Result(specimen, counted, factors, "; ".join(working), notes, area=area)
