"""`evaluate` for a sperm-head model: each DATA is scored on what its labels allow."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from specks.core.dataset import SPLITS, Dataset, Sample
from specks.core.errors import SpecksError, require_training
from specks.core.output import check_destination, staged
from specks.core.parallel import in_order, share_cores
from specks.core.progress import SILENT, Progress
from specks.evaluation import sperm_scoring as scoring
from specks.evaluation.sperm_examples import SpermExample, with_head_boxes
from specks.evaluation.sperm_scoring import ClassScores, OutlineScores
from specks.evaluation.sperm_sets import HeadSet
from specks.inference.detection import RANKING_FLOOR
from specks.inference.model import Model
from specks.inference.pipeline import Pipeline, PipelineOptions
from specks.inference.record import fingerprint
from specks.inference.sperm.analyser import Analyser, SpermHead
from specks.inference.sperm.card import SpermCard, read_sperm_card
from specks.inference.sperm.runtime import open_analyser
from specks.labels import LabelOptions, splits
from specks.labels import sperm_names as names
from specks.metrics.classification import Classification
from specks.metrics.matching import match
from specks.metrics.scores import Scores, score
from specks.training.settings import Start
from specks.verbs.heads_train import load_sets
from specks.verbs.inputs import Paths, as_paths, check_score


@dataclass(frozen=True)
class SetScores:
    """None marks what the set's labels cannot tell."""

    data: str
    split: str
    images: int
    heads: int
    finding: Scores | None = None
    """Of heads in whole fields."""
    outlines: OutlineScores | None = None
    classes: ClassScores | None = None
    """With folds, over all of them."""
    turned: ClassScores | None = None
    """Under the paper's 20 rotations and shifts."""
    normal: Classification | None = None
    """Normal against any other class, among the labelled heads."""
    folds: tuple[float, ...] = ()
    """The accuracy of each."""


@dataclass(frozen=True)
class HeadsEvaluation:
    model: str
    sets: list[SetScores] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class FoldTraining:
    steps: int | None = None
    """Of each fold's classifier. The default is as many as the model's own had."""
    seed: int = 0
    device: str | None = None
    start: Start = Start()


def evaluate_heads(
    model: Model,
    data: Paths | Dataset,
    *,
    split: str | None = None,
    out: str | Path | None = None,
    min_score: float | None = None,
    scale: float = 1.0,
    folds: int | None = None,
    training: FoldTraining = FoldTraining(),
    overwrite: bool = False,
    labels: LabelOptions = LabelOptions(),
    progress: Progress = SILENT,
) -> HeadsEvaluation:
    """With `folds`, a new classifier is trained for each, on all the set's images unless a `split` is named."""
    card, result = read_sperm_card(model), HeadsEvaluation(model.name)
    check_score(min_score)
    if split not in (None, "all", *SPLITS):
        raise SpecksError(f"--split is train, val, test or all, not {split!r}.")
    if training.seed < 0 or (training.steps is not None and training.steps < 1):
        raise SpecksError("--seed must be 0 or more, and --steps above 0.")
    paths = [] if isinstance(data, Dataset) else as_paths(data)
    if out is not None:
        check_destination(Path(out), "evaluation", overwrite=overwrite, inputs=[*paths, model.folder])
    sets = load_sets(data if isinstance(data, Dataset) else paths, labels, progress, twins=folds is not None)
    if folds is not None and not any(part.names for part in sets.values()):
        raise SpecksError("--folds tests the classifier, and these labels give no head a class.")
    streams, threads = share_cores(sum(len(part.dataset.labelled()) for part in sets.values()))
    analyser = open_analyser(model.folder, card, threads)
    for title, part in sets.items():
        count = folds if part.names else None
        chosen, samples = _choose(part.dataset, card, split or ("all" if count is not None else None))
        if count is None and (seen := sum(fingerprint(sample) in card.trained_on for sample in samples)):
            result.warnings.append(f"The model was trained on {seen} of these {len(samples)} images of {title}.")
        examples, failed = part.read(samples, model.card.intensity, card.window, progress)
        result.failed.update(failed)
        if not (samples := [sample for sample in samples if sample.name not in failed]):
            raise SpecksError(f"No image of {title} could be scored. {next(iter(failed.values()))}")
        scores = SetScores(title, chosen, len(samples), len(examples))
        if count is not None:
            result.sets.append(_folded(scores, model, part, samples, examples, count, training, progress))
            continue
        if not part.crops:
            finding = _finding(model, part, samples, scale, min_score, progress)
            scores = replace(scores, finding=finding)
        result.sets.append(_scored(scores, analyser, card, part, examples, streams, result.warnings, progress))
    if out is not None:
        with staged(Path(out), "evaluation", overwrite=overwrite) as folder:
            (folder / "evaluation.json").write_text(json.dumps(result.to_json(), indent=1), encoding="utf-8")
    return result


