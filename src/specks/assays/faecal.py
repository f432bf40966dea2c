"""Eggs or oocysts per gram: count x suspension volume / (mass of faeces x volume examined)."""

import math
from collections.abc import Sequence

from specks.assays import intervals
from specks.assays.quantities import CHAMBERS, Quantities, named
from specks.assays.results import Counting, Remark, Result, ResultRow, figure
from specks.assays.specimens import Specimen
from specks.assays.tally import imaged_area, tally
from specks.core.errors import SpecksError

UNIT = "per gram"
TOLERANCE = 0.05
"""How far the imaged area may be from the grid's. The result is off by as much."""


def estimate(specimen: Specimen, classes: Sequence[str], counting: Counting) -> Result:
    """Estimate each class per gram, by a chamber's factor or by the examined area."""
    quantities, area = specimen.quantities, imaged_area(specimen)
    fixed = bool(quantities.chamber or quantities.factor)
    factor, working, grid = _by_factor(quantities, area) if fixed else _by_area(quantities, area)
    notes = []
    if area is None or grid is None:
        whole = f"the whole grid of {figure(grid)} mm²" if grid else "the whole volume that the factor is for"
        check = "Name the chamber to have that checked." if area else "With no pixel size, that could not be checked."
        notes.append(Remark("coverage-assumed", f"Assumes that the images cover {whole}. {check}"))
    elif specimen.complete and abs(area / grid - 1) > TOLERANCE:
        raise SpecksError(
            f"its images cover {figure(area)} mm2, and the factor {figure(factor)} holds only for the whole "
            f"grid of {figure(grid)} mm2. Check the pixel size; or leave out the chamber and factor, and count "
            "by the imaged area with faeces_g, suspension_ml and depth_mm."
        )
    elif fixed and specimen.complete:
        notes.append(Remark("", f"The images cover {figure(area)} mm², against a grid of {figure(grid)} mm²."))
    counted = tally(specimen, len(classes), counting.edges or ("two" if area and grid else "all"))
    rows = []
    for name, count in zip(classes, counted.totals, strict=True):
        # A fixed factor would take a failed image for an empty one. By area, the image only leaves a smaller sample.
        if fixed and not specimen.complete:
            rows.append(ResultRow(name, count, UNIT))
        else:
            low, high = intervals.poisson(count)
            rows.append(ResultRow(name, count, UNIT, count * factor, low * factor, high * factor))
    return Result(specimen, counted, tuple(rows), working, tuple(notes), factor=factor, area=area)


def _by_area(quantities: Quantities, area: float | None) -> tuple[float, str, float | None]:
    """Return the factor, its arithmetic, and the area in mm2 for which it holds."""
    mass, volume, depth = quantities.faeces_g, quantities.suspension_ml, quantities.depth_mm
    if not (mass and volume and depth and area):
        needed = {"faeces_g": mass, "suspension_ml": volume, "depth_mm": depth, "pixel_size_um": area}
        missing = named([name for name, value in needed.items() if not value])
        raise SpecksError(
            f"a count per gram needs {named(['factor'])}; or a chamber (--chamber: {', '.join(CHAMBERS)}); or, to go "
            f"by the imaged area, {missing}."
        )
    factor = volume / (mass * area * depth / 1000)
    working = f"{volume:g} mL / ({mass:g} g x {figure(area)} mm² imaged x {depth:g} mm deep)"
    return factor, f"count x {working} = count x {figure(factor)}", area


def _by_factor(quantities: Quantities, area: float | None) -> tuple[float, str, float | None]:
    mass, volume, depth, factor = quantities.faeces_g, quantities.suspension_ml, quantities.depth_mm, quantities.factor
    if not quantities.chamber:
        assert factor
        grid = 1000 * volume / (mass * factor * depth) if mass and volume and depth else None
        return factor, f"count x {factor:g}, the factor given", grid
    chamber = CHAMBERS[quantities.chamber]
    if bool(mass) != bool(volume):
        raise SpecksError(f"a dilution of its own needs {named(['suspension_ml' if mass else 'faeces_g'])} as well.")
    if depth and chamber.depth_mm and not math.isclose(depth, chamber.depth_mm):
        raise SpecksError(f"depth_mm is {depth:g}, but {quantities.chamber} is {chamber.depth_mm:g} mm deep. Keep one.")
    depth = depth or chamber.depth_mm
    if area and not depth:
        raise SpecksError(f"checking that the images cover the grid needs {named(['depth_mm'])}.")
    grid = 1000 * chamber.examined_ml / depth if depth else None
    if factor and not mass:
        return factor, f"{chamber.title}: count x {factor:g}, the factor given", grid
    mass, volume = mass or chamber.faeces_g, volume or chamber.suspension_ml
    own = volume / (mass * chamber.examined_ml)
    working = f"{volume:g} mL / ({mass:g} g x {chamber.examined_ml:g} mL examined)"
    if factor and not math.isclose(factor, own, rel_tol=0.01):
        raise SpecksError(f"the factor is {factor:g}, but {working} makes {figure(own)}. Correct one, or leave it out.")
    return own, f"{chamber.title}: count x {working} = count x {figure(own)}", grid
