"""Score one or two entrants on the same images and classes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from specks.core.dataset import SPLITS, Dataset, Sample
from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.core.output import check_destination, staged
from specks.core.progress import Progress
from specks.evaluation.results import Comparison, Evaluation, Seen
from specks.images import ImageReader
from specks.inference.model import Model
from specks.inference.pipeline import PipelineOptions
from specks.labels import LabelOptions
from specks.metrics.trial import Trial
from specks.verbs import held_out
from specks.verbs.entrants import Entrant, LabelEntrant, ModelEntrant, enter
from specks.verbs.inputs import Paths, as_paths, check_score, say_notes


@dataclass(frozen=True)
class Terms:
    """What is scored, and how."""

    split: str | None = None
    min_score: float | None = None
    scale: float = 1.0
    labels: LabelOptions = LabelOptions()
    runtime: str | None = None

    def __post_init__(self) -> None:
        check_score(self.min_score)
        if self.split not in (None, "all", *SPLITS):
            raise SpecksError(f"--split is train, val, test or all, not {self.split!r}.")


def check_out(out: str | Path | None, overwrite: bool, *inputs: object) -> None:
    """Of `inputs`, models and paths are kept from harm."""
    if out is not None:
        folders = (one.folder if isinstance(one, Model) else one for one in inputs)
        check_destination(
            Path(out), "evaluation", overwrite=overwrite, inputs=[f for f in folders if isinstance(f, Path)]
        )


def data_paths(data: Paths | Dataset) -> list[Path]:
    return [] if isinstance(data, Dataset) else as_paths(data)


def write(result: Evaluation | Comparison, out: str | Path | None, overwrite: bool, progress: Progress) -> None:
    if out is not None:
        from specks.reports.evaluation_page import write_evaluation  # loads Matplotlib

        progress.update("Drawing the page", 0)
        with staged(Path(out), "evaluation", overwrite=overwrite) as folder:
            write_evaluation(folder, result)


def score_together(
    sources: Sequence[Model | Path | Dataset], data: Paths | Dataset, terms: Terms, progress: Progress
) -> list[Evaluation]:
    paths = data_paths(data)
    dataset, entrants, others = enter(
        sources, data if isinstance(data, Dataset) else paths, terms.labels, terms.runtime
    )
    say_notes(dict.fromkeys(note for one in (dataset, *others) for note in one.notes), progress)
    warnings: list[str] = []
    known = [held_out.roles(e.record, dataset) if isinstance(e, ModelEntrant) else {} for e in entrants]
    split, samples = _samples(dataset, entrants, known, terms.split, warnings)
    classes = _classes(dataset, samples, entrants, terms.labels, warnings)
    reader = terms.labels.reader(dataset)
    found, failed = _find(
        entrants, samples, reader, PipelineOptions(min_score=terms.min_score, scale=terms.scale), progress
    )
    if not found:
        raise SpecksError(f"No image of {split} could be scored. {next(iter(failed.values()))}")
    labelled = [replace(sample, objects=_renumbered(sample.objects, dataset.classes, classes)) for sample in found]

    evaluations = []
    for place, (entrant, roles) in enumerate(zip(entrants, known, strict=True)):
        objects = [_renumbered(both[place], entrant.classes, classes) for both in found.values()]
        cutoffs = np.append(entrant.cutoffs(terms.min_score), 0)[_numbers(classes, entrant.classes)]
        ranked = isinstance(entrant, ModelEntrant) or len(np.unique(Objects.join(objects).scores)) > 1
        trial = Trial(classes, labelled, objects, np.tile(cutoffs, (len(labelled), 1)), ranked)
        seen: list[Seen | None] = [None] * len(labelled)
        record = entrant.record if isinstance(entrant, ModelEntrant) else None
        viewer = reader.under(entrant.model.card.intensity) if isinstance(entrant, ModelEntrant) else reader
        if record:
            seen = held_out.find_seen(list(found), roles, record, viewer)
        leaks = held_out.leak_warnings(entrant.name if len(entrants) > 1 else "The model", trial, seen, roles)
        facts, curve = _facts(entrant, paths, terms), record.curve if record else ()
        evaluations.append(Evaluation(entrant.name, split, trial, seen, failed, leaks + warnings, facts, viewer, curve))
    return evaluations


def _samples(
    dataset: Dataset,
    entrants: Sequence[Entrant],
    known: Sequence[held_out.Roles],
    split: str | None,
    warnings: list[str],
) -> tuple[str, list[Sample]]:
    if not dataset.labelled():
        raise SpecksError("No image has labels. 'specks inspect' shows what was read.")
    if dataset.formats == ("folders",):
        raise SpecksError(
            "The only labels are folders' names, which do not say where objects are. Give boxes or masks."
        )
    readers = [entrant for entrant in entrants if isinstance(entrant, LabelEntrant)]
    if split is None and len(readers) == len(entrants):
        split = "all"
    split, samples = held_out.choose_samples(dataset.labelled(), known, split)
    for reader in readers:
        covered = [sample for sample in samples if reader.covers(sample)]
        if not covered:
            raise SpecksError(f"{reader.name} labels none of the {len(samples)} images of {split}. Try --split all.")
        if len(covered) < len(samples):
            warnings.append(
                f"{reader.name} has no labels for {len(samples) - len(covered)} of {len(samples)} images, which are "
                "left out. If that means that it found nothing, pass --missing-labels negative."
            )
        samples = covered
    return split, samples


def _classes(
    dataset: Dataset, samples: Sequence[Sample], entrants: Sequence[Entrant], options: LabelOptions, warnings: list[str]
) -> tuple[str, ...]:
    """Those that every model knows. Between sets of labels, those of any."""
    present = [dataset.classes[label] for label in np.unique(Objects.join([s.objects for s in samples]).classes)]
    for entrant in entrants:
        if present and entrant.classes and (_numbers(present, entrant.classes) < 0).all():
            raise SpecksError(
                f"The labels ({', '.join(present)}) share no class with {entrant.name} ({', '.join(entrant.classes)}). "
                "Match them with --rename OLD=NEW or --one-class NAME."
            )
    models = [entrant for entrant in entrants if isinstance(entrant, ModelEntrant)]
    classes = list(models[0].classes if models else dataset.classes)
    for entrant in entrants:
        if isinstance(entrant, ModelEntrant):
            classes = [name for name in classes if _numbers([name], entrant.classes)[0] >= 0]
        elif not models:
            classes += [name for name in entrant.classes if _numbers([name], classes)[0] < 0]
    set_aside = {name.casefold() for name in (*options.ignore, *options.drop)}
    classes = [name for name in classes if name.casefold() not in set_aside]
    if not classes:
        raise SpecksError("No class is left to score. The models must share one, which is not ignored or dropped.")
    if unknown := [name for name, number in zip(present, _numbers(present, classes), strict=True) if number < 0]:
        who = "The model has" if len(models) == 1 else "One of the models has"
        warnings.append(f"{who} no class {', '.join(unknown)}. Those labels count as background.")
    return tuple(classes)


def _find(
    entrants: Sequence[Entrant],
    samples: Sequence[Sample],
    reader: ImageReader,
    options: PipelineOptions,
    progress: Progress,
) -> tuple[dict[Sample, list[Objects]], dict[str, str]]:
    """What each entrant found in the samples that all could read, and why the others failed."""
    found: dict[Sample, list[Objects]] = {sample: [] for sample in samples}
    failed = {}
    for place, entrant in enumerate(entrants):
        for done, (sample, objects) in enumerate(zip(samples, entrant.find(samples, reader, options), strict=True)):
            if isinstance(objects, SpecksError):
                failed[sample.name] = str(objects)
            else:
                found[sample].append(objects)
            progress.update("Scoring", (place + (done + 1) / len(samples)) / len(entrants))
    return {sample: both for sample, both in found.items() if len(both) == len(entrants)}, failed


def _numbers(names: Sequence[str], known: Sequence[str]) -> np.ndarray:
    """The index in `known` of each name, in any letter case, or -1."""
    numbers = {name.casefold(): number for number, name in enumerate(known)} | {n: i for i, n in enumerate(known)}
    return np.array([numbers.get(name, numbers.get(name.casefold(), -1)) for name in names], int)


def _renumbered(objects: Objects, names: Sequence[str], known: Sequence[str]) -> Objects:
    objects = replace(objects, classes=_numbers(names, known)[objects.classes])
    return objects[objects.classes >= 0]


def _facts(entrant: Entrant, paths: Sequence[Path], terms: Terms) -> dict[str, str]:
    facts = {"Labels scored": entrant.name}
    if isinstance(entrant, ModelEntrant):
        card, record = entrant.model.card, entrant.record
        facts = {
            "Model": f"{entrant.name} ({card.arch}, {card.parameters:,} parameters)",
            "Training": f"{record.steps:,} steps in {record.seconds:,.0f} s on {record.device}" if record else "",
            "Training data": card.credit,
            "Images seen in training": "looked for" if record else "not known, as the model has no training.json",
            "Runtime": entrant.engine,
            "Thresholds": "stored in the model",
        }
    facts |= {"Thresholds": f"{terms.min_score:g}, set by --min-score"} if terms.min_score is not None else {}
    facts |= {
        "Scored against": ", ".join(path.resolve().name for path in paths),
        "Label options": " ".join(_spelt(terms.labels)),
        "Scale factor": f"{terms.scale:g}" if terms.scale != 1 else "",
    }
    return {name: value for name, value in facts.items() if value}


def _spelt(options: LabelOptions) -> Iterator[str]:
    """Those that differ from the defaults, as they are typed."""
    for name, value in vars(options).items():
        if value != getattr(LabelOptions(), name):
            for one in value if isinstance(value, tuple) else [value]:
                yield f"--{name.replace('_', '-')}" + ("" if one is True else f" {getattr(one, 'name', one)}")
