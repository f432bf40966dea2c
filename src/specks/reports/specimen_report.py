"""A finished report, as its tables and its page are given it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from specks.assays.results import Result
from specks.assays.sizes import Place, Size
from specks.assays.summaries import Agreement, Flock
from specks.reports.specimen_sources import Source

PAGE = "report.html"


@dataclass(frozen=True, eq=False)
class Report:
    folder: Path
    assay: str
    source: Source
    results: tuple[Result, ...]
    sizes: tuple[Mapping[Place, Size], ...]
    """For each result."""
    flocks: tuple[Flock, ...]
    agreements: tuple[Agreement, ...]
    facts: Mapping[str, str]
    """The model, thresholds, settings and version that made it."""
    warnings: tuple[str, ...]

    @property
    def page(self) -> Path:
        return self.folder / PAGE

    @property
    def complete(self) -> bool:
        return all(result.specimen.complete for result in self.results)
