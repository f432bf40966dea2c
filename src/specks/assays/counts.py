"""A plain count of any objects: per image, per mm2, per mL or gram, and each class's share."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy import special

from specks.assays.quantities import named
from specks.assays.results import Remark, Result, figure
from specks.assays.specimens import Counting, Specimen
from specks.assays.tally import Tally, examined_share, field_areas
from specks.core.errors import SpecksError
from specks.core.objects import UNCLASSIFIED

PER_IMAGE, PER_AREA, PER_ML, PER_GRAM, SHARE = UNITS = "per image", "per mm2", "per mL", "per gram", "% of objects"
DISAGREEMENT = 0.01
"""Dilutions disagree where chance would part them this far less often than this."""


def estimate(specimen: Specimen, counting: Counting) -> Result:
    """Find the factor of each unit that the pixel size and the quantities allow."""
    given, fields = specimen.quantities, specimen.fields
    pixels = field_areas(specimen)
    areas = specimen.in_mm2(pixels)
    counted = Tally(specimen, counting, counting.edges or ("all" if areas is None or given.volume_ul else "two"))
    # An image that others overlap counts for the part of it that is new.
    images = np.divide(pixels, [one.examined_px2 or 1 for one in fields])
    dilutions = [specimen.dilutions.get(one.name, given.dilution) for one in fields]
    factors: dict[str, float | None] = {}
    working, notes = [], []
    if given.depth_mm or given.volume_ul or given.faeces_g or given.suspension_ml or any(dilutions):
        volumes = _volumes(specimen, areas, images, dilutions)
        factors[PER_ML] = 1 / volumes.sum()
        how = f"{given.volume_ul:g} uL an image" if given.volume_ul else f"the imaged area x {given.depth_mm:g} mm deep"
        if given.volume_ul and (share := examined_share(fields)) < 1:
            how += f", of which {share:.0%} was examined"
        steps = ", ".join(f"{step:g}" for step in sorted(set(filter(None, dilutions))))
        working.append(
            f"{PER_ML} = 1,000 x count / {figure(1000 * volumes.sum())} uL of the sample ({how}; dilution {steps})"
        )
        if given.faeces_g and given.suspension_ml:
            factors = {PER_GRAM: given.suspension_ml / given.faeces_g / volumes.sum()} | factors
            working.append(f"{PER_GRAM} = that x {given.suspension_ml:g} mL / {given.faeces_g:g} g")
        notes += compare_dilutions(counted.counts.sum(1), volumes, dilutions)
    if len(set(filter(None, dilutions))) < 2:
        if areas is not None:
            factors[PER_AREA] = 1 / areas.sum()
            working.append(f"{PER_AREA} = count / {figure(areas.sum())} mm² imaged")
        factors[PER_IMAGE] = 1 / images.sum()
        working.append(f"{PER_IMAGE} = count / {figure(images.sum())}")
    in_shares = [label for label, name in enumerate(counting.classes) if name != UNCLASSIFIED]
    area, unit = None if areas is None else float(areas.sum()), SHARE if len(in_shares) > 1 else ""
    return Result(specimen, counted, factors, "; ".join(working), notes, area, share_unit=unit, in_shares=in_shares)


def _volumes(
    specimen: Specimen, areas: np.ndarray | None, images: np.ndarray, dilutions: Sequence[float | None]
) -> np.ndarray:
    """Return the mL of undiluted sample that each field shows. Their sum weighs each dilution by what it examined."""
    given = specimen.quantities
    if bool(given.faeces_g) != bool(given.suspension_ml):
        raise SpecksError(f"a count {PER_GRAM} needs {named(['mass_g', 'suspension_ml'])}.")
    if any(share and not step for share, step in zip(images, dilutions, strict=True)):
        raise SpecksError(f"a count {PER_ML} needs {named(['dilution'])} for every image.")
    if given.volume_ul and not given.depth_mm:
        microlitres = images * given.volume_ul * [examined_share([one]) for one in specimen.fields]
    elif given.depth_mm and not given.volume_ul and areas is not None:
        microlitres = areas * given.depth_mm
    else:
        raise SpecksError(
            f"a count {PER_ML} needs either {named(['volume_ul'])}, or {named(['depth_mm', 'pixel_size_um'])}."
        )
    return microlitres / 1000 / [step or 1 for step in dilutions]


def compare_dilutions(counts: np.ndarray, volumes: np.ndarray, dilutions: Sequence[float | None]) -> list[Remark]:
    """Test by the G-test whether all the dilutions give one concentration."""
    sums: dict[float, np.ndarray] = defaultdict(lambda: np.zeros(2))
    for count, volume, step in zip(counts, volumes, dilutions, strict=True):
        if step and volume:
            sums[step] += count, volume
    seen, examined = np.transpose(list(sums.values()))
    if len(sums) < 2 or not seen.any():
        return []
    deviance = 2 * special.rel_entr(seen, examined * seen.sum() / examined.sum()).sum()
    each = "; ".join(
        f"{step:g}: {count:,.0f} counted, {figure(count / ml)} {PER_ML}" for step, (count, ml) in sums.items()
    )
    if special.chdtrc(len(sums) - 1, deviance) < DISAGREEMENT:
        return [Remark("dilutions-differ", f"The dilutions disagree by more than chance explains ({each}).")]
    return [Remark("", f"The dilutions agree ({each}).")]
