"""What a lab knows of a specimen besides its images. Each field is an option, and a column of the sample sheet."""

import math
import re
from dataclasses import dataclass, fields, replace
from typing import Literal, Self

from specks.core.errors import SpecksError
from specks.core.layouts import LAYOUTS

AssayName = Literal["faecal", "urine", "semen", "lesion", "count", "plate", "motility"]
Edges = Literal["two", "all"]
"""The edges of the frame on which a cut object is counted: the top and left, or all four."""
Grouping = Literal["folder", "image"]
COUNTABLE = 25, 250
"""The fewest and the most colonies on a plate that counts, by the FDA's rule."""


@dataclass(frozen=True)
class Chamber:
    """A counting chamber, and its usual dilution."""

    title: str
    examined_ml: float
    faeces_g: float
    suspension_ml: float
    """The method's usual dilution. 0 for a smear, all of which is examined."""
    depth_mm: float | None


CHAMBERS = {
    "mcmaster": Chamber("McMaster, two grids", 0.3, 4, 60, 1.5),
    "mcmaster-one-grid": Chamber("McMaster, one grid", 0.15, 4, 60, 1.5),
    "modified-mcmaster": Chamber("Modified McMaster, two grids", 0.3, 4, 30, 1.5),
    "mini-flotac": Chamber("Mini-FLOTAC, both chambers", 2, 5, 50, None),
    "kato-katz": Chamber("Kato-Katz", 0, 0.0417, 0, None),
}

MEANINGS = {
    "factor": "eggs or oocysts per gram for each one counted",
    "coverage": "how much of what the factor is for the images cover: 1 for all",
    "faeces_g": "the mass of faeces",
    "mass_g": "the mass of the sample",
    "suspension_ml": "the volume that it was made up to",
    "depth_mm": "the depth of the chamber",
    "field_number": "the eyepiece's field number, such as 20",
    "concentration": "how many times the urine was concentrated; 1 if it was not spun",
    "dilution": "how many times the sample was diluted; 1 if it was not",
    "volume_ul": "the microlitres that each image shows, or that each plate was given",
    "frame_rate": "frames a second",
    "layout": "how the images relate: fields, tiles, focus or time",
    "pixel_size_um": "micrometres a pixel",
}


@dataclass(frozen=True, kw_only=True)
class Quantities:
    """What a lab states about a specimen, as `MEANINGS` describes. None is unknown."""

    chamber: str | None = None
    factor: float | None = None
    faeces_g: float | None = None
    suspension_ml: float | None = None
    depth_mm: float | None = None
    field_number: float | None = None
    concentration: float | None = None
    coverage: float | None = None
    dilution: float | None = None
    volume_ul: float | None = None
    frame_rate: float | None = None
    layout: str | None = None

    def __post_init__(self) -> None:
        for name, value in self.given().items():
            if name == "chamber":
                object.__setattr__(self, name, _chamber_key(str(value)))
            elif name == "layout":
                object.__setattr__(self, name, str(value).strip().casefold())
                if self.layout not in LAYOUTS:
                    raise SpecksError(f"The layout '{value}' is not known. Choose from {', '.join(LAYOUTS)}.")
            elif isinstance(value, str) or not 0 < value < math.inf:
                raise SpecksError(f"{name} must be a number above 0, not {value}.")
        if self.coverage and self.coverage > 8:
            raise SpecksError(f"coverage is a share, such as 1 for one whole grid or 2 for two, not {self.coverage:g}.")
        if self.dilution and self.dilution < 1:
            raise SpecksError(f"dilution is 1 or more, such as 100 for 1 in 100, not {self.dilution:g}.")

    def given(self) -> dict[str, float | str]:
        return {field.name: value for field in fields(self) if (value := getattr(self, field.name)) is not None}

    def over(self, defaults: Self) -> Self:
        """Fill the unknown quantities from `defaults`. A chamber and a factor are one choice, and are never mixed."""
        if self.chamber or self.factor:
            defaults = replace(defaults, chamber=None, factor=None)
        return replace(defaults, **self.given())  # type: ignore[arg-type]


def option_for(quantity: str) -> str:
    return "--" + quantity.removesuffix("_um").replace("_", "-")


def named(quantities: list[str]) -> str:
    """Name quantities for a message: by column, meaning and option."""
    *first, last = (f"{name} ({MEANINGS[name]}; {option_for(name)})" for name in quantities)
    return f"{', '.join(first)} and {last}" if first else last


def _chamber_key(name: str) -> str:
    def letters(text: str) -> str:
        return re.sub(r"[\W_]", "", text.casefold())

    for key, chamber in CHAMBERS.items():
        if letters(name) in (letters(key), letters(chamber.title)):
            return key
    raise SpecksError(f"The chamber '{name}' is not known. Choose from {', '.join(CHAMBERS)}, or give a factor.")
