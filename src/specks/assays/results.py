"""What an assay gives."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from specks.assays.quantities import COUNTABLE, Edges
from specks.assays.specimens import CheckState, Specimen
from specks.assays.tally import Tally
from specks.metrics.errors import ModelErrors
from specks.sampling.estimate import Estimate

if TYPE_CHECKING:
    from specks.assays.motility import Motility

Status = Literal["ok", "unchecked", "doubtful", "incomplete"]
FINDINGS, NOT_ASSESSED = "findings", "not assessed"
"""Units that stand for no quantity."""
_LARGE = (1e12, " trillion"), (1e9, " billion"), (1e6, " million")


class Remark(NamedTuple):
    """A note on a result."""

    flag: str
    """A short stable key for specimens.csv. Empty for a mere remark. `status.DOUBTS` lists those that cast doubt."""
    text: str


class FalseAlarms(NamedTuple):
    """A class's false alarms among the unchecked objects of a specimen."""

    expected: float = 0
    """The mean for such images, which may be more than were found in these."""
    measured: int = 0
    """How many there were in validation."""


@dataclass(frozen=True)
class Band:
    """A lab's name for the results that lie above its previous band."""

    name: str
    up_to: float
    """Inclusive."""
    unit: str
    class_name: str | None = None
    """None is every class that has no bands of its own in this unit."""


@dataclass(frozen=True)
class Counting:
    """What holds for all the specimens of a report."""

    edges: Edges | None = None
    """None is two where the imaged area enters the result, and otherwise all."""
    bands: tuple[Band, ...] = ()
    countable: tuple[float, float] = COUNTABLE
    by_model: bool = False
    errors: ModelErrors | None = None
    """None where they were not measured at the thresholds in use."""
    members: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    """For each class of the report, the model's classes that it stands for."""
    false_rates: Mapping[str, float] = field(default_factory=dict)
    """The model's false positives per image in validation, for the classes where that is known."""
    margin: float = math.inf
    """How far a class's unchecked count may be off, as a share of all the objects, by held-out specimens."""
    untrained: frozenset[str] = frozenset()
    """Classes that the model was never shown, and so cannot have counted."""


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
    notes: tuple[Remark, ...] = ()
    area: float | None = None
    """In mm2, where it is known and the assay uses it."""
    by_area: bool = True
    """Whether the result rests on what was examined, and not on a factor for a whole grid."""
    share_unit: str = ""
    in_shares: tuple[int, ...] = ()
    """The classes among which shares are taken, where there is a `share_unit`."""
    replicates: tuple[Replicates, ...] = ()
    motility: "Motility | None" = None
    counts: tuple[Estimate, ...] = ()
    false_alarms: tuple[FalseAlarms, ...] = ()
    """Both for each class."""
    rows: tuple[ResultRow, ...] = ()
    class_notes: tuple[Remark, ...] = ()
    """The rows' flags, in words."""
    status: Status = "ok"
    """The worst of its rows'."""
    sizes: tuple[np.ndarray, ...] = ()
    """For each field, (N, 2) lengths and widths in pixels. NaN for what was not measured."""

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
    def flags(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(note.flag for note in self.notes if note.flag))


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
