"""Which of a specimen's objects a result takes in, by filters on their measures."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from specks.core.errors import SpecksError
from specks.results.fields import Field
from specks.results.tables import measure_columns


def parse_measure(option: str, text: str, example: str) -> tuple[str, list[float]]:
    """Read NAME=NUMBER,NUMBER,... in rising order. A number that is left out is NaN."""
    name, _, rest = text.rpartition("=")
    try:
        numbers = [float(number.strip() or "nan") for number in rest.split(",")]
    except ValueError:
        numbers = []
    given = [number for number in numbers if not math.isnan(number)]
    if not (name.strip() and given and np.isfinite(given).all() and given == sorted(set(given))):
        raise SpecksError(f"{option} takes a measure and rising numbers, such as {example}, and not '{text}'.")
    return name.strip(), numbers


def values_of(field: Field, name: str) -> np.ndarray:
    """Return one measure of a field's objects, with NaN for those that lack it."""
    if not len(field.objects):
        return np.zeros(0)
    columns = measure_columns(field)
    if (key := next((key for key in columns if key.casefold() == name.casefold()), None)) is None:
        raise SpecksError(f"{field.name} has no measure called {name}. Choose from {', '.join(columns)}.")
    if re.search("_um2?$", key) and not field.sample.pixel_size:
        raise SpecksError(f"{key} needs a pixel size, and {field.name} has none. Give --pixel-size, or use pixels.")
    return columns[key]


def check_measured(values: np.ndarray, name: str) -> None:
    """Refuse to go by a measure that none of some objects has."""
    if len(values) and np.isnan(values).all():
        raise SpecksError(f"No object has a value of {name}, which needs an outline. Predict again, with outlines.")


@dataclass(frozen=True)
class Filter:
    """Passes the objects whose measure is from `low` to `high`. A limit that is NaN is open."""

    measure: str
    low: float
    high: float

    @classmethod
    def parse(cls, text: str) -> Self:
        name, limits = parse_measure("--keep", text, "area_um2=20,200 or ratio=,1.5")
        if len(limits) != 2:
            raise SpecksError(f"--keep {text} needs a low and a high limit. For no high limit, end it with a comma.")
        return cls(name, *limits)

    def __str__(self) -> str:
        limits = (f"{word} {n:g}" for word, n in (("from", self.low), ("up to", self.high)) if not math.isnan(n))
        return " ".join([self.measure, *limits])

    def passes(self, field: Field) -> np.ndarray:
        """Return 1 or 0 for each object, or NaN where it lacks the measure."""
        values = values_of(field, self.measure)
        return np.where(np.isnan(values), np.nan, ~((values < self.low) | (values > self.high)))


@dataclass(frozen=True, eq=False)
class Selection:
    """What each object counts for. The tally and the spot check both weigh objects by it, so they always agree."""

    filters: tuple[Filter, ...] = ()
    share: float = 1
    """Of the measured objects that pass. One that was not measured, as one that the model missed, counts for this."""

    @classmethod
    def of(cls, filters: Sequence[Filter], fields: Sequence[Field]) -> Self:
        selection = cls(tuple(filters))
        passed = np.concatenate([np.zeros(0), *map(selection._passes, fields)])
        check_measured(passed, " and ".join(one.measure for one in filters))
        return replace(selection, share=float(np.nanmean(passed)) if len(passed) else 1)

    def weights(self, field: Field) -> np.ndarray:
        """Return what each of a field's objects counts for."""
        return np.nan_to_num(self._passes(field), nan=self.share) if self.filters else np.ones(len(field.objects))

    def _passes(self, field: Field) -> np.ndarray:
        return np.prod([one.passes(field) for one in self.filters], 0)
