"""Train a model for each fold of a data set, and score every image with the one that did not see it."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from specks.core.dataset import Dataset
from specks.core.errors import SpecksError, require_training
from specks.core.output import staged
from specks.core.progress import SILENT, Progress
from specks.evaluation.results import Evaluation
from specks.inference.card import SPERM_HEAD
from specks.inference.model import CARD, Model, bundled_names, open_model
from specks.labels import LabelOptions, load, splits
from specks.metrics.trial import Trial
from specks.reports.evaluation_page import write_evaluation
from specks.training.settings import Overrides, Start
from specks.verbs.inputs import Paths, say_notes, with_copies_grouped
from specks.verbs.scoring import Terms, check_out, data_paths, score_together
from specks.verbs.train import train

if TYPE_CHECKING:
    from specks.verbs.heads_evaluate import HeadsEvaluation


def cross_validate(
    arch: str | Path | Model,
    data: Paths | Dataset,
    *,
    out: str | Path | None = None,
    folds: int = 5,
    split: str | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    recipe: str = "planner",
    from_model: str | Path | Model | None = None,
    device: str | None = None,
    min_score: float | None = None,
    overwrite: bool = False,
    labels: LabelOptions = LabelOptions(),
    overrides: Overrides = Overrides(),
    start: Start = Start(),
    progress: Progress = SILENT,
) -> "Evaluation | HeadsEvaluation":
    """Write report.html, evaluation.json and the models fold-1, fold-2, ... to `out`. `minutes` is for each fold.

    All labelled images are dealt, or those of `split`. No patient, specimen or set of near-duplicates is divided.
    For sperm heads, `arch` is a trained model, which has a cross-validation of its own.
    """
    if isinstance(arch, Model) or (Path(arch) / CARD).is_file() or arch in bundled_names():
        model = open_model(arch)
        if model.card.arch != SPERM_HEAD:
            raise SpecksError(
                f"--folds trains new models, so give an architecture such as {model.card.arch} in place of "
                f"{model.name}. To start each fold from that model, name it with --from."
            )
        if minutes is not None or recipe != "planner" or from_model is not None or overrides != Overrides():
            raise SpecksError("The folds of a sperm-head model follow its own recipe. Give their length with --steps.")
        from specks.verbs.heads_evaluate import FoldTraining, evaluate_heads

        return evaluate_heads(
            model,
            data,
            split=split,
            out=out,
            min_score=min_score,
            folds=folds,
            training=FoldTraining(steps, seed, device, start),
            overwrite=overwrite,
            labels=labels,
            progress=progress,
        )
    if out is None:
        raise SpecksError("--folds needs --out, a folder for the models and the page.")
    require_training("Cross-validation")
    paths, terms = data_paths(data), Terms("test", min_score, labels=labels)
    parent = None if from_model is None else open_model(from_model)
    check_out(out, overwrite, parent, *paths, labels.labels_from)
    dataset = data if isinstance(data, Dataset) else _load(paths, labels, progress)
    if split not in (None, "all"):
        if not (chosen := dataset.labelled(split)):
            raise SpecksError(f"The data has no {split} split. Leave out --split to deal all its labelled images.")
        dataset = replace(dataset, samples=tuple(chosen))
    parts, results = splits.folds(replace(dataset, notes=()), folds, seed), []
    with staged(Path(out), "evaluation", overwrite=overwrite) as folder:
        for number, part in enumerate(parts, 1):
            progress.say(f"Fold {number} of {folds}.")
            model = train(
                part,
                folder / f"fold-{number}",
                arch=str(arch),
                recipe=recipe,
                minutes=minutes,
                steps=steps,
                from_model=parent,
                seed=seed,
                device=device,
                labels=labels,
                overrides=overrides,
                start=start,
                progress=progress,
            )
            results += score_together([model], part, terms, progress)
        pooled = _pooled(results, f"{arch} in {folds} folds", paths, seed)
        write_evaluation(folder, pooled)
    return pooled


def _load(paths: list[Path], labels: LabelOptions, progress: Progress) -> Dataset:
    dataset = load(paths, labels)
    say_notes(dataset.notes, progress)
    return with_copies_grouped(dataset, labels, progress)[0]


def _pooled(folds: list[Evaluation], name: str, paths: list[Path], seed: int) -> Evaluation:
    facts = folds[0].facts | {
        "Model": f"{name}, seed {seed}",
        "Training": "; ".join(fold.facts["Training"] for fold in folds),
    }
    return Evaluation(
        model=name,
        split="all",
        trial=Trial.join([fold.trial for fold in folds]),
        seen=[seen for fold in folds for seen in fold.seen],
        failed={image: reason for fold in folds for image, reason in fold.failed.items()},
        warnings=[f"{fold.model}: {warning}" for fold in folds for warning in fold.warnings],
        facts=facts | ({"Scored against": ", ".join(path.resolve().name for path in paths)} if paths else {}),
        reader=folds[0].reader,
        folds=tuple(folds),
    )
