"""Score one or two prediction sources on the same images and classes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from specks.core.dataset import SPLITS, Dataset, Sample
from specks.core.errors import SpecksError
from specks.core.objects import UNCLASSIFIED, Objects
from specks.core.parallel import share_cores
from specks.core.progress import Progress
from specks.evaluation import leaks
from specks.evaluation.dots import sized_for, with_dots
from specks.evaluation.results import Evaluation, Section
from specks.evaluation.sources import PredictionSource, Scored, load_sources
from specks.evaluation.sperm_labels import head_boxes
from specks.evaluation.sperm_scoring import SpermScorer
from specks.evaluation.stages import StageScorer
from specks.images import ImageReader
from specks.inference.detection import RANKING_FLOOR
from specks.inference.pipeline import Pipeline, PipelineOptions
from specks.inference.runtime import choose_runtime
from specks.labels import LabelOptions
from specks.labels.names import split_named
from specks.metrics.boxes import BoxMetrics
from specks.metrics.masks import MaskMetrics, match_masks

Output = TypeVar("Output")


@dataclass(frozen=True, kw_only=True)
class EvaluationOptions(PipelineOptions):
    """What is scored, and how the models run."""

    split: str | None = None
    labels: LabelOptions = LabelOptions()
    classifier_only: bool = False
    """Score only the classes, of a classifier that was fitted anew on other images."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.split not in (None, "all", *SPLITS):
            raise SpecksError(f"--split is train, val, test or all, not {self.split!r}.")


def score(
    scored: Sequence[Scored], data: Sequence[Path] | Dataset, options: EvaluationOptions, progress: Progress
) -> list[Evaluation]:
    """Evaluate each of `scored`. An image that any of them cannot read is left out for all."""
    dataset, sources = load_sources(scored, data, options.labels, progress)
    roles = [leaks.find_roles(source.record, dataset) for source in sources]
    warnings: list[str] = []
    split, samples = _choose(dataset, sources, roles, options.split, warnings)
    reader, parts = options.labels.reader(dataset), dataset.parts()
    classifies = all(source.model and source.model.card.renames for source in sources)
    if dataset.formats == ("folders",) and not classifies:
        raise SpecksError(
            "The only labels are folders' names, which do not say where objects are. Give boxes or masks."
        )
    crops = {name for name, part in parts.items() if classifies and part.is_crops}
    fields = [sample for sample in samples if sample.source not in crops and not options.classifier_only]
    labelled = replace(dataset, samples=tuple(fields))
    if any(source.is_sperm for source in sources):
        labelled, sources = head_boxes(labelled), [source.relabelled(head_boxes) for source in sources]
    named = {*labelled.classes, *(name for one in sources for name in one.classes)}
    dotted = partial(with_dots, scored=named - set(options.labels.ignore))
    labelled, sources = dotted(labelled), [source.relabelled(dotted) for source in sources]
    classes = _classes(labelled, sources, options.labels, warnings) if fields else ()
    lost: dict[Sample, str] = {}

    def gather(task: str, images: Sequence[Sample], outputs: Iterable[Output | SpecksError]) -> dict[Sample, Output]:
        results = {}
        for done, (sample, output) in enumerate(zip(images, outputs, strict=True), 1):
            if isinstance(output, SpecksError):
                lost[sample] = str(output)
            else:
                results[sample] = output
            progress.update(task, done / len(images))
        return results

    runs, cores = [], share_cores(len(samples), max((one.width * one.height for one in samples), default=0))
    for source in sources:
        pipeline = Pipeline(source.model, options, *cores) if source.model else None
        staged = {}
        for name, part in parts.items():
            if pipeline and pipeline.stages and (own := [sample for sample in samples if sample.source == name]):
                scorer = (SpermScorer if source.is_sperm else StageScorer)(pipeline, part, options.classifier_only)
                warnings += scorer.check_names()
                if scorer.names or any(sample.objects.outlines.astype(bool).any() for sample in own):
                    staged[name] = scorer, gather("Scoring objects", own, scorer.run(own, reader))
        runs.append((gather("Scoring", fields, _find(source, pipeline, fields, reader)), staged))
    failed = {sample.name: reason for sample, reason in lost.items()}
    if not (samples := [sample for sample in samples if sample not in lost]):
        raise SpecksError(f"No image of {split} could be scored. {next(iter(failed.values()))}")
    kept = {
        sample: replace(own, objects=_renumbered(own.objects, labelled.classes, classes))
        for sample, own in zip(fields, labelled.samples, strict=True)
        if sample not in lost
    }

    evaluations = []
    for source, known, (found, staged) in zip(sources, roles, runs, strict=True):
        boxes = _boxes(source, classes, {own: found[s] for s, own in kept.items()}, options.min_score) if kept else None
        sections = (_mask_sections(boxes) if boxes else {}) | {
            (name, kind): section
            for name, (scorer, terms) in staged.items()
            for kind, section in scorer.sections({s: one for s, one in terms.items() if s not in lost}).items()
        }
        own_reader = reader.under(source.model.card.intensity) if source.model else reader
        seen, flattered = dict.fromkeys(samples), list[str]()
        if source.record:
            seen = leaks.find_seen(samples, known, source.record, own_reader)
            flattered = leaks.leak_warnings(source.name if len(sources) > 1 else "The model", boxes, seen, known)
        facts, curve = _facts(source, data, options), source.record.curve if source.record else ()
        notes = list(dict.fromkeys(flattered + warnings))
        result = Evaluation(source.name, split, seen, boxes, sections, failed, notes, facts, own_reader, curve)
        groups = frozenset(sample.group for sample in (*known, *filter(seen.get, seen)))
        evaluations.append(replace(result, known_groups=groups if source.record else None))
    return evaluations


