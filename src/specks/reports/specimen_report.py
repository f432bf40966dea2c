"""A finished report, as its tables and its page are given it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from specks.assays.results import Result
from specks.assays.sizes import Place, Size
from specks.assays.specimens import Specimen
from specks.assays.summaries import Flock, ManualAgreement
from specks.core.version import __version__
from specks.reports.specimen_sources import ReportInput

PAGE = "report.html"


@dataclass(frozen=True, eq=False)
class Report:
    folder: Path
    assay: str
    source: ReportInput
    results: tuple[Result, ...]
    sizes: tuple[Mapping[Place, Size], ...]
    """For each result."""
    flocks: tuple[Flock, ...]
    agreements: tuple[ManualAgreement, ...]
    facts: Mapping[str, str]
    """The model, thresholds, settings and version that made it."""
    warnings: tuple[str, ...]

    @property
    def page(self) -> Path:
        return self.folder / PAGE

    @property
    def complete(self) -> bool:
        return all(result.specimen.complete for result in self.results)


def facts(
    source: ReportInput, specimens: Sequence[Specimen], settings: Mapping[str, object], searched: bool
) -> dict[str, str]:
    """`settings` are by option; `searched` says whether overlaps were looked for."""
    sizes = {one.sample.pixel_size for specimen in specimens for one in specimen.read}
    known = sorted(filter(None, sizes))
    span = " to ".join(dict.fromkeys(f"{size:g}" for size in known[:1] + known[-1:]))
    stated = {
        **source.facts,
        "Pixel size": f"{span} µm{', where known' if None in sizes else ''}" if known else "not known",
        "Repeated fields": "looked for" if searched else "not looked for",
        "Review": source.review or "none",
        "Settings": " ".join(_as_typed(settings)) or "the defaults",
        "Made": f"{datetime.now(UTC).isoformat(timespec='seconds')}, by specks {__version__}",
    }
    return {name: value for name, value in stated.items() if value}


def _as_typed(settings: Mapping[str, object]) -> Iterator[str]:
    for option, given in settings.items():
        for value in given if isinstance(given, tuple) else (given,):
            if value is True:
                yield option
            elif value is not None and value is not False:
                yield f"{option} {value:g}" if isinstance(value, float) else f"{option} {value}"
