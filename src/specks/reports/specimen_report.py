"""A finished report, as its tables and its page are given it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from specks.assays.analysis import AssayOptions
from specks.assays.methods import ASSAYS
from specks.assays.quantities import option_for
from specks.assays.reduction import Reduction, VerdictLimits
from specks.assays.results import Result
from specks.assays.sources import AssayInput, given_options
from specks.assays.summaries import Flock, ManualAgreement
from specks.core.version import __version__
from specks.labels import LabelOptions
from specks.reports.specimen_measures import MeasureSections
from specks.results.setup import Fact

PAGE = "report.html"


@dataclass(frozen=True, eq=False)
class Report:
    """Every figure of a report, and the folder that it was written to."""

    assay: str
    source: AssayInput
    results: tuple[Result, ...]
    flocks: list[Flock]
    reductions: list[Reduction]
    verdict_limits: VerdictLimits
    agreements: list[ManualAgreement]
    warnings: tuple[str, ...]
    folder: Path
    facts: Mapping[str, str]
    """The model, thresholds, settings and version that made it."""
    measures: MeasureSections

    @property
    def page(self) -> Path:
        return self.folder / PAGE

    @property
    def complete(self) -> bool:
        return all(result.specimen.complete for result in self.results)

    def setup(self, result: Result) -> dict[Fact, int]:
        """Return each fact that a specimen's result rests on, and how many of its images it holds for."""
        return result.specimen.facts(ASSAYS[self.assay].in_fields)


def facts(
    source: AssayInput,
    results: Sequence[Result],
    options: AssayOptions,
    labels: LabelOptions,
    min_score: float | None,
    others: Mapping[str, object],
) -> dict[str, str]:
    """Return the facts at the foot of a report. `others` are further options, as they were given."""
    sizes = {one.sample.pixel_size for result in results for one in result.specimen.read}
    known = sorted(filter(None, sizes))
    span = " to ".join(dict.fromkeys(f"{size:g}" for size in known[:1] + known[-1:]))
    settings = {
        **options.quantities.given(),
        **{name: path.name for name, path in (("sheet", options.sheet), ("bands", options.bands)) if path},
        **{"by": options.by, "edges": options.edges, "min_score": min_score},
        **others,
        **given_options(labels),
    }
    stated = {
        **_source_facts(source, min_score),
        "Pixel size": f"{span} µm{', where known' if None in sizes else ''}" if known else "not known",
        "Review": source.review or "none",
        "Settings": " ".join(_as_typed(settings)) or "the defaults",
        "Made": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC, by specks {__version__}",
    }
    return {name: value for name, value in stated.items() if value}


def _source_facts(source: AssayInput, min_score: float | None) -> dict[str, str]:
    if not (run := source.run):
        kind = "a model's predictions, as their scores show" if source.counting.by_model else "labels, with no model"
        return {"Counts from": f"{kind} ({', '.join(source.formats)})"}
    origin = "stored in the model" if min_score is None else "set by --min-score"
    scores = ", ".join(f"{name} {score:g}" for name, score in source.thresholds.items())
    return {
        "Model": f"{run.model_name} ({run.model.arch}, trained with specks {run.model.specks_version})",
        "Training data": run.model.credit,
        "Thresholds": "none: each image is one object" if run.centred else f"{scores}: {origin}",
        "Predicted": f"{run.created}, by specks {run.specks_version} on {run.runtime}",
    }


def _as_typed(settings: Mapping[str, object]) -> Iterator[str]:
    for name, given in settings.items():
        option = option_for(name)
        for value in given if isinstance(given, tuple) else (given,):
            if value is True:
                yield option
            elif value is not None and value is not False:
                yield f"{option} {value:g}" if isinstance(value, float) else f"{option} {value}"
