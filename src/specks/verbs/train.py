"""Train a model on labelled images."""

import math
import time
from dataclasses import replace
from pathlib import Path

from specks.core.dataset import SPLITS, Dataset
from specks.core.errors import SpecksError, require_training
from specks.core.output import check_destination, checkpoint_path
from specks.core.progress import SILENT, Progress
from specks.inference.model import Model, open_model
from specks.labels import LabelOptions, load
from specks.labels.audit import quick_checks
from specks.labels.splits import with_splits
from specks.training.settings import About, Overrides, Start
from specks.verbs.heads_train import is_for_heads, train_heads
from specks.verbs.inputs import Paths, as_paths, say_notes, with_copies_grouped

FEWEST_FOR_TEST = 50
"""A smaller set with no split of its own needs all its images for training and validation."""


def train(
    data: Paths | Dataset,
    out: str | Path,
    *,
    arch: str | None = None,
    recipe: str = "planner",
    minutes: float | None = None,
    steps: int | None = None,
    from_model: str | Path | Model | None = None,
    resume: bool = False,
    seed: int | None = None,
    device: str | None = None,
    overwrite: bool = False,
    labels: LabelOptions = LabelOptions(),
    overrides: Overrides = Overrides(),
    start: Start = Start(),
    about: About = About(),
    progress: Progress = SILENT,
) -> Model:
    """Plan, train, export and choose thresholds. With neither `minutes` nor `steps`, the call takes five minutes.

    `data` may be a loaded `Dataset`, which is then used as it is, with no search for duplicates.
    """
    began, out = time.monotonic(), Path(out)
    require_training("Training")
    _check_length(minutes, steps, seed)
    paths = [] if isinstance(data, Dataset) else as_paths(data)
    parent = None if from_model is None else open_model(from_model)
    check_destination(out, "model", overwrite=overwrite, inputs=[*paths, *([parent.folder] if parent else [])])

    from specks.training.checkpoint import read_run
    from specks.training.trainer import Request, train_detector

    request = Request(
        out, arch, recipe, minutes, steps, parent, resume, seed, device, overwrite, overrides, start, about
    )
    if is_for_heads(arch, parent, resume, out):
        return train_heads(data if isinstance(data, Dataset) else paths, request, labels, began, progress)
    checkpoint = checkpoint_path(out)
    if resume and not checkpoint.exists():
        raise SpecksError(f"There is no unfinished run to resume: {checkpoint} does not exist. Leave out --resume.")
    if checkpoint.exists():
        unfinished = read_run(checkpoint)
        if not (resume or overwrite):
            raise SpecksError(
                f"{checkpoint} holds an unfinished run. Go on with --resume, or drop it with --overwrite."
            )
        seed = unfinished.seed if resume and seed is None else seed

    dataset = data if isinstance(data, Dataset) else _load(paths, labels, seed or 0, progress)
    dataset = with_splits(dataset, seed or 0, test=False)
    sizes = ", ".join(f"{len(dataset.labelled(split))} {split}" for split in SPLITS)
    unlabelled = len(dataset.samples) - len(dataset.labelled())
    negatives = sum(not len(sample.objects) for sample in dataset.labelled())
    progress.say(f"Images: {sizes}; {negatives} of them negative. Left out as unlabelled: {unlabelled}.")
    if parent and (new := [name for name in dataset.classes if name not in parent.card.classes]):
        progress.say(f"New classes: {', '.join(new)}.")
    if parent and (lost := [name for name in parent.card.classes if name not in dataset.classes]):
        progress.say(f"Not in this data, and so not in the new model: {', '.join(lost)}.")
    return train_detector(dataset, labels.reader(dataset), replace(request, seed=seed), began, progress)


def _check_length(minutes: float | None, steps: int | None, seed: int | None) -> None:
    if minutes is not None and steps is not None:
        raise SpecksError("Give --minutes or --steps, not both.")
    for option, value in (("--minutes", minutes), ("--steps", steps)):
        if value is not None and not 0 < value < math.inf:
            raise SpecksError(f"{option} must be above 0, not {value}.")
    if seed is not None and not 0 <= seed < 2**63:
        raise SpecksError(f"--seed must be 0 or more, not {seed}.")


def _load(paths: list[Path], labels: LabelOptions, seed: int, progress: Progress) -> Dataset:
    dataset = load(paths, labels)
    say_notes(dataset.notes, progress)
    dataset, duplicates = with_copies_grouped(dataset, labels, progress)
    wants_test = len(dataset.labelled()) >= FEWEST_FOR_TEST and all(sample.split is None for sample in dataset.samples)
    dataset = with_splits(dataset, seed, test=wants_test)
    say_notes(quick_checks(dataset, duplicates), progress)
    return dataset
