"""What an assay gives."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal, NamedTuple

import numpy as np

from specks.assays.quantities import Edges
from specks.assays.specimens import Specimen
from specks.assays.tally import Tally
from specks.assays.uncertainty import Count
from specks.metrics.errors import ModelErrors

Status = Literal["ok", "doubtful", "incomplete"]
FINDINGS, NOT_ASSESSED = "findings", "not assessed"
"""Units that stand for no quantity."""


class Remark(NamedTuple):
    """A note on a result."""

    flag: str
    """A short stable key for specimens.csv. Empty for a mere remark. `status.DOUBTS` lists those that cast doubt."""
    text: str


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
    by_model: bool = False
    errors: ModelErrors | None = None
    """None where they were not measured at the thresholds in use."""
    members: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    """For each class of the report, the model's classes that it stands for."""
    false_rates: Mapping[str, float] = field(default_factory=dict)
    """The model's false positives per image in validation, for the classes where that is known."""
    untrained: frozenset[str] = frozenset()
    """Classes that the model was never shown, and so cannot have counted."""


@dataclass(frozen=True)
class ResultRow:
    """One class of one specimen, in one unit. What is not known is None, and never zero."""

    name: str
    count: float | None
    """A whole number, unless it is the mean of a frame."""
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

    @property
    def text(self) -> str:
        if self.value is None:
            return NOT_ASSESSED if self.unit == NOT_ASSESSED else "no result"
        if self.unit == FINDINGS:
            if not self.count:
                return f"none seen, up to {self.high:,.0f} missed" if self.high else "none seen"
            found = plural(self.count, "finding")
            return f"{found} ({figure(self.low)} to {figure(self.high)} real)" if self.low != self.high else found
        space = "" if self.unit.startswith("%") else " "
        if not self.count:
            return f"none seen, up to {figure(self.high)}{space}{self.unit}"
        return f"{figure(self.value)}{space}{self.unit} ({figure(self.low)} to {figure(self.high)})"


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
    counts: tuple[Count, ...] = ()
    """For each class."""
    rows: tuple[ResultRow, ...] = ()
    class_notes: tuple[Remark, ...] = ()
    """The rows' flags, in words."""
    status: Status = "ok"
    """The worst of its rows'."""
    sizes: tuple[np.ndarray, ...] = ()
    """For each field, (N, 2) lengths and widths in pixels. NaN for what was not measured."""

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


def figure(value: float | None) -> str:
    """Format to three significant digits, or as a whole number where that has more."""
    if not value:
        return "\N{EN DASH}" if value is None else "0"
    text = f"{value:,.{max(0, 2 - math.floor(math.log10(abs(value))))}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def plural(count: float, noun: str) -> str:
    return f"{figure(count)} {noun}{'' if count == 1 else 's'}"
