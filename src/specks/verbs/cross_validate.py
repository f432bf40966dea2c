"""Train a model for each fold of a data set, and score every image with the one that did not see it."""

import shutil
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from specks.core.errors import SpecksError, require_training
from specks.core.output import check_destination, reserved, staged
from specks.core.progress import SILENT, Progress
from specks.labels.options import LabelOptions
from specks.training.settings import Overrides, Start

if TYPE_CHECKING:
    from specks.core.dataset import Dataset
    from specks.evaluation.results import Evaluation
    from specks.model.folder import Model


def cross_validate(
    arch: "str | Path | Model",
    data: "str | Path | Sequence[str | Path] | Dataset",
    *,
    out: str | Path | None = None,
    folds: int = 5,
    split: str | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    recipe: str = "planner",
    from_model: "str | Path | Model | None" = None,
    device: str | None = None,
    min_score: float | None = None,
    overwrite: bool = False,
    labels: LabelOptions = LabelOptions(),
    overrides: Overrides = Overrides(),
    start: Start = Start(),
    progress: Progress = SILENT,
) -> "Evaluation":
    """Train a model for each fold, and score every image with the one that did not see it.

    No patient, specimen or set of near-duplicates is divided. A run that is stopped goes on when it is repeated.

    Args:
        arch: An architecture such as lite. Or a sperm model, whose classifier is then trained anew for each fold.
        data: A folder of labelled images, or its label file. Several may be given.
        out: A folder for report.html, evaluation.json and the models fold-1, fold-2 and so on.
        folds: Cross-validate: train this many models, and score each image with the one that did not see it.
        split: Deal only the images of train, val or test. The default is all.
        minutes: With --folds: the minutes for each fold. The default is 5.
        steps: Train each fold for this many steps instead.
        seed: The seed for the folds and for training.
        recipe: planner or paper: train as the planner chooses, or as the architecture's paper did.
        from_model: Start each fold from this model.
        device: cpu, cuda or mps. The default is a GPU, where there is one.
        min_score: Use this in place of every stored threshold.
        overwrite: Replace an earlier evaluation in that folder, and unfinished folds with other data or options.
        labels: How to read the labels.
        overrides: Parts of the training plan, in place of the planner's choices.
        start: Where the first weights come from.
        progress: Receives messages and progress.

    Returns:
        The pooled evaluation. Its `folds` are those of each model.

    Example:
        >>> specks.cross_validate("lite", "slides", out="folds", folds=5, minutes=2).overall.ap50
    """
    from specks.core.dataset import Dataset
    from specks.evaluation.data import prepare_data
    from specks.evaluation.folds import folds_folder, pool, run_folds
    from specks.evaluation.scoring import EvaluationOptions, score
    from specks.evaluation.sources import input_paths
    from specks.labels import splits
    from specks.model.folder import model_digest, open_model
    from specks.verbs.inputs import as_paths
    from specks.verbs.train import train

    front = _front(arch)
    if front and (minutes is not None or recipe != "planner" or from_model is not None or overrides != Overrides()):
        raise SpecksError(f"The folds of {front.name} follow its own recipe. Give their length with --steps.")
    if out is None and not front:
        raise SpecksError("--folds needs --out, a folder for the models and the page.")
    if seed < 0 or (steps is not None and steps < 1):
        raise SpecksError("--seed must be 0 or more, and --steps above 0.")
    require_training("Cross-validation")
    options = EvaluationOptions(split="test", labels=labels, min_score=min_score, classifier_only=front is not None)
    parent = front or (None if from_model is None else open_model(from_model))
    data, out = data if isinstance(data, Dataset) else as_paths(data), None if out is None else Path(out)
    if out:
        inputs = input_paths([parent] if parent else [], data, labels)
        check_destination(out, "evaluation", overwrite=overwrite, inputs=inputs)
    dataset = prepare_data(data, labels, progress, mixed=front is not None)
    parts = splits.folds(_dealt(dataset, split, front is not None, progress), folds, seed)

    def fit(part: Dataset, folder: Path) -> "Model":
        shared: dict[str, Any] = {"steps": steps, "seed": seed, "device": device, "start": start, "progress": progress}
        if front:
            from specks.training.sperm.refit import refit_classifier

            return refit_classifier(front, part, folder, reader=labels.reader(part), **shared)
        shared |= {"recipe": recipe, "minutes": minutes, "labels": labels, "overrides": overrides}
        return train(replace(part, borrowed_val=True), folder, arch=str(arch), from_model=parent, **shared)

    name = f"{front.name if front else arch} in {folds} folds"
    facts = {"Model": f"{name}, seed {seed}"}
    if not isinstance(data, Dataset):
        facts["Scored against"] = ", ".join(path.resolve().name for path in data)
    if front:
        facts["Images seen in training"] = "none with its class; the first phase may have learnt outlines from any"
    settings = name, parent and model_digest(parent.folder), minutes, steps, seed, recipe, labels, overrides, start
    with reserved(out) if out else nullcontext(), folds_folder(out, parts, settings, overwrite) as work:
        each = run_folds(parts, work, fit, lambda model, part: score([model], part, options, progress)[0], progress)
        result = pool(each, name, facts)
        if out:
            from specks.reports.evaluation_page import write_evaluation

            with staged(out, "evaluation", overwrite=overwrite) as folder:
                for fold in each:
                    shutil.copytree(work / fold.model, folder / fold.model)
                write_evaluation(folder, result)
    return result


def _front(arch: "str | Path | Model") -> "Model | None":
    """Return the model whose classifier is to be trained anew, or None for the name of an architecture."""
    from specks.model.card import SPERM_HEAD
    from specks.model.folder import CARD, Model, bundled_names, open_model

    if not (isinstance(arch, Model) or (Path(arch) / CARD).is_file() or arch in bundled_names()):
        return None
    if (model := open_model(arch)).card.arch != SPERM_HEAD:
        raise SpecksError(
            f"--folds trains new models, so give an architecture such as lite in place of "
            f"{model.name}. To start each fold from that model, name it with --from."
        )
    return model


def _dealt(dataset: "Dataset", split: str | None, needs_classes: bool, progress: Progress) -> "Dataset":
    """Return the images to deal into folds."""
    from specks.evaluation.sperm_labels import class_names

    samples = dataset.labelled(None if split == "all" else split)
    if not samples and split not in (None, "all"):
        raise SpecksError(f"The data has no {split} split. Leave out --split to deal all its labelled images.")
    if needs_classes and (unnamed := [name for name, part in dataset.parts().items() if not class_names(part)]):
        if not (samples := [sample for sample in samples if sample.source not in unnamed]):
            raise SpecksError("--folds tests the classifier, and these labels give no head a class.")
        progress.say(f"Left out of the folds, as no head has a class: {', '.join(unnamed)}.")
    return replace(dataset, samples=tuple(samples), notes=())
