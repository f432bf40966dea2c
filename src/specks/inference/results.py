"""A results folder, and `run.json`: the record of what made it."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from specks.core.errors import SpecksError
from specks.core.output import cell_text
from specks.core.stored import FORMAT_VERSION, Stored, read_stored
from specks.images import ImageReader, find_images
from specks.inference import migration
from specks.inference.card import Card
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
    reader: ImageReader
    scale: float
    min_score: float | None
    centred: bool = False
    runtime: str
    seconds: float
    images: int
    failed: dict[str, str]
    """The reason for each image that failed."""
    counts: dict[str, int]
    findings: int | None
    """None where no input was a volume."""
    warnings: tuple[str, ...]
    scale_advice: str | None = None
    """The one of the warnings that says the objects are far from the size that the model knows."""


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

    def paths(self) -> dict[str, Path]:
        """The file of each image that is still where the run found it."""
        present = [path for path in map(Path, self.run.inputs) if path.exists()]
        return {file.name: file.path for file in find_images(present)}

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


def open_results(folder: str | Path) -> Results:
    folder = Path(folder)
    if not (folder / RUN).is_file():
        raise SpecksError(f"{folder} has no {RUN}, so it is not a folder that 'specks predict' wrote.")
    return Results(folder, read_stored(folder / RUN, RunRecord, migration.run))
