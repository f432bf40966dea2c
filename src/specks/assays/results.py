"""What an assay gives."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from specks.assays.specimens import CheckState, Specimen
from specks.assays.tally import Tally

if TYPE_CHECKING:
    from specks.assays.motility import Motility
    from specks.assays.sizes import Histogram

Status = Literal["ok", "unchecked", "doubtful", "incomplete"]
FINDINGS, NOT_ASSESSED = "findings", "not assessed"
"""Units that stand for no quantity."""
OF_CLASSES = {
    "not-trained": "The model was shown no {}, so only a check can count them.",
    "wide-interval": "The count of {} is still too uncertain to use. Press Check more in 'specks review'.",
}
"""The flags that a row has by itself, and their notes. Any other is the whole specimen's."""
_LARGE = (1e12, " trillion"), (1e9, " billion"), (1e6, " million")


class Remark(NamedTuple):
    """A note on a result."""

    flag: str
    """A short stable key for specimens.csv. Empty for a mere remark. `status.DOUBTS` lists those that cast doubt."""
    text: str


@dataclass(frozen=True)
class ResultRow:
    """One class of one specimen, in one unit. What is not known is None, and never zero."""

    name: str
    count: float | None
    """The best estimate of the objects in these images. It is a whole number, unless it is the mean of a frame."""
    unit: str
    value: float | None = None
    low: float | None = None
    high: float | None = None
    band: str = ""
    bands_spanned: tuple[str, ...] = ()
    """The bands of `low` and `high`, where they differ."""
    expected_false: float | None = None
    flags: tuple[str, ...] = ()
    status: Status = "ok"
    recall: float | None = None
    validated: int | None = None
    """The model's recall of this class in validation, and the number of objects that it was measured on."""
    found: float | None = None
    """The model's own count."""
    count_low: float | None = None
    count_high: float | None = None
    """The 95% interval of `count`. `low` and `high` add the chance in which part of the specimen was imaged."""

    @property
    def text(self) -> str:
        """The result as a phrase, with values from 1,000 to 9,999 in full."""
        return self.in_words(lambda value: f"{value:,.0f}" if 1000 <= value < 9999.5 else figure(value))

    def in_words(self, form: Callable[[float], str]) -> str:
        """Return the result as a phrase, with each number in some `form`."""
        if self.value is None:
            return NOT_ASSESSED if self.unit == NOT_ASSESSED else "no result"
        unit = "" if self.unit == FINDINGS else self.unit if self.unit.startswith("%") else f" {self.unit}"
        if not self.count:
            return f"none seen, up to {form(self.high)}{unit or ' missed'}" if self.high else "none seen"
        value, interval = f"{form(self.value)}{unit}" if unit else plural(self.count, "finding"), self.interval(form)
        return f"{value} ({interval})" if interval else value

    def interval(self, form: Callable[[float], str]) -> str:
        """Return its limits in words, or nothing where it has none or is exact."""
        if self.high is None:
            return f"at least {form(self.low)}" if self.low else ""
        low = round(self.low or 0, 2) if self.high >= 1 else self.low or 0  # Further digits would mean nothing.
        return "" if self.low == self.high else f"{form(low)} to {form(self.high)}"


@dataclass(frozen=True)
class Replicates:
    """The two replicates that differ most in one class, against what chance allows. All in percentage points."""

    name: str
    shares: Mapping[str, float]
    difference: float
    allowed: float

    @property
    def agree(self) -> bool:
        return self.difference <= self.allowed


@dataclass(frozen=True, eq=False)
class Result:
    """One specimen's result."""

    specimen: Specimen
    tally: Tally
    factors: Mapping[str, float | None]
    """For each unit, what one counted object is worth. None where no value can be given."""
    working: str = ""
    """The arithmetic in words, with the quantities that went into it."""
    notes: Sequence[Remark] = ()
    area: float | None = None
    """In mm2, where it is known and the assay uses it."""
    by_area: bool = True
    """Whether the result rests on what was examined, and not on a factor for a whole grid."""
    share_unit: str = ""
    in_shares: Sequence[int] = ()
    """The classes among which shares are taken, where there is a `share_unit`."""
    replicates: tuple[Replicates, ...] = ()
    motility: "Motility | None" = None
    rows: tuple[ResultRow, ...] = ()
    status: Status = "ok"
    """The worst of its rows'."""
    sizes: tuple[np.ndarray, ...] = ()
    """For each field, (N, 2) lengths and widths in pixels. NaN for what was not measured."""
    histograms: "Mapping[int, Histogram]" = field(default_factory=dict)
    """The size classes of each class that was measured."""
    regions: "Mapping[str, Result]" = field(default_factory=dict)

    @property
    def check(self) -> CheckState:
        return self.specimen.checked

    @property
    def factor(self) -> float | None:
        """What one counted object is worth in the first unit."""
        return next(iter(self.factors.values()), None)

    @property
    def by_class(self) -> list[list[ResultRow]]:
        """For each class, its row in each unit."""
        return [list(rows) for _, rows in groupby(self.rows, lambda row: row.name)]

    @property
    def firsts(self) -> list[ResultRow]:
        """For each class, its row in the first unit."""
        return [rows[0] for rows in self.by_class]

    @property
    def flags(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(note.flag for note in self.notes if note.flag and note.flag not in OF_CLASSES))


def rounded(value: float) -> float:
    """Round to the three significant figures that are printed."""
    return float(f"{value:.3g}")


def figure(value: float | None) -> str:
    """Format to three significant figures, such as 0.0412, 1,960 or 140 million."""
    if value is None:
        return "\N{EN DASH}"
    size, word = next((one for one in _LARGE if rounded(abs(value)) >= one[0]), (1, ""))
    shown = rounded(value / size)
    return (f"{shown:,.0f}" if abs(shown) >= 100 else np.format_float_positional(shown, trim="-")) + word


def number(count: float | None) -> str:
    """Format a count in full, or as a `figure` if it is the mean of a frame."""
    return f"{count:,.0f}" if count is not None and count == round(count) else figure(count)


def plural(count: float, noun: str) -> str:
    return f"{number(count)} {noun}{'' if count == 1 else 's'}"
