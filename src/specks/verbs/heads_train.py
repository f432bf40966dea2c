"""`train --arch sperm-head`, whose DATA may each have another kind of label."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from specks.core.dataset import SPLITS, Dataset
from specks.core.errors import SpecksError, require_training
from specks.core.progress import Progress
from specks.evaluation.sperm_sets import HeadSet
from specks.inference.card import SPERM_HEAD
from specks.inference.model import Model
from specks.inference.sperm.card import work_folder
from specks.labels import LabelOptions, load
from specks.labels.splits import with_splits
from specks.verbs.inputs import say_notes, with_copies_grouped

if TYPE_CHECKING:
    from specks.training.trainer import Request

FEWEST_FOR_TEST = 50
"""A smaller set with no split of its own needs all its images for training."""


def is_for_heads(arch: str | None, parent: Model | None, resume: bool, out: Path) -> bool:
    if arch:
        return arch == SPERM_HEAD
    return (resume and work_folder(out).is_dir()) or (parent is not None and parent.card.arch == SPERM_HEAD)


def train_heads(
    data: Sequence[Path] | Dataset, request: "Request", labels: LabelOptions, began: float, progress: Progress
) -> Model:
    require_training("Training on sperm heads", "transformers")
    from specks.training.sperm import trainer

    unfinished = trainer.unfinished_run(request)
    seed = unfinished.seed if unfinished else request.seed or 0
    sets = {title: _split(part, seed) for title, part in load_sets(data, labels, progress, twins=True).items()}
    for title, part in sets.items():
        sizes = ", ".join(f"{len(part.dataset.labelled(split))} {split}" for split in SPLITS)
        progress.say(f"{'Crops' if part.crops else 'Fields'} of {title}: {sizes}.")
    return trainer.train_heads(list(sets.values()), request, began, progress)


def load_sets(
    data: Sequence[Path] | Dataset, labels: LabelOptions, progress: Progress, *, twins: bool
) -> dict[str, HeadSet]:
    """By the name of each DATA. With `twins`, copies of one picture are made one group."""
    if isinstance(data, Dataset):
        return {"data": HeadSet(data, labels.reader(data))}
    sets: dict[str, HeadSet] = {}
    for title, dataset in load(data, labels, mixed=True).parts().items():
        say_notes(() if sets else dataset.notes, progress)
        if not dataset.labelled():
            raise SpecksError(
                f"No image of {title} has labels. Give crops in a folder for each class, or fields with their heads "
                "marked. 'specks inspect' shows what was read."
            )
        if twins:
            dataset, _ = with_copies_grouped(dataset, labels, progress)
        sets[title] = HeadSet(dataset, labels.reader(dataset))
    return sets


def _split(part: HeadSet, seed: int) -> HeadSet:
    """Only the detector has thresholds to choose, so no crop is kept back for validation unless the data says so."""
    given = {sample.split for sample in part.dataset.labelled()}
    if not given & {None, "train"}:
        return part
    dataset = with_splits(part.dataset, seed, test=given == {None} and len(part.dataset.labelled()) >= FEWEST_FOR_TEST)
    if part.crops and "val" not in given:
        samples = (replace(sample, split="train") if sample.split == "val" else sample for sample in dataset.samples)
        dataset = replace(dataset, samples=tuple(samples))
    return HeadSet(dataset, part.reader)
