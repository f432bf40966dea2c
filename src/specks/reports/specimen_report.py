"""A finished report, as its tables and its page are given it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from specks.assays.methods import ASSAYS
from specks.assays.positive import Staining
from specks.assays.quantities import option_for
from specks.assays.reduction import Reduction, VerdictLimits
from specks.assays.results import Result
from specks.assays.sources import AssayInput, given_options
from specks.assays.summaries import Flock, ManualAgreement
from specks.core.version import __version__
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
    staining: Staining | None
    in_full: bool
    """Whether counted.csv has every measure."""

    @property
    def page(self) -> Path:
        return self.folder / PAGE

    @property
    def complete(self) -> bool:
        return all(result.specimen.complete for result in self.results)

    def setup(self, result: Result) -> dict[Fact, int]:
        """Return each fact that a specimen's result rests on, and how many of its images it holds for."""
        return result.specimen.facts(ASSAYS[self.assay].in_fields)


def facts(source: AssayInput, results: Sequence[Result], settings: Mapping[str, object]) -> dict[str, str]:
    """Return the facts at the foot of a report. `settings` are the options that bear on it, as they were given."""
    sizes = {one.sample.pixel_size for result in results for one in result.specimen.read}
    known = sorted(filter(None, sizes))
    span = " to ".join(dict.fromkeys(f"{size:g}" for size in known[:1] + known[-1:]))
    stated = {
        **_source_facts(source, settings["min_score"] is not None),
        "Pixel size": f"{span} µm{', where known' if None in sizes else ''}" if known else "not known",
        "Review": source.review or "none",
        "Settings": " ".join(_as_typed({**settings, **given_options(source.options)})) or "the defaults",
        "Made": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC, by specks {__version__}",
    }
    return {name: value for name, value in stated.items() if value}


def _source_facts(source: AssayInput, has_min_score: bool) -> dict[str, str]:
    if not (run := source.run):
        kind = "a model's predictions, as their scores show" if source.counting.by_model else "labels, with no model"
        return {"Counts from": f"{kind} ({', '.join(source.formats)})"}
    origin = "set by --min-score" if has_min_score else "stored in the model"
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
