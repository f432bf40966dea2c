"""The rule that turns a file's values into the 8-bit picture that a model sees, and how one is chosen."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self, cast

from specks.core.errors import SpecksError
from specks.images.formats import open_image
from specks.images.source import Source

Kind = Literal["as-is", "bit-depth", "percentile", "window", "equalise", "clahe", "flatten"]

CHEST_WINDOW = (-1000.0, 400.0)
"""From air to bone, in Hounsfield units."""

_DEFAULTS: dict[str, tuple[float, ...]] = {
    "percentile": (0.5, 99.5),
    "window": CHEST_WINDOW,
    "clahe": (2.0,),
    "flatten": (4.0,),
}
_FORMS = {
    "as-is": "as-is",
    "bit-depth": "bit-depth or bit-depth:BITS (8 to 16)",
    "percentile": "percentile or percentile:LOW,HIGH (0 to 100)",
    "window": "window:LOW,HIGH (Hounsfield units)",
    "equalise": "equalise",
    "clahe": "clahe or clahe:LIMIT (1 or more)",
    "flatten": "flatten or flatten:GAIN (1 or more)",
}
_FILES_ASKED = 16


@dataclass(frozen=True)
class Intensity:
    """The default shows a file as a viewer would."""

    kind: Kind = "as-is"
    numbers: tuple[float, ...] = ()
    """`bit-depth`: the bits, if fixed. `percentile` and `window`: low and high. `clahe` and `flatten`: the gain."""

    def __post_init__(self) -> None:
        if self.kind not in _FORMS:
            raise SpecksError(f"'{self.kind}' is not an intensity rule. Choose from: {', '.join(_FORMS)}.")
        object.__setattr__(self, "numbers", tuple(map(float, self.numbers)) or _DEFAULTS.get(self.kind, ()))
        if not self._is_valid():
            raise SpecksError(f"The intensity rule '{self}' has the wrong numbers. Write {_FORMS[self.kind]}.")

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse a rule as `str` writes it, such as `window:-1000,400`."""
        kind, _, rest = text.strip().lower().partition(":")
        try:
            numbers = tuple(float(number) for number in rest.split(",")) if rest else ()
        except ValueError:
            raise SpecksError(f"The intensity rule '{text}' needs numbers, as in window:-1000,400.") from None
        return cls(cast(Kind, kind.strip().replace("equalize", "equalise")), numbers)

    def __str__(self) -> str:
        numbers = ",".join(repr(number).removesuffix(".0") for number in self.numbers)
        return f"{self.kind}:{numbers}" if numbers else self.kind

    def _is_valid(self) -> bool:
        match self.kind, self.numbers:
            case "bit-depth", (bits,):
                return bits in range(8, 17)
            case "percentile", (low, high):
                return 0 <= low < high <= 100
            case "window", (low, high):
                return -math.inf < low < high < math.inf
            case "clahe" | "flatten", (limit,):
                return 1 <= limit < math.inf
        return not self.numbers


def choose_intensity(images: Iterable[Path]) -> Intensity:
    """Return the rule that suits most of a sample of the images. Broken files are skipped."""
    images = list(images)
    votes: Counter[Intensity] = Counter()
    for image in images[:: max(1, len(images) // _FILES_ASKED)]:
        try:
            with open_image(image) as source:
                votes[_suited(source)] += 1
        except SpecksError:
            continue
    return votes.most_common(1)[0][0] if votes else Intensity()


def _suited(source: Source) -> Intensity:
    if source.hounsfield and (source.modality == "CT" or source.extremes[0] < -800):
        return Intensity("window")
    # These have no fixed scale: the same tissue takes other values in the next scan.
    if source.from_scanner and source.dtype.itemsize > 1 and source.modality in (None, "MR", "PT", "NM"):
        return Intensity("percentile")
    return Intensity()


def depth_holding(highest: float) -> int:
    """Return the bit depth that a brightest value points to. Under 12 bits it must be nearly full, or is just dark."""
    for bits in (8, 10):
        if 0.875 * 2**bits <= highest < 2**bits:
            return bits
    return 12 if highest < 2**12 else 14 if highest < 2**14 else 16