def _choose(
    dataset: Dataset,
    sources: Sequence[PredictionSource],
    roles: Sequence[leaks.Roles],
    split: str | None,
    warnings: list[str],
) -> tuple[str, list[Sample]]:
    """Return the split to score, and those of its images that every set of labels covers."""
    if not dataset.labelled():
        raise SpecksError("No image has labels. 'specks inspect' shows what was read.")
    label_sets = {source.name: _by_image(source.origin) for source in sources if isinstance(source.origin, Dataset)}
    if split is None and len(label_sets) == len(sources):
        split = "all"
    split, samples = leaks.choose_samples(dataset.labelled(), roles, split)
    present = {sample.source for sample in samples}
    if absent := [name for name in dataset.parts() if name not in present and not split_named(name)]:
        warnings.append(f"No image of {', '.join(absent)} is in {split}, so none was scored.")
    for name, objects in label_sets.items():
        covered = [sample for sample in samples if (sample.name, sample.frame) in objects]
        if not covered:
            raise SpecksError(f"{name} labels none of the {len(samples)} images of {split}. Try --split all.")
        if len(covered) < len(samples):
            warnings.append(
                f"{name} has no labels for {len(samples) - len(covered)} of {len(samples)} images, which are "
                "left out. If that means that it found nothing, pass --missing-labels negative."
            )
        samples = covered
    return split, samples


def _classes(
    dataset: Dataset, sources: Sequence[PredictionSource], options: LabelOptions, warnings: list[str]
) -> tuple[str, ...]:
    """Return the classes that every model knows or, between sets of labels, those of any."""
    samples = dataset.samples
    present = [dataset.classes[label] for label in np.unique(Objects.join([s.objects for s in samples]).classes)]
    for source in sources:
        if present and source.classes and (_numbers(present, source.classes) < 0).all():
            raise SpecksError(
                f"The labels ({', '.join(present)}) share no class with {source.name} ({', '.join(source.classes)}). "
                "Match them with --rename OLD=NEW or --one-class NAME."
            )
    models = [source for source in sources if source.model]
    classes = list(models[0].classes if models else dataset.classes)
    for source in sources:
        if source.model:
            classes = [name for name in classes if _numbers([name], source.classes)[0] >= 0]
        elif not models:
            classes += [name for name in source.classes if _numbers([name], classes)[0] < 0]
    if UNCLASSIFIED not in classes and any(UNCLASSIFIED in source.classes for source in sources):
        classes.append(UNCLASSIFIED)
    set_aside = {name.casefold() for name in (*options.ignore, *options.drop)}
    classes = [name for name in classes if name.casefold() not in set_aside]
    if not classes:
        raise SpecksError("No class is left to score. The models must share one, which is not ignored or dropped.")
    if unknown := [name for name, number in zip(present, _numbers(present, classes), strict=True) if number < 0]:
        who = "The model has" if len(models) == 1 else "One of the models has"
        warnings.append(f"{who} no class {', '.join(unknown)}. Those labels count as background.")
    return tuple(classes)


def _by_image(dataset: Dataset) -> dict[tuple[str, int], Objects]:
    return {(sample.name, sample.frame): sample.objects for sample in dataset.labelled()}


