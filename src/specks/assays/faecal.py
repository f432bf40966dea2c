"""Eggs or oocysts per gram: count x suspension volume / (mass of faeces x volume examined)."""

import math

from specks.assays.quantities import CHAMBERS, Quantities, named
from specks.assays.results import Remark, Result, figure
from specks.assays.specimens import Counting, Specimen
from specks.assays.tally import Tally, examined_share, imaged_area
from specks.core.errors import SpecksError
from specks.labels.names import listed

UNIT = "per gram"
TOLERANCE = 0.05
"""How far the imaged area may be from the grid's. The result is off by as much."""


def estimate(specimen: Specimen, counting: Counting) -> Result:
    """Find the factor per gram: a chamber's, or that of the examined area."""
    given, area = specimen.quantities, imaged_area(specimen)
    fixed = bool(given.chamber or given.factor)
    factor, working, grid = _by_factor(given, area) if fixed else _by_area(given, area)
    notes = []
    if fixed and given.coverage and given.coverage != 1:
        factor, grid = factor / given.coverage, grid and grid * given.coverage
        working += f"; the images cover {given.coverage:g} of that volume, so count x {figure(factor)}"
    share = examined_share(specimen.fields)
    # A region that was drawn round the grid leaves out none of its volume.
    if fixed and 0 < share < 1 and not (area and grid and abs(area / grid - 1) <= TOLERANCE):
        factor, grid = factor / share, grid and grid * share
        working += f"; {share:.0%} of the images' area was examined, so count x {figure(factor)}"
    if fixed and area and grid and specimen.complete:
        if abs(area / grid - 1) > TOLERANCE:
            raise SpecksError(
                f"its images cover {figure(area)} mm2, and the factor {figure(factor)} holds only for the whole "
                f"grid of {figure(grid)} mm2. Check the pixel size; or leave out the chamber and factor, and count "
                "by the imaged area with faeces_g, suspension_ml and depth_mm."
            )
        notes.append(Remark("", f"The images cover {figure(area)} mm², against a grid of {figure(grid)} mm²."))
    elif fixed and given.coverage:
        notes.append(Remark("", f"The images were stated to cover {given.coverage:.0%} of what the factor is for."))
    elif fixed and not (area and grid):
        whole = f"the whole grid of {figure(grid)} mm²" if grid else "the whole volume that the factor is for"
        check = f"They show {figure(area)} mm²." if area else "With no pixel size, that could not be checked."
        remedy = "If they do, say so with --coverage 1; if not, count by the imaged area."
        notes.append(Remark("coverage-assumed", f"Assumes that the images cover {whole}. {check} {remedy}"))
    is_usual = given.chamber and CHAMBERS[given.chamber].suspension_ml and not (given.faeces_g or given.factor)
    if is_usual and specimen.unread:
        text = f"Assumes the chamber's usual dilution, though the sheet has {listed(specimen.unread)}."
        notes.append(Remark("dilution-assumed", f"{text} Give faeces_g and suspension_ml."))
    counted = Tally(specimen, counting, counting.edges or ("two" if area and grid else "all"))
    # A fixed factor would take a failed image for an empty one. By area, the image only leaves a smaller sample.
    factors = {UNIT: factor if specimen.complete or not fixed else None}
    return Result(specimen, counted, factors, working, notes, area=area, by_area=not fixed)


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
    working = f"{volume:g} mL x 1,000 mm³ per mL / ({mass:g} g x {figure(area)} mm² imaged x {depth:g} mm deep)"
    return factor, f"count x {working} = count x {figure(factor)}", area


def _by_factor(quantities: Quantities, area: float | None) -> tuple[float, str, float | None]:
    mass, volume, depth, factor = quantities.faeces_g, quantities.suspension_ml, quantities.depth_mm, quantities.factor
    if not quantities.chamber:
        assert factor
        grid = 1000 * volume / (mass * factor * depth) if mass and volume and depth else None
        return factor, f"count x {factor:g}, the factor given", grid
    chamber = CHAMBERS[quantities.chamber]
    if not chamber.suspension_ml:
        if mass or volume or depth:
            raise SpecksError(f"{chamber.title} has no dilution or depth. For another template, give its factor.")
        factor = factor or round(1 / chamber.faeces_g)
        return factor, f"{chamber.title}: count x {factor:g}, for a smear of {1000 / factor:.1f} mg", None
    if bool(mass) != bool(volume):
        raise SpecksError(f"a dilution of its own needs {named(['suspension_ml' if mass else 'faeces_g'])} as well.")
    if depth and chamber.depth_mm and not math.isclose(depth, chamber.depth_mm):
        raise SpecksError(f"depth_mm is {depth:g}, but {quantities.chamber} is {chamber.depth_mm:g} mm deep. Keep one.")
    depth = depth or chamber.depth_mm
    if area and not depth and not quantities.coverage:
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
