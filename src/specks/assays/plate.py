"""Colony-forming units: all colonies on the countable plates, over the undiluted volume that those were given."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal

import numpy as np

from specks.assays.counts import compare_dilutions
from specks.assays.quantities import named
from specks.assays.results import Remark, Result, ResultRow, figure, plural
from specks.assays.specimens import Counting, Specimen
from specks.assays.tally import Tally, examined_share
from specks.core.errors import SpecksError
from specks.labels.names import listed

PER_ML, PER_GRAM = UNITS = "CFU per mL", "CFU per gram"


def parse_countable(text: str) -> tuple[float, float]:
    """Read the countable range, given as FEWEST,MOST."""
    if not (found := re.fullmatch(r"\s*(\d+)\s*[,-]\s*(\d+)\s*", text)) or int(found[1]) >= int(found[2]):
        raise SpecksError(f"--countable is the fewest and the most colonies on a plate, such as 30,300, not '{text}'.")
    return int(found[1]), int(found[2])


def estimate(specimen: Specimen, counting: Counting) -> Result:
    """Choose the plates that count, and find what one colony on them is worth. Each image is one whole plate."""
    given, fields, (fewest, most) = specimen.quantities, specimen.fields, counting.countable
    plates = [at for at, one in enumerate(fields) if not one.failure and one.examined_px2]
    dilutions = np.array([specimen.dilutions.get(one.name, given.dilution or 0) for one in fields])
    if not (given.volume_ul and dilutions[plates].all()):
        raise SpecksError(f"a plate count needs {named(['dilution', 'volume_ul'])} for every plate.")
    if bool(given.faeces_g) != bool(given.suspension_ml):
        raise SpecksError(f"a count of {PER_GRAM} needs {named(['mass_g', 'suspension_ml'])}.")

    colonies, shares, volumes = np.zeros((3, len(fields)))
    counted, places, weights = Tally(specimen, counting, "all"), np.arange(len(fields)), specimen.weights
    for at in plates:
        colonies[at] = counted.estimate(list(range(len(counting.classes))), places == at).value
        shares[at] = examined_share([fields[at]])
        volumes[at] = given.volume_ul / 1000 * shares[at] * weights[at] / dilutions[at]
    whole = {at: colonies[at] / shares[at] / weights[at] for at in plates}
    crowded, notes = [at for at in plates if whole[at] > most], []
    if not (used := [at for at in plates if fewest <= whole[at] <= most]):
        nearest = dilutions[crowded].max() if crowded else dilutions[plates].min()
        used = [at for at in crowded or plates if dilutions[at] == nearest]
        text = f"No plate has {fewest:g} to {most:g} colonies, so this is an estimate from the dilution of {nearest:g}."
        notes.append(Remark("outside-range", text))
    for why, own in (
        (f"too numerous to count, with over {most:g}", crowded),
        (f"having under {fewest:g} colonies", [at for at in plates if at not in crowded]),
    ):
        if names := [f"{fields[at].label} ({figure(whole[at])})" for at in own if at not in used]:
            notes.append(Remark("", f"Left out as {why}: {listed(names, 8)}."))
    if unrimmed := [fields[at].label for at in used if fields[at].setup.field_of_view != "round"]:
        notes.append(Remark("", f"No rim was found in {listed(unrimmed)}, so the whole image stands for the plate."))
    notes += compare_dilutions(colonies[used], volumes[used], dilutions[used].tolist())
    volume, unit, factor = volumes[used].sum(), PER_ML, 1.0
    each = " + ".join(f"{figure(colonies[at])} at 1 in {dilutions[at]:,.0f}" for at in used)
    working = f"the colonies on {plural(len(used), 'plate')} ({each}) / {volume:.4g} mL of the undiluted sample"
    working += f" ({given.volume_ul:g} uL a plate)"
    if given.faeces_g and given.suspension_ml:
        unit, factor = PER_GRAM, given.suspension_ml / given.faeces_g
        working += f" x {given.suspension_ml:g} mL / {given.faeces_g:g} g"
    counted = Tally(specimen, counting, "all", np.isin(places, used))
    return Result(specimen, counted, {unit: factor / volume}, working, notes)


def as_reported(rows: Sequence[ResultRow]) -> Iterator[ResultRow]:
    """Yield each row to two significant figures, and then its logarithm. A count of none has no logarithm."""
    for row in rows:
        numbers = row.value, row.low, row.high
        value, low, high = (number and _two_figures(number) for number in numbers)
        yield replace(row, value=value, low=low, high=high)
        value, low, high = (round(math.log10(number), 2) if number and row.value else None for number in numbers)
        yield replace(row, unit=f"log10 {row.unit}", value=value, low=low, high=high)


def _two_figures(number: float) -> float:
    """Round as by hand, where an exact half goes to the even digit: 315 is 320, and 305 is 300."""
    return float(f"{Decimal(f'{number:.9g}'):.2g}")