def _find(
    source: PredictionSource, pipeline: Pipeline | None, samples: Sequence[Sample], reader: ImageReader
) -> Iterator[Objects | SpecksError]:
    """Yield a source's objects in each image, down to a score far below the thresholds."""
    if isinstance(source.origin, Dataset):
        objects = _by_image(source.origin)
        yield from (objects[sample.name, sample.frame] for sample in samples)
    for one in pipeline.run_samples(samples, reader, RANKING_FLOOR) if pipeline else ():
        if isinstance(one, SpecksError):
            yield one
        else:
            yield one.ranked.with_columns(classes=None, probabilities=None) if source.is_sperm else one.ranked


def _boxes(
    source: PredictionSource, classes: tuple[str, ...], found: dict[Sample, Objects], min_score: float | None
) -> BoxMetrics:
    objects = [sized_for(sample, _renumbered(one, source.classes, classes)) for sample, one in found.items()]
    cutoffs = source.model.card.cutoffs(min_score) if source.model else np.full(len(source.classes), min_score or 0.0)
    thresholds = np.tile(np.append(cutoffs, 0)[_numbers(classes, source.classes)], (len(found), 1))
    ranked = source.model is not None or len(np.unique(Objects.join(objects).scores)) > 1
    return BoxMetrics(list(found), classes, objects, thresholds, ranked)


def _mask_sections(boxes: BoxMetrics) -> dict[tuple[str, str], Section]:
    """Score the counted objects' outlines in each DATA whose labels have some. Images with only boxes take no part."""
    if not any(found.outlines.astype(bool).any() for found in boxes.found):
        return {}
    parts = defaultdict(list)
    for image, sample in enumerate(boxes.samples):
        if sample.objects.outlines.astype(bool).any() or not len(sample.objects):
            parts[sample.source].append(image)
    sections: dict[tuple[str, str], Section] = {}
    for name, images in parts.items():
        if any(len(boxes.samples[image].objects) for image in images):
            matches = [match_masks(boxes.samples[image], boxes.counted(image)) for image in images]
            sections[name, "masks"] = MaskMetrics([boxes.samples[image] for image in images], matches)
    return sections


def _numbers(names: Sequence[str], known: Sequence[str]) -> np.ndarray:
    """Return the index in `known` of each name, in any letter case, or -1."""
    numbers = {name.casefold(): number for number, name in enumerate(known)} | {n: i for i, n in enumerate(known)}
    return np.array([numbers.get(name, numbers.get(name.casefold(), -1)) for name in names], int)


def _renumbered(objects: Objects, names: Sequence[str], known: Sequence[str]) -> Objects:
    """Number classes and their probabilities as in `known`. Objects of any other class are dropped."""
    table = objects.probabilities
    if table.size:
        table = np.pad(table, ((0, 0), (0, 1)))[:, _numbers(known, names[: table.shape[1]])]
    objects = replace(objects, classes=_numbers(names, known)[objects.classes], probabilities=table)
    return objects[objects.classes >= 0]


def _facts(source: PredictionSource, data: Sequence[Path] | Dataset, options: EvaluationOptions) -> dict[str, str]:
    facts, paths = {"Labels scored": source.name}, [] if isinstance(data, Dataset) else data
    if source.model:
        card, record = source.model.card, source.record
        facts = {
            "Model": f"{source.name} ({card.arch}, {card.parameters:,} parameters)",
            "Training": f"{record.steps:,} steps in {record.seconds:,.0f} s on {record.device}" if record else "",
            "Training data": card.credit,
            "Images seen in training": "looked for" if record else "not known, as the model has no training.json",
            "Runtime": choose_runtime(source.model, options.runtime),
            "Thresholds": "stored in the model",
        }
    facts |= {"Thresholds": f"{options.min_score:g}, set by --min-score"} if options.min_score is not None else {}
    facts |= {
        "Scored against": ", ".join(path.resolve().name for path in paths),
        "Label options": " ".join(_spelt(options.labels)),
        "Scale factor": f"{options.scale:g}" if options.scale else "",
    }
    return {name: value for name, value in facts.items() if value}


def _spelt(options: LabelOptions) -> Iterator[str]:
    """Yield the options that differ from the defaults, as they are typed."""
    for name, value in vars(options).items():
        if value != getattr(LabelOptions(), name):
            for one in value if isinstance(value, tuple) else [value]:
                yield f"--{name.replace('_', '-')}" + ("" if one is True else f" {getattr(one, 'name', one)}")