def _choose(dataset: Dataset, card: SpermCard, split: str | None) -> tuple[str, list[Sample]]:
    """Where the data has no split, the images that the model was not trained on are the test."""
    trained_on = set(card.trained_on)
    members: dict[str, list[Sample]] = {"test": [], "val": [], "train": [], "all": dataset.labelled()}
    for sample in dataset.labelled():
        members[sample.split or ("train" if fingerprint(sample) in trained_on else "test")].append(sample)
    offered = [name for name, samples in members.items() if samples]
    if not offered:
        raise SpecksError("No image has labels. 'specks inspect' shows what was read.")
    if split is not None and split not in offered:
        raise SpecksError(f"The data has no {split} split. Choose from {', '.join(offered)}.")
    return split or offered[0], members[split or offered[0]]


def _finding(
    model: Model,
    part: HeadSet,
    samples: Sequence[Sample],
    zoom: float,
    min_score: float | None,
    progress: Progress,
) -> Scores:
    """Heads as `predict` gives them, of whatever class. Those too faint to count keep the detector's box."""
    pipeline = Pipeline(model, PipelineOptions(min_score=min_score, scale=zoom), *share_cores(len(samples)))
    found, cutoffs = [], pipeline.cutoffs
    for prediction in pipeline.run_samples(samples, part.reader, RANKING_FLOOR):
        if isinstance(prediction, SpecksError):
            raise prediction
        found.append(prediction.ranked.with_columns(classes=None))
        progress.update("Finding heads", len(found) / len(samples))
    return score(match([with_head_boxes(sample, part.dataset.classes) for sample in samples], found, 1), cutoffs)[0]


def _scored(
    scores: SetScores,
    analyser: Analyser,
    card: SpermCard,
    part: HeadSet,
    examples: Sequence[SpermExample],
    streams: int,
    warnings: list[str],
    progress: Progress,
) -> SetScores:
    known = [name for name in part.names if names.allowed(name, card.classes).any()]
    if unknown := [name for name in part.names if name not in known]:
        message = f"The model has no class {', '.join(unknown)}; it has {', '.join(card.classes)}."
        if part.crops and not known:
            raise SpecksError(f"{message} Match them with --rename OLD=NEW.")
        warnings.append(f"{message} Those heads' classes are not scored.")

    def work(item: tuple[int, SpermExample]) -> list[SpermHead | None]:
        number, example = item
        turns = part.crops and example.name in known
        return analyser.analyse([example.spot, *(scoring.turned(example.spot, number) if turns else ())])

    answers = []
    for answer in in_order(work, enumerate(examples), streams):
        answers.append(answer)
        progress.update("Scoring heads", len(answers) / len(examples))
    scores = replace(scores, outlines=scoring.score_outlines(examples, [answer[0] for answer in answers]))
    named = [(e.name, answer) for e, answer in zip(examples, answers, strict=True) if e.name in known and not e.cut]
    still = [(str(name), answer[0]) for name, answer in named]
    moved = [(str(name), head) for name, answer in named for head in answer[1:]]
    return replace(
        scores,
        classes=scoring.score_names(still, card.classes, known),
        turned=scoring.score_names(moved, card.classes, known),
        normal=scoring.score_normal(still, card.classes),
    )


def _folded(
    scores: SetScores,
    model: Model,
    part: HeadSet,
    samples: Sequence[Sample],
    examples: Sequence[SpermExample],
    count: int,
    training: FoldTraining,
    progress: Progress,
) -> SetScores:
    require_training("Cross-validation", "transformers")
    dealt = splits.folds(replace(part.dataset, samples=tuple(samples)), count, training.seed)

    from specks.training.sperm.folds import Front
    from specks.training.sperm.material import named

    classes, front = (
        names.classes_of([part.names]),
        Front.of(model, examples, training.start, training.device, progress),
    )
    front = replace(front, steps=training.steps or front.steps)
    posed, answers, accuracies = front.posed(named(examples)), [], []
    for number, fold in enumerate(dealt):
        progress.say(f"Fold {number + 1} of {count}.")
        held = {(sample.name, sample.frame) for sample in fold.labelled("test")}
        tested = np.array([e.sample is not None and (e.sample.name, e.sample.frame) in held for e in posed])
        train, test = ([posed[index] for index in np.flatnonzero(side)] for side in (~tested, tested))
        heads = front.taught(train, classes, count * training.seed + number, progress).analyse(
            [example.spot for example in test]
        )
        own = [(str(example.name), head) for example, head in zip(test, heads, strict=True)]
        if fold_scores := scoring.score_names(own, classes, part.names):
            accuracies.append(fold_scores.scores.accuracy)
        answers += own
    pooled = scoring.score_names(answers, classes, part.names)
    return replace(scores, classes=pooled, normal=scoring.score_normal(answers, classes), folds=tuple(accuracies))
