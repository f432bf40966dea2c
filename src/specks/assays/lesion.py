"""Findings in an image or a study, each with its size, its position and the chance that it is real."""

from collections.abc import Iterator
from dataclasses import dataclass

from specks.assays.results import FINDINGS, Result
from specks.assays.specimens import Counting, Specimen
from specks.assays.tally import Tally
from specks.core import geometry
from specks.core.measure import diameters
from specks.results.fields import Field
from specks.results.findings import Finding


@dataclass(frozen=True, eq=False)
class Lesion:
    """One finding, with its position and size."""

    field: Field
    """In a volume, the slice on which it is largest."""
    index: int
    """Among the field's objects."""
    label: int
    score: float
    centre: tuple[float, float]
    """In pixels."""
    diameter: float
    """The mean of its outline's length and width, or with none of its box's sides."""
    pixel: float
    """The side of a pixel, which is how far either edge may be off at best."""
    unit: str
    """Of both: mm, or px."""
    span: Finding | None
    """Its extent, in a volume."""


def estimate(specimen: Specimen, counting: Counting) -> Result:
    """Count each class's findings. A study with a failed image has no value."""
    joined = any(one.volume for one in specimen.fields)
    working = "A lesion's boxes in neighbouring slices are one finding" if joined else ""
    return Result(specimen, Tally(specimen, counting, "all"), {FINDINGS: 1 if specimen.complete else None}, working)


def lesions(field: Field) -> Iterator[Lesion]:
    """Yield each object of a field as a lesion."""
    objects, pixel_size = field.objects, field.sample.pixel_size
    sides = diameters(objects).tolist()
    for index, (x, y) in enumerate(geometry.centres(objects.boxes).tolist()):
        span = field.findings[index] if index < len(field.findings) else None
        if span and span.diameter:
            pixel, unit = span.diameter / sides[index], "mm"
        else:
            pixel, unit = (pixel_size / 1000, "mm") if pixel_size else (1, "px")
        label, score = int(objects.classes[index]), float(objects.scores[index])
        yield Lesion(field, index, label, score, (x, y), sides[index] * pixel, pixel, unit, span)
