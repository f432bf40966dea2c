"""Score a model against labels."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from specks.core.dataset import SPLITS, Dataset, Sample
from specks.core.errors import SpecksError
from specks.core.output import check_destination, staged
from specks.core.progress import SILENT, Progress
from specks.inference.finder import RANKING_FLOOR, Finder
from specks.inference.folder import GRAPH, RECORD, Model, open_model, read_stored
from specks.inference.record import Record, fingerprint
from specks.inference.runtime import OnnxNetwork
from specks.inference.streams import share_cores
from specks.labels import LabelOptions, load
from specks.metrics.matching import Matches, match
from specks.metrics.scores import Scores, outcome_counts, score
from specks.verbs.inputs import Paths, as_paths, check_score, reading_for, say_notes


@dataclass(frozen=True)
class ImageCount:
    image: str
    frame: int
    labelled: int
    found: int
    error: int


@dataclass(frozen=True)
class Evaluation:
    model: str
    split: str
    overall: Scores
    classes: dict[str, Scores]
    thresholds: dict[str, float]
    images: list[ImageCount]
    failed: dict[str, str]
    """Images that could not be read. They take no part in the scores."""
    warnings: list[str]
    samples: list[Sample] = field(repr=False)
    matches: Matches = field(repr=False)

    def to_json(self) -> dict[str, Any]:
        return {
            "model": self.model,
            "split": self.split,
            **asdict(self.overall),
            "classes": {name: {**asdict(s), "threshold": self.thresholds[name]} for name, s in self.classes.items()},
            "images": [asdict(image) for image in self.images],
            "failed": self.failed,
            "warnings": self.warnings,
        }


def evaluate(
    model: str | Path | Model,
    data: Paths | Dataset,
    *,
    split: str | None = None,
    out: str | Path | None = None,
    min_score: float | None = None,
    scale: float = 1.0,
    overwrite: bool = False,
    labels: LabelOptions = LabelOptions(),
    progress: Progress = SILENT,
) -> Evaluation:
    """Score `split`: train, val, test or all. By default it is test, or val where there is no test."""
    model = open_model(model)
    card = model.card
    check_score(min_score)
    paths = [] if isinstance(data, Dataset) else as_paths(data)
    if out is not None:
        check_destination(Path(out), overwrite=overwrite, inputs=[*paths, model.folder])
    dataset = data if isinstance(data, Dataset) else load(paths, labels)
    say_notes(dataset.notes, progress)
    warnings: list[str] = []
    split, samples = _choose_samples(model, dataset, split, warnings)
    samples = _in_model_classes(samples, dataset.classes, card.classes, warnings)

    streams, threads = share_cores(len(samples))
    finder = Finder(card, OnnxNetwork(model.folder / GRAPH, len(card.classes), threads))
    cutoffs = card.cutoffs(min_score)
    set_aside = {name.casefold() for name in (*labels.ignore, *labels.drop)}
    scored = np.array([name.casefold() not in set_aside for name in card.classes])
    reading, floor = reading_for(dataset, labels, scale), min(RANKING_FLOOR, cutoffs.min())
    read, found, failed = [], [], {}
    for sample, objects in zip(samples, finder.find_in_samples(samples, reading, streams, floor), strict=True):
        if isinstance(objects, SpecksError):
            failed[sample.name] = str(objects)
        else:
            read.append(sample)
            found.append(objects[scored[objects.classes]])
        progress.update("Scoring", (len(read) + len(failed)) / len(samples))
    if not read:
        raise SpecksError(f"No image of {split} could be scored. {next(iter(failed.values()))}")

    matches = match(read, found, len(card.classes))
    overall, by_class = score(matches, cutoffs)
    totals = zip(read, matches.true_counts.sum(1), np.sum(outcome_counts(matches, cutoffs), (0, 2)), strict=True)
    evaluation = Evaluation(
        model=model.name,
        split=split,
        overall=overall,
        classes={name: scores for name, scores, kept in zip(card.classes, by_class, scored, strict=True) if kept},
        thresholds=dict(zip(card.classes, cutoffs.tolist(), strict=True)),
        images=[ImageCount(s.name, s.frame, int(true), int(count), int(count - true)) for s, true, count in totals],
        failed=failed,
        warnings=warnings,
        samples=read,
        matches=matches,
    )
    if out is not None:
        with staged(Path(out), overwrite=overwrite) as folder:
            (folder / "evaluation.json").write_text(json.dumps(evaluation.to_json(), indent=1), encoding="utf-8")
    return evaluation


def _choose_samples(model: Model, dataset: Dataset, split: str | None, warnings: list[str]) -> tuple[str, list[Sample]]:
    """Where the data has no split, or `train` carved val from it, the model's own record says which image was where."""
    if split not in (None, "all", *SPLITS):
        raise SpecksError(f"--split is train, val, test or all, not {split!r}.")
    record = model.folder / RECORD
    images = read_stored(record, Record).images if record.is_file() else {}
    used = {mark: name for name in ("val", "train") for mark in images.get(name, ())}
    roles = {sample: used.get(fingerprint(sample)) for sample in dataset.labelled()}
    carved = not dataset.labelled("val")
    members: dict[str, list[Sample]] = {"test": [], "val": [], "train": [], "all": list(roles)}
    for sample, role in roles.items():
        place = "val" if carved and sample.split == "train" and role == "val" else sample.split or role or "test"
        members[place].append(sample)
    offered = [name for name, samples in members.items() if samples]
    if not offered:
        raise SpecksError("No image has labels. 'specks inspect' shows what was read.")
    if split is not None and split not in offered:
        raise SpecksError(f"The data has no {split} split. Choose from {', '.join(offered)}.")
    split = split or offered[0]
    for role, use in (("train", "was trained on"), ("val", "had its thresholds chosen on")):
        if seen := sum(roles[sample] == role for sample in members[split]):
            warnings.append(f"The model {use} {seen} of these {len(members[split])} images, so the scores flatter it.")
    return split, members[split]


def _in_model_classes(
    samples: list[Sample], names: Sequence[str], known: Sequence[str], warnings: list[str]
) -> list[Sample]:
    """Number the labels as the model does, by name."""
    numbers = {name.casefold(): number for number, name in enumerate(known)} | {n: i for i, n in enumerate(known)}
    table = np.array([numbers.get(name, numbers.get(name.casefold(), -1)) for name in names], int)
    present = sorted({int(label) for sample in samples for label in sample.objects.classes})
    if unknown := [names[label] for label in present if table[label] < 0]:
        if len(unknown) == len(present):
            raise SpecksError(
                f"The labels ({', '.join(unknown)}) share no class with the model ({', '.join(known)}). "
                "Match them with --rename OLD=NEW or --one-class NAME."
            )
        warnings.append(f"The model has no class {', '.join(unknown)}. Those labels count as background.")
    renumbered = [replace(s.objects, classes=table[s.objects.classes]) for s in samples]
    return [replace(s, objects=objects[objects.classes >= 0]) for s, objects in zip(samples, renumbered, strict=True)]
