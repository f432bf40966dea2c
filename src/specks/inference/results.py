"""A results folder, and `run.json`: the record of what made it."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from specks.core.output import cell_text
from specks.inference.card import FORMAT_VERSION, Card, Stored
from specks.inference.reading import Reading
from specks.inference.tables import FINDINGS, IMAGES, OBJECTS

RUN, PAGE = "run.json", "report.html"


class RunRecord(Stored):
    format_version: int = FORMAT_VERSION
    specks_version: str
    created: str
    model_name: str
    model: Card
    """A copy of model.json, so that the results can be read without the model."""
    inputs: tuple[str, ...]
    reading: Reading
    min_score: float | None
    runtime: str
    seconds: float
    images: int
    failed: dict[str, str]
    """The reason for each image that failed."""
    counts: dict[str, int]
    findings: int | None
    """None where no input was a volume."""
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class Results:
    """The tables are read from disk row by row, with every cell as text."""

    folder: Path
    run: RunRecord

    @property
    def counts(self) -> dict[str, int]:
        return self.run.counts

    @property
    def failed(self) -> dict[str, str]:
        return self.run.failed

    @property
    def page(self) -> Path:
        return self.folder / PAGE

    def objects(self) -> Iterator[dict[str, str]]:
        return self._rows(OBJECTS)

    def images(self) -> Iterator[dict[str, str]]:
        return self._rows(IMAGES)

    def findings(self) -> Iterator[dict[str, str]]:
        return iter(()) if self.run.findings is None else self._rows(FINDINGS)

    def _rows(self, table: str) -> Iterator[dict[str, str]]:
        with (self.folder / table).open(newline="", encoding="utf-8") as file:
            for row in csv.DictReader(file):
                for column in row.keys() & {"image", "volume"}:
                    row[column] = row[column].removeprefix("./")
                for column in row.keys() & {"class", "reason"}:
                    row[column] = cell_text(row[column])
                yield row
