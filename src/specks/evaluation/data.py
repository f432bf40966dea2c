"""Prepare labelled data for training and cross-validation: load it, group its copies and split it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from hashlib import blake2b
from itertools import chain, compress
from pathlib import Path

from specks.core.dataset import Dataset, Note
from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.core.progress import Progress, first_few
from specks.labels import LabelOptions, load
from specks.labels.audit import Duplicate, find_duplicates, quick_checks
from specks.labels.splits import join_groups, with_splits
from specks.model.record import fingerprint

FEWEST_FOR_TEST = 50
"""A smaller set with no split of its own needs all its images for training and validation."""
FEWEST_FOR_VAL, FEWEST_OBJECTS_FOR_VAL = 10, 1000
"""With fewer images and fewer objects than these, training needs them all."""
DRAWS = 8


def prepare_data(
    data: Sequence[Path] | Dataset,
    labels: LabelOptions,
    progress: Progress,
    *,
    seed: int | None = None,
    mixed: bool = False,
    hurried: bool = False,
    learnt: Collection[str] = (),
) -> Dataset:
    """Load `data`, say its notes and put the copies of each picture in one group. A `Dataset` is taken as it is.

    With a `seed`, also put each labelled image that has no split in train or val, and warn of what looks wrong. With
    `mixed`, class folders may stand beside labelled fields, and each DATA is split on its own, with a test split too.
    When `hurried`, copies are not sought where every split is given, as they would then change none.
    `learnt` are the fingerprints of images that the starting model knows, whose groups are of no use in val.
    """
    copies: list[Duplicate] = []
    if isinstance(data, Dataset):
        dataset = data
    else:
        dataset = load(data, labels, mixed=mixed)
        say_notes(dataset.notes, progress)
        if not (hurried and dataset.labelled("val") and all(sample.split for sample in dataset.labelled())):
            dataset, copies = group_copies(dataset, labels, progress)
    if seed is None:
        return dataset
    if mixed:
        parts = [_split_part(name, part, seed) for name, part in dataset.parts().items()]
        return replace(dataset, samples=tuple(sample for part in parts for sample in part.samples))
    given = dataset.labelled("val") or not dataset.labelled()
    dataset = with_splits(dataset, seed, test=False) if given else _borrow_val(dataset, seed, learnt)
    if not isinstance(data, Dataset):
        say_notes(quick_checks(dataset, copies), progress)
    return dataset


def group_copies(dataset: Dataset, labels: LabelOptions, progress: Progress) -> tuple[Dataset, list[Duplicate]]:
    """Return the data set with the copies of each labelled picture in one group, and those copies."""
    copies = find_duplicates(dataset, labels.reader(dataset), labelled_only=True, progress=progress)
    return join_groups(dataset, [(pair.a, pair.b) for pair in copies]), copies


def say_notes(notes: Iterable[Note], progress: Progress) -> None:
    """Say that a review's edits are in use, and the first few warnings and errors of each kind."""
    kinds = defaultdict(list)
    for note in notes:
        if note.kind == "edits":
            progress.say(note.message)
        elif note.level != "info":
            where = "" if not note.file or note.file in note.message else f"{note.file}: "
            kinds[note.kind].append(f"{note.level.capitalize()}: {where}{note.message}")
    for alike in kinds.values():
        for line in first_few(alike, "'specks inspect' lists them all."):
            progress.say(line)


def digest_of(datasets: Sequence[Dataset], settings: object = None) -> str:
    """Hash the images, labels and splits of some data sets, and the `repr` of settings, to know a run again."""
    digest = blake2b(ascii((settings, [dataset.classes for dataset in datasets])).encode(), digest_size=16)
    for one in (sample for dataset in datasets for sample in dataset.labelled()):
        objects = one.objects
        digest.update(ascii((fingerprint(one), one.split, one.tag, one.pixel_size, one.point_classes)).encode())
        for table in chain((objects.boxes, objects.classes, objects.groups, one.ignore, one.points), *objects.outlines):
            digest.update(table.tobytes())
    return digest.hexdigest()


def _spares_none(dataset: Dataset) -> bool:
    """Tell whether the images are too few to hold any out, or all of one group."""
    free = [sample for sample in dataset.labelled() if sample.split in (None, "train")]
    if not free or dataset.is_crops:
        return False
    objects = sum(len(sample.objects) + len(sample.points) for sample in free)
    few = len(free) < FEWEST_FOR_VAL and objects < FEWEST_OBJECTS_FOR_VAL
    return few or len({sample.group or sample.name for sample in free}) == 1


def _borrow_val(dataset: Dataset, seed: int, learnt: Collection[str]) -> Dataset:
    """Take val out of train, by the first of a few draws that leaves most of each class to learn from."""
    known = {s.group or s.name for s in dataset.labelled() if learnt and s.split != "test" and fingerprint(s) in learnt}
    new = replace(dataset, samples=tuple(s for s in dataset.samples if (s.group or s.name) not in known))

    def dealt(part: Dataset) -> Dataset:
        split_of = dict(zip(new.samples, (sample.split for sample in part.samples), strict=True))
        samples = (replace(s, split=split_of.get(s) or s.split or "train") for s in dataset.samples)
        return replace(dataset, samples=tuple(samples), borrowed_val=True)

    if _spares_none(new) or (known and not any(sample.split != "test" for sample in new.labelled())):
        return dealt(new)
    draws = [dealt(with_splits(new, seed + number, test=False)) for number in range(DRAWS)]
    return next((one for one in draws if not mostly_in_val(one)), draws[0])


def mostly_in_val(dataset: Dataset) -> list[str]:
    """Name the classes of which val holds more objects than train."""
    train, val = (
        Objects.join([sample.objects for sample in dataset.labelled(split)]).counts(len(dataset.classes))
        for split in ("train", "val")
    )
    return list(compress(dataset.classes, val > train))


def _split_part(name: str, part: Dataset, seed: int) -> Dataset:
    """Split one DATA. Only a detector has thresholds to choose, so no crop goes to val unless the data says so."""
    given = {sample.split for sample in part.labelled()}
    if not given:
        raise SpecksError(
            f"No image of {name} has labels. Give crops in a folder for each class, or fields with their objects "
            "marked. 'specks inspect' shows what was read."
        )
    if not given & {None, "train"}:
        return part
    part = with_splits(part, seed, test=len(part.labelled()) >= FEWEST_FOR_TEST and given == {None})
    if part.is_crops and "val" not in given:
        samples = (replace(sample, split="train") if sample.split == "val" else sample for sample in part.samples)
        return replace(part, samples=tuple(samples))
    return part
