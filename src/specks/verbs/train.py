"""Train a model on labelled images."""

import math
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from specks.core.dataset import SPLITS, Dataset
from specks.core.errors import SpecksError, require_training
from specks.core.output import check_destination, staged
from specks.core.progress import SILENT, Progress
from specks.labels import LabelOptions, load
from specks.training.settings import About, Overrides, Start
from specks.verbs.inputs import Paths, as_paths

if TYPE_CHECKING:
    from specks.inference.loaded import LoadedModel
    from specks.model.folder import Model

HURRIED_MINUTES = 2
"""Under this budget, the search for copies across given splits would take too much of it."""


def train(
    data: Paths | Dataset,
    out: str | Path,
    *,
    examples: bool = False,
    minutes: float | None = None,
    steps: int | None = None,
    arch: str | None = None,
    recipe: str = "planner",
    from_model: "str | Path | Model | None" = None,
    resume: bool = False,
    seed: int | None = None,
    device: str | None = None,
    overwrite: bool = False,
    overrides: Overrides = Overrides(),
    start: Start = Start(),
    about: About = About(),
    labels: LabelOptions = LabelOptions(),
    progress: Progress = SILENT,
) -> "LoadedModel":
    """Train a model on labelled images.

    Args:
        data: Folders of labelled images, or their label files. A folder of crops for each class makes a classifier.
        out: The model's folder.
        examples: The labels are a few examples, and what is unlabelled is not background. Takes seconds, and no torch.
        minutes: How long the whole command may take. The default is 5.
        steps: Train for this many steps instead. On a CPU, the same seed then gives the same model.
        arch: lite (the default), yolov5s, yolo-ga, dp-yolo, ecnn or sperm-head.
        recipe: planner to train as the planner chooses, or paper to train as the architecture's paper did.
        from_model: Go on from this model. The classes may differ. With folders of crops, name what it finds.
        resume: Go on with a killed run that had the same output folder.
        seed: The seed for the split, the first weights and the crops. The default is 0.
        device: cpu, cuda or mps. The default is a GPU, where there is one.
        overwrite: Replace the model, or the unfinished run, in the output folder.
        overrides: Settings that replace the planner's choices.
        start: Where the trunk's first weights come from.
        about: Words to store with the model.
        labels: How to read the labels.
        progress: Gets the plan, warnings and progress.

    Returns:
        The model, whose `card` holds its classes, thresholds and validation scores.

    Example:
        >>> model = specks.train("data", "model", minutes=2)
        >>> model.card.validation.ap50
    """
    began, out = time.monotonic(), Path(out)
    _check_length(minutes, steps, seed)
    from specks.evaluation.data import prepare_data
    from specks.inference.loaded import open_model
    from specks.model.card import SPERM_HEAD
    from specks.model.folder import RECORD
    from specks.training.request import Request, open_request, resumed_parent

    paths = [] if isinstance(data, Dataset) else as_paths(data)
    parent: Model | None = None if from_model is None else open_model(from_model)
    check_destination(out, "model", overwrite=overwrite, inputs=[*paths, *([parent.folder] if parent else [])])
    if examples:
        if any((minutes, steps, arch, from_model, resume, recipe != "planner", overrides != Overrides())):
            raise SpecksError(
                "--examples builds on the generalist and takes no steps, so it takes no length, network or plan. "
                "To go on from its model, train again with --from and without --examples."
            )
        return open_model(_learn(data if isinstance(data, Dataset) else paths, out, labels, overwrite, about, progress))
    asked = Request(
        arch=arch, recipe=recipe, minutes=minutes, steps=steps, seed=seed, overrides=overrides, start=start, about=about
    )
    request = open_request(asked, parent, out, resume=resume, overwrite=overwrite)
    parent = resumed_parent(out) if resume else parent
    if mixed := request.arch == SPERM_HEAD:
        require_training("Training on sperm heads", "transformers")
    source, hurried = data if isinstance(data, Dataset) else paths, (request.minutes or math.inf) < HURRIED_MINUTES
    learnt = parent.read_record().images.get("train", ()) if parent and (parent.folder / RECORD).is_file() else ()
    dataset = prepare_data(
        source, labels, progress, seed=request.seed, mixed=mixed, hurried=hurried, learnt=set(learnt)
    )
    if dataset.is_crops and not mixed and not (arch or resume):
        from specks.training.classifier import train_crop_classifier

        with staged(out, "model", overwrite=overwrite) as folder:
            train_crop_classifier(dataset, labels.reader(dataset), folder, parent, about, progress)
        return open_model(out)
    require_training("Training")
    if parent:
        parent.check_detects()
    from specks.training.run import train_model

    _describe(dataset, None if mixed else parent, progress)
    trained = train_model(
        request,
        dataset,
        labels.reader(dataset),
        out,
        parent=parent,
        device=device,
        overwrite=overwrite,
        began=began,
        progress=progress,
    )
    return open_model(trained)


def _learn(
    data: list[Path] | Dataset, out: Path, labels: LabelOptions, overwrite: bool, about: About, progress: Progress
) -> "Model":
    from specks.evaluation.data import say_notes
    from specks.training.examples.dataset import learn_from_examples

    if isinstance(data, Dataset):
        dataset = replace(data, samples=tuple(replace(sample, labelled=bool(sample.tag)) for sample in data.samples))
    else:
        dataset = load(data, labels, examples=True)
        say_notes(dataset.notes, progress)
    reader = labels.reader(dataset)
    return learn_from_examples(dataset, reader, out, overwrite=overwrite, about=about, progress=progress)


def _check_length(minutes: float | None, steps: int | None, seed: int | None) -> None:
    if minutes is not None and steps is not None:
        raise SpecksError("Give --minutes or --steps, not both.")
    for option, value in (("--minutes", minutes), ("--steps", steps)):
        if value is not None and not 0 < value < math.inf:
            raise SpecksError(f"{option} must be above 0, not {value}.")
    if seed is not None and not 0 <= seed < 2**63:
        raise SpecksError(f"--seed must be 0 or more, not {seed}.")


def _describe(dataset: Dataset, parent: "Model | None", progress: Progress) -> None:
    from specks.evaluation.data import mostly_in_val
    from specks.evaluation.specimens import NO_SPECIMENS, by_specimen

    sizes = ", ".join(f"{len(dataset.labelled(split))} {split}" for split in SPLITS)
    unlabelled = len(dataset.samples) - len(dataset.labelled())
    negatives = 0 if dataset.is_crops else sum(not (len(s.objects) or len(s.points)) for s in dataset.labelled())
    progress.say(f"Images: {sizes}; {negatives} of them negative. Left out as unlabelled: {unlabelled}.")
    specimens = by_specimen(val := dataset.labelled("val"))
    if {sample.group for sample in val} & {sample.group for sample in dataset.labelled("train")} - {None}:
        progress.say("Val shares specimens with train, so new specimens may do worse than its scores.")
    elif specimens:
        progress.say(f"Errors are measured on specimens that are new to the model: {', '.join(specimens)}.")
    elif val:
        progress.say(NO_SPECIMENS)
    if scarce := mostly_in_val(dataset):
        progress.say(f"Warning: val holds most of {', '.join(scarce)}. Label those in more specimens.")
    if parent and (new := [name for name in dataset.classes if name not in parent.card.classes]):
        progress.say(f"New classes: {', '.join(new)}.")
    if parent and (lost := [name for name in parent.card.classes if name not in dataset.classes]):
        progress.say(f"Not in this data, and so not in the new model: {', '.join(lost)}.")
